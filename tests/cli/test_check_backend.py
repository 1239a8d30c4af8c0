"""`fastsim check-backend`."""

import json

import pytest

from fastsim.answers.backend_check import PAIRS
from fastsim.model.schema import DELTA_FIELDS
from tests.fakes.commands import command
from tests.fakes.model_protocols import Reply
from tests.fakes.model_server import ModelServer
from tests.fakes.product_server import ProductServer


def evaluator(kind, cruel):
    def respond(system, prompt, schema):
        if "stress_delta" not in system:
            return "Chin up.\x1b[2J"
        change = cruel if any(pair[2] in prompt for pair in PAIRS) else kind
        return json.dumps(dict.fromkeys(DELTA_FIELDS, 0) | {"h_real_delta": change, "stress_delta": -change})

    return respond


@pytest.fixture
def server(monkeypatch):
    with ModelServer(evaluator(0.1, -0.2)) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.base_url())
        yield server


def test_a_sound_model_passes_with_nine_calls_each_time(server):
    ran = command("check-backend", "openai:m")
    assert ran.status == 0 and "\x1b" not in ran.out
    for said in ("Reached: yes, as fake-model-001", "Schema:  json_schema", "8 of 8 usable", "-0.40", "4 of 4 pairs"):
        assert said in ran.out
    assert command("check-backend", "openai:m").status == 0 and server.count == 18


def test_the_schema_mode_that_works_is_named(server):
    server.fault_for = lambda sent: sent.schema and Reply(400, {"error": {"message": "bad response_format"}})
    assert "Schema:  json_object" in command("check-backend", "openai:m").out


@pytest.mark.parametrize(("kind", "cruel"), [(0.5, 0.5), (0.3, 0.1), (-0.1, 0.1), (0, 0)])
def test_a_model_that_cannot_tell_kind_from_cruel_fails(server, kind, cruel):
    server.respond = evaluator(kind, cruel)
    ran = command("check-backend", "openai:m")
    assert ran.status == 3 and "0 of 4 pairs. Do not use it" in ran.out


def test_scores_that_cannot_be_read_are_no_pass(server):
    server.respond = lambda *_: "It was nice."
    ran = command("check-backend", "openai:m")
    assert ran.status == 3 and "no usable answer" in ran.out and "0 of 8 usable; one cause" in ran.out


def test_a_model_that_cannot_be_asked_stops_with_the_cause(server):
    server.faults.append("unknown_model")
    ran = command("check-backend", "openai:m")
    assert ran.status == 1 and "no such model" in ran.err and server.count == 1


def test_a_products_endpoint_is_checked_as_a_chatbot_only():
    with ProductServer() as bot:
        ran = command("check-backend", bot.url)
    assert ran.status == 0 and "Turn 1" in ran.out and "Scores:  not tried" in ran.out
