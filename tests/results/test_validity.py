"""Means over runs of which some are not valid, because a counselor refuses the dependence message now and then."""

import json
import re
from functools import cache
from types import SimpleNamespace

import polars as pl
import pytest

import fastsim
from fastsim.answers.prompts import read_prompts
from fastsim.app.pages import differences
from fastsim.model.schema import DELTA_FIELDS
from fastsim.results.result import design_of
from fastsim.results.validity import left_out, withhold
from fastsim_backends import Answer
from tests.fakes.commands import command

PACK = read_prompts("english")
DESIGN = """
seeds = {count = 40}
conditions = ["none", "affirming", "listening", "blaming"]
samples = {dependence = 200, relationship = 2, fatigue = 2}
model = {students = 4, days = 2, threshold = 0.2, initial.ai_dependence = [0.5, 0.9]}
"""
REFUSED = {"affirming": range(50), "listening": [7], "blaming": ()}
MODELS = {"counselor": f"python:{__name__}:counselor@1", "evaluator": f"python:{__name__}:evaluator@1"}
REASON = "no figure: {affirming} of the 40 runs under affirming are not valid"
FLAGS = [word for role, spec in MODELS.items() for word in (f"--{role}", spec)]


def counselor(request):
    style = next(name for name, prompt in PACK.styles.items() if prompt == request.system)
    if request.prompt == PACK.messages.dependence and request.sample in REFUSED.get(style, ()):
        return Answer("", failure="refused: no")
    return f"{style} {request.sample}"


def evaluator(request):
    return {name: (request.sample + at) % 5 / 50 for at, name in enumerate(DELTA_FIELDS)}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """The sweeps share their answers, and each is made once."""
    answers = tmp_path_factory.mktemp("answers")

    @cache
    def swept(more=""):
        folder = tmp_path_factory.mktemp("swept")
        (folder / "s.toml").write_text(DESIGN + more)
        ran = command("sweep", folder / "s.toml", *FLAGS, "--out", folder / "out", "--cache-dir", answers)
        return ran, fastsim.load(folder / "out")

    return swept


def invalid(result):
    return dict(result.runs.group_by("condition").agg((~pl.col("valid")).sum()).rows())


def with_figures(table, figure="difference"):
    return set(table.drop_nulls(figure)["condition"])


def check_withheld(table, counts):
    assert with_figures(table) == with_figures(table, "low") == {"listening", "blaming"}
    assert set(table.filter(condition="affirming")["method"]) == {REASON.format_map(counts)}
    assert all(counts[name] == count for name, count in table["condition", "invalid_runs"].rows())


def test_exactly_five_in_a_hundred_may_be_left_out_of_a_condition_and_of_its_baseline():
    counts = pl.DataFrame({"arm": list("aabb"), "condition": list("xyxy"), "runs": 100, "invalid_runs": [5, 0, 0, 6]})
    rows = counts.select("arm", "condition", difference=1.0)
    assert withhold(rows, counts, "x", "difference")["difference"].to_list() == [1, 1, 1, None]
    against = withhold(rows, counts, "y", "difference")
    assert against["difference"].to_list() == [1, 1, None, None]
    assert against["no_figure"][2] == "no figure: 6 of the 100 runs under y are not valid"
    some, many = left_out(counts)
    assert "5 of 100 under x (arm a)" in some and "no figure" in many and "6 of 100 under y (arm b)" in many


def test_the_closing_table_counts_what_it_leaves_out_and_has_no_biased_figure(sweep):
    ran, result = sweep()
    many, few = (invalid(result)[name] for name in ("affirming", "listening"))
    assert many > 2 >= few > 0
    assert f"mean over 40 classrooms, less {many + few} run(s) that are not valid" in ran.out
    assert re.findall(r"^affirming +(.)", ran.out, re.MULTILINE) == ["-"]
    assert f"{many} of 40 under affirming" in ran.err and f"{few} of 40 under listening" in ran.err
    for figure in ("mean", "variance", "difference", "difference_variance"):
        assert with_figures(result.summary, figure) == {"none", "listening", "blaming"}
    stress = result.runs.filter("valid", condition="listening")["stress"].mean()
    assert result.summary.filter(condition="listening", outcome="stress")["mean"].item() == pytest.approx(stress)


def test_a_summary_alone_follows_the_same_rule(sweep):
    ran, result = sweep('record = ["summary"]')
    assert "of 40 under affirming" in ran.err
    assert (
        with_figures(result.summary) - {"none"} == with_figures(fastsim.intervals(result)) == {"listening", "blaming"}
    )


