import polars as pl
import pytest

import fastsim
from fastsim.analysis.export import save_tables
from fastsim.model.schema import label
from tests.analysis.evaluators import HOSTILE, spec
from tests.fakes.commands import command

SMALL = {"seeds": {"count": 40}, "conditions": ["none", "affirming"], "model": {"days": 8, "threshold": 0.3}}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("evaluators")
    models = {"counselor": spec("counselor"), "evaluator": spec("steady"), "samples": 3}
    fastsim.sweep(SMALL, out=root / "steady", cache_dir=root / "cache", **models)
    fastsim.rescore(root / "steady", evaluator=spec("shaky"), out=root / "shaky", cache_dir=root / "cache")
    return root / "steady", root / "shaky"


@pytest.fixture(scope="module")
def compared(folders):
    return fastsim.compare(*folders)


def test_planted_disagreements_between_evaluators_are_found(compared):
    agreement = compared.agreement.rows_by_key("variable", named=True, unique=True)
    assert (agreement["stress"]["rho"], agreement["stress"]["sign_agreement"]) == pytest.approx((-1, 0))
    assert (agreement["happiness"]["bias"], agreement["happiness"]["rho"]) == pytest.approx((0.1, 1))
    assert agreement["sociability"]["alpha"] == pytest.approx(1)
    assert compared.disagreements["variable"][0] == "stress"
    assert compared.disagreements["gap"].is_sorted(descending=True)


def test_each_evaluators_repeatability_is_its_own(compared):
    steady, shaky = compared.repeatability.filter(variable="self_reliance").to_dicts()
    assert steady["identical_groups"] == steady["groups"] > 20
    assert (shaky["identical_groups"], shaky["sd"]) == (0, pytest.approx(0.02, rel=0.25))


def test_a_shift_is_the_second_difference_less_the_first(compared):
    first, second = compared.differences.partition_by("folder")
    assert compared.changes["shift"].to_list() == pytest.approx((second["difference"] - first["difference"]).to_list())
    assert compared.changes.filter(outcome="happiness")["low"].item() > 0


def test_only_shared_seeds_count_and_a_shared_tables_error_cancels():
    first, second = (fastsim.sweep(SMALL | {"seeds": {"first": first, "count": 40}}) for first in (1, 31))
    found = fastsim.compare(first, second)
    assert set(found.differences["pairs"]) == {10}
    assert found.differences["answer_se"].max() > 0
    assert set(found.changes.select("shift", "changed").rows()) == {(0, False)}
    for outcome, low, high in found.changes.select("outcome", "low", "high").rows():
        # Ten classrooms that agree on absence do not show that all would.
        assert -low == high == pytest.approx(1 - 0.025 ** (1 / 10) if outcome == "absent" else 0)


def test_a_finding_that_reverses_is_marked():
    scales = (fastsim.sweep(SMALL | {"model": {"days": 30, "evaluator_scale": scale}}) for scale in (1, 0.05))
    stress = fastsim.compare(*scales).changes.filter(outcome="stress")
    assert stress.select("first_finding", "finding", "changed").row(0) == ("lower", "higher", True)


def test_an_effect_that_halves_is_reported_though_it_keeps_its_sign(tmp_path):
    for name, scale in (("whole", 1), ("half", 0.5)):
        fastsim.sweep(SMALL | {"model": SMALL["model"] | {"evaluator_scale": scale}}, out=tmp_path / name)
    changes = fastsim.compare(tmp_path / "whole", tmp_path / "half").changes
    shifted = changes.filter(pl.col("low") * pl.col("high") > 0)
    dependence = shifted.filter(outcome="ai_dependence")
    assert dependence.select("first_finding", "finding", "changed").row(0) == ("higher", "higher", True)
    assert shifted["changed"].all() and shifted.equals(changes.filter("shifted"))
    shown = command("compare", tmp_path / "whole", tmp_path / "half").out.partition("Findings that differ")[2]
    assert f"In {len(shifted)}, the shift's 95% interval excludes 0" in shown
    assert all(f" {label(outcome)} " in shown for outcome in shifted["outcome"])


