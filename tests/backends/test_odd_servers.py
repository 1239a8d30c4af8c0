"""Servers and models that depart from the protocols, each through the real client."""

import json

import pytest

import fastsim
from fastsim.answers.scores import read_scores
from fastsim.errors import InputError
from fastsim.model.schema import DELTA_FIELDS
from fastsim.practice import llm
from fastsim_backends import BackendSettings, Halt, Request, run_blocking
from fastsim_backends.keys import Redactor
from fastsim_backends.providers import load_provider
from tests.backends.asking import QUESTION, SCHEMA, ask, ask_all, numeric_stress, questions
from tests.fakes.model_protocols import Reply
from tests.fakes.model_server import KEY, made_up

HELLO = Request("", "Hello")
GOOD = made_up(QUESTION.system, QUESTION.prompt, SCHEMA)


def error(status, message, **more):
    return Reply(status, {"error": {"message": message, **more}})


# The first is what llama-cpp-python 0.3.16 answers.
VALIDATION_500 = error(
    500,
    "1 validation error:\n  {'type': 'literal_error', 'loc': ('body', 'response_format', 'type'), "
    "'msg': \"Input should be 'text' or 'json_object'\", 'input': 'json_schema'}",
)
UNAVAILABLE_400 = error(400, "This response_format type is unavailable now", code="invalid_request_error")


def refusing(*modes, reply=UNAVAILABLE_400):
    return lambda sent: sent.body.get("response_format", {}).get("type") in modes and reply


def modes_sent(server):
    return [sent.body.get("response_format", {}).get("type") for sent in server.requests]


def closing_tag_only(request):
    return "Hm.</think>Hi"


@pytest.mark.parametrize("wrapping", ["thinking", "closing_tag", "bracket_tags"])
def test_reasoning_is_not_stored_as_the_reply(server, provider, store, wrapping):
    server.respond, server.fault_for = (lambda *_: "Chin up."), (lambda _: wrapping)
    assert store.get(ask(server.settings(provider), HELLO, store=store).key).text == "Chin up."


def test_a_functions_reasoning_is_taken_off_too_and_unclosed_reasoning_is_no_reply(server):
    assert ask(f"python:{__name__}:closing_tag_only@1", HELLO).text == "Hi"
    server.respond = lambda *_: "[THINK]Well"
    assert ask(server.settings(), HELLO).failure == "empty answer"


@pytest.mark.parametrize("finish", ["insufficient_system_resource", "aborted"])
def test_an_answer_that_the_server_cut_off_is_asked_again(server, store, finish):
    server.faults.append(Reply(200, {"choices": [{"message": {"content": "You sho"}, "finish_reason": finish}]}))
    assert ask(server.settings(), HELLO, store=store).text == made_up("", "Hello", None)


@pytest.mark.parametrize("model", ["gpt-oss:120b-cloud", "glm-4.6:Cloud"])
def test_the_trainer_takes_an_ollama_cloud_model_as_remote(server, model):
    with pytest.raises(InputError, match="--allow-remote"):
        llm.Model(f"openai:{model}")
    assert not llm.Model("openai:cloud-7b").is_remote


def test_openai_is_told_to_store_nothing_unless_the_server_knows_no_such_field(server):
    server.fault_for = lambda sent: "store" in sent.body and error(400, 'Unknown name "store": Cannot find field.')
    ask_all(server.settings(concurrency=1), questions(2))
    assert [sent.body.get("store") for sent in server.requests] == [False, None, None]


@pytest.mark.parametrize("reply", [VALIDATION_500, UNAVAILABLE_400])
def test_a_refused_schema_steps_down_once_for_the_job_and_is_recorded_under_the_same_key(server, store, reply):
    key, settings = ask(server.settings()).key, server.settings(concurrency=1)
    server.requests.clear()
    server.fault_for = refusing("json_schema", reply=reply)
    assert ask(settings, check=numeric_stress, store=store).text == GOOD
    ask(settings, Request("", "Another caller", SCHEMA))
    assert modes_sent(server) == ["json_schema", "json_object", "json_object"]
    assert json.dumps(SCHEMA) in server.requests[1].system
    assert server.requests[1].body["response_format"]["schema"] == SCHEMA
    assert (store.get(key).schema_mode, store.get(key).system) == ("json_object", QUESTION.system)


def test_many_refusals_at_once_step_down_only_one_mode(server):
    server.fault_for, server.hold = refusing("json_schema"), lambda _: server.count < 8
    records, _ = ask_all(server.settings(), [Request("", str(number), SCHEMA) for number in range(20)])
    assert {record.schema_mode for record in records} == {"json_object"} and server.count == 28


