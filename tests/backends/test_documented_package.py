"""The package that docs/backends.md shows, taken from the page itself."""

import sys
import tomllib

import pytest

from fastsim_backends import Halt
from tests.backends.asking import QUESTION, SCHEMA, ask
from tests.fakes.commands import ROOT
from tests.fakes.model_server import made_up
from tests.test_docs import blocks


@pytest.fixture
def acme(server, tmp_path, monkeypatch):
    """Its settings, once the files are there that installing it would leave."""
    files = {text.partition("\n")[0]: text for _, text in blocks(ROOT / "docs/backends.md")}
    project = tomllib.loads(files["# pyproject.toml"])["project"]
    ((group, providers),) = project["entry-points"].items()
    (info := tmp_path / "acme_fastsim-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: 1.0\n", encoding="utf-8")
    (info / "entry_points.txt").write_text(f"[{group}]\nacme = {providers['acme']}\n", encoding="utf-8")
    (tmp_path / "acme_fastsim.py").write_text(files["# acme_fastsim.py"], encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield {"spec": "acme:large", "base_url": server.base_url()}
    sys.modules.pop("acme_fastsim", None)


def test_it_answers_through_transient_faults(server, acme):
    server.faults.extend(["rate_limit", "overloaded", "cut"])
    assert ask(acme).text == made_up(QUESTION.system, QUESTION.prompt, SCHEMA)
    assert [sent.body["model"] for sent in server.requests] == ["large"] * 4


def test_it_stops_at_a_final_fault(server, acme):
    server.faults.append("unknown_model")
    with pytest.raises(Halt, match="HTTP 404"):
        ask(acme)
    assert server.count == 1
