"""Sweeps whose answers come from language models, played by a local fake."""

import asyncio
import dataclasses
import json
import random
import re
import shutil
import signal
import subprocess
import sys

import polars as pl
import pytest

import fastsim
from fastsim import InputError, StoppedError
from fastsim.answers.prompts import read_prompts
from fastsim.model import reference
from fastsim.model.arrays import FRESH
from fastsim.model.parameters import Parameters
from fastsim.model.schema import DELTA_FIELDS, RUN_COLUMNS
from fastsim_backends import BackendSettings, Caller, Request, run_blocking
from fastsim_cache import AnswerStore, read_records, write_records
from tests.fakes.commands import COMMAND, command, in_new_process
from tests.fakes.model_server import KEY, ModelServer, made_up

MODEL = {"students": 5, "days": 15, "threshold": 0.35}
SMALL = {"seeds": {"count": 12}, "conditions": ["none", "affirming", "blaming"], "model": MODEL, "samples": 2}
LARGE = SMALL | {"seeds": {"count": 400}}
SMALL_FILE = 'seeds = {count = 400}\nconditions = ["none", "affirming"]\nsamples = 2\n[model]\nstudents = 5\n'


@pytest.fixture
def server(monkeypatch):
    with ModelServer() as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server


def noisy(seed):
    """A model that never answers the same way twice."""
    rng = random.Random(seed)
    return lambda system, prompt, schema: made_up(system, f"{prompt}{rng.random()}", schema)


def questions(server):
    return [(request.system, request.prompt) for request in server.requests]


def test_a_sweep_of_any_size_costs_a_bounded_number_of_calls_and_a_second_none(server):
    design = {"seeds": {"count": 10_000}, "backend": {"spec": "openai:m", "concurrency": 32}}
    plan = fastsim.plan(design)
    assert (server.count, plan.calls.greatest) == (0, 3900)
    first = fastsim.sweep(design)
    assert server.count == first.invocation["calls"] <= 3900
    assert plan.calls.expected == pytest.approx(server.count, rel=0.2)
    assert first.invocation["rounds"] <= 8
    second = fastsim.sweep(design)
    assert (server.count, second.invocation["rounds"]) == (first.invocation["calls"], 0)
    assert second.runs.equals(first.runs)


@pytest.mark.parametrize("samples", [3, "fresh"])
@pytest.mark.parametrize("stream", ["counter", "paper"])
def test_rows_equal_the_reference_asking_one_call_at_a_time(server, samples, stream):
    server.respond = noisy(0)
    runs = fastsim.sweep(
        SMALL | {"realizations": 2, "seeds": [1, 2, 3], "samples": samples, "stream": stream}, backend="openai:m"
    ).runs
    paid, pack = server.count, read_prompts("english")

    async def consult(style, message, sample):
        with AnswerStore() as store:
            async with Caller(BackendSettings(spec="openai:m"), store=store) as caller:
                reply = await caller.ask(Request(pack.styles[style], pack.message(message), None, sample))
                label = getattr(pack.labels, reference.message_type(message))
                prompt = f"Type of message: {label}\nStudent: {reply.prompt}\nChatbot: {reply.text}"
                scores = json.loads(
                    (await caller.ask(Request(pack.rubric(), prompt, pack.answer_schema(), sample))).text
                )
        return reference.Advice([scores[name] for name in DELTA_FIELDS])

    for row in runs.iter_rows(named=True):
        counselor = reference.Counselor(
            lambda _: FRESH if samples == "fresh" else samples,
            lambda *asked, row=row: run_blocking(consult(row["condition"], *asked)),
        )
        classroom = reference.Classroom(
            Parameters(**MODEL),
            row["seed"],
            stream=stream,
            realization=row["realization"],
            counselor=None if row["condition"] == "none" else counselor,
        )
        expected = {name: None if value != value else value for name, value in classroom.run().items() if name in row}
        assert expected == {name: row[name] for name in RUN_COLUMNS if name in row}
    assert server.count == paid > 0
    if samples == "fresh":
        assert paid == 2 * runs["ai_consultations"].sum()