def test_results_may_come_in_a_list(folders, compared):
    assert fastsim.compare(list(folders)).changes.equals(compared.changes)


@pytest.mark.parametrize(
    ("keys", "cause"), [({"seeds": [99]}, "no seed is in all"), ({"grid": {"days": [1, 2]}}, "another grid")]
)
def test_results_that_cannot_be_paired_are_refused(keys, cause):
    with pytest.raises(fastsim.InputError, match=cause):
        fastsim.compare(fastsim.sweep(SMALL), fastsim.sweep(SMALL | keys))


def test_other_settings_are_named(compared, tmp_path):
    for days in (3, 8):
        fastsim.sweep(SMALL | {"model": {"days": days}}, out=tmp_path / f"d{days}")
    assert (
        "d8 has other settings than d3: days is 8, not 3." in command("compare", tmp_path / "d3", tmp_path / "d8").err
    )
    (substituted,) = compared.warnings
    assert substituted.startswith("shaky: ") and "consultations had no stored reply" in substituted


def test_a_reply_stays_text_in_the_terminal_and_the_tables(folders, tmp_path):
    ran = command("compare", *folders, "--out", tmp_path / "tables")
    assert (ran.status, "<script>" in ran.out, "\x1b" in ran.out) == (0, True, False)
    assert "shaky: Counselor" in ran.err
    assert pl.read_csv(tmp_path / "tables" / "disagreements.csv")["reply"].str.starts_with(f"'{HOSTILE}").all()


def test_saving_again_never_replaces_an_edited_table(compared, tmp_path):
    assert (
        save_tables(vars(compared), tmp_path / "t")
        == save_tables(vars(compared), tmp_path / "t")
        == tmp_path.resolve() / "t"
    )
    (tmp_path / "t" / "changes.csv").write_text("my notes", "utf-8")
    assert save_tables(vars(compared), tmp_path / "t").name == "t-2"
    assert (tmp_path / "t" / "changes.csv").read_text("utf-8") == "my notes"


def test_a_finding_holds_only_if_it_is_clear_with_one_sign_in_every_folder():
    scales = {"evaluator_scale": {"self_reliance": -1, "ai_dependence": 0.9}}
    first, second = (fastsim.sweep(SMALL | {"model": SMALL["model"] | each}) for each in ({}, scales))
    unused = fastsim.sweep(SMALL | {"model": SMALL["model"] | {"initial.ai_dependence": [0, 0]}})
    other = fastsim.sweep(SMALL | {"conditions": ["none", "blaming"]})

    def verdicts(*results):
        rows = fastsim.compare(*results).survival.filter(condition="affirming")
        return [rows.filter(outcome=name)["verdict"].unique().item() for name in ("self_reliance", "ai_dependence")]

    assert verdicts(first, second) == ["depends", "holds"]
    assert verdicts(first, unused) == ["depends"] * 2
    assert verdicts(unused) == ["unclear"] * 2
    assert verdicts(first, other) == ["not judged"] * 2


def test_the_page_shows_each_finding_under_each_evaluator(compared, folders, tmp_path):
    made = fastsim.report(compared)
    drawn = made.figures["survival"].data.filter(outcome="happiness")
    assert drawn["value"].equals(compared.differences.filter(outcome="happiness")["difference"])
    assert "In shaky the evaluator is python:tests.analysis.evaluators:shaky" in made.html
    ran = command("compare", *folders, "--out", tmp_path / "c", "--export", tmp_path / "e", "--format", "tex")
    assert "whether it survives" in ran.out and (tmp_path / "c/report.html").read_text("utf-8") == made.html
    assert r"\toprule" in (tmp_path / "e/survival.tex").read_text("utf-8")
