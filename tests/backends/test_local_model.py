import tomllib

import pytest
import tomli_w

import fastsim
from fastsim.answers.prompts import pack_path
from fastsim_backends import Request, parse_json_object
from fastsim_cache import read_records
from tests.backends.asking import ask_all
from tests.fakes.local_model import SERVERS, local_model

pytestmark = pytest.mark.slow
SCHEMA = {
    "type": "object",
    "properties": {"mood": {"enum": ["good", "bad"]}, "score": {"enum": [1, 2, 3, 4, 5]}},
    "required": ["mood", "score"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module", params=SERVERS)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def settings(kind):
    with local_model(kind) as settings:
        yield settings


def test_a_real_model_answers_in_words(settings):
    (record,), usage = ask_all(settings, [Request("Answer briefly.", "What is the capital of France?")])
    assert "Paris" in record.text
    assert (record.failure, record.served_model) == (None, "smollm2")
    assert usage.input_tokens > 0 and usage.output_tokens > 0


def test_a_real_model_keeps_to_a_schema(settings):
    requests = [Request("Rate the mood as JSON.", text, SCHEMA) for text in ["I won!", "I lost.", "It rains."]]
    records, _ = ask_all(settings, requests, check=parse_json_object)
    assert all(parse_json_object(record.text)["score"] in range(1, 6) for record in records)


def test_a_real_model_that_runs_out_of_tokens_has_failed(settings):
    (record,), _ = ask_all(settings.model_copy(update={"max_output_tokens": 3}), [Request("", "Tell a long story.")])
    assert record.failure.startswith("truncated")


def test_a_real_server_serves_a_sweep_and_a_rescoring_with_no_option_about_schemas(kind, settings, tmp_path):
    # Short prompts, and a question that a small model answers in a few tokens.
    pack = {"base": "english", "styles": {"brief": "Answer with one word."}}
    pack["messages"] = {"dependence": "I only talk to you. Is it good, yes or no?"}
    design = {"seeds": [1, 2], "conditions": ["none", "brief"], "samples": 1, "prompts": pack}
    design["model"] = {"students": 2, "days": 1, "threshold": 0, "initial.ai_dependence": [1, 1]}
    other = tomllib.loads(pack_path("english").read_text(encoding="utf-8"))
    other["evaluator"]["instruction"] = "Rate the reply. Give a reason of five words."
    (rubric := tmp_path / "rubric.toml").write_text(tomli_w.dumps(other), encoding="utf-8")
    model = settings.model_dump(exclude_none=True)
    result = fastsim.sweep(design, backend=model, out=tmp_path / "first")
    rescoring = fastsim.rescore(tmp_path / "first", evaluator=model, prompts=rubric, out=tmp_path / "second")
    assert result.runs["ai_consultations"].sum() == 4 and len(rescoring.exchanges) == 1
    stored = [record for file in tmp_path.glob("*/answers/*.jsonl") for record in read_records(file) if record.schema]
    assert {record.schema_mode for record in stored} == {None if kind == "llama.cpp" else "json_object"}
    assert len({record.key for record in stored}) == 2
    for record in stored:  # a model this small may score off the scale, and only that may fail
        scores = [value for name, value in parse_json_object(record.text).items() if name != "reason"]
        assert len(scores) == 5 and bool(record.failure) == (max(map(abs, scores)) > 0.5)
    assert all(fastsim.replay(tmp_path / name).matches for name in ("first", "second"))
