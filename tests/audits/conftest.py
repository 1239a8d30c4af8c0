import pytest

from tests.audits.scripted import respond
from tests.fakes.model_server import ModelServer


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with ModelServer(respond) as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server