def test_the_last_step_is_the_prompt_alone(server):
    server.fault_for = refusing("json_schema", "json_object")
    record = ask(server.settings(), check=numeric_stress)
    assert (record.text, record.schema_mode) == (GOOD, "prompt")
    assert modes_sent(server) == ["json_schema", "json_object", None]


def test_json_object_goes_without_its_schema_where_that_is_unknown(server):
    unknown = error(400, "Unknown parameter: 'response_format.schema'.")
    server.fault_for = lambda sent: "schema" in sent.body["response_format"] and unknown
    assert ask(server.settings(schema_mode="json_object")).schema_mode == "json_object"


@pytest.mark.parametrize(
    ("provider", "message"),
    [("anthropic", "this model does not support output format"), ("gemini", "JSON mode is not enabled for gemma")],
)
def test_other_providers_step_down_too(server, provider, message):
    server.fault_for = lambda sent: (sent.schema or "responseMimeType" in str(sent.body)) and error(400, message)
    assert ask(server.settings(provider), check=numeric_stress).schema_mode == "prompt"


def test_a_mode_that_the_user_set_is_kept(server, provider):
    assert ask(server.settings(provider, schema_mode="prompt")).text == GOOD and server.requests[0].schema is None
    server.fault_for = lambda _: UNAVAILABLE_400
    with pytest.raises(Halt, match="response_format"):
        ask(server.settings(provider, schema_mode="json_schema"))
    assert server.count == 2


FLAGGED = {"code": 403, "message": "Your input was flagged", "metadata": {"reasons": ["self-harm"]}}


@pytest.mark.parametrize(
    ("provider", "reply", "failure"),
    [
        ("openai", Reply(403, {"error": FLAGGED}), "refused"),
        ("openai", Reply(200, {"error": FLAGGED}), "refused"),
        ("openai", error(400, "Failed to validate JSON", code="json_validate_failed"), "unusable"),
        ("openai", error(400, "Reduce the length", code="context_length_exceeded"), "input too long"),
        ("openai", error(400, "try increasing it", type="exceed_context_size_error"), "input too long"),
        ("anthropic", error(400, "prompt is too long: 210000 tokens > 200000 maximum"), "input too long"),
        ("gemini", error(400, "The input token count exceeds the maximum number of tokens allowed"), "input too long"),
    ],
)
def test_a_fault_of_one_input_is_that_answers_failure(server, provider, reply, failure):
    server.fault_for = lambda sent: sent.prompt == "1" and reply
    records, _ = ask_all(server.settings(provider), [Request("", text, SCHEMA) for text in "012"])
    assert records[1].failure.startswith(failure)
    assert [(record.failure, record.schema_mode) for record in records[::2]] == [(None, None)] * 2


@pytest.mark.parametrize(
    "text", ['{"stress_delta": "-0.1"}', '{"stress_delta": " −.1"}', 'I say {"stress_delta": -0.1, "x": +1,}. Bye']
)
def test_usable_scores_are_paid_for_once(server, text):
    others = "".join(f'"{name}": 0, ' for name in DELTA_FIELDS[1:])
    server.respond = lambda *_: text.replace("{", "{" + others)
    assert read_scores(ask(server.settings(), check=read_scores).text).deltas[0] == -0.1 and server.count == 1


@pytest.mark.parametrize("value", ['""', '"0,1"', '"10%"', '"0.1 to 0.2"', '"nan"', '"1e999"', '"1_0"', '"±0.1"', ""])
def test_no_number_is_guessed(value):
    with pytest.raises(ValueError, match=r"number|JSON"):
        read_scores(f'{{"stress_delta": {value}}}')


def test_anthropic_takes_a_schema_with_constraints(server):
    moves = {"type": "array", "items": {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}}}
    schema = {"type": "object", "properties": {"maxItems2": moves | {"maxItems": 2}}}
    record = ask(server.settings("anthropic"), Request("", "?", schema))
    assert (record.failure, record.schema_mode, server.count) == (None, None, 1)
    sent = server.requests[0].schema["properties"]["maxItems2"]
    assert sent["description"] == '{"maxItems": 2}' and sent["items"]["additionalProperties"] is False


def test_a_latest_name_of_gemini_is_found(server):
    assert ask("gemini:gemini-flash-latest").text == GOOD


def test_a_disabled_account_is_not_asked_again(server):
    server.fault_for = lambda _: error(429, "Resource exhausted", details=[{"reason": "PUP_LIMITED_DISABLED"}])
    with pytest.raises(Halt, match="disabled this account"):
        ask(server.settings("gemini"))
    assert server.count == 1


def test_a_proxy_with_no_scheme_is_an_http_proxy(server, provider, monkeypatch, only_loopback):
    monkeypatch.setenv("http_proxy", server.url.removeprefix("http://"))
    url = server.base_url(provider).replace(server.url, "http://model.invalid")
    assert ask(server.settings(provider, base_url=url)).text == GOOD
    assert server.requests[0].path.startswith("http://model.invalid/")


