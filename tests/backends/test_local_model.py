import pytest

from fastsim_backends import Request, parse_json_object
from tests.backends.asking import ask_all
from tests.fakes.local_model import local_model

SCHEMA = {
    "type": "object",
    "properties": {"mood": {"enum": ["good", "bad"]}, "score": {"type": "integer", "minimum": 1, "maximum": 5}},
    "required": ["mood", "score"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def settings():
    with local_model() as settings:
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
