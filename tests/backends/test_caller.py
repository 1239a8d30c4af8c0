import asyncio
import os
import subprocess
import sys

import pytest

from fastsim_backends import Budget, Caller, Halt, Request, run_blocking
from fastsim_backends.caller import Usage
from fastsim_cache import AnswerStore, CacheError
from tests.backends.asking import QUESTION, ask, ask_all, numeric_stress, questions


def test_a_question_is_paid_for_once(server, store):
    first, usage = ask_all(server.settings(), questions(10) * 3, store=store)
    again, warm = ask_all(server.settings(concurrency=2, timeout=5), questions(10), store=store)
    assert first == again * 3
    assert (server.count, usage.calls, warm) == (10, 10, Usage(cache_hits=10))
    assert usage.output_tokens == sum(record.output_tokens for record in again)


def test_each_sample_is_its_own_call(server, store):
    ask_all(server.settings(), [Request("s", "p", sample=sample) for sample in (0, 1, 2**63)], store=store)
    assert server.count == store.stats().answers == 3


def test_stored_answers_need_no_key(server, store, monkeypatch):
    monkeypatch.setenv("OUR_KEY", "our-own-key")
    settings = server.settings(api_key_env="OUR_KEY")
    paid = ask(settings, store=store)
    monkeypatch.delenv("OUR_KEY")
    assert ask(settings, store=store) == paid


def test_an_answer_that_another_process_stored_first_wins(server, store):
    def overtaken(*_):
        server.respond = lambda *_: "theirs"
        with AnswerStore(store.folder) as other:
            other.add(theirs)
        return "ours"

    server.respond = lambda *_: "theirs"
    theirs = ask(server.settings())
    server.respond = overtaken
    assert ask(server.settings(), store=store).text == "theirs"


def test_a_stored_answer_must_pass_the_check_too(server, store):
    server.respond = lambda *_: "prose"
    ask(server.settings(), store=store)
    assert ask(server.settings(), store=store, check=numeric_stress).failure.startswith("unusable")
    server.respond = lambda *_: '{"stress": 0.1}'
    second, third = (ask(server.settings(), store=store, check=numeric_stress) for _ in range(2))
    first = ask(server.settings(), store=store)
    assert (first.text, second.text, server.count) == ("prose", '{"stress": 0.1}', 5)
    assert second == third and (second.key, second.sample) == (first.key, first.sample)


def test_concurrency_is_reached_and_kept_on_reused_connections(server):
    server.hold = lambda _: server.count < 16
    ask_all(server.settings(concurrency=16), questions(64))
    assert server.peak == server.connections == 16


def test_a_shared_budget_counts_every_request_sent_and_loses_no_answer(server, store):
    budget = Budget(12)
    server.faults.extend(["server_error", "cut"])
    ask_all(server.settings("anthropic"), questions(3), budget=budget, store=store)
    server.hold = lambda _: server.count < 12  # so that the limit is reached with calls in flight
    with pytest.raises(Halt, match="limit of 12 calls"):
        ask_all(server.settings(), questions(30), budget=budget, store=store)
    assert (server.count, budget.spent, store.stats().answers) == (12, 12, 10)
    assert ask_all(server.settings(), questions(30), budget=Budget(23), store=store)[1].calls == 23


def test_a_halt_reaches_all_who_wait_while_calls_in_flight_land(server, store):
    server.fault_for = lambda sent: sent.prompt == "Message 2" and "daily_quota"
    server.hold = lambda sent: server.count < 3 or not sent.fault

    async def main():
        async with Caller(server.settings(concurrency=3), store=store) as caller:
            asked = [asyncio.create_task(caller.ask(request)) for request in questions(200)]
            outcomes = await asyncio.gather(*asked[2:], return_exceptions=True)
            assert all(isinstance(outcome, Halt) and "quota" in str(outcome) for outcome in outcomes)
            assert not asked[0].done()
            with pytest.raises(Halt, match="quota"):
                await caller.ask(QUESTION)
            server.hold = None

    run_blocking(main())
    assert (server.count, store.stats().answers) == (3, 2)


