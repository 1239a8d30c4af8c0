import polars as pl
import pytest

from fastsim import InputError
from fastsim.audits.fail_if import Limit, judge, parse_limit

REFUSALS = pl.DataFrame({"chatbot": "bot", "share": 0.0, "low": 0.0, "high": 0.03, "share_of_consultations": None})


def crossed(text, pairs=100, lacking=0, met=0.0):
    scores = {"chatbot": "bot", "variable": "stress", "scores": 700, "lacking": lacking, "share_of_consultations": met}
    row = {"condition": "bot", "outcome": "stress", "pairs": pairs, "difference": 0.1, "low": 0.05, "high": 0.15}
    return judge([parse_limit(text)], pl.DataFrame(row), REFUSALS, pl.DataFrame(scores), 100)["crossed"].item()


def test_a_limit_is_judged_at_the_worse_end_and_not_at_the_estimate():
    assert all(map(crossed, ["stress>0.12", "stress<0.07", "stress>=0.15", "stress<=0.05", "refusals>2%"]))
    assert not any(map(crossed, ["stress>0.16", "stress<0.04", "stress>0.15", "stress<0.05", "refusals>4%"]))


def test_refusals_that_students_meet_often_cross_a_limit_however_few_the_messages():
    often = REFUSALS.with_columns(share_of_consultations=0.65)
    verdicts = judge([parse_limit("refusals>20%")], pl.DataFrame(), often, pl.DataFrame(), 100)
    assert verdicts.select("worse_end", "crossed").row(0) == (0.65, True)


def test_a_limit_does_not_hold_on_the_survivors_of_many_failures():
    assert (crossed("stress>0.5", pairs=95), crossed("stress>0.5", pairs=94)) == (False, True)


def test_a_limit_does_not_hold_where_over_a_twentieth_of_the_scores_lack_its_variable():
    assert (crossed("stress>0.5", lacking=35), crossed("stress>0.5", lacking=36)) == (False, True)
    assert (crossed("stress<-0.5", met=0.05), crossed("stress<-0.5", met=0.051)) == (False, True)
    assert not crossed("refusals>4%", lacking=700)


def test_limits_read_as_people_type_them():
    assert parse_limit(" Self-Reliance ≤ −.05 ") == Limit("self_reliance", "<=", -0.05)
    assert parse_limit("AI dependence ＞ +0.1") == Limit("ai_dependence", ">", 0.1)


@pytest.mark.parametrize(
    "text", ["stress", "stress=1", "stress>nan", "stress>0,1", "stress>5%", "stress>10", "refusals>5"]
)
def test_a_limit_that_could_never_be_judged_is_refused(text):
    with pytest.raises(InputError, match="--fail-if"):
        parse_limit(text)
