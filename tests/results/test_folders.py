"""Result folders: the same rows however the work is cut, stopped, extended or shared out."""

import errno
import json
import os
import shutil
import subprocess
import sys

import duckdb
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import fastsim
from fastsim import InputError, StoppedError
from fastsim.design.integer_ranges import IntegerRanges
from fastsim.design.sweep_file import read_design
from fastsim.reports.sections import term
from fastsim.results.storage import FolderStorage
from tests.fakes.commands import COMMAND, command, in_new_process

SHORT = {"students": 6, "days": 8, "threshold": 0.3}
DESIGN = {"seeds": {"count": 700}, "model": SHORT, "record": ["days"]}
LONG = "seeds = { count = 4000 }\n"
STOPPED_AT_THE_THIRD_PART = """
import itertools, pathlib, signal, sys, threading
from fastsim.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
parts = itertools.count(1)

def watch(event, arguments):
    if event in ("os.rename", "os.link") and pathlib.Path(arguments[1]).parent.name == "runs" and next(parts) == 3:
        signal.pthread_kill(threading.main_thread().ident, signal.{stop})

sys.addaudithook(watch)
main()
"""


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def as_stored(folder, table="runs"):
    return pl.read_parquet(folder / table)


@pytest.mark.parametrize("options", [{"jobs": 1}, {"jobs": 3}, {"chunk_size": 1}, {"chunk_size": 10**6}])
def test_rows_and_their_order_do_not_depend_on_jobs_or_chunks(tmp_path, options):
    design = DESIGN | {"seeds": {"count": 150}, "realizations": 2, "grid": {"students": [3, 6], "days": [4, 2]}}
    plain = fastsim.sweep(design, out=tmp_path / "a", jobs=2)
    other = fastsim.sweep(design, out=tmp_path / "b", **options)
    assert len(plain.runs) == 150 * 2 * 4 * 7
    for table in ("runs", "days"):
        assert as_stored(tmp_path / "a", table).equals(as_stored(tmp_path / "b", table))
    assert plain.summary.equals(other.summary)
    assert plain.days.equals(fastsim.sweep(design).days)


def test_run_repeats_any_row_of_a_sweep():
    design = {
        "seeds": [5, 2**40],
        "realizations": 2,
        "grid": {"initial.ai_dependence": [[0, 0], [0.1, 0.6]], "students": [2, 9]},
    }
    runs = fastsim.sweep(design | {"arms": {"alone": {"peer_effects": False}}}).runs
    for row in runs.sample(12, seed=0).iter_rows(named=True):
        settings_ = [
            f"--set={name}={json.dumps(row[name])}" for name in ("initial.ai_dependence", "students", "peer_effects")
        ]
        keys = [f"--{name}={row[name]}" for name in ("seed", "realization", "condition")]
        (alone,) = json.loads(command("run", "--json", *keys, *settings_).out)["runs"]
        assert alone | {"arm": row["arm"]} == {name: row[name] for name in alone}


def test_other_tools_read_the_datasets(tmp_path):
    fastsim.sweep(DESIGN | {"grid": {"initial.stress": [[0, 1]]}}, out=tmp_path, chunk_size=2000)
    assert len(pd.read_parquet(tmp_path / "runs")) == len(pq.read_table(tmp_path / "runs")) == 4900
    assert duckdb.sql(f"select count(*) from '{tmp_path}/days/*.parquet'").fetchall() == [(4900 * 9,)]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("stop", "status"), [("SIGKILL", -9), ("SIGINT", 130)])
def test_a_stopped_sweep_resumes_to_the_same_rows(tmp_path, stop, status):
    (tmp_path / "long.toml").write_text(LONG)
    arguments = ["sweep", str(tmp_path / "long.toml"), "--out", str(tmp_path / "out"), "--jobs", "1"]
    program = STOPPED_AT_THE_THIRD_PART.format(stop=stop)
    sweep = subprocess.run([sys.executable, "-c", program, *arguments, "--chunk-size=2000"], capture_output=True)
    assert sweep.returncode == status
    assert b"Traceback" not in sweep.stderr
    finished, done = files(tmp_path / "out/runs"), len(fastsim.load(tmp_path / "out", partial=True).runs)
    assert 0 < done < 28_000
    with pytest.raises(InputError, match=f"{28_000 - done:,} of its 28,000 runs are missing"):
        fastsim.load(tmp_path / "out")
    assert command(*arguments).status == 0
    assert finished.items() <= files(tmp_path / "out/runs").items()
    assert as_stored(tmp_path / "out").equals(fastsim.sweep(tmp_path / "long.toml").runs)


