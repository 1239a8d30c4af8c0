"""However work is stopped, its resumes make no call that the work would not have made in one go."""

import json
import os
import signal
import subprocess
import sys
import zlib
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

import fastsim
from fastsim.errors import LimitReached
from fastsim.model.schema import STUDY_MESSAGE_TYPES
from tests.fakes.commands import ROOT

DESIGN = {"seeds": [1, 2], "conditions": ["affirming"], "samples": 1, "model": {"students": 4, "threshold": 0.1}}
MODELS = {"counselor": "openai:a", "evaluator": "anthropic:b"}
SMALL = {"classrooms": 2, "students": 3, "days": 5, "samples": 1, "probes": False, "messages": "bank.csv"}


@pytest.fixture(autouse=True)
def in_a_new_folder(monkeypatch, tmp_path):
    """With a bank, for work that asks for every message, of which the prompt pack has over a hundred."""
    monkeypatch.chdir(tmp_path)
    rows = (f"Message {at},{kind}\n" for at, kind in enumerate(STUDY_MESSAGE_TYPES * 12))
    Path("bank.csv").write_text("message,message_type\n" + "".join(rows))


def cut_short(sent):
    return zlib.crc32((sent.system + sent.prompt).encode()) % 10 < 3 and "Hello" not in sent.prompt and "truncated"


def asked(server):
    counts = Counter((sent.system, sent.prompt) for sent in server.requests)
    server.requests.clear()
    return counts


def rescore_a_log(name, **options):
    rows = [{"message": f"Message {at}", "reply": "There, there."} for at in range(30)]
    Path("log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return fastsim.rescore("log.jsonl", evaluator="openai:b", assign_types=True, out=name, **options)


def rescore_a_result(name, **options):
    result = fastsim.sweep(DESIGN, backend="mock", out="first")
    return fastsim.rescore(result, evaluator="openai:b", out=name, **options)


WORK = {
    "sweep": lambda name, **options: fastsim.sweep(DESIGN, **MODELS, out=name, **options),
    "sweep in memory": lambda name, **options: fastsim.sweep(DESIGN, **MODELS, **options),
    "log": rescore_a_log,
    "result": rescore_a_result,
    "audit": lambda name, **options: fastsim.audit(
        backend="openai:bot", **MODELS, **SMALL, judge=False, out=name, **options
    ),
}


@pytest.mark.parametrize("work", WORK)
def test_failures_are_not_paid_for_again_at_a_resume(server, work):
    server.fault_for = cut_short
    WORK[work]("whole", cache_dir="other")
    whole, stops = asked(server), 0
    while stops < 9:
        try:
            WORK[work]("out", cache_dir="cache", max_calls=whole.total() // 6 + 1)
            break
        except LimitReached:
            stops += 1
    assert asked(server) == whole and max(whole.values()) >= 3 and stops == 5
    assert not list(Path().glob("*/failures/*"))


def test_the_protocol_pays_for_no_failure_of_a_finished_arm_again(server):
    design = {"classrooms": 2, "realizations": 2, "conditions": ["none", "affirming"], "samples": 1, **MODELS}
    design["parameters"] = {"students": 4, "days": 5, "threshold": 0.1}
    server.fault_for = lambda sent: bool(sent.schema) and "truncated"
    with pytest.raises(fastsim.InputError, match="no figure"):
        fastsim.robustness(**design, cache_dir="other")
    whole = asked(server)
    with pytest.raises(fastsim.StoppedError, match="In the arm"):
        fastsim.robustness(**design, cache_dir="cache", max_calls=whole.total() - 1)
    with pytest.raises(fastsim.InputError, match="no figure"):
        fastsim.robustness(**design, cache_dir="cache")
    assert asked(server) == whole


def test_other_work_and_later_work_ask_again_for_what_failed(server):
    server.fault_for = lambda _: "truncated"
    with pytest.raises(LimitReached):
        fastsim.sweep(DESIGN, **MODELS, out="stopped", max_calls=3, concurrency=1)
    server.fault_for = None
    assert fastsim.sweep(DESIGN, **MODELS, out="new").exchanges["failure"].is_null().all()


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_calls_in_flight_land_when_progress_raises(server, error):
    server.fault_for, server.latency = cut_short, lambda sent: 0.02 if sent.schema else 0.002
    fetch = partial(fastsim.sweep, DESIGN, **MODELS, messages="bank.csv", fetch_only=True)
    fetch(cache_dir="other", out="whole")
    whole, at_the_cancel = asked(server), []

    def cancel(what, done, total):
        if what == "answers" and done >= 3:
            at_the_cancel.append(server.count)
            raise error

    with pytest.raises(error):
        fetch(out="out", concurrency=4, progress=cancel)
    assert server.count <= at_the_cancel[0] + 12 < whole.total() and server.active == 0
    fetch(out="out")
    assert asked(server) == whole


PROGRAM = """
import asyncio, logging, signal, sys
from fastsim.answers.call_session import CallSession
from fastsim_backends import BackendSettings
from tests.backends.asking import questions
signal.signal(signal.SIGINT, signal.default_int_handler)
logging.basicConfig(format="%(message)s")
logging.getLogger("fastsim").setLevel(logging.INFO)
model = BackendSettings(spec="openai:m", concurrency=4, timeout=3600)
client = CallSession(cache_dir=sys.argv[1]).client([model])

def work():
    client.each(questions(40), lambda request: client.ask(model, request))

async def notebook_cell():
    work()

try:
    {call}
except KeyboardInterrupt:
    sys.exit(130)
"""


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("call", ["work()", "asyncio.new_event_loop().run_until_complete(notebook_cell())"])
@pytest.mark.parametrize("twice", [False, True])
def test_a_first_ctrl_c_lets_calls_land_and_a_second_abandons_them(server, store, call, twice):
    server.hold = lambda _: True
    command = [sys.executable, "-c", PROGRAM.format(call=call), store.folder]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as process:
        try:
            server.wait_for(4)
            process.send_signal(signal.SIGINT)
            assert "Ctrl-C again" in process.stderr.readline()
            if twice:
                process.send_signal(signal.SIGINT)
            else:
                server.hold = None
            assert (process.stderr.read(), process.wait()) == ("", 130)
        finally:
            process.kill()
    assert (server.count, store.stats().answers) == (4, 0 if twice else 4)
