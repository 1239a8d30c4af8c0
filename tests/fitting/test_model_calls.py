"""What a fit and a search ask of a model, and which of its answers each stage may use."""

import re

import pytest

import fastsim
from fastsim.model.schema import DELTA_FIELDS
from tests.fakes.commands import command
from tests.fakes.model_server import ModelServer

MODEL = {"students": 4, "days": 4, "threshold": 0, "initial.ai_dependence": [0.3, 0.5], "initial.stress": [0.9, 1]}
DESIGN = {"seeds": {"count": 100}, "conditions": ["affirming", "solution"], "samples": 2, "model": MODEL}
FIT = {"vary": {"evaluator_scale": (0, 1)}, "targets": {"affirming.ai_dependence": 0.45}, "classrooms": 20}
SEARCH = {"minimize": "stress", "classrooms": 20}


def test_a_live_backend_stays_within_the_sweeps_bound_and_is_never_asked_twice(monkeypatch, tmp_path):
    design = DESIGN | {"samples": 1, "model": MODEL | {"dependence_message_threshold": 0.32}}
    with ModelServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.base_url())
        bound = fastsim.plan(design, backend="openai:m", fetch_only=True).calls.greatest
        with pytest.raises(fastsim.StoppedError):
            fastsim.fit(design, backend="openai:m", max_calls=3, **FIT)
        first = fastsim.fit(design, backend="openai:m", **FIT), fastsim.search(design, backend="openai:m", **SEARCH)
        asked = len(server.requests)
        assert 3 < 3 + first[0].calls + first[1].calls == asked <= bound
        again = fastsim.fit(design, backend="openai:m", **FIT), fastsim.search(design, backend="openai:m", **SEARCH)
        assert [each.best for each in again] == [each.best for each in first]
        assert again[1].outcomes.equals(first[1].outcomes) and "none is held out" in " ".join(again[1].warnings)
        stored = fastsim.sweep(design | {"seeds": [1]}, backend="openai:m", out=tmp_path / "r").folder
        asked, empty = len(server.requests), tmp_path / "empty"
        found = fastsim.fit(stored, cache_dir=empty, **FIT), fastsim.search(stored, cache_dir=empty, **SEARCH)
        assert len(server.requests) == asked and [each.calls for each in (*again, *found)] == [0] * 4
        assert "took the nearest stored message's" in found[0].warnings[-1]


def counselor(request):
    return f"{'A' if 'praise' in request.system.lower() else 'B'}-style reply"


def lucky(request):
    """One style does good in the samples that a search sees, and nothing in the others."""
    gain = 0.1 * (request.sample % 2) * ("A-style" in request.prompt)
    return dict.fromkeys(DELTA_FIELDS, 0.0) | {"reliance_delta": gain}


def test_a_winner_that_owes_its_lead_to_lucky_answers_is_no_gain():
    models = {
        role: f"python:{__name__}:{name}@1" for role, name in (("counselor", "counselor"), ("evaluator", "lucky"))
    }
    design = DESIGN | {"samples": 6, "model": MODEL | {"dependence_message_threshold": 0}}
    found = fastsim.search(design, maximize="self_reliance", classrooms=20, **models)
    mean, in_search = found.outcomes.select("mean", "in_search").row(0)
    assert found.policy == "affirming" and in_search - mean > 0.08
    assert found.front.filter(policy="solution", kind="rival")["self_reliance"].item() == pytest.approx(mean, abs=1e-12)
    assert set(found.differences["rival"]) == {"none"}
    assert not found.improves and "jackknife" in found.outcomes["method"][0]


def test_a_banks_messages_are_split_between_the_search_and_the_check(tmp_path):
    (tmp_path / "bank.csv").write_text(
        "message,message_type\n" + "".join(f"Help {n},dependence\n" for n in range(12)), "utf-8"
    )
    design = DESIGN | {
        "samples": 1,
        "messages": str(tmp_path / "bank.csv"),
        "model": MODEL | {"dependence_message_threshold": 0},
    }
    found = fastsim.search(design, backend="mock", **SEARCH)
    assert found.calls == 2 * 2 * 12 and "jackknife" in found.outcomes["method"][0]
    assert not [text for text in found.warnings if "dependence" in text or "nearest" in text]


@pytest.mark.parametrize(
    ("words", "mistake", "cause"),
    [
        ("fit --vary evaluator_scale=0:1 --target affirming.stress=0.5", "--vary treshold=0:1", '"threshold"'),
        ("fit --vary evaluator_scale=0:1 --target affirming.stress=0.5", "--classrooms 5", "from 20 to 5,000"),
        ("search --minimize stress", "--limit absent<=nome", '"none"'),
        ("search --minimize stress", "--maximize happiness", "Name one outcome"),
    ],
)
def test_a_dry_run_checks_the_input_and_bounds_the_calls(words, mistake, cause, monkeypatch, tmp_path):
    text = 'seeds = [1]\nconditions = ["affirming", "solution"]\nsamples = 1\nmodel = { students = 4, days = 4 }'
    (tmp_path / "d.toml").write_text(text, "utf-8")
    with ModelServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.base_url())
        given = [*words.split(), tmp_path / "d.toml", "--backend", "openai:m", "--classrooms", 20]
        dry, real = (command(*given, *mistake.split(), *flag) for flag in (["--dry-run"], []))
        assert (dry.status, dry.err) == (2, real.err) and cause in dry.err
        bound = int(re.search(r"([\d,]+) at most", command(*given, "--dry-run").out)[1].replace(",", ""))
        assert not server.requests
        assert command(*given).status == 0 and 0 < len(server.requests) <= bound