def test_rows_do_not_depend_on_concurrency_order_or_what_the_cache_held(server, tmp_path):
    design = LARGE | {"backend": "openai:m", "record": ["days", "students", "events", "consultations"]}
    expected = fastsim.sweep(design, concurrency=1, cache_dir=tmp_path / "a", jobs=1)
    rng = random.Random(0)
    server.latency = lambda request: rng.random() / 100
    fastsim.sweep(SMALL, backend="openai:m", cache_dir=tmp_path / "c")
    for cache in "abc":
        result = fastsim.sweep(design, concurrency=32, cache_dir=tmp_path / cache, chunk_size=100)
        assert all(getattr(result, table).equals(getattr(expected, table)) for table in result.tables)


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])
def test_transient_faults_change_no_row(server, tmp_path, provider):
    clean = fastsim.sweep(SMALL, backend=f"{provider}:m", cache_dir=tmp_path / "a")
    server.fault_rate = 0.3
    troubled = fastsim.sweep(SMALL, backend=f"{provider}:m", cache_dir=tmp_path / "b")
    assert troubled.invocation["retries"] > 10
    assert troubled.runs.equals(clean.runs)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_after_a_kill_only_the_calls_in_flight_are_paid_again(server, tmp_path):
    (tmp_path / "s.toml").write_text(SMALL_FILE)
    needed = fastsim.sweep(tmp_path / "s.toml", backend="openai:m", cache_dir=tmp_path / "other").invocation["calls"]
    arguments = [
        "sweep",
        str(tmp_path / "s.toml"),
        "--out",
        str(tmp_path / "out"),
        "--backend",
        "openai:m",
        "--concurrency",
        "4",
    ]
    server.requests.clear()
    server.fault_for = lambda _: "hang" if server.count >= 60 else None
    with subprocess.Popen([*COMMAND, *arguments]) as sweep:
        try:
            server.wait_for(61)
        finally:
            sweep.kill()
    assert sweep.returncode == -signal.SIGKILL and server.count < needed
    server.fault_for = None
    assert command(*arguments).status == 0
    assert needed < server.count <= needed + 4


def test_max_calls_stops_cleanly_and_resumes(server, tmp_path):
    with pytest.raises(StoppedError, match="limit of 25 calls"):
        fastsim.sweep(SMALL, backend="openai:m", out=tmp_path / "out", max_calls=25)
    assert server.count == 25
    resumed = fastsim.sweep(SMALL, backend="openai:m", out=tmp_path / "out")
    paid = server.count
    whole = fastsim.sweep(SMALL, backend="openai:m", cache_dir=tmp_path / "other")
    assert (paid, resumed.runs.equals(whole.runs)) == (whole.invocation["calls"], True)


@pytest.mark.parametrize("fault", ["bad_key", "unknown_model", "no_credit", "other_model"])
def test_a_lasting_fault_stops_the_sweep_and_no_key_is_kept(server, tmp_path, fault):
    (tmp_path / "s.toml").write_text(SMALL_FILE)
    server.faults.extend([None] * 10)
    server.fault_for = lambda request: fault
    ran = command(
        "sweep",
        tmp_path / "s.toml",
        "--out",
        tmp_path / "out",
        "--backend",
        "openai:m",
        "--cache-dir",
        tmp_path / "cache",
    )
    assert (ran.status, ran.err.count("Error"), server.count <= 10 + 8) == (1, 1, True)
    assert not (tmp_path / "out/runs").exists()
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert KEY not in ran.out + ran.err + stored.decode("latin-1")


def test_a_model_that_changed_between_invocations_stops_the_sweep(server, tmp_path):
    fastsim.sweep(SMALL, backend="openai:m", out=tmp_path / "out")
    server.served_model = "its-successor"
    with pytest.raises(StoppedError, match="served model changed"):
        fastsim.sweep(LARGE, backend="openai:m", out=tmp_path / "out", cache_dir=tmp_path / "empty")


