import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import fastsim
from fastsim.design.source_config import resolve_model
from fastsim.design.sweep_file import read_design
from fastsim.findings.formatting import with_margin
from tests.fakes.commands import COMMAND, ROOT, command, in_new_process

CLEAN = """seeds = { first = 3, count = 4 }
conditions = ["none", "reality"]

[model]
days = 12
morning.happiness = -0.02

[grid]
threshold = [0.3, 0.5]

[arms.alone]
peer_effects = false
"""
SAVED = {
    "BOM and CRLF": ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode(),
    "UTF-16 with tabs": CLEAN.replace(" = ", "\t=\t").encode("utf-16"),
    "upper case": CLEAN.upper().replace("ALONE", "alone").encode(),
    "a typeset minus": CLEAN.replace("-", "\N{MINUS SIGN}").encode(),
    "a German comment": ("# Schüler\n" + CLEAN).encode("cp1252"),
}


@pytest.fixture
def sweep(tmp_path):
    def sweep(content, *more):
        (tmp_path / "study.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        return command("sweep", tmp_path / "study.toml", "--out", tmp_path / "out", *more)

    return sweep


def test_a_sweep_ends_with_paired_differences_and_says_where_they_came_from(sweep, tmp_path):
    ran = sweep(CLEAN)
    runs = fastsim.load(tmp_path / "out").runs.filter(arm="alone", threshold=0.5)
    difference = runs.filter(condition="reality")["stress"].mean() - runs.filter(condition="none")["stress"].mean()
    row = fastsim.intervals(tmp_path / "out").filter(arm="alone", threshold=0.5, condition="reality", outcome="stress")
    shown = ran.out.split("95% interval (arm alone, threshold = 0.5)")[1].partition("reality")[2].split()
    assert " ".join(shown[:2]) == with_margin(difference, row["high"].item() - difference)
    assert "No language model was asked" in ran.err
    assert runs.columns[:8] == [
        "arm",
        "condition",
        "seed",
        "realization",
        "point",
        "threshold",
        "peer_effects",
        "stress",
    ]


@pytest.mark.parametrize("way", SAVED)
def test_a_sweep_file_is_the_same_design_however_it_was_saved(tmp_path, way):
    (tmp_path / "clean.toml").write_bytes(CLEAN.encode())
    (tmp_path / "other.toml").write_bytes(SAVED[way])
    assert (
        read_design(tmp_path / "other.toml").model_dump_json() == read_design(tmp_path / "clean.toml").model_dump_json()
    )


def test_a_finished_sweep_shows_the_same_again_and_simulates_nothing(sweep, small_rounds):
    first, again = sweep(CLEAN), sweep(CLEAN)
    assert (again.status, again.out, "Simulated 0 runs" in again.err) == (0, first.out, True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("threshold", "treshold", 'unknown parameter "treshold". Did you mean "threshold"?'),
        ("conditions", "conditons", 'Did you mean "conditions"?'),
        ("reality", "realty", 'Did you mean "reality"?'),
        ("days = 12", "days = 10001", '"days" is 10001, but must be at most 10000'),
        ("days = 12", "students = 2001", "at most 2000"),
        ("days = 12", "days = 1.5", "whole number"),
        ("-0.02", "nan", '"morning.happiness" is nan, but must be a finite number'),
        ("0.5]", "inf]", "threshold"),
        ("days = 12", "trouble.probability = 0.6", "chances sum to 1.13"),
        ("peer_effects = false", "chat.floor = 0.9", 'arm "alone": the noon chances'),
        ("days = 12", "initial.stress = [0.5, 0.1]", "swap them"),
        ("days = 12", 'stream = "paper"', "Move it above"),
        ("peer_effects = false", "model.peer_effects = false", "An arm lists parameters directly"),
        ("seeds", "days = 3\nseeds", "Move it under [model]"),
        ("{ first = 3, count = 4 }", "[1, 1]", "twice"),
        ("first = 3", "first = -3", "at least 0"),
        ("count = 4", "count = 10_000_000_000", 'record = ["summary"]'),
        ("[0.3, 0.5]", "0.3", "must be a list"),
        ("peer_effects = false", "threshold = 0.1", "the grid varies"),
        ("peer_effects = false", 'labels = "neutral"', "reads no text"),
        ("peer_effects = false", 'counselor = "mock"', "the evaluator is the surrogate"),
        ("peer_effects = false", 'backend = "Python:os:getcwd@1"', "never runs code"),
        ("peer_effects = false", 'backend = "table:absent.csv"', "absent.csv"),
        ("peer_effects = false", 'backend = "surogate"', "surrogate"),
        ("[model]\ndays = 12", 'record = ["events"]\n[model]\ndays = 1001\nstudents = 1000', "1,000,000 student-days"),
        ("seeds", "format = 2\nseeds", "Upgrade fastsim"),
        (
            "threshold = [0.3, 0.5]",
            "\n".join(
                f"{e}.stress = {[n / 1000 for n in range(1000)]}"
                for e in ("chat", "bottle", "trouble", "morning", "quarrel")
            ),
            "1,000,000,000,000,000 points",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_bad_input_gets_one_message_and_makes_no_folder(sweep, tmp_path, old, new, message):
    ran = sweep(CLEAN.replace(old, new))
    assert (ran.status, ran.out, len(ran.err.splitlines())) == (2, "", 1)
    assert message in ran.err
    assert "study.toml" in ran.err or "absent.csv" in ran.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "more",
    ["--jobs=0", "--shard=0/2", "--shard=3/2", "--device=gpu", "--chunk-size=-1", "--samples=0", "--prompts=japanese"],
)
def test_bad_options_are_refused(sweep, more):
    ran = sweep(CLEAN, more)
    assert (ran.status, len(ran.err.splitlines())) == (2, 1)


@pytest.mark.parametrize(
    "more",
    [
        ["--set=threshold"],
        ["--set=threshold=nan"],
        ["--seed=-1"],
        ["--days=0"],
        ["--stream=x"],
        ["--days=3", "--set=days=4"],
    ],
)
def test_run_refuses_bad_options(more):
    ran = command("run", *more)
    assert (ran.status, len(ran.err.splitlines())) == (2, 1)


def test_a_dry_run_gives_the_runs_and_about_the_disk_and_writes_nothing(sweep, tmp_path):
    content = 'seeds = {count = 200}\nrecord = ["days", "students", "events", "consultations"]'
    assert "Runs:   1,400\n" in sweep(content, "--dry-run").out
    assert not (tmp_path / "out").exists()
    estimate = fastsim.plan(tmp_path / "study.toml").disk_bytes
    fastsim.sweep(tmp_path / "study.toml", out=tmp_path / "out")
    assert estimate == pytest.approx(
        sum(path.stat().st_size for path in (tmp_path / "out").rglob("*.parquet")), rel=0.3
    )
    assert "of which 0 are left" in sweep(content, "--dry-run").out


def test_json_is_all_that_goes_to_standard_output():
    ran = command("run", "--json", "--students=1", "--condition=None", "--set", "initial.ai_dependence=[0,0]")
    (row,) = json.loads(ran.out)["runs"]
    assert (row["condition"], row["ai_dependence"], row["closeness"], row["valid"]) == ("none", 0, None, True)
    assert "No language model" in ran.err


@pytest.mark.parametrize(
    "option", ["--prompts=~x/y", "--backend=table:~x/y", "--backend=recorded:~x/y", "--roster=~x/y"]
)
def test_a_path_under_nobodys_home_is_a_missing_file(option):
    ran = command("run", "--backend=mock", option)
    assert ran.status in (1, 2) and "~x/y" in ran.err


def test_a_sweep_file_may_be_named_from_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    (tmp_path / "class.csv").write_text("student\nAda\nBo\n")
    (tmp_path / "study.toml").write_text('seeds = [1]\nroster = "class.csv"')
    assert read_design("~/study.toml").roster.students == ("ada", "bo")


def test_a_column_that_is_named_twice_is_refused(tmp_path):
    twice = ("--column=reply=output", "--column=reply=answer")
    ran = command("rescore", tmp_path / "log.csv", "--evaluator=mock", "--out", tmp_path / "out", *twice)
    assert (ran.status, ran.err) == (2, 'Error: --column: "reply" is set twice. Keep one.\n')


def test_a_table_of_deltas_is_suggested_for_a_backend_and_not_for_a_placeholder():
    with pytest.raises(fastsim.InputError, match='Did you mean "surrogate"'):
        resolve_model("counselor", "surogate")
    with pytest.raises(fastsim.InputError, match=r"placeholder \{\{mesage\}\}\. Write one of \{\{"):
        resolve_model("counselor", {"spec": "http://127.0.0.1/chat", "body": {"text": "{{mesage}}"}})


def test_numpys_numbers_are_plain_ones():
    design = {"seeds": np.arange(2), "grid": {"threshold": np.linspace(0.25, 0.5, 2)}, "model": {"days": np.int64(3)}}
    plain = {"seeds": [0, 1], "grid": {"threshold": [0.25, 0.5]}, "model": {"days": 3}}
    assert fastsim.sweep(design).runs.equals(fastsim.sweep(plain).runs)
    ours = fastsim.run(seed=np.int64(7), days=np.int32(3), parameters={"initial.stress": np.array([0.5, 0.5])})
    assert ours.runs.equals(fastsim.run(seed=7, days=3, parameters={"initial.stress": [0.5, 0.5]}).runs)


def test_a_report_that_more_runs_have_outdated_is_pointed_out(tmp_path):
    for count, outdated in ((2, False), (2, False), (3, True)):
        (tmp_path / "s.toml").write_text(f'seeds = {{ count = {count} }}\nconditions = ["none"]')
        assert ("out of date" in command("sweep", tmp_path / "s.toml", "--out", tmp_path / "out").err) == outdated
        (tmp_path / "out/report.html").touch()
    assert "Name the folder above it" in command("report", tmp_path / "out/runs").err


def test_a_sweep_whose_margins_would_take_far_longer_prints_no_difference(sweep, monkeypatch):
    monkeypatch.setattr("fastsim.analysis.intervals.BUDGET", 1)
    ran = sweep("seeds = {count = 4}\nmodel.days = 2")
    assert "Difference from" not in ran.out and "`fastsim report` gives the differences" in ran.out


def test_piped_progress_ends_on_the_total(sweep, monkeypatch):
    monkeypatch.setattr("fastsim.cli.terminal._SECONDS_BETWEEN_LINES", -1)
    counts = re.findall(r"[\d,]+ of [\d,]+ runs", sweep("seeds = {count = 3000}\nmodel.days = 2", "--jobs=1").err)
    assert len(counts) > 1 and counts[-1] == "21,000 of 21,000 runs"


def test_a_mix_that_is_not_run_is_named(sweep):
    ran = sweep('seeds = [1]\nconditions = ["none"]\n[mixes.half.weights]\naffirming = 0.5\nsolution = 0.5')
    assert ran.status == 0 and re.search(r'Warning: .*mixes are not run.*"half"', ran.err)


def test_a_closed_pipe_ends_the_command_quietly():
    with subprocess.Popen([*COMMAND, "run"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        run.stdout.close()
        assert "Error" not in run.stderr.read()


def test_a_narrow_terminal_in_the_c_locale_cuts_no_digit(tmp_path):
    legacy = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "COLUMNS": "20", "NO_COLOR": "1"}
    ran = in_new_process("run", "--out", tmp_path / "結果 1", env=os.environ | legacy)
    assert (ran.status, ran.out) == (0, command("run").out)


def test_the_limits_themselves_are_allowed():
    assert fastsim.run(students=2000, days=2, conditions=["none"]).runs["agent_days"][0] == 4000
    assert fastsim.run(students=2, days=10_000, conditions=["none"], record=["days"]).days.height == 10_001


def test_bench_reports_what_it_timed():
    (figure,) = json.loads(command("bench", "--classrooms=50", "--jobs=1", "--json").out)["benchmarks"]
    assert (figure["runs"], figure["runs_per_second"]) == (350, 350 / figure["seconds"])


@pytest.mark.parametrize(
    ("argument", "unloaded"),
    [
        ("--help", ["numpy", "pydantic", "polars", "rich"]),
        ("run", ["scipy.stats", "httpx", "google.genai", "matplotlib", "jinja2"]),
    ],
)
def test_commands_load_only_what_they_need(argument, unloaded):
    code = f"import atexit, sys; atexit.register(lambda: print([m for m in {unloaded} if m in sys.modules]))"
    code += "; import fastsim.__main__"
    done = subprocess.run([sys.executable, "-c", code, argument], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "[]"


def test_results_that_the_rules_themselves_decide_come_with_a_note(tmp_path):
    spillover, friendless = "Spillover is about 0 by the rules", "no friends can come out happiest"
    (tmp_path / "half.toml").write_text('seeds = { count = 3 }\n[model]\n"access.share" = 0.5\n')
    class_files = [f"--{name}={ROOT / 'examples/roster' / name}.csv" for name in ("roster", "ties")]
    shown = [
        command("run").out,
        command("run", "--set", "access.share=0.5").out,
        command("sweep", tmp_path / "half.toml", "--out", tmp_path / "half").out,
        command("run", *class_files).out,
    ]
    assert [spillover in text for text in shown] == [False, True, True, False]
    assert [friendless in text for text in shown] == [False, False, False, True]
