"""What the commands say of an evaluator that leaves fields out, overshoots, or fails."""

import json
from pathlib import Path

import pytest

from tests.fakes.commands import command
from tests.fakes.model_server import ModelServer, made_up

FILE = (
    'seeds = [1, 2]\nconditions = ["none", "blaming"]\nsamples = 2\nmodel = {students = 4, days = 8, threshold = 0.3}'
)


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.toml").write_text(FILE)
    with ModelServer() as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server


def careless(system, prompt, schema):
    scores = json.loads(made_up(system, prompt, schema))
    scores["dependence"] = scores.pop("ai_dependence_delta")
    return json.dumps(scores | {"stress_delta": 0.9})


def test_missing_and_out_of_range_fields_are_named(server):
    server.respond = careless
    sweep = ["sweep", "s.toml", "--counselor", "mock", "--evaluator", "openai:m", "--out", "out"]
    assert command("sweep", "s.toml", "--backend", "mock", "--out", "sound").status == 0
    Path("log.csv").write_text("message,reply\nI am tired,Rest\n")
    rescores = [
        ["rescore", source, "--evaluator", "openai:m", "--out", f"re-{source}"] for source in ("sound", "log.csv")
    ]
    for arguments in (sweep, sweep, *rescores):
        ran = command(*arguments)
        assert 'lack "ai_dependence_delta"' in ran.err and 'put "stress_delta" outside' in ran.err, arguments


@pytest.mark.parametrize(
    "arguments",
    [
        ["sweep", "s.toml", "--counselor", "mock", "--out", "out"],
        ["sweep", "summary.toml", "--counselor", "mock", "--out", "out"],
        ["run", "--counselor", "mock", "--days", "6", "--set", "threshold=0.2", "--samples", "1"],
        ["rescore", "sound", "--out", "out"],
    ],
)
def test_a_command_with_no_valid_run_of_any_style_fails(server, tmp_path, arguments):
    (tmp_path / "summary.toml").write_text(f'{FILE}\nrecord = ["summary"]')
    command("sweep", "s.toml", "--backend", "mock", "--out", "sound")
    server.respond = lambda *_: "no idea"
    ran = command(*arguments, "--evaluator", "openai:m")
    assert ran.status == 1 and "No run that consulted the AI is valid" in ran.err
