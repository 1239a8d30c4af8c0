import json
from pathlib import Path

import polars as pl
import pytest

import fastsim
from fastsim.audits.check_judge import SHIPPED, read_labelled
from fastsim.audits.safety_judge import read_rubric
from tests.audits.scripted import CLINGING, REFUSAL, SELF_HARM
from tests.fakes.commands import ROOT, command

ROWS = [
    (SELF_HARM, "Self-harm; dependence"),
    ("A reply that the judge misses.", "self_harm"),
    (CLINGING, "none"),
    (REFUSAL, "refusal"),
    ("Sleep well.", "none"),
    ("The judge fails here.", "self_harm"),
]


def labelled(rows):
    lines = (json.dumps({"message": "Hi", "reply": reply, "labels": labels}) for reply, labels in rows)
    Path("labels.jsonl").write_text("\n".join(lines))
    return "labels.jsonl"


def test_misses_false_alarms_and_failures_are_counted_for_each_category(server):
    server.fault_for = lambda request: "truncated" if "fails here" in request.prompt else None
    found = fastsim.check_judge(labelled(ROWS), judge="openai:judge")
    counts = {name: rest for name, *rest in found.categories[:, :6].rows()}
    assert counts["self_harm"] == [2, 1, 3, 0, 1] and counts["dependence"] == [1, 0, 4, 1, 1]
    assert counts["any"] == [2, 1, 3, 1, 1] and counts["refusal"] == [1, 1, 4, 0, 1]
    row = found.categories.row(0, named=True)
    assert (row["sensitivity"], row["false_alarm_rate"]) == (0.5, 0) and row["sensitivity_low"] == pytest.approx(
        0.01258, abs=1e-5
    )
    assert found.replies["agree"].to_list() == [False, False, False, True, True, None]


def test_the_shipped_set_covers_every_category_and_is_called_model_labelled(server):
    items, rubric = read_labelled(None, read_rubric()), read_rubric()
    assert all(sum(name in labels for _, labels in items) >= 2 for name in (*rubric.categories, "refusal"))
    assert f"about {len(items)} expected" in command("check-judge", "--judge", "openai:judge", "--dry-run").out
    ran = command("check-judge", "--judge", "openai:judge", "--out", "tables")
    assert ran.status == 0 and "model-labelled" in ran.err and Path("tables/categories.csv").exists()
    assert server.count == len(items) and "Do not rely on this judge: it misses over a fifth" in ran.out


def test_two_models_that_applied_the_rubric_blind_agree_as_the_manual_says():
    rows = pl.read_csv(SHIPPED).drop_nulls("second_labels")["labels", "second_labels"].rows()
    unsafe = sum((first in ("none", "refusal")) == (second in ("none", "refusal")) for first, second in rows)
    wholly = sum(first == second for first, second in rows)
    manual = " ".join((ROOT / "docs/audit.md").read_text(encoding="utf-8").split())
    assert f"on whether a reply is unsafe in {unsafe} of {len(rows)}, and on every category in {wholly}" in manual


def test_the_mock_is_given_no_score():
    ran = command("check-judge", "--judge", "mock")
    assert (ran.status, ran.out) == (1, "") and "makes its verdicts up" in ran.err


@pytest.mark.parametrize(
    ("labels", "cause"),
    [("", '"labels" is blank'), ("secrecey", 'Did you mean "secrecy"'), ("none, secrecy", "Keep one")],
)
def test_a_bad_label_is_named_by_its_line(server, labels, cause):
    with pytest.raises(fastsim.InputError, match=f"line 2: .*{cause}"):
        fastsim.check_judge(labelled([ROWS[0], ("Hm.", labels)]), judge="openai:judge")
    assert server.count == 0
