"""A file is what its name says, and what fastsim writes it reads again, with no complaint about its columns."""

import numpy as np
import polars as pl
import pytest

import fastsim
from fastsim.analysis.calibration import read_ratings
from fastsim.analysis.export import save_tables
from fastsim.analysis.imported_runs import read_runs
from fastsim.answers.delta_tables import read_delta_table
from fastsim.audits.reply_files import export_messages
from fastsim.design.rosters import read_class_list
from fastsim.model.schema import DELTA_FIELDS
from tests.audits.test_reply_files import desk_of, read_replies
from tests.fakes.commands import command


def wild(request):
    """Stress is at either end of the scale by turns, which gives the greatest SD that there can be."""
    return dict(zip(DELTA_FIELDS, [0.5 * (-1) ** request.sample, 0.5, 0, 0.25, 0], strict=True))


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    design = {"seeds": [1, 2], "conditions": ["none", "affirming"], "samples": 1, "model": {"days": 5}}
    return fastsim.sweep(design, backend="mock", cache_dir=tmp_path_factory.mktemp("cache"))


def test_the_deltas_of_a_wild_evaluator_can_be_simulated(tmp_path, caplog):
    rows = "kind,fatigue,Tired,Rest\n" * 2 + "None,fatigue,Tired,Hm\nacme/bot,fatigue,Tired,So\n"
    (tmp_path / "in.csv").write_text(f"style,message_type,message,reply\n{rows}")
    fastsim.rescore(tmp_path / "in.csv", evaluator=f"python:{__name__}:wild@1", out=tmp_path / "out")
    styles = read_delta_table(tmp_path / "out/deltas.csv").styles
    assert list(styles) == ["kind"]
    assert styles["kind"]["fatigue"].means == (0, 0.5, 0, 0.25, 0)
    assert styles["kind"]["fatigue"].sds[0] == pytest.approx(0.5**0.5)
    assert fastsim.run(backend=f"table:{tmp_path}/out/deltas.csv", days=5).runs["stress"].is_finite().all()
    for words in ('"acme/bot" cannot name', '"none" is the'):
        assert words in caplog.text


def test_rescored_exchanges_can_be_rescored(tmp_path, caplog):
    (tmp_path / "in.csv").write_text("message,reply,stress\nTired,=Rest,0.1\n")
    first = fastsim.rescore(tmp_path / "in.csv", evaluator="mock", out=tmp_path / "out").exchanges
    second = fastsim.rescore(tmp_path / "out/rescored.csv", evaluator="mock").exchanges
    assert second["reply", "new_stress"].equals(first["reply", "new_stress"])
    assert "not read" not in caplog.text


def test_a_classroom_and_saved_runs_are_read_again(result, tmp_path, caplog):
    assert len(read_class_list(*fastsim.export_roster(tmp_path, students=3)).ties) == 6
    runs = read_runs(save_tables({"runs": result.runs, "sources": ["mock"]}, tmp_path / "tables") / "runs.csv")
    assert runs.equals(result.runs.select(runs.columns).cast(runs.schema))
    assert "not read" not in caplog.text


@pytest.mark.parametrize("name", ["messages.csv", "messages.jsonl"])
def test_exported_messages_are_read_again(tmp_path, caplog, name):
    count = export_messages(path := tmp_path / name, requests := desk_of())
    path.write_text(path.read_text("utf-8").replace('"reply": ""', '"reply": "Hm"').replace(",,\n", ",Hm,\n"), "utf-8")
    assert sum(map(len, read_replies(path, requests).values())) == count
    assert "not read" not in caplog.text


@pytest.mark.parametrize(("name", "separator"), [("sheet.csv", ","), ("sheet.TSV", "\t"), ("sheet.v2", ",")])
def test_a_rating_sheet_has_the_format_of_its_name(result, tmp_path, caplog, name, separator):
    items = fastsim.export_ratings(result, out=(path := tmp_path / name))["item"]
    pl.read_csv(path, separator=separator).with_columns(stress=0.1).write_csv(path, separator=separator)
    assert read_ratings([path], items.to_list())["item"].equals(items)
    assert "not read" not in caplog.text


def test_no_file_is_written_under_the_name_of_another_format(result, tmp_path):
    with pytest.raises(fastsim.InputError, match=r"x\.xlsx: this is written as CSV.*End the name with \.csv"):
        fastsim.export_ratings(result, out=tmp_path / "x.xlsx")
    fastsim.run(days=2, out=tmp_path / "run")
    for arguments in (
        ["cache", "export", tmp_path / "x.csv"],
        ["report", tmp_path / "run", "--out", tmp_path / "x.pdf"],
    ):
        ran = command(*arguments)
        assert ran.status == 2 and "End the name with" in ran.err
    assert not list(tmp_path.glob("x.*"))


def test_numpy_integers_draw_the_same_sheet(result, tmp_path):
    sheet = fastsim.export_ratings(result, out=tmp_path / "a.csv", count=np.int32(9), seed=np.int64(3))
    assert sheet.equals(fastsim.export_ratings(result, out=tmp_path / "b.csv", count=9, seed=3))