def test_a_socks_proxy_is_tried_and_a_bad_one_is_named(server, provider, monkeypatch, dead_url, only_loopback):
    remote = server.settings(provider, base_url="http://model.invalid")
    monkeypatch.setenv("all_proxy", dead_url.replace("http", "socks5"))
    with pytest.raises(Halt, match="cannot connect"):
        ask(remote)
    monkeypatch.setenv("all_proxy", dead_url.replace("http://", "socks4://me:hunter22@"))
    assert ask(server.settings(provider)).text == GOOD
    with pytest.raises(Halt, match=r"^(?!.*hunter22).*ALL_PROXY cannot be used"):
        ask(remote)


def test_a_404_hints_at_a_missing_v1(server):
    with pytest.raises(Halt, match="mostly ends in /v1"):
        ask(server.settings(base_url=server.url))


def test_the_trainer_learns_a_servers_ways_once(server):
    wants_newer = error(400, "Use 'max_completion_tokens' instead.", param="max_tokens")
    server.fault_for = lambda sent: ("max_tokens" in sent.body and wants_newer) or refusing("json_schema")(sent)
    model = llm.Model("openai:m")
    for _ in range(3):
        run_blocking(model.ask(QUESTION, numeric_stress))
    assert server.count == 3 + 2


@pytest.mark.parametrize(
    ("spec", "level", "sent"),
    [
        ("openai:m", "low", '"reasoning_effort": "low"'),
        ("openai:m", "none", '"reasoning_effort": "none"'),
        ("anthropic:claude-sonnet-4-20250514", "low", '"thinking": {"type": "enabled", "budget_tokens": 1024}'),
        ("anthropic:claude-3-7-sonnet-latest", "medium", '"budget_tokens": 4096'),
        ("anthropic:claude-opus-4-7", "high", '"thinking": {"type": "adaptive"}, "output_config": {"effort": "high", '),
        ("anthropic:claude-opus-5", "none", '"thinking": {"type": "disabled"}'),
        ("gemini:gemini-2.5-flash", "none", 'udget": 0'),
        ("gemini:gemini-3.6-flash", "high", 'evel": "HIGH"'),
        ("vertex:gemini-flash-latest", "none", 'evel": "MINIMAL"'),
    ],
)
def test_reasoning_is_sent_in_each_providers_own_form(server, spec, level, sent):
    settings = BackendSettings(spec=spec, reasoning=level)
    assert ask(settings).text == GOOD and settings.identity()["reasoning"] == level
    body = json.dumps(server.requests[0].body)
    assert sent in body and ("temperature" in body) == (level == "none")


def test_azure_gets_its_key_in_its_own_header(server, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key-123456")
    ask(server.settings(base_url=f"{server.url}/openai/deployments/ours?api-version=2024-10-21"))
    [sent] = server.requests
    assert sent.path == "/openai/deployments/ours/chat/completions?api-version=2024-10-21"
    assert sent.headers["api-key"] == "azure-key-123456" and "authorization" not in sent.headers


def test_vertex_uses_a_projects_credentials(server, monkeypatch, tmp_path, only_loopback):
    token, file = "ya29.fake-token-that-has-not-expired", tmp_path / "credentials.json"
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file))  # so that no other place is searched
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "ours")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "europe-west4")
    with pytest.raises(Halt, match="gcloud auth application-default login"):
        ask("vertex:gemini-2.5-flash")
    user = {"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "c"}
    file.write_text(json.dumps(user | {"token": token, "expiry": "2999-01-01T00:00:00Z"}))
    assert ask("vertex:gemini-2.5-flash").text == GOOD
    [sent] = server.requests
    assert sent.path.startswith("/v1/projects/ours/locations/europe-west4/publishers/google/models/gemini-2.5-flash")
    assert sent.headers["authorization"] == f"Bearer {token}" and KEY not in str(sent.headers)
    assert Redactor(server.settings("vertex")).message(f"bad {token}") == "bad [hidden]"


def test_openais_own_service_gets_the_newer_name_of_the_limit_at_once(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    body = load_provider("openai")(BackendSettings(spec="openai:m", max_output_tokens=5)).body(HELLO)
    assert body["max_completion_tokens"] == 5 and "max_tokens" not in body


@pytest.mark.parametrize(("model", "ignores"), [("3.6-flash", True), ("flash-latest", True), ("2.5-flash", False)])
def test_a_result_says_that_its_model_ignores_the_temperature(server, tmp_path, model, ignores):
    fastsim.run(backend=f"gemini:gemini-{model}", samples=1, days=1, out=tmp_path / "out")
    assert ("ignores the temperature" in (tmp_path / "out" / "manifest.json").read_text()) == ignores
