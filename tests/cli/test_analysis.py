import re
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastsim
from fastsim.analysis.robustness import stored_robustness
from fastsim.model.schema import label
from tests.fakes.commands import ROOT, command, with_no_reader

STUDY = Path(__file__).parents[2] / "fastsim/study/data"
QUICK = ("--classrooms", 3, "--realizations", 2, "--setting", "basic", "--condition", "none", "--condition", "blaming")
COLUMNS = "seed,condition,stress,happiness,self_reliance,ai_dependence,absent"


def test_the_studys_files_give_its_thirty_verdicts(tmp_path):
    files = {"--runs": "ten_classrooms", "--scaled-runs": "scale_0.3", "--spread": "realizations"}
    options = [part for option, name in files.items() for part in (option, STUDY / f"{name}.csv")]
    ran = command("robustness", *options, "--out", tmp_path / "t")
    assert "9 of 30 differences from none are robust, and 13 more" in ran.out
    assert "cannot show the answers' error" in ran.out
    expected = pl.read_csv(STUDY / "verdicts.csv").with_columns(pl.col("^rule_.$") == "yes")
    found = pl.read_csv(tmp_path / "t" / "verdicts.csv").with_columns(
        pl.col("verdict").replace("consistent", "descriptive")
    )
    assert_frame_equal(found[expected.columns], expected, check_row_order=False)


def test_the_default_protocol_is_the_studys_and_its_folders_are_ordinary(tmp_path):
    ran = command("robustness", "--out", tmp_path / "r")
    assert (ran.status, "No language model was asked" in ran.err) == (0, True)
    assert "neutral_labels was not run" in ran.err
    runs = pl.read_csv(tmp_path / "r" / "robustness" / "runs.csv")
    assert sorted(set(runs["seed"])) == list(range(41, 51))
    assert runs.group_by("arm", maintain_order=True).len()["len"].to_list() == [490, 70, 7, 7, 7, 7, 7]
    alone = fastsim.run(parameters={"peer_effects": False}).runs["stress"]
    assert runs.filter(arm="no_peer_effects")["stress"].to_list() == alone.to_list()
    assert command("replay", tmp_path / "r" / "arms" / "scale_0.3").status == 0
    verdicts = stored_robustness(fastsim.load(tmp_path / "r")).verdicts
    assert set(verdicts["classrooms"]) == {10}
    again = fastsim.robustness(runs=tmp_path / "r" / "robustness" / "runs.csv")
    assert again.verdicts["verdict"].equals(verdicts["study_verdict"])
    shutil.rmtree(tmp_path / "r" / "arms" / "scale_0.3" / "runs")
    assert stored_robustness(fastsim.load(tmp_path / "r")) is None


def test_the_manuals_table_of_verdicts_is_what_the_study_and_the_surrogate_give():
    def letter(row):
        return row["verdict"][0].upper()

    manual = (ROOT / "docs/analysis.md").read_text(encoding="utf-8")
    files = {"runs": "ten_classrooms", "scaled_runs": "scale_0.3", "spread": "realizations"}
    study = fastsim.robustness(**{option: STUDY / f"{name}.csv" for option, name in files.items()}).verdicts
    for (condition,), rows in fastsim.robustness().verdicts.partition_by("condition", as_dict=True).items():
        cells = []
        for ours in rows.iter_rows(named=True):
            theirs = study.filter(condition=condition, outcome=ours["outcome"]).row(0, named=True)
            bold = "**" * (letter(theirs) != letter(ours))
            cells.append(f"{bold}{letter(theirs)}, {letter(ours)}{bold}, {ours['recurs']}")
        assert f"| {condition} | {' | '.join(cells)} |" in manual


def test_an_arm_in_which_nobody_consults_has_no_signs_to_keep(tmp_path):
    ran = command("robustness", *QUICK, "--out", tmp_path / "r")
    assert re.search(r"no_initial_dependence( +no sign){5}", ran.out)
    assert "nothing to compare" in ran.out
    arms = pl.read_csv(tmp_path / "r" / "robustness" / "arms.csv")
    assert set(arms.filter(pl.col("signs_kept").is_null(), outcome="stress")["arm"]) == {"no_initial_dependence"}


@pytest.mark.parametrize("share", [0.5, 1])
def test_the_non_users_differences_come_with_the_reason_that_they_are_small(tmp_path, share):
    design = {"seeds": [1, 2], "conditions": ["none", "affirming"], "model": {"days": 3, "access.share": share}}
    shown = command("compare", fastsim.sweep(design, out=tmp_path / "r").folder)
    assert (label("nonuser_stress") in shown.out, "Spillover is about 0" in shown.err) == (share < 1, share < 1)


def test_tables_are_saved_though_nobody_reads_what_is_printed(tmp_path):
    fastsim.sweep({"seeds": [1, 2], "conditions": ["none", "affirming"], "model": {"days": 3}}, out=tmp_path / "r")
    with_no_reader("compare", tmp_path / "r", "--out", tmp_path / "tables")
    assert len(pl.read_csv(tmp_path / "tables" / "differences.csv")) == 6


def test_python_too_refuses_a_design_beside_a_file_of_runs():
    with pytest.raises(fastsim.InputError, match="simulates nothing"):
        fastsim.robustness(runs=STUDY / "ten_classrooms.csv", setting="basic")


