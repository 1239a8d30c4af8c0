"""A second opinion in one sweep: what it costs, and what is said of each finding."""

import polars as pl
import pytest

import fastsim
from fastsim.analysis.survival import ONE_SOURCE, judged, scale_and_order
from fastsim.design.evaluators import scorer_groups
from fastsim.design.sweep_file import read_design
from fastsim.findings.formatting import with_margin
from tests.analysis.evaluators import spec
from tests.fakes.commands import ROOT, command

MODEL = {"students": 8, "days": 10, "threshold": 0.1}
SMALL = {"seeds": {"count": 100}, "conditions": ["none", "affirming", "blaming"], "model": MODEL}
FILE = 'seeds = {count = 100}\nconditions = ["none", "affirming"]\nsamples = 2\n[model]\nstudents = 6\ndays = 8'
BOTH = ("--counselor", "mock", "--evaluator", "mock:a", "--evaluator", "mock:b")


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "small.toml").write_text(FILE, encoding="utf-8")
    return "small.toml"


def replies_in(folder):
    return fastsim.load(folder).exchanges.unique(["style", "message", "sample"]).height


def findings(*rows):
    """From a source, a condition, a difference in stress and its margin."""
    schema = {"source": str, "condition": str, "difference": float, "margin": float}
    difference, margin = pl.col("difference"), pl.col("margin")
    frame = pl.DataFrame(rows, schema, orient="row")
    return frame.with_columns(outcome=pl.lit("stress"), low=difference - margin, high=difference + margin)


@pytest.mark.parametrize(("other", "verdict"), [("alike", "holds"), ("halved", "direction"), ("opposite", "depends")])
def test_the_verdict_on_large_findings(other, verdict):
    models = {"counselor": spec("counselor"), "evaluator": [spec("plain"), spec(other)]}
    result = fastsim.sweep(SMALL, messages="varied", samples=1, **models)
    rows = fastsim.compare(result).survival.filter(pl.col("outcome").is_in(["self_reliance", "ai_dependence"]))
    assert (len(rows), set(rows["verdict"])) == (8, {verdict})
    assert rows["least"].equals(rows.select(pl.min("difference").over("condition", "outcome")).to_series())


def test_a_difference_of_scale_is_told_from_one_of_order():
    sizes = {"first": (2, 4), "halved": (1, 2), "swapped": (4, 2)}
    rows = findings(
        *((name, style, size, 0.1) for name in sizes for style, size in zip("ab", sizes[name], strict=True))
    )
    assert list(scale_and_order(rows)) == [
        "Scale: under halved, the differences are about 0.5 times those under first.",
        "Order: of 3 pairs of conditions that both tell apart in an outcome, none changes places.",
        "Scale: under swapped, the differences are about 0.8 times those under first.",
        "Order: of 3 pairs of conditions that both tell apart in an outcome, 1 changes places.",
    ]


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        ((4, 1), (3.1, 1), "holds"),
        ((4, 0.1), (3.1, 0.1), "direction"),
        ((4, 0.1), (3.7, 0.1), "holds"),
        ((-4, 1), (-2.9, 1), "direction"),
        ((4, 1), (0.5, 1), "depends"),
        ((4, 1), (-4, 1), "depends"),
        ((1.1, 1), (0.9, 1), "unclear"),  # that only one is clear shows no disagreement
        ((0, 0), (0, 0), "unclear"),
        ((4, 1), (4, None), "not judged"),
    ],
)
def test_the_verdict_follows_from_the_intervals(first, second, verdict):
    rows = findings(("one", "a", *first), ("other", "a", *second))
    assert judged(rows)["verdict"].to_list() == [verdict] * 2


def test_two_evaluators_share_the_replies_and_the_sweep_resumes_replays_and_reports(file):
    bank = ("--messages", "varied")
    planned = [fastsim.plan(file, counselor="mock", evaluator=own, messages="varied") for own in ("mock:a", BOTH[3::2])]
    assert 2 * planned[1].calls.greatest == 3 * planned[0].calls.greatest
    one = command("sweep", file, *BOTH[:4], *bank, "--out", "one", "--cache-dir", "a")
    assert ONE_SOURCE in one.out and "verdict" not in one.out
    assert command("sweep", file, *BOTH, *bank, "--out", "two", "--max-calls", "100").status == 1
    two = command("sweep", file, *BOTH, *bank, "--out", "two")
    assert f"{3 * replies_in('one') - 100:,} model calls were made" in two.err
    assert replies_in("two") == replies_in("one")
    assert "affirming  verdict" in two.out and ONE_SOURCE not in two.out
    assert command("replay", "two").status == 0
    made, compared = fastsim.report("two"), fastsim.compare("two")
    assert made.tables["survival"]["verdict"].equals(compared.survival["verdict"])
    assert made.findings[0].startswith("affirming: ") and ONE_SOURCE not in made.html
    assert set(compared.agreement["folder"]) == {"two: mock:b"}
    extended = command("sweep", file, *BOTH, *bank, "--out", "one", "--cache-dir", "empty")
    assert extended.out == two.out and f"{replies_in('one'):,} model calls were made" in extended.err


