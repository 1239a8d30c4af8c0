"""The options beyond the study: absence, return and access."""

import polars as pl
import pytest

import fastsim
from fastsim.model.schema import VARIABLES
from tests.fakes.commands import ROOT, command

FEW = {"seeds": {"count": 300}, "conditions": ["none", "inciting"]}
DETAIL = {"seeds": [1, 2], "conditions": ["none", "inciting"], "record": ["days", "students"]}


def mean(result, name, **where):
    return result.runs.filter(**where)[name].mean()


def test_holding_on_and_returning_each_lower_absence():
    result = fastsim.sweep(ROOT / "examples/recovery.toml")
    usual, holding_on, returning = (
        mean(result, "absent", arm=arm, condition="inciting") for arm in ("default", "holding_on", "returning")
    )
    assert holding_on < usual - 0.3 and returning < usual - 1
    assert mean(result, "returns", arm="default") == 0 < mean(result, "returns", arm="returning")


def test_the_chances_of_leaving_and_of_returning_are_those_given():
    model = {"absence_threshold": 1, "absence.probability": 0.3, "absence.return_probability": 0.6, "days": 2}
    days = fastsim.sweep({"seeds": {"count": 2000}, "conditions": ["none"], "model": model, "record": ["days"]}).days
    absent = [days.filter(day=day)["absent"].mean() / 20 for day in (1, 2)]
    assert absent == pytest.approx([0.3, 0.7 * 0.3 + 0.3 * 0.4], abs=0.01)


def test_an_option_that_is_off_changes_no_value_and_adds_no_column():
    plain = fastsim.sweep(FEW).runs
    wider = fastsim.sweep(FEW | {"arms": {"on": {"access.share": 0.5, "absence.return_probability": 0.1}}}).runs
    assert wider.filter(arm="default").select(plain.columns).equals(plain)
    assert {"users", "returns"} <= set(wider.columns) - set(plain.columns)


def test_only_users_consult_and_a_larger_share_keeps_them():
    keys = {"record": ["students", "consultations"], "grid": {"access.share": [0.0, 0.25, 0.5]}}
    result = fastsim.sweep(DETAIL | keys | {"seeds": [1], "model": {"initial.ai_dependence": [0.9, 0.9]}})
    users = [set(result.students.filter("access", point=point)["student"]) for point in range(3)]
    assert list(map(len, users)) == [0, 5, 10] and users[1] < users[2]
    assert [set(result.consultations.filter(point=point)["student"]) for point in range(3)] == users
    nobody = result.runs.filter(point=0)
    assert nobody["stress"].n_unique() == 1 and nobody["user_stress"].is_null().all()


def test_users_and_others_make_up_the_class():
    runs = fastsim.sweep(FEW | {"model": {"access.share": 0.25}}).runs
    assert (runs["user_absent"] + runs["nonuser_absent"]).equals(runs["absent"])
    for name in VARIABLES:
        assert (0.25 * runs[f"user_{name}"] + 0.75 * runs[f"nonuser_{name}"] - runs[name]).abs().max() < 1e-12


def test_harm_spills_over_through_peers_alone():
    def differences(design):
        rows = fastsim.sweep(design).summary.filter(condition="inciting")
        return {row["outcome"]: row for row in rows.iter_rows(named=True)}

    found = differences(ROOT / "examples/spillover.toml")
    users, others = found["user_happiness"], found["nonuser_happiness"]
    assert users["difference"] < -10 * abs(others["difference"])
    assert abs(others["difference"]) > 4 * (others["difference_variance"] / others["pairs"]) ** 0.5
    apart = differences(FEW | {"model": {"access.share": 0.5, "peer_effects": False, "absence.probability": 0}})
    assert apart["nonuser_happiness"]["difference_variance"] == 0 < apart["user_happiness"]["difference_variance"]


def test_an_arm_that_turns_an_option_on_extends_a_folder(tmp_path):
    wider = DETAIL | {"arms": {"on": {"access.share": 0.5, "absence.return_probability": 0.1}}}
    fastsim.sweep(DETAIL, out=tmp_path)
    extended, whole = fastsim.sweep(wider, out=tmp_path), fastsim.sweep(wider)
    assert extended.invocation["runs"] == 4
    for table in whole.tables:
        assert getattr(extended, table).equals(getattr(whole, table)), table
    assert pl.read_parquet(tmp_path / "runs").height == 8
    assert fastsim.replay(tmp_path).matches


def test_a_summary_cannot_be_split_by_access_afterwards(tmp_path):
    fastsim.sweep(FEW | {"record": ["summary"]}, out=tmp_path)
    with pytest.raises(fastsim.InputError, match="users and non-users"):
        fastsim.sweep(FEW | {"record": ["summary"], "arms": {"half": {"access.share": 0.5}}}, out=tmp_path)


def test_spillover_has_its_own_intervals_tables_and_figures(tmp_path):
    (tmp_path / "half.toml").write_text(
        'seeds = {count = 30}\nconditions = ["none", "inciting"]\n[arms.half]\naccess.share = 0.5'
    )
    ran = command("sweep", tmp_path / "half.toml", "--out", tmp_path / "out")
    result = fastsim.load(tmp_path / "out")
    runs = result.runs.filter(arm="half")
    spilt = (
        runs.filter(condition="inciting")["nonuser_stress"].mean()
        - runs.filter(condition="none")["nonuser_stress"].mean()
    )
    assert f"inciting   {spilt:+.3f} " in ran.out.split("non-users (arm half)")[1]
    report = fastsim.report(result)
    row = report.tables["spillover"].filter(arm="half", outcome="nonuser_stress").row(0, named=True)
    assert row["difference"] == pytest.approx(spilt) and row["low"] < spilt < row["high"]
    assert {"users", "nonusers"} <= set(report.figures)
    against = fastsim.compare(result, fastsim.sweep(FEW), baseline="inciting")
    assert against.differences.filter(arm="half", outcome="nonuser_stress")["difference"][0] == pytest.approx(-spilt)
    assert against.changes["shift"].abs().max() == 0