def test_a_limit_on_calls_spans_all_arms_and_the_same_command_resumes(tmp_path):
    def paid(name, *options):
        folders = ("--out", tmp_path / name, "--cache-dir", tmp_path / f"{name}-cache")
        return command("robustness", *QUICK, "--backend", "mock", "--samples", 2, *folders, *options)

    def calls(ran):
        return int(re.search(r"(\d+) model calls", ran.err)[1])

    assert "Runs:   30" in paid("whole", "--dry-run").out
    assert not (tmp_path / "whole").exists()
    whole = paid("whole")
    assert re.search(r"neutral_labels +\d/1", whole.out)
    stopped = paid("cut", "--max-calls", calls(whole) - 1)
    assert (stopped.status, "In the arm" in stopped.err) == (1, True)
    resumed = paid("cut")
    assert (resumed.out, calls(resumed)) == (whole.out, 1)


def test_without_recurrence_only_seed_42_is_repeated_and_the_folder_extends(tmp_path):
    few = fastsim.robustness(out=tmp_path / "r", classrooms=3, setting="low-threshold", recurrence=False)
    assert set(few.runs.filter((pl.col("realization") > 0) | (pl.col("arm") != "default"))["seed"]) == {42}
    assert few.verdicts["rule_2"].null_count() == 0
    more = fastsim.robustness(out=tmp_path / "r", classrooms=3, setting="low-threshold")
    assert more.verdicts["rule_2"].equals(few.verdicts["rule_2"])
    assert set(stored_robustness(fastsim.load(tmp_path / "r")).verdicts["classrooms"]) == {3}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--setting", "longterm"), 'Did you mean "long-term"'),
        (("--classrooms", 1), "from 2"),
        (("--condition", "none"), "only one"),
        (("--condition", "solution", "--condition", "blaming"), "baseline"),
        (("--set", "evaluator_scale=0.5"), "varies"),
        (("--spread", "x.csv"), "--runs"),
        (("--runs", "x.csv", "--backend", "mock"), "simulates nothing"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, options, cause):
    ran = command("robustness", "--out", tmp_path / "r", *options)
    assert (ran.status, cause in ran.err, (tmp_path / "r").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("1,none,0,0,0,0,0\n1,None,0,0,0,0,0", "line 3.*on line 2 too"),
        ("1,none,52,0,0,0,0", "line 2.*from 0 to 1"),
        ("1,none,,0,0,0,0", "line 2.*blank"),
        pytest.param("\n".join(f"1,c{n},0,0,0,0,0" for n in range(101)), "line 102.*100 conditions", id="conditions"),
        pytest.param("\n".join(f"{n},a,0,0,0,0,0" for n in range(10_001)), "line 10002.*10,000 seeds", id="seeds"),
        ("1,none,0,0,0,0,0", "runs.csv.*only under"),
    ],
)
def test_a_bad_file_of_runs_names_its_fault(tmp_path, rows, cause):
    (tmp_path / "runs.csv").write_text(f"{COLUMNS}\n{rows}", "utf-8")
    with pytest.raises(fastsim.InputError, match=cause):
        fastsim.robustness(runs=tmp_path / "runs.csv")


def test_a_condition_that_looks_like_a_formula_stays_text(tmp_path):
    (tmp_path / "runs.csv").write_text(f"{COLUMNS}\n1,none,0,0,0,0,0\n1,=cmd(),1,0,0,0,0", "utf-8")
    ran = command("robustness", "--runs", tmp_path / "runs.csv", "--out", tmp_path / "t")
    assert (ran.status, "undecided" in ran.out) == (0, True)
    assert set(pl.read_csv(tmp_path / "t" / "verdicts.csv")["condition"]) == {"'=cmd()"}


@pytest.mark.parametrize("analysis", ["compare", "sensitivity"])
@pytest.mark.parametrize(
    ("keys", "status", "words"),
    [
        ({"seeds": [1]}, 0, "classroom"),
        ({"conditions": ["none"]}, 0, "condition"),
        ({"conditions": ["affirming", "solution"]}, 2, 'no condition "none"'),
        ({"model": {"absence_threshold": 1, "days": 3}}, 0, "simulation quantities"),
        ({"arms": {"calm": {"initial.stress": [0, 0]}}}, 0, "simulation quantities"),
    ],
)
def test_odd_designs_give_tables_or_a_clear_message(tmp_path, analysis, keys, status, words):
    design = {"seeds": [1, 2], "conditions": ["none", "affirming"], "model": {"days": 3}} | keys
    folders = [fastsim.sweep(design, out=tmp_path / name).folder for name in "ab"[: 1 + (analysis == "compare")]]
    ran = command(analysis, *folders, "--out", tmp_path / "tables")
    assert (ran.status, words in ran.out + ran.err) == (status, True)


def test_a_condition_typed_in_full_width_letters_or_with_a_full_stop_is_the_same_condition(tmp_path):
    wide = "".join(chr(ord(letter) + 0xFEE0) for letter in "Kind")
    rows = f"1,none,0,0,0,0,0\n1,kind,1,0,0,0,0\n2,none,0,0,0,0,0\n2,{wide}.,1,0,0,0,0"
    (tmp_path / "runs.csv").write_text(f"{COLUMNS}\n{rows}", "utf-8")
    found = fastsim.robustness(runs=tmp_path / "runs.csv").differences
    assert found.filter(outcome="stress").select("condition", "pairs").rows() == [("kind", 2)]