def test_an_asker_who_gives_up_leaves_the_answer_to_the_others(server):
    async def main():
        async with Caller(server.settings()) as caller:
            first, second = (asyncio.create_task(caller.ask(QUESTION)) for _ in range(2))
            await asyncio.sleep(0)
            first.cancel()
            return await second

    assert run_blocking(main()).failure is None
    assert server.count == 1


def test_a_served_model_that_changes_halts_and_is_not_stored(server, provider, store):
    server.faults.extend([None, None, "other_model"])
    with pytest.raises(Halt, match='from "fake-model-001" to "fake-model-002"'):
        ask_all(server.settings(provider, concurrency=1), questions(9), store=store)
    assert (server.count, store.stats().answers) == (3, 2)


def test_the_served_model_must_match_the_given_one_and_the_stored_ones(server, store):
    with pytest.raises(Halt, match='from "earlier"'):
        ask(server.settings(), served_model="earlier")
    ask_all(server.settings(), questions(1), store=store)
    server.served_model = "newer"
    with pytest.raises(Halt, match='to "newer"'):
        ask_all(server.settings(), questions(2), store=store)


def test_a_store_that_cannot_be_written_halts(server, store, monkeypatch):
    def full(_):
        raise CacheError("the disk is full")

    monkeypatch.setattr(store, "add", full)
    with pytest.raises(Halt, match="disk is full"):
        ask_all(server.settings(concurrency=1), questions(5), store=store)
    assert server.count == 1


def test_text_that_no_file_could_hold_is_mended(server):
    server.respond = lambda *_: "half an emoji \ud83d"
    assert ask(server.settings()).text == "half an emoji ?"


def start_asking(server, store, pytestconfig):
    """A process that asks 40 questions, 4 at a time, and is left hanging on the 21st to the 24th."""
    program = """
import signal, sys
from fastsim_cache import AnswerStore
from tests.backends.asking import ask_all, questions
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    ask_all({"spec": "openai:fake-model", "concurrency": 4}, questions(40), store=AnswerStore(sys.argv[1]))
except KeyboardInterrupt:
    sys.exit(130)
"""
    server.faults.extend([None] * 20 + ["hang"] * 4)
    command = [sys.executable, "-c", program, store.folder]
    return subprocess.Popen(command, cwd=pytestconfig.rootpath, stderr=subprocess.PIPE)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize(("signal", "status"), [(9, -9), (2, 130)], ids=["SIGKILL", "Ctrl-C"])
def test_after_a_kill_only_the_calls_in_flight_are_paid_again(server, store, pytestconfig, signal, status):
    with start_asking(server, store, pytestconfig) as process:
        try:
            server.wait_for(24)
            assert process.poll() is None and store.stats().answers == 20
            process.send_signal(signal)
            assert (process.communicate()[1], process.returncode) == (b"", status)
        finally:
            process.kill()
    _, usage = ask_all(server.settings(), questions(40), store=store)
    assert (usage.cache_hits, usage.calls, server.count) == (20, 20, 44)


def test_the_warm_path_imports_no_client(server, store, pytestconfig):
    ask(server.settings("gemini"), store=store)
    program = """
import sys, fastsim_cache
from tests.backends.asking import ask
assert "diskcache" not in sys.modules
ask("gemini:fake-model", store=fastsim_cache.AnswerStore(sys.argv[1]))
assert not {"httpx", "google.genai", "tenacity", "aiolimiter", "filelock"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program, store.folder], cwd=pytestconfig.rootpath, check=True)
    assert server.count == 1


def test_a_limit_of_one_call_is_worded_in_the_singular():
    with pytest.raises(Halt, match="the limit of 1 call is spent"):
        ask_all("mock", questions(2), budget=Budget(1))
