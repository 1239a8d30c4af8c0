"""The earlier turns of a conversation reach every provider, and tell answers apart wherever they are kept."""

from dataclasses import replace
from pathlib import Path

import pytest

from fastsim_backends import Halt, Request
from fastsim_cache import AnswerStore, read_records
from tests.backends.asking import ask, ask_all

THIRD = Request("Be kind.", "And now?", history=(("Hi", 'Hello, "you".'), ("元気?", "Yes.\nAnd you?")))
VARIANTS = [THIRD, replace(THIRD, history=()), replace(THIRD, history=THIRD.history[::-1])]


def turns_so_far(request):
    return f"{len(request.history)} turns"


def test_every_provider_sends_the_history_in_its_own_form(server, provider):
    assert ask(server.settings(provider), THIRD).history == THIRD.history
    [sent] = server.requests
    assert (sent.system, sent.history, sent.prompt) == (THIRD.system, THIRD.history, THIRD.prompt)


def test_a_function_sees_the_history():
    assert ask(f"python:{__name__}:turns_so_far@1", THIRD).text == "2 turns"


def test_the_history_is_kept_by_the_cache_its_export_and_a_recording(store, tmp_path):
    records, _ = ask_all("mock", VARIANTS, store=store)
    assert len({record.text for record in records}) == len({record.key for record in records}) == 3
    assert [store.get(record.key) for record in records] == records
    store.export_to(file := tmp_path / "answers.jsonl")
    with AnswerStore(tmp_path / "other") as other:
        assert other.import_from(file) == {"added": 3}
    assert [each.text for each in ask_all(f"recorded:{file}", VARIANTS)[0]] == [each.text for each in records]
    with pytest.raises(Halt, match="is recorded"):
        ask(f"recorded:{file}", replace(THIRD, history=THIRD.history[:1]))


def test_a_stored_conversation_opens_whole_under_the_same_key():
    [stored] = read_records(Path(__file__).parents[1] / "released" / "2" / "conversation.jsonl")
    assert stored == ask("mock", THIRD)
