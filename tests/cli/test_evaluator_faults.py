"""What the commands say of an evaluator that leaves fields out, overshoots, or fails."""

import re
from pathlib import Path

import pytest

import fastsim
from fastsim.execution import fetcher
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


def off_the_scale(system, prompt, schema):
    return re.sub(r'(?<="stress_delta": )[^,]+', "-10", made_up(system, prompt, schema))


def lacking_a_field(system, prompt, schema):
    return made_up(system, prompt, schema).replace("ai_dependence_delta", "dependence")


FLAWS = {off_the_scale: "stress_delta is -10, outside ±0.5", lacking_a_field: "ai_dependence_delta is missing"}
MODELS = {"counselor": "mock", "evaluator": "openai:m"}
each_flaw = pytest.mark.parametrize("flaw", FLAWS)


@each_flaw
def test_one_bad_answer_in_five_is_asked_again_and_changes_no_row(server, flaw):
    sound, asked = fastsim.sweep("s.toml", **MODELS, cache_dir="sound"), server.count
    server.respond = lambda *question: (flaw if server.count % 5 == 0 else made_up)(*question)
    again = fastsim.sweep("s.toml", **MODELS, concurrency=1)
    assert again.runs.equals(sound.runs) and again.invocation["retries"] == server.count - 2 * asked > 0


@each_flaw
def test_an_answer_that_stays_bad_fails_in_every_command(server, flaw):
    server.respond = flaw
    sweep = ["sweep", "s.toml", "--counselor", "mock", "--evaluator", "openai:m", "--out", "out"]
    assert command("sweep", "s.toml", "--backend", "mock", "--out", "sound").status == 0
    Path("log.csv").write_text("message,reply\nI am tired,Rest\n")
    rescores = [
        ["rescore", source, "--evaluator", "openai:m", "--out", f"re-{source}"] for source in ("sound", "log.csv")
    ]
    for arguments in (sweep, *rescores, ["check-backend", "openai:m"]):
        ran = command(*arguments)
        assert ran.status and FLAWS[flaw] in ran.out + ran.err, arguments
    assert fastsim.load("out").exchanges["raw_stress"].is_null().all() and fastsim.replay("out").matches


@each_flaw
@pytest.mark.parametrize("seeds", [2, fetcher.LARGE])
def test_a_bad_answer_in_the_cache_is_asked_again_once(server, monkeypatch, flaw, seeds):
    Path("s.toml").write_text(FILE.replace("[1, 2]", f"{{count = {seeds}}}"))
    sound = fastsim.sweep("s.toml", **MODELS, cache_dir="sound")
    with monkeypatch.context() as unchecked:
        unchecked.setattr(fetcher, "read_scores", lambda text, own: text)
        server.respond = flaw
        fastsim.sweep("s.toml", **MODELS, out="unchecked", fetch_only=True)
    server.respond = made_up
    dry_run = ["sweep", "s.toml", "--counselor", "mock", "--evaluator", "openai:m", "--fetch-only", "--dry-run"]
    assert "Calls:  about" in command(*dry_run).out
    fastsim.sweep("s.toml", **MODELS, out="fetched", fetch_only=True)
    assert "Calls:  none" in command(*dry_run).out
    paid = server.count
    assert fastsim.sweep("s.toml", **MODELS).runs.equals(sound.runs) and server.count == paid
    assert command("cache", "export", "all.jsonl").status == 0
    assert fastsim.sweep("s.toml", backend="recorded:all.jsonl").runs.equals(sound.runs)


def test_a_failure_is_not_paid_for_again_after_a_stop(server):
    server.respond = off_the_scale
    whole, paid = fastsim.sweep("s.toml", **MODELS), server.count
    sweep = ["sweep", "s.toml", "--counselor", "mock", "--evaluator", "openai:m", "--out", "out", "--concurrency", "1"]
    for _ in range(paid // 3 + 1):
        command(*sweep, "--max-calls", "3")
    assert fastsim.load("out").runs.equals(whole.runs) and server.count == 2 * paid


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
