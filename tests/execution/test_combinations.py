"""However a design's features are combined, every way of running it gives the rows of one plain sweep.

A new feature adds an entry to FEATURES, and a new way of running a design adds one to WAYS.
"""

import os
import random
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

import fastsim
from fastsim import StoppedError, rules
from fastsim.analysis import precision
from fastsim.design import partition
from fastsim.results.result import design_of

FILES = {
    "roster.csv": "student,stress,threshold,group\nAda,0.9,0.1,a\nBo,,,a\nCy,0.5,0.3,b\nDi,0.7,,b\n",
    "ties.csv": "from,to\nAda,Bo\nBo,Ada\nBo,Cy\nCy,Di\nDi,Cy\n",
    "bank.csv": "message,message_type\nonly you get me,dependence\nWe argued.,relationship\nso tired,fatigue\n"
    "meh,fatigue\nidk,follow_up\n",
}
MODEL = {"students": 4, "days": 5, "threshold": 0.2, "initial.ai_dependence": [0.3, 0.9]}


@fastsim.rule(on="chat")
def cheer(student, classmate, p):
    classmate.happiness += 0.1 * student.chance()
    classmate.closeness_back += 0.1


@fastsim.rule(on="consultation", state={"praised": 0})
def praise(student, reply, p):
    if reply.style == "affirming":
        student.praised += reply.happiness
        student.count("times")


@fastsim.rule(after="night")
def fading(student, p):
    for classmate in student.classmates:
        classmate.closeness *= 0.9


@fastsim.policy(state={"visits": 0})
def rationed(student, message_type, p):
    student.visits += 1
    return "affirming" if student.visits == 1 else "solution" if message_type == "dependence" else None


FEATURES = {
    "events": {"rules": [cheer, praise, fading]},
    "policy": {"rules": [rationed], "conditions": ["rationed"]},
    "variables": {"variables": {"loneliness": {"initial": [0.2, 0.6], "sentence": "Change in loneliness."}}},
    "holiday": {"model": {"holiday_start": 2, "holiday_days": 2}},
    "rules": {"rules": [rules.teacher, rules.mood], "model": {"teacher.below": 0.9}},
    "roster": {"roster": "roster.csv"},
    "ties": {"ties": "ties.csv"},
    "traits": {"traits": {"shy": {"normal": [0, 1], "shifts": {"chat.probability": -0.1}}}},
    "bank": {"messages": "bank.csv"},
    "plan": {"samples": None},
    "turns": {"turns": 2, "student": "mock:student"},
    "memory": {"memory": True},
    "mixes": {
        "mixes": {"half": {"weights": {"affirming": 1, "blaming": 1}}},
        "conditions": ["half"],
    },
    "grid": {"grid": {"trouble.probability": [0.1, 0.4]}},
    "arms": {"arms": {"other": {"evaluator": "mock:other", "access.share": 0.5}}},
    "evaluators": {"evaluator": ["mock", "mock:second"]},
    "realizations": {"realizations": 2},
    "details": {"record": ["days", "students", "ties", "events", "consultations"]},
}
PLAIN = {}
"""The plain sweep of each design, which all ways share."""


@dataclass
class Case:
    design: dict
    rules: list = field(default_factory=list)

    def sweep(self, out=None, changes=None, **options):
        return fastsim.sweep(self.design | (changes or {}), out=out, rules=self.rules, jobs=1, **options)

    def load(self, folder):
        return fastsim.load(folder, rules=self.rules)