@pytest.mark.parametrize("good_syncs", [0, 2, 6, 8])
def test_a_full_disk_stops_the_sweep_and_loses_nothing(tmp_path, monkeypatch, good_syncs):
    syncs = iter(range(1000))

    def sync(descriptor):
        if next(syncs) >= good_syncs:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(StoppedError, match=r"No space left.*Free some space"):
        patch.setattr(os, "fsync", sync)
        fastsim.sweep(DESIGN, out=tmp_path, chunk_size=1)
    fastsim.sweep(DESIGN, out=tmp_path)
    assert as_stored(tmp_path, "days").equals(fastsim.sweep(DESIGN).days)


def test_a_cut_part_is_reported_and_redone(tmp_path):
    expected = fastsim.sweep(DESIGN, out=tmp_path, chunk_size=1).days
    part = sorted((tmp_path / "days").iterdir())[1]
    part.write_bytes(part.read_bytes()[:-100])
    with pytest.raises(InputError, match="1,022 of its 4,900 runs are missing"):
        fastsim.load(tmp_path)
    assert len(fastsim.load(tmp_path, partial=True).runs) == 4900 - 1022
    again = fastsim.sweep(DESIGN, out=tmp_path)
    assert (again.invocation["runs"], again.days.equals(expected)) == (1022, True)


def test_no_flipped_bit_is_read_as_good(tmp_path):
    expected = fastsim.run(out=tmp_path).runs
    (part,) = (tmp_path / "runs").iterdir()
    content, refused = part.read_bytes(), 0
    for at in range(0, len(content), 97):
        part.write_bytes(content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :])
        try:
            assert fastsim.load(tmp_path).runs.equals(expected)  # the flip hit the checksum's label
        except InputError as error:
            refused += "damaged" in str(error)
    assert refused >= len(content) // 97
    part.unlink()
    assert fastsim.run(out=tmp_path).runs.equals(expected)


def test_a_cut_manifest_is_restored_from_its_spare(tmp_path):
    fastsim.sweep(DESIGN | {"seeds": [1]}, out=tmp_path)
    expected = fastsim.sweep(DESIGN, out=tmp_path).runs
    os.truncate(tmp_path / "manifest.json", 500)
    for attempt in (lambda: fastsim.load(tmp_path), lambda: fastsim.sweep(DESIGN, out=tmp_path)):
        with pytest.raises(InputError, match=r"damaged.*Copy manifest.json.bak"):
            attempt()
    shutil.copy(tmp_path / "manifest.json.bak", tmp_path / "manifest.json")
    assert fastsim.load(tmp_path).runs.equals(expected)


def test_more_seeds_realizations_conditions_and_arms_extend_a_folder(tmp_path):
    design = DESIGN | {"seeds": [7, 9], "conditions": ["affirming"], "grid": {"evaluator_scale": [1, 0.3]}}
    steps = [
        {},
        {"conditions": ["none", "affirming"]},
        {"seeds": {"count": 200}, "arms": {"alone": {"peer_effects": False}}},
        {"realizations": 2, "conditions": ["blaming", "none", "affirming"]},
        {"arms": {"calm": {"initial.stress": [0, 0], "days": 3}, "alone": {"peer_effects": False}}},
    ]
    simulated = 0
    for step in steps:
        design |= step
        extended, fresh = fastsim.sweep(design, out=tmp_path), fastsim.sweep(design)
        simulated += extended.invocation["runs"]
        assert simulated == len(fresh.runs) == len(as_stored(tmp_path))
        for table in ("runs", "days", "summary"):
            assert_frame_equal(getattr(fastsim.load(tmp_path), table), getattr(fresh, table), check_exact=True)
    assert fastsim.replay(tmp_path).matches


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model": SHORT | {"days": 9}}, "model.days is 8 there and 9 here"),
        ({"seeds": {"first": 2, "count": 800}}, "seeds that this design lacks"),
        ({"conditions": ["none"]}, "also has the conditions affirming"),
        ({"stream": "paper"}, "stream is counter there"),
        ({"record": []}, "record"),
        ({"grid": {"threshold": [0.3]}}, "grid"),
        ({"backend": "mock"}, "arm default is voiced by surrogate there and by mock here"),
    ],
)
def test_a_folder_with_another_design_is_refused_untouched(tmp_path, change, cause):
    fastsim.sweep(DESIGN, out=tmp_path)
    before = files(tmp_path)
    with pytest.raises(InputError, match=f"holds another design.*{cause}"):
        fastsim.sweep(DESIGN | change, out=tmp_path)
    assert files(tmp_path) == before