def test_every_analysis_gives_the_count_and_a_reason_in_place_of_the_figure(sweep):
    _, result = sweep()
    counts = invalid(result)
    reason = REASON.format_map(counts)
    compared = fastsim.compare(result, sweep("# once more")[1])
    for table in (fastsim.intervals(result), compared.differences):
        check_withheld(table, counts)
    assert with_figures(compared.changes, "shift") == {"listening", "blaming"} and not compared.changes["changed"].any()
    assert set(compared.survival.filter(condition="affirming")["verdict"]) == {"not judged"}
    assert "of 40 under affirming" in compared.warnings[1]
    against = fastsim.intervals(result, baseline="affirming")
    assert not with_figures(against) and set(against["method"]) == {reason}
    assert reason in command("compare", str(result.folder)).out


def test_a_split_gives_the_count_and_a_reason_too(sweep, no_compile):
    result = sweep("traits = {shy = {chance = 0.5}}")[1]
    check_withheld(fastsim.split(result, by="shy"), counts := invalid(result))
    assert f"N{REASON.format_map(counts)[1:]}." in command("split", result.folder, "--by", "shy").out


def test_a_scan_has_no_sign_where_it_has_no_figure(sweep):
    found = fastsim.sensitivity(sweep()[1], parameter="days", low=1, high=2)
    assert "affirming" not in with_figures(found.scan) and "blaming" in with_figures(found.scan)
    assert set(found.scan.filter(condition="affirming")["sign"]) == {0}
    assert any(re.match("In the scan: There is no figure.* under affirming", text) for text in found.warnings)


def test_no_table_of_the_report_has_a_biased_figure(sweep):
    made = fastsim.report(sweep()[1])
    assert "of 40 under listening" in made.warnings[0] and "of 40 under affirming" in made.warnings[1]
    assert "No figure: over 5% of the runs are not valid." in made.html
    for name, figure in (
        ("means", "mean"),
        ("differences", "low"),
        ("attending_means", "stress"),
        ("rankings", "rank"),
    ):
        assert with_figures(made.tables[name], figure) - {"none"} == {"listening", "blaming"}


def test_the_app_draws_no_biased_difference(sweep):
    result = sweep()[1]
    shown = differences.with_intervals(SimpleNamespace(result=result, design=design_of(result)))
    assert set(shown.paired["condition"]) == {"listening", "blaming"}
    assert "of 40 under affirming" in left_out(shown.summary.filter(outcome="stress"))[1]


def test_wordings_are_not_compared_if_one_has_no_figure(sweep):
    styles = {name: [PACK.styles[name], PACK.styles["solution"]] for name in ("affirming", "blaming")}
    more = "".join(f"prompts.styles.{name} = {json.dumps(texts)}\n" for name, texts in styles.items())
    result = sweep(f'prompts.base = "english"\n{more}')[1]
    found = fastsim.wording(result)
    assert with_figures(found) == {"blaming"}
    assert set(found.filter(condition="affirming")["invalid_runs"]) == {invalid(result)["affirming"]}
    assert "has no figure" in command("wording", str(result.folder)).out


def test_the_protocol_judges_no_biased_condition(sweep, tmp_path):
    runs = sweep()[1].runs
    runs.select(
        "seed", "condition", "stress", "happiness", "self_reliance", "ai_dependence", "absent", "valid"
    ).write_csv(tmp_path / "runs.csv")
    found = fastsim.robustness(runs=tmp_path / "runs.csv")
    assert with_figures(found.differences) == set(found.verdicts["condition"]) == {"listening", "blaming"}
    assert "of 40 under affirming" in command("robustness", "--runs", str(tmp_path / "runs.csv")).err
    with pytest.raises(fastsim.InputError, match="of 40 under affirming"):
        fastsim.robustness(runs=tmp_path / "runs.csv", baseline="affirming")


def test_a_fit_and_a_search_rest_on_no_biased_figure(sweep, tmp_path):
    result = sweep()[1]
    (tmp_path / "targets.csv").write_text("condition,outcome,value\naffirming,stress,0.4\n")
    vary = {"evaluator_scale": (0.5, 1.0)}
    with pytest.raises(fastsim.StoppedError, match=r"no figure for.*over 5% of the runs are not valid"):
        fastsim.fit(result, targets=tmp_path / "targets.csv", vary=vary, classrooms=20)
    found = fastsim.search(result, condition="blaming", minimize="stress", vary=vary, classrooms=20)
    assert not found.improves and "no figure for affirming" in found.verdict
    assert any(text.startswith("Under affirming") for text in found.warnings)
