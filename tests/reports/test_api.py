import csv
import re
from unittest import mock

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fastsim
from fastsim.analysis import intervals
from fastsim.answers.sources import CAVEAT
from fastsim.findings.blocks import Text
from fastsim.reports import api as building
from fastsim.reports.api import SECTIONS
from fastsim.reports.sections import consultations, findings, outcomes, parameters, term
from tests.reports.unruly_models import REPLY, backend

SMALL = {"seeds": [3, 5, 8, 9], "conditions": ["none", "inciting"], "model": {"days": 12, "threshold": 0.3}}
DETAILS = [term.courses, term.self_reliance, consultations.deltas]


def report(result, sections=None, **options):
    titles = {build: title for title, build in SECTIONS.items()}
    with mock.patch.object(building, "SECTIONS", {titles.get(build, "<u>"): build for build in sections or titles}):
        return fastsim.report(result, **options)


def swept(**changes):
    return fastsim.sweep(SMALL | changes, jobs=1)


def test_tables_give_the_studys_known_answers(no_compile):
    tables = report(fastsim.run(conditions=["none"], stream="paper")).tables
    assert tables["trajectories"]["stress"][-1] == pytest.approx(0.485430699062874, abs=1e-12)
    assert tables["event_rates"]["chats"].item() == pytest.approx(100 * 404 / 964)
    assert tables["route_shares"]["bottled"].item() == pytest.approx(111 / 273)
    assert 20 * tables["self_reliance"]["nominal_gains"].sum() == pytest.approx(6.610, abs=5e-4)
    assert 20 * tables["self_reliance"]["applied_gains"].sum() == pytest.approx(5.437, abs=5e-4)


def test_findings_state_the_honest_differences_and_their_source():
    result = swept()
    made = report(result)
    assert_frame_equal(made.tables["differences"], intervals.intervals(result))
    fall = -made.tables["differences"].filter(outcome="self_reliance")["difference"].item()
    assert f"self-reliance is {fall:.2f} ±0.15 lower" in made.findings[0].lower()
    assert made.html.count("No language model was asked") > len(made.figures)
    assert CAVEAT.split(",")[0] in made.html
    assert made.html == report(result).html


def test_the_page_shows_its_tables():
    made = report(swept(), sections=[outcomes.differences])
    assert re.findall(r'id="table-(\w+)".*?<td', made.html, re.DOTALL) == ["differences", "error_sources"]


def test_a_difference_whose_interval_holds_zero_is_not_stated():
    made = report(swept(model={"days": 3, "evaluator_scale": 0, "threshold": 2}), sections=[findings.findings])
    assert made.findings == [
        "inciting: No clear difference in stress, happiness, self-reliance, sociability, AI dependence or absence."
    ]


@pytest.mark.parametrize("record", [[], ["summary"]])
def test_simulating_again_gives_what_recording_would_have(record):
    design = {"backend": "mock", "samples": 2, "grid": {"students": [6, 9]}, "arms": {"b": {"peer_effects": False}}}
    kept, again = (
        report(swept(**design, record=tables), arm="b", point=0, sections=DETAILS)
        for tables in (["days", "students", "events", "consultations"], record)
    )
    assert {"trajectories", "students", "self_reliance", "deltas"} <= set(kept.tables)
    for name, table in kept.tables.items():
        assert_frame_equal(again.tables[name], table, check_row_order=False)
    assert "simulated again" in again.html


def test_the_clipped_share_counts_updates_that_a_limit_cut_short():
    result = swept(counselor="mock", evaluator=backend("constant"), samples=1, model={"days": 3, "threshold": 0})
    deltas = report(result, sections=[consultations.deltas]).tables["deltas"]
    assert deltas.select("ai_dependence", "clipped_ai_dependence", "clipped_happiness").unique().rows() == [
        (-0.5, 1, 0)
    ]


