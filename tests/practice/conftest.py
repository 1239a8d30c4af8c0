import pytest

from tests.fakes.model_server import ModelServer
from tests.practice.fake_judge import respond


@pytest.fixture
def server(monkeypatch):
    """A fake model server, to which every provider is pointed."""
    with ModelServer(respond) as running:
        for name, value in running.environment().items():
            monkeypatch.setenv(name, value)
        yield running