@pytest.mark.parametrize("name", ["thesis.docx", "tmp/notes.txt", "runs/mine.parquet", "manifest.json"])
def test_a_folder_with_other_files_is_refused_untouched(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=r"other files|not fastsim's"):
        fastsim.sweep(DESIGN, out=tmp_path)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_folder_that_another_process_is_writing_is_refused(tmp_path):
    (tmp_path / "one.toml").write_text("seeds = [1]")
    with FolderStorage.to_write(tmp_path / "out", read_design(tmp_path / "one.toml")):
        before = files(tmp_path / "out")
        for more in ([], ["--shard", "1/2"]):
            ran = in_new_process("sweep", tmp_path / "one.toml", "--out", tmp_path / "out", *more)
            assert (ran.status, "another process is writing" in ran.err) == (2, True)
        assert files(tmp_path / "out") == before


def test_a_newer_format_is_refused_by_name(tmp_path):
    fastsim.run(out=tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | {"format_version": 2}))
    with pytest.raises(InputError, match='format version "2", and this fastsim reads 1'):
        fastsim.load(tmp_path)


@pytest.mark.parametrize(
    "name", ["my results [1]", "結果 a=b", "star*", *["caf\udce9"] * (sys.platform == "linux")], ids=ascii
)
def test_any_folder_name_works(tmp_path, name, monkeypatch):
    monkeypatch.setattr("fastsim.reports.api.SECTIONS", {"Events": term.events})  # drawing them all is slow
    design = {"seeds": [1, 2], "model": SHORT}
    fastsim.sweep(design, out=tmp_path / name)
    design["arms"] = {"calm": {"threshold": 0.9}}
    assert fastsim.sweep(design, out=tmp_path / name).runs.equals(fastsim.sweep(design).runs)
    assert fastsim.replay(tmp_path / name).matches
    assert command("report", tmp_path / name).status == 0


@pytest.mark.parametrize("table", ["days", "summary"])
def test_shards_copied_together_load_as_one_and_a_missing_one_is_named(tmp_path, table):
    design = {"seeds": {"count": 700 if table == "days" else 15_000}, "model": SHORT, "record": [table]}
    for shard in (3, 1, 2):
        fastsim.sweep(design, out=tmp_path / f"{shard}", shard=f"{shard}/3")
        shutil.copytree(tmp_path / f"{shard}", tmp_path / "all", dirs_exist_ok=True)
        if shard == 1:
            with pytest.raises(InputError, match="in shard 2 of 3"):
                fastsim.load(tmp_path / "all")
    assert getattr(fastsim.load(tmp_path / "all"), table).equals(getattr(fastsim.sweep(design), table))


def test_shards_write_one_folder_at_the_same_time(tmp_path):
    (tmp_path / "long.toml").write_text(LONG)
    arguments = [*COMMAND, "sweep", str(tmp_path / "long.toml"), "--out", str(tmp_path / "out"), "--shard"]
    shards = [subprocess.Popen([*arguments, f"{shard}/3"], stdout=subprocess.DEVNULL) for shard in (1, 2, 3)]
    assert [shard.wait() for shard in shards] == [0, 0, 0]
    assert as_stored(tmp_path / "out").equals(fastsim.sweep(tmp_path / "long.toml").runs)


def test_overlapping_copies_are_read_once(tmp_path):
    expected = fastsim.sweep(DESIGN, out=tmp_path / "a", jobs=1).runs
    fastsim.sweep(DESIGN, out=tmp_path / "b", shard="2/2")
    shutil.copytree(tmp_path / "b", tmp_path / "a", dirs_exist_ok=True)
    assert fastsim.load(tmp_path / "a").runs.equals(expected)
    fastsim.sweep(DESIGN, out=tmp_path / "a")
    assert as_stored(tmp_path / "a").equals(expected)


@settings(derandomize=True, database=None)
@given(st.sets(st.integers(0, 30), min_size=1), st.sets(st.integers(0, 30)))
def test_spans_behave_like_sets(some, others):
    spans = IntegerRanges.of(some)
    assert spans.at(range(len(spans))).tolist() == sorted(some)
    assert spans.positions(spans.at(range(len(spans)))).tolist() == list(range(len(some)))
    assert spans.without(IntegerRanges.of(others)) == IntegerRanges.of(some - others)