@pytest.mark.parametrize(
    ("stage", "fault"), [("counselor", "refusal"), ("evaluator", "nan"), ("evaluator", "word_number")]
)
def test_failures_are_counted_and_can_be_asked_again(server, tmp_path, stage, fault):
    (tmp_path / "s.toml").write_text('record = ["consultations"]\n' + SMALL_FILE)
    arguments = ["sweep", tmp_path / "s.toml", "--out", tmp_path / "out", "--backend", "openai:m"]
    server.fault_for = lambda r: (
        fault if "student 2 " in r.prompt and (r.schema is None) == (stage == "counselor") else None
    )
    ran, result = command(*arguments), fastsim.load(tmp_path / "out")
    runs, failed = result.runs, result.consultations.filter(failed_stage=stage)
    assert len(failed) == runs["failed_consultations"].sum() == runs[f"{stage}_failures"].sum() > 0
    assert failed.select(pl.col("^applied_.*$").abs().max()).row(0) == (0,) * 5
    assert (runs["valid"] == (runs["failed_consultations"] * 20 <= runs["ai_consultations"])).all()
    assert f"2 answer(s) stayed failed after retries, and touched {len(failed):,} of" in ran.err
    assert result.summary.filter(condition="affirming")["classrooms"][0] == 400 - (~runs["valid"]).sum() < 400
    assert fastsim.replay(tmp_path / "out").matches
    server.fault_for, paid = None, server.count
    assert (command(*arguments).status, server.count) == (0, paid)
    assert command(*arguments, "--retry-failed").status == 0
    clean = fastsim.sweep(tmp_path / "s.toml", backend="openai:m", cache_dir=tmp_path / "other")
    assert fastsim.load(tmp_path / "out").runs.equals(clean.runs)
    assert fastsim.replay(tmp_path / "out").matches


def test_consultations_hold_the_words_and_both_deltas(server):
    answer = dict(zip(DELTA_FIELDS, (0.5, -0.1, 0, 0, 0), strict=True)) | {"reason": "<b>=1 \ud83d"}
    server.respond = lambda system, prompt, schema: json.dumps(answer) if schema else "Chin up."
    result = fastsim.run(
        conditions=["solution"], backend="openai:m", record=["consultations"], parameters={"evaluator_scale": 0.5}
    )
    row, first = result.runs.row(0, named=True), result.consultations.row(0, named=True)
    assert len(result.consultations) == row["ai_consultations"]
    assert (first["reply"], first["reason"], first["evaluator_model"]) == ("Chin up.", "<b>=1 ?", "fake-model-001")
    assert f"{first['label']}\nStudent: {first['message']}\n" in "".join(prompt for _, prompt in questions(server))
    assert (first["raw_stress"], first["raw_happiness"], first["applied_happiness"]) == (
        0.5,
        -0.1,
        pytest.approx(-0.05),
    )


@pytest.mark.parametrize(("deltas", "warning"), [([0.5, -0.5], "100% of its deltas"), ([0.1], "is the same in all")])
def test_a_degenerate_evaluator_gets_a_warning(server, deltas, warning):
    rng = random.Random(0)
    server.respond = lambda system, prompt, schema: (
        json.dumps({name: rng.choice(deltas) for name in DELTA_FIELDS}) if schema else "Hm."
    )
    assert warning in command("run", "--backend", "openai:m", "--days", 25).err
    assert "degenerate" not in command("run", "--backend", "mock", "--days", 25).err


def test_counselor_and_evaluator_can_sit_on_different_servers(server):
    with ModelServer() as judge:
        fastsim.sweep(
            SMALL | {"counselor": "anthropic:a", "evaluator": {"spec": "openai:b", "base_url": judge.base_url()}}
        )
    assert {(r.protocol, r.schema is None) for r in server.requests} == {("anthropic", True)}
    assert {(r.protocol, r.schema is None) for r in judge.requests} == {("openai", False)}
    assert not any(word in system + prompt for system, prompt in questions(judge) for word in ("affirming", "praise"))


def test_an_arm_with_neutral_labels_shares_the_replies(server):
    result = fastsim.sweep(SMALL | {"arms": {"neutral": {"labels": "neutral"}}, "samples": 1}, backend="openai:m")
    assert len(set(questions(server))) == server.count
    assert result.exchanges.filter(arm="neutral")["label"].unique().to_list() == ["a student's message"]
    assert result.exchanges.filter(arm="default")["label"].n_unique() > 1