@pytest.mark.parametrize("record", [[], ["summary"]])
def test_a_large_grid_is_shown_at_the_point_nearest_the_model_and_at_every_point(record):
    result = swept(grid={"threshold": [n / 100 for n in range(60)], "evaluator_scale": [0.5, 1]}, record=record)
    made = report(result, sections=[findings.findings, outcomes.differences, parameters.grid])
    stress = result.summary.filter(condition="inciting", outcome="stress")
    assert made.tables["points"]["stress"].to_list() == pytest.approx(stress["difference"].to_list())
    shown = made.tables["differences"].filter(outcome="stress")["difference"].item()
    assert shown == pytest.approx(stress.filter(threshold=0.3, evaluator_scale=1)["difference"].item())
    assert "heat_map_stress" in made.figures


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"seeds": [1]}, "One classroom gives no interval"),
        ({"conditions": ["none"]}, "Add another condition"),
        ({"conditions": ["solution", "blaming"], "grid": {"days": [1, 2]}}, "There is no baseline"),
        ({"model": {"days": 5, "absence_threshold": 1}}, "every student stopped attending"),
        ({"model": {"days": 1, "students": 1}}, "No student was ever stressed enough"),
        ({"counselor": "mock", "evaluator": backend("broken"), "samples": 1}, "No figure: over 5%"),
        (
            {"conditions": ["inciting"], "counselor": "mock", "evaluator": backend("broken"), "samples": 1},
            "No figure: over 5%",
        ),
    ],
)
def test_a_thin_result_gets_a_page_that_says_what_it_lacks(changes, words):
    html = report(swept(**changes)).html
    assert words in html
    assert not any(f">{junk}" in html or f" {junk} " in html for junk in ("nan", "None", "inf"))


def test_invalid_runs_are_left_out_and_their_cause_is_shown():
    made = report(swept(counselor="mock", evaluator=backend("broken"), samples=1))
    assert "biased: 4 of 4 under" in made.html
    assert made.tables["trajectories"]["condition"].unique().to_list() == ["none"]
    assert made.tables["failures"]["failed_stage"].unique().to_list() == ["evaluator"]


def test_replies_stay_text_in_the_page_and_in_every_csv(tmp_path):
    arms = {"=cmd": {"peer_effects": False}}
    made = report(swept(counselor=backend("counselor"), evaluator=backend("evaluator"), samples=2, arms=arms))
    assert "<script" not in made.html
    assert "&lt;script&gt;window.ran" in made.html
    cells = [
        cell
        for path in made.export(tmp_path, formats=["csv"])
        for row in csv.reader(path.read_text(encoding="utf-8-sig").splitlines())
        for cell in row
    ]
    assert not [cell for cell in cells if cell.startswith("=")]
    assert "'=cmd" in cells
    assert any(cell.startswith(f"'{REPLY}") for cell in cells)


def test_sampled_designs_get_their_indices():
    ranges = {"threshold": [0.2, 0.6], "chat.floor": [0, 0.01]}
    sobol, latin = (
        report(swept(sample={"method": method, "count": 16, "ranges": ranges}), sections=[parameters.sensitivity])
        for method in ("sobol", "latin")
    )
    idle = sobol.tables["sobol_indices"].filter(parameter="chat.floor", outcome="stress")
    assert idle["total"].to_list() == [0, 0]
    assert "Sobol indices of the difference" in sobol.html
    assert latin.tables["rank_correlations"].filter(pl.col("rho").abs() > 0.5)["parameter"].mode().item() == "threshold"


def test_a_robustness_folder_gets_its_verdicts(tmp_path):
    found = fastsim.robustness(out=tmp_path, classrooms=4, realizations=2, conditions=["none", "inciting"])
    made = report(tmp_path, sections=[findings.findings, findings.robustness])
    assert (
        made.html.count(f"{(found.verdicts['verdict'] == 'robust').sum()} of 5 differences from none are robust") == 2
    )


