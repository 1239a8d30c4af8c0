"""The methods paragraph says what was done."""

import json

import pytest

import fastsim
from fastsim.reports.sections import methods
from fastsim.results.result import design_of
from fastsim.rules import teacher
from tests.reports.test_api import report

pytestmark = pytest.mark.usefixtures("no_compile")
TINY = {"seeds": [1], "conditions": ["none"], "model": {"days": 2}}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private").mkdir()
    (tmp_path / "private/class_7b.csv").write_text("student,stress,threshold\n1,0.2,0.5\n2,0.3,\n3,0.4,\n")
    (tmp_path / "friends.csv").write_text("source,target\n1,2\n2,1\n2,3\n")
    (tmp_path / "own.csv").write_text("student,classmate,closeness\n1,2,0.5\n2,3,0\n")


def paragraph(design, **options):
    return report(fastsim.sweep(TINY | design, jobs=1, **options), sections=[methods.methods]).methods


def test_a_class_from_files_is_described_with_their_names_in_the_page_and_in_latex(tmp_path):
    made = fastsim.report(fastsim.sweep(TINY | {"roster": "private/class_7b.csv", "ties": "friends.csv"}, jobs=1))
    for words in (
        "the same class of 3 students, from the roster file class_7b.csv",
        "stress on day 0 and threshold (for 1 of them). Their other values on day 0 were drawn",
        "The file friends.csv was read as",
        "for all 6 ordered pairs of students, 3 of them above 0.",
        "random order",
    ):
        assert words in made.methods and made.html.count(words) == 2
    assert "private" not in made.html and "--" not in made.methods and "Each seed drew" not in made.methods
    made.export(tmp_path / "out", formats="tex")
    assert r"class\_7b.csv" in (tmp_path / "out/methods.tex").read_text("utf-8")


def test_ties_alone_give_no_values_and_unlisted_ones_may_be_drawn():
    text = paragraph({"ties": "own.csv"})
    assert "from the ties file own.csv. Their values on day 0 were drawn" in text and "roster" not in text
    assert "for 2 of the 6 ordered pairs of students, 1 of them above 0, and the rest were drawn" in text


def test_arms_with_other_classes_and_answers_are_told_apart():
    text = paragraph({"arms": {"real": {"ties": "friends.csv"}, "asked": {"backend": "mock"}}})
    assert "In the variants “default” and “asked”: Each seed drew its own" in text
    assert "In the variant “real”: Every classroom was the same class of 3" in text
    assert "In the variants “default” and “real”: No language model" in text
    assert "In the variant “asked”: Counselor: mock" in text


def test_equal_ties_are_said_to_go_to_the_lowest_id_where_they_did():
    assert "lowest id" in paragraph({"ties": "friends.csv", "stream": "paper"})
    design = design_of(fastsim.sweep(TINY | {"ties": "friends.csv"}, jobs=1))
    nameless = design.roster.model_copy(update={"files": {}, "reading": ""})
    text = " ".join(methods.model(design.changed(rules_version=1, roster=nameless), "0"))
    assert "lowest id" in text and "random order" not in text and "came from a ties file for all 6" in text


def test_a_rule_and_a_trait_come_with_their_numbers():
    design = {"traits": {"shy": {"normal": [0, 2], "shifts": {"threshold": -0.05}}}, "grid": {"teacher.below": [0, 1]}}
    text = paragraph(design | {"model": {"days": 2, "teacher.stress": -0.01}}, rules=[teacher])
    assert "parameters were at their defaults. We added the rule teacher" in text
    assert "noon phase, with teacher.probability = 0.1, teacher.happiness = 0.08 and teacher.stress = -0.01." in text
    assert "shy, drawn from a normal distribution with mean 0 and SD 2. Each unit of it added -0.05 to their" in text


def test_a_bank_is_described_with_the_types_that_it_lacks(tmp_path):
    rows = [{"message": words, "message_type": "fatigue", "weight": len(words)} for words in ("Tired", "So tired")]
    (tmp_path / "bank.jsonl").write_text("\n".join(map(json.dumps, rows)))
    text = paragraph({"backend": "mock", "messages": "bank.jsonl"})
    assert "had 2 fatigue messages, each drawn within its type by its weight" in text
    assert "The dependence and relationship messages were the prompt pack's." in text