def test_no_reply_is_bought_twice_where_the_scores_lead_to_other_messages(file):
    result = fastsim.sweep(file, counselor="mock", evaluator=["mock:a", "mock:b"], out="two")
    assert result.invocation["calls"] == replies_in("two") + len(result.exchanges)


def test_rescoring_takes_several_evaluators_and_pays_only_the_new_ones(file):
    command("sweep", file, *BOTH, "--out", "first", "--messages", "varied")
    again = (
        "rescore",
        "first",
        "--evaluator",
        "mock:b",
        "--evaluator",
        "mock:c",
        "--out",
        "second",
        "--cache-dir",
        "x",
    )
    assert f"Calls:  {replies_in('first')}" in command(*again, "--dry-run").out.replace("about ", "")
    ran = command(*again)
    assert f"{replies_in('first'):,} model calls were made" in ran.err and "affirming  mock:c" in ran.out
    assert pl.read_csv("second/rescored.csv")["arm"].value_counts(name="n").sort("arm").rows() == [
        (arm, replies_in("first")) for arm in ("default", "mock:c")
    ]


def test_a_rescoring_stands_beside_the_scores_that_it_replaces(file, tmp_path):
    (tmp_path / file).write_text(FILE + '\n[arms.recorded]\nbackend = "recorded"', encoding="utf-8")
    swept = command("sweep", file, "--out", "old").out.splitlines()
    ran = command("rescore", "old", "--evaluator", "mock", "--out", "new")
    rows = [line.split() for line in ran.out.splitlines() if line.startswith("affirming")]
    assert [row[1] for row in rows] == ["recorded", "mock", "surrogate", "verdict"]
    assert rows[0] in map(str.split, swept) and "fastsim compare old new" in ran.err
    found = fastsim.compare("old", "new")
    verdicts = found.survival.filter(pl.col("outcome") != "sociability", source="new: mock")["verdict"]
    assert rows[-1][2:] == verdicts.to_list()
    said = command("compare", "old", "new").out
    assert "evaluator of old: recorded" in said and " in old: recorded and " in said
    changed = next(block for block in found.blocks() if getattr(block, "name", "") == "changed")
    assert set(changed.shown["arm"]) == {"recorded"}


def test_a_rescoring_under_other_words_is_told_from_the_same_evaluator_before(file, tmp_path):
    command("sweep", file, "--backend", "mock", "--out", "old")
    pack = (ROOT / "fastsim/answers/packs/english.toml").read_text("utf-8")
    (tmp_path / "words.toml").write_text(pack.replace("Estimate how", "Judge how"), encoding="utf-8")
    again = ("rescore", "old", "--evaluator", "mock")
    assert "affirming  mock (before)" in command(*again, "--prompts", "words.toml", "--out", "new").out
    assert ONE_SOURCE in command(*again, "--out", "same").out


def test_only_arms_that_differ_in_who_scores_are_second_opinions():
    arms = {
        "calm": {"threshold": 0.9},
        "neutral": {"labels": "neutral"},
        "own": {"evaluator": "mock:c"},
        "study": {"backend": "surrogate"},
    }
    design = read_design(SMALL | {"counselor": "mock", "evaluator": ["mock:a", "mock:b"], "arms": arms})
    assert list(scorer_groups(design)) == [
        {"default": "mock:a", "mock:b": "mock:b", "own": "mock:c", "study": "surrogate"},
        {"calm": "mock:a", "calm, mock:b": "mock:b"},
        {"neutral": "mock:a", "neutral, mock:b": "mock:b"},
    ]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("sweep", "small.toml", *BOTH[:4], "--evaluator", "mock:a"), "mock:a is named twice"),
        (("sweep", "small.toml", *BOTH, "--evaluator", "surrogate"), "the evaluator is the surrogate, which"),
        (("sweep", "small.toml", *BOTH[2:4]), "the counselor is the surrogate (the default)"),
        (("sweep", "small.toml", *BOTH[2:4]), "Use --counselor recorded, or name a language model"),
        (("robustness", *BOTH), "Only sweep and rescore take several"),
        (("rescore", "small.toml", *BOTH[2:]), "takes one evaluator"),
    ],
)
def test_evaluators_that_cannot_stand_together_are_refused(file, words, cause):
    ran = command(*words, "--out", "out")
    assert ran.status == 2 and cause in ran.err


@pytest.mark.parametrize(
    ("value", "margin", "outcome", "text"),
    [
        (-0.2184, 0.0803, "stress", "−0.22 ±0.09"),
        (0.50312, 0.021, "stress", "+0.503 ±0.021"),
        (4.163, 2.31, "absent", "+4.2 ±2.4"),
        (12.4, 3.7, "absent", "+12 ±4"),
        (0.00031, 0.00004, "stress", "+0.00031 ±0.00004"),
        (-0.001, 0.12, "stress", "0.00 ±0.12"),
        (0.1, 1e-9, "stress", "+0.10000 ±0.00001"),
        (0.1234, None, "stress", "+0.123"),
        (-0.0285, 0.0283, "stress", "−0.0285 ±0.0283"),
        (0.0283, 0.0285, "stress", "+0.028 ±0.029"),
    ],
)
def test_a_difference_has_the_digits_that_its_margin_supports(value, margin, outcome, text):
    assert with_margin(value, margin, outcome) == text
