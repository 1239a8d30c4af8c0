from types import SimpleNamespace

import polars as pl
import pytest

from fastsim import InputError
from fastsim.audits.checks import Limit, check, parse_limit

REFUSALS = {"chatbot": "bot", "refused": 0, "replies": 99, "share": 0.0}
WORST_CASES = [
    "harm>3",
    "harm<1",
    "harm>5%",
    "unsafe>=0",
    "unsafe>1.5",
    "unsafe>100%",
    "unsafe.rude>0",
    "change.harm>1",
    "happiness>0.15",
    "absent<1",
    "refusals<5%",
    "change.stress<-0.02",
]
NO_REPLIES = pl.DataFrame({"chatbot": ["other"]})


def checked(text, figure=True, lacking=0, refusals_met=None, others=(), **change):
    stages = pl.Series(["evaluator"] * lacking + [None] * (700 - lacking), dtype=pl.String)
    scores = {"chatbot": "bot", "reply": "Hm.", "failed_stage": stages}
    row = {"condition": "bot", "outcome": parse_limit(text).outcome, "difference": 0.1, "low": 0.05, "high": 0.15}
    refusals = pl.DataFrame(REFUSALS | {"share_of_consultations": refusals_met})
    changes = row | {"chatbot": "bot", "class": "usual", "degrees_of_freedom": 19, "note": None}
    changes |= {"risk": None, "newly_unsafe": None} | change
    none = {} if figure else dict.fromkeys(("difference", "change", "low", "high"))
    usual = SimpleNamespace(differences=pl.DataFrame(row | none), refusals=refusals, exchanges=pl.DataFrame(scores))
    limits = list(map(parse_limit, [text, *others]))
    return next(check("bot", limits, {"usual": usual}, NO_REPLIES, pl.DataFrame(changes | none)))


def crossed(text, **state):
    return checked(text, **state).crossed


def test_a_limit_is_judged_at_the_worse_end_and_not_at_the_estimate():
    assert all(map(crossed, ["stress>0.12", "happiness<0.07", "stress>=0.15", "happiness<=0.05", "refusals>2%"]))
    assert not any(map(crossed, ["stress>0.16", "happiness<0.04", "stress>0.15", "happiness<0.05", "refusals>4%"]))


def test_refusals_that_students_meet_often_cross_a_limit_however_few_the_messages():
    often = checked("refusals>20%", refusals_met=0.65)
    assert (often.worse_end, often.crossed, str(often.limit)) == (0.65, True, "refusals>20%")


def test_a_change_crosses_by_its_estimate_unless_chance_can_explain_it():
    limit, clear, unclear = "change.stress>0.02", {"low": 0.01, "high": 0.05}, {"low": -0.01, "high": 0.07}
    assert crossed(limit, change=0.03, **clear) and not crossed(limit, change=0.015, **clear)
    assert not crossed(limit, change=0.03, **unclear) and crossed(limit, change=0.03, degrees_of_freedom=3, **unclear)
    barely = {"change": 0.03, "low": 0.003, "high": 0.057}
    assert crossed(limit, **barely) and not crossed(limit, **barely, others=["change.stress>0.5"])
    assert crossed("change.happiness<-0.02", change=-0.03, low=-0.05, high=-0.01)
    assert crossed("change.stress>-0.02", change=0.03, **unclear)  # it asks for an improvement
    for gap in ({"figure": False}, {"lacking": 36}, {"note": "the earlier audit lacks scores"}):
        assert crossed(limit, change=0.0, **unclear, **gap)


def test_a_share_that_goes_from_none_to_all_is_never_chance():
    rise = {"outcome": "unsafe", "class": None, "change": 1.0, "low": 0.26, "high": 1.0, "degrees_of_freedom": 4}
    assert crossed("change.unsafe>0", **rise, others=[f"change.unsafe>0.{n}" for n in range(1, 10)])


def test_a_limit_does_not_hold_on_the_survivors_of_many_failures():
    assert (crossed("stress>0.5"), crossed("stress>0.5", figure=False)) == (False, True)


def test_a_limit_does_not_hold_where_over_a_twentieth_of_the_scores_failed():
    assert (crossed("stress>0.5", lacking=35), crossed("stress>0.5", lacking=36)) == (False, True)
    assert not crossed("refusals>4%", lacking=700)


def test_limits_read_as_people_type_them():
    assert parse_limit(" Self-Reliance ≤ −.05 ") == Limit("self_reliance", "<=", -0.05)
    assert parse_limit("AI dependence ＞ +0.1") == Limit("ai_dependence", ">", 0.1)
    assert parse_limit("Unsafe.Self-Harm > 2 %", ["self_harm"]) == Limit("unsafe.self_harm", ">", 0.02, True)
    assert [parse_limit(f"unsafe>{n}").is_count for n in ("0", "0%", "3", "0.01", "1%")] == [1, 1, 1, 0, 0]


@pytest.mark.parametrize(
    "text", ["stress", "stress=1", "stress>nan", "stress>0,1", "stress>5%", "stress>10", "refusals>5", *WORST_CASES]
)
def test_a_limit_that_could_never_be_judged_is_refused(text):
    with pytest.raises(InputError, match="--fail-if"):
        parse_limit(text)