def test_a_copied_folder_replays_offline_and_a_changed_answer_is_found(server, tmp_path):
    server.respond = noisy(1)
    original = fastsim.sweep(SMALL | {"record": ["consultations"]}, backend="openai:m", out=tmp_path / "out")
    copy, paid = shutil.copytree(tmp_path / "out", tmp_path / "copy"), server.count
    offline = in_new_process(
        "replay", copy, env={"FASTSIM_CACHE_DIR": str(tmp_path / "none"), "SYSTEMROOT": "C:\\Windows"}
    )
    assert (offline.status, "All 36 runs match" in offline.out, (tmp_path / "none").exists()) == (0, True, False)
    assert fastsim.sweep(SMALL, backend=f"recorded:{copy}").runs.equals(original.runs)
    assert server.count == paid

    file = max((copy / "answers").iterdir(), key=lambda path: path.read_bytes().count(b'stress_delta\\": 0.'))
    records = list(read_records(file))
    file.write_bytes(file.read_bytes().replace(b'stress_delta\\": 0.', b'stress_delta\\": -0.', 1))
    ran = command("replay", copy)
    assert (ran.status, f"{file.name}, line " in ran.err) == (1, True)
    write_records(file, [dataclasses.replace(r, text='{"stress_delta": 0}') if r.schema else r for r in records])
    assert not fastsim.replay(copy).matches
    file.unlink()
    assert "the folder lacks" in fastsim.replay(copy).mismatches[0]


def test_a_changed_row_is_found(tmp_path):
    fastsim.run(out=tmp_path)
    (part,) = (tmp_path / "runs").iterdir()
    pl.read_parquet(part).with_columns(chats=pl.col("chats") + (pl.col("condition") == "reality")).write_parquet(part)
    (mismatch,) = fastsim.replay(tmp_path).mismatches
    assert mismatch.startswith("runs, arm default, condition reality, seed 42, realization 0: chats is")


def test_the_folders_answers_outrank_the_cache(server, tmp_path):
    server.respond = noisy(2)
    first = fastsim.sweep(SMALL, backend="openai:m", out=tmp_path / "out", cache_dir=tmp_path / "a").runs
    fastsim.sweep(LARGE, backend="openai:m", cache_dir=tmp_path / "b")
    shutil.rmtree(tmp_path / "out/runs")
    again = fastsim.sweep(LARGE, backend="openai:m", out=tmp_path / "out", cache_dir=tmp_path / "b").runs
    assert again.head(len(first)).equals(first)


def test_shards_use_the_fetched_answers_and_call_nobody(server, tmp_path):
    design = LARGE | {"backend": "openai:m", "samples": 1}
    with pytest.raises(StoppedError, match="--fetch-only"):
        fastsim.sweep(design, out=tmp_path / "out", shard="1/2")
    assert server.count == 0
    assert fastsim.plan(design, fetch_only=True).calls.expected == 2 * 2 * 107
    fastsim.sweep(design, out=tmp_path / "out", fetch_only=True)
    for shard in ("1/2", "2/2"):
        fastsim.sweep(design, out=tmp_path / "out", shard=shard, cache_dir=tmp_path / "none")
    assert fastsim.load(tmp_path / "out").runs.equals(fastsim.sweep(design).runs)
    assert server.count == 2 * 2 * 107
    for options in ({"shard": "1/2"}, {"fetch_only": True}, {"dask": "tcp://127.0.0.1:1"}):
        with pytest.raises(InputError, match="fresh"):
            fastsim.sweep(design, out=tmp_path / "fresh", samples="fresh", **options)


def test_it_works_inside_a_running_event_loop_and_twice(server, tmp_path):
    async def notebook():
        return [fastsim.run(backend="gemini:m", days=15, cache_dir=tmp_path / name).runs for name in "ab"]

    first, second = asyncio.run(notebook())
    assert first["ai_consultations"].sum() > 0
    assert first.equals(second)


def test_run_and_robustness_keep_a_sweeps_bounded_samples_unless_fresh_ones_are_asked_for(monkeypatch):
    monkeypatch.setattr("fastsim.execution.dry_run._PILOT_STUDENT_DAYS", 600)  # the bounds do not depend on it

    def most_calls(*arguments):
        printed = command(*arguments, "--backend", "mock", "--dry-run").out
        return int(re.search(r"([\d,]+) at most", printed)[1].replace(",", ""))

    assert most_calls("run") <= 8_460 < most_calls("run", "--samples", "fresh")
    assert most_calls("robustness") <= 2 * 8_460 < most_calls("robustness", "--samples", "fresh")
    swept = fastsim.sweep({"seeds": [7], "conditions": ["inciting"], "backend": "mock"})
    assert fastsim.run(seed=7, conditions=["inciting"], backend="mock").runs.equals(swept.runs)