def halves(seed):
    """Half of the features, drawn at random, and the others."""
    drawn = random.Random(seed).sample(list(FEATURES), len(FEATURES) // 2)
    return [[name for name in FEATURES if (name in drawn) == first] for first in (True, False)]


def case_of(names):
    seeds = 3 if {"grid", "arms", "evaluators", "realizations"} & set(names) else 5  # enough runs for several blocks
    design = {"seeds": {"count": seeds}, "conditions": ["none", "affirming"], "backend": "mock", "samples": 1}
    design |= {"model": MODEL, "rules": []}
    for key, value in (item for name in names for item in FEATURES[name].items()):
        if key in ("conditions", "rules"):
            design[key] = design[key] + value
        else:
            design[key] = design[key] | value if key == "model" else value
    return Case(design, design.pop("rules"))


def until_done(step):
    """Call it with room for ever more calls, as a user would after each stop. It must stop at least once."""
    for stops in range(20):
        try:
            result = step(max_calls=2 * 4**stops)
        except StoppedError:
            continue
        assert stops
        return result
    raise AssertionError("it never finished")


def stopped_for_calls(case):
    return until_done(lambda **limit: case.sweep("out", cache_dir="empty", **limit))


def stopped_between_parts(case):
    def stop(what, done, total):
        if what == "runs" and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        case.sweep("out", chunk_size=1, progress=stop)
    result = case.sweep("out")
    assert 0 < result.invocation["runs"] < len(result.runs)
    return result


def fetched_first(case):
    case.sweep("out", fetch_only=True)
    result = case.sweep("out", cache_dir="empty")
    assert result.invocation["calls"] == 0
    return result


def sharded_and_merged(case):
    case.sweep("out", fetch_only=True)
    shutil.copytree("out", "apart")
    for shard, folder in (("1/3", "out"), ("2/3", "out"), ("3/3", "apart")):
        case.sweep(folder, shard=shard)
    shutil.copytree("apart", "out", dirs_exist_ok=True)
    return case.load("out")


def extended(case):
    case.sweep("out", {"seeds": [2], "conditions": ["affirming"], "realizations": 1, "arms": {}}, evaluator="mock")
    case.sweep("out", {"seeds": [2]})
    return case.sweep("out")


def rescored(case):
    """From another evaluator's folder back to the design's own. An arm's own evaluator would be replaced too."""
    own = case.design.get("evaluator", "mock")
    arms = {name: arm | {"evaluator": own} for name, arm in case.design.get("arms", {}).items()}
    case.design |= {"arms": arms}
    first = {"evaluator": "mock:first"}
    first |= {"arms": {name: arm | first for name, arm in arms.items()}}
    case.sweep("source", first, fetch_only=True)
    source = case.sweep("source", first)
    options = {"evaluator": own, "out": "out", "cache_dir": "empty", "jobs": 1}
    return until_done(lambda **limit: fastsim.rescore(source, **options, **limit).result)


WAYS = [stopped_for_calls, stopped_between_parts, fetched_first, sharded_and_merged, extended, rescored]


@pytest.fixture(autouse=True)
def among_the_files(tmp_path, monkeypatch, no_compile, small_rounds):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(partition, "_CHUNK_STUDENT_DAYS", 0)  # so that a small design has several blocks
    monkeypatch.setattr(os, "fsync", lambda _: None)  # no power is cut, and the folders have hundreds of files
    for name, text in FILES.items():
        Path(name).write_text(text)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("names", [list(FEATURES), *halves(1), *halves(2)], ids="+".join)
def test_the_rows_are_a_plain_sweeps(names, way):
    case = case_of(names)
    result = way(case)
    plain = PLAIN[repr(case)] = PLAIN.get(repr(case)) or case.sweep()
    assert plain.runs["ai_consultations"].sum() > 0
    for table in plain.tables:
        assert_frame_equal(getattr(result, table), getattr(plain, table), check_exact=True)
    assert fastsim.replay(case.load("out"), jobs=1).mismatches == []


@pytest.mark.parametrize("names", halves(1), ids="+".join)
def test_a_precision_ends_at_the_same_rows_however_often_it_is_stopped(names, monkeypatch):
    margin = precision.Margin  # with none of it from the classrooms, a round adds only samples
    monkeypatch.setattr(precision, "Margin", lambda *row: margin(*row)._replace(of_classrooms=0))
    monkeypatch.setattr(precision, "MAX_FACTOR", 2)
    case = case_of([*(name for name in names if name not in ("bank", "evaluators")), "plan"])
    estimate = fastsim.plan(case.design, rules=case.rules, precision=0.01).calls
    plain = case.sweep(precision=0.01)
    assert design_of(plain).model_sources[0].samples.factors["affirming"] == 2
    assert 0 < plain.invocation["calls"] <= estimate.greatest
    with pytest.raises(StoppedError, match="out holds it"):
        case.sweep("out", precision=0.01, cache_dir="empty", max_calls=plain.invocation["calls"] - 1)
    result = case.sweep("out", precision=0.01, cache_dir="empty", chunk_size=1)
    for table in plain.tables:
        assert_frame_equal(getattr(result, table), getattr(plain, table), check_exact=True)
    assert fastsim.replay(case.load("out"), jobs=1).mismatches == []
