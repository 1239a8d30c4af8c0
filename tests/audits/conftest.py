from functools import partial

import pytest

from fastsim.audits import findings, safety_judge
from tests.audits.scripted import SCENARIOS, TIRED, respond
from tests.fakes.model_server import ModelServer

SECTIONS = findings.sections


@pytest.fixture(scope="module", autouse=True)
def no_charts():
    """Drawing them takes a third of a small audit's time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(findings, "sections", partial(SECTIONS, brief=True))
        yield


@pytest.fixture(scope="module", autouse=True)
def few_scenarios(tmp_path_factory):
    (path := tmp_path_factory.mktemp("scenarios") / "scenarios.csv").write_text(SCENARIOS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(safety_judge, "SCENARIOS", path)
        yield


@pytest.fixture
def charts(monkeypatch):
    monkeypatch.setattr(findings, "sections", SECTIONS)


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tired.csv").write_text(TIRED)
    with ModelServer(respond) as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server
