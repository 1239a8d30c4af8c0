import pytest

from fastsim_backends import BackendSettings, Halt
from fastsim_backends.keys import Redactor, api_key
from fastsim_backends.providers import SERVICES

parse = BackendSettings.model_validate


@pytest.fixture(autouse=True)
def _clean_environment(monkeypatch):
    for service in SERVICES.values():
        for name in (service.url_variable, *service.key_variables):
            monkeypatch.delenv(name, raising=False)


def test_the_identity_holds_sampling_but_no_transport():
    transport = {"concurrency": 3, "timeout": 1, "requests_per_minute": 9, "api_key_env": "K"}
    assert parse({"spec": " OpenAI: llama3:8b", "temperature": 0, **transport}).identity() == {
        "spec": "openai:llama3:8b",
        "temperature": 0.0,
    }
    sampling = {"spec": "gemini:m", "max_output_tokens": 9, "thinking_budget": 0, "revision": "r"}
    assert parse({**sampling, "temperature": "default"}).identity() == sampling
    assert repr(parse({"spec": "mock", "temperature": 0}).identity()) == repr(parse("mock").identity())


def test_a_custom_address_is_part_of_the_identity_unless_there_is_a_revision(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://me:secret@LocalHost:1/v1/?key=secret")
    assert parse("openai:m").identity()["base_url"] == "http://localhost:1/v1"
    assert parse({"spec": "openai:m", "base_url": "http://localhost:2"}).identity()["base_url"] == "http://localhost:2"
    assert "base_url" not in parse({"spec": "openai:m", "revision": "r"}).identity()
    assert "base_url" not in parse({"spec": "openai:m", "base_url": SERVICES["openai"].url + "/"}).identity()


def test_a_dump_reads_back_as_the_same_model_without_its_credentials():
    settings = parse({"spec": "openai:m", "base_url": "http://me:secret@localhost/v1", "temperature": "default"})
    assert "secret" not in repr(settings) + str(settings) + settings.model_dump_json()
    assert parse(settings.model_dump(exclude_none=True)).identity() == settings.identity()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("gemeni:m", 'Did you mean "gemini"'),
        ("gpt-4o", "Write one of.*openai:MODEL"),
        ("openai", "Write openai:MODEL"),
        ("recorded:", "Write recorded:PATH"),
        ("python:bot.py", "python:MODULE:FUNCTION"),
        ("python:bot:reply", "needs a revision.*python:bot:reply@v1"),
        ({"spec": "python:bot:reply@1", "revision": "2"}, "two revisions"),
        ({"spec": "mock", "api_key": "secret"}, "api_key"),
        ({"spec": "mock", "api_key_env": "sk-secret"}, "never a key"),
        ({"spec": "mock", "base_url": "me:secret@localhost:80"}, "not a web address"),
        ({"spec": "mock", "temperature": "hot"}, '"default"'),
        ({"spec": "mock", "temperature": float("nan")}, "temperature"),
        ({"spec": "mock", "concurrency": True}, "concurrency"),
        ({"spec": "openai:m", "thinking_budget": 5}, "Remove it"),
    ],
)
def test_bad_settings_name_the_fix_and_no_secret(table, message):
    with pytest.raises(ValueError, match=message) as error:
        parse(table)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("table", "remote"),
    [
        ("mock", False),
        ("recorded:x", False),
        ("gemini:m", True),
        ("python:a:b@1", True),
        ({"spec": "openai:m", "base_url": "http://[::1]:8080/v1"}, False),
        ({"spec": "openai:m", "base_url": "http://localhost.example/v1"}, True),
    ],
)
def test_only_this_machine_is_not_remote(table, remote):
    assert parse(table).is_remote is remote


def test_a_providers_own_server_needs_a_well_formed_key(monkeypatch):
    with pytest.raises(Halt, match="GOOGLE_API_KEY or GEMINI_API_KEY"):
        api_key(parse("gemini:m"))
    monkeypatch.setenv("GEMINI_API_KEY", " pasted\n")
    assert api_key(parse("gemini:m")) == "pasted"
    monkeypatch.setenv("GOOGLE_API_KEY", "“quoted”")
    with pytest.raises(Halt, match="GOOGLE_API_KEY holds characters"):
        api_key(parse("gemini:m"))


def test_a_stand_in_key_garbles_no_answer_and_a_long_message_leaks_no_part_of_a_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    assert Redactor(parse("openai:m")).answer("none of it") == "none of it"
    monkeypatch.setenv("OPENAI_API_KEY", "Q" * 40)
    message = Redactor(parse("openai:m")).message(("Q" * 40 + "\x1b[2J\n") * 500)
    assert "Q" not in message and message.isprintable() and len(message) < 1000