def test_the_opening_sentences_give_each_finding_the_verdict_of_the_robustness_section(tmp_path):
    fastsim.robustness(out=tmp_path)
    made = report(tmp_path, sections=[findings.findings, findings.robustness])
    sentences = dict(finding.split(": ", 1) for finding in made.findings)
    assert sentences["solution"] == (
        "Descriptive only, so no conclusion: stress, happiness, self-reliance, AI dependence and absence."
    )
    words = {"self_reliance": "self-reliance", "ai_dependence": "AI dependence", "absent": "absen|attending"}
    for row in made.tables["verdicts"].iter_rows(named=True):
        named = words.get(row["outcome"], row["outcome"])
        (sentence,) = (text for text in sentences[row["condition"]].split(". ") if re.search(named, text))
        assert sentence.lower().startswith(row["verdict"])


def test_no_finding_is_robust_while_its_interval_holds_zero(tmp_path):
    variables = "stress,happiness,self_reliance,sociability,ai_dependence"
    header = f"style,message_type,n,{variables},{variables.replace(',', '_sd,')}_sd"
    (tmp_path / "t.csv").write_text(f"{header}\nkind,dependence,2,0,0,-0.03,0,0,0,0,0.05,0,0\n", "utf-8")
    parameters = {"threshold": 0, "initial.ai_dependence": [0.5, 0.5]}
    found = fastsim.robustness(out=tmp_path / "r", backend=f"table:{tmp_path / 't.csv'}", parameters=parameters)
    made = report(tmp_path / "r", sections=[findings.findings, outcomes.differences, findings.robustness])
    verdicts = made.tables["verdicts"].join(made.tables["differences"], on=["condition", "outcome"], suffix="_honest")
    unclear = verdicts.filter(pl.col("low_honest") < 0, pl.col("high_honest") > 0)
    assert "robust" in found.verdicts.join(unclear, on=["condition", "outcome"], how="semi")["study_verdict"]
    assert set(unclear["verdict"]) == {"descriptive"}
    assert "protocol alone would count" in made.html


def test_an_arm_in_which_nobody_consults_has_no_signs_to_compare():
    made = report(swept(arms={"unused": {"initial.ai_dependence": [0, 0]}}), sections=[outcomes.arms])
    assert made.tables["arms"]["same_sign"].to_list() == [None]
    assert "no sign to compare" in made.html


def test_results_that_the_rules_themselves_dictate_are_said_to_be(tmp_path):
    (tmp_path / "roster.csv").write_text("student\na\nb\nc\n", "utf-8")
    (tmp_path / "ties.csv").write_text("student,classmate,closeness\na,b,0.9\nc,a,0\nc,b,0\n", "utf-8")
    tied = swept(roster=str(tmp_path / "roster.csv"), ties=str(tmp_path / "ties.csv"))
    split = swept(model=SMALL["model"] | {"access.share": 0.5})
    assert "no friends can come out happiest" in report(tied, sections=[findings.findings]).html
    assert "Spillover is about 0" in report(split, sections=[outcomes.spillover]).html
    assert report(swept(), sections=[findings.findings, outcomes.spillover]).warnings == []


def test_the_non_users_small_differences_keep_their_digits():
    made = report(swept(model=SMALL["model"] | {"access.share": 0.5}), sections=[outcomes.spillover])
    stress = made.tables["spillover"].filter(outcome="nonuser_stress")["difference"].item()
    assert f"{abs(stress):.3f} ±0.0" in made.html and made.figures["nonusers"].get_suptitle() == "The non-users"


def test_a_new_section_is_escaped_too():
    html = report(swept(), sections=[lambda data: [Text(f"<{data.arm}>")]]).html
    assert all(f"&lt;{text}&gt;" in html and f"<{text}>" not in html for text in ("u", "default"))


def test_every_table_has_the_same_digits_each_time():
    result = swept(seeds={"count": 300}, grid={"threshold": [0.3, 0.4]}, realizations=3)
    sections = [parameters.grid, outcomes.last_day, *DETAILS]
    first = report(result, sections).tables
    assert {"points", "self_reliance", "deltas"} <= set(first)
    for _ in range(2):
        for name, table in report(result, sections).tables.items():
            assert_frame_equal(table, first[name], check_exact=True)
