import socket

import pytest

from fastsim_backends.providers import SERVICES
from fastsim_cache import AnswerStore
from tests.fakes.model_server import ModelServer


@pytest.fixture
def server(monkeypatch):
    with ModelServer() as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def store(tmp_path):
    with AnswerStore(tmp_path / "cache") as store:
        yield store


@pytest.fixture
def dead_url():
    """A port that is ours, and on which nothing listens."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


@pytest.fixture(params=list(SERVICES))
def provider(request):
    return request.param
