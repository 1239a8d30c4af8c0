"""Result folders and sweep files as each release stored them. The folder `sweep` holds the mock backend's answers."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

import fastsim
from tests.fakes.commands import command

RELEASED = Path(__file__).parent / "1"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "1")


@pytest.mark.parametrize(("name", "runs"), [("sweep", 72), ("summary", 140)])
def test_a_folder_replays_and_its_sweep_file_is_still_its_design(stored, name, runs):
    replayed = fastsim.replay(stored / name)
    assert (replayed.runs, replayed.mismatches) == (runs, [])
    done = fastsim.sweep(stored / f"{name}.toml", out=stored / name).invocation
    assert (done["runs"], done["calls"]) == (0, 0)


def test_every_table_opens_whole(stored):
    result = fastsim.load(stored / "sweep")
    assert result.tables == ("runs", "days", "students", "events", "consultations")
    for table in result.tables:
        as_stored = pl.read_parquet(stored / "sweep" / table)
        assert getattr(result, table).select(as_stored.columns).sort(pl.all()).equals(as_stored.sort(pl.all()))
    assert set(result.consultations["reply"].drop_nulls()) == set(result.exchanges["reply"])
    assert fastsim.load(stored / "summary").summary["classrooms"].unique().to_list() == [20]


def test_a_folder_can_be_extended_rescored_and_reported(stored):
    before = fastsim.load(stored / "sweep").runs
    (stored / "more.toml").write_text((stored / "sweep.toml").read_text().replace("[1, 2]", "[1, 2, 3]"))
    assert fastsim.sweep(stored / "more.toml", out=stored / "sweep").runs.filter(pl.col("seed") < 3).equals(before)
    assert len(fastsim.rescore(stored / "sweep", evaluator="mock", counselor="mock").result.runs) == 108
    assert command("report", stored / "sweep").status == 0


def test_newer_formats_are_refused_by_name(stored):
    manifest = stored / "sweep/manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | {"format_version": 99}))
    (stored / "sweep.toml").write_text("format = 99\nkey_of_the_future = 1")
    for arguments in (["replay", stored / "sweep"], ["sweep", stored / "sweep.toml", "--dry-run"]):
        ran = command(*arguments)
        assert ran.status == 2 and '"99"' in ran.err and "Upgrade fastsim" in ran.err


def test_golden_rows_of_the_counter_stream_and_the_surrogate():
    runs = fastsim.sweep(RELEASED / "golden.toml").runs
    golden = pl.read_csv(RELEASED / "golden.csv", schema_overrides=runs.schema)
    assert len(golden) == 48
    assert runs.select(golden.columns).equals(golden)


def test_the_design_hash_that_parts_carry_stays_the_same(stored):
    (stored / "more.toml").write_text((stored / "sweep.toml").read_text().replace("[1, 2]", "[1, 2, 3]"))
    fastsim.sweep(stored / "more.toml", out=stored / "sweep")
    (part,) = (stored / "sweep/runs").glob("001-*")
    assert pl.read_parquet_metadata(part)["design"] == "fastsim-design:ac0c1cb18f07a349f7920c7fa300952b"


def test_a_folder_from_before_a_parameter_existed_resumes(stored):
    for name in ("manifest.json", "manifest.json.bak"):
        manifest = json.loads((stored / "summary" / name).read_bytes())
        del manifest["design"]["model"]["absence.return_probability"]
        (stored / "summary" / name).write_text(json.dumps(manifest))
    before = fastsim.load(stored / "summary").summary
    shutil.rmtree(stored / "summary/summary")
    assert fastsim.sweep(stored / "summary.toml", out=stored / "summary").summary.equals(before)
