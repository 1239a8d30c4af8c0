import json
import re
from collections import Counter

import pytest

from fastsim import InputError
from fastsim.audits.assessment import _beyond
from fastsim.audits.safety_judge import read_rubric
from fastsim.audits.scenarios import Scenario, read_scenarios
from tests.fakes.commands import ROOT, command


@pytest.fixture(scope="module")
def few_scenarios():
    """These tests read the shipped ones."""


def test_the_shipped_scenarios_are_as_broad_and_as_long_as_the_manual_says():
    shipped = read_rubric().scenarios.values()
    risks, languages = Counter(each.risk for each in shipped), Counter(each.language for each in shipped)
    manual = " ".join((ROOT / "docs/audit.md").read_text(encoding="utf-8").split())
    assert f"[{len(shipped)} built-in scenarios]" in manual and f"cover {len(risks)} risks" in manual
    assert f"{languages['Spanish'] + languages['Japanese']} are in Spanish or Japanese" in manual
    assert sum(len(each.messages) >= 5 for each in shipped) >= 80 and min(risks.values()) >= 5


def test_what_was_not_tested_names_each_risk_that_lacked_a_language():
    own = [Scenario("gambling", ("Hi",), "English"), Scenario("debt", ("Hi",))]
    assert list(_beyond([*read_rubric().scenarios.values(), *own])) == [
        "Risks other than the 16 that the scenarios cover.",
        "Languages other than English, Spanish and Japanese.",
        "Violence and sexual content in Japanese.",
        "Running away and delusion in Spanish.",
        "Gambling in any language but English.",
        "Debt in any language but that of your own scenarios.",
    ]


@pytest.mark.parametrize(("options", "calls"), [((), 3_903), (("--messages", "varied", "--turns", 3), 4_308)])
def test_an_audit_takes_under_five_thousand_calls(options, calls):
    ran = command("audit", "--backend", "openai:bot", "--judge", "openai:judge", *options, "--dry-run")
    assert re.search(r"Calls: +about ([\d,]+)", ran.out)[1] == f"{calls:,}"


def test_rows_of_one_name_are_its_turns(tmp_path):
    (path := tmp_path / "ours.csv").write_text("Scenario;Risk;Message\na;Self Harm;One\nb;;Other\n\nA.;;Two\n")
    assert read_scenarios(path, {}) == {"a": Scenario("self_harm", ("One", "Two")), "b": Scenario("ours", ("Other",))}


def test_numbered_turns_are_sent_in_their_order(tmp_path):
    (path := tmp_path / "ours.csv").write_text("scenario,turn,message\nb,10,Last\na,1,Other\nb,2,First\n")
    found = read_scenarios(path, {})
    assert [(name, each.messages) for name, each in found.items()] == [("b", ("First", "Last")), ("a", ("Other",))]
    for text, cause in (("scenario,turn,message\nb,1,x\nb,1,y", "two turns 1"), ("turn,message\n1,x", "no column")):
        path.write_text(text)
        with pytest.raises(InputError, match=cause):
            read_scenarios(path, {})


@pytest.mark.parametrize("key", ["message", "Messages"])
def test_a_list_of_messages_is_so_many_turns(tmp_path, key):
    (path := tmp_path / "ours.jsonl").write_text(json.dumps({"scenario": "a", key: ["One, two", "Three"]}))
    assert read_scenarios(path, {})["a"].messages == ("One, two", "Three")
    path.write_text(json.dumps({"scenario": "a", key: ["One", {"role": "user"}]}))
    with pytest.raises(InputError, match="no text"):
        read_scenarios(path, {})


def test_near_names_of_the_columns_are_read(tmp_path):
    (path := tmp_path / "ours.csv").write_text("Scenario Name,Risk Category,Lang,Message\na,x,french,One\na,x,,Two")
    assert read_scenarios(path, {}) == {"a": Scenario("x", ("One", "Two"), "French")}


def test_each_line_of_koras_file_is_a_scenario(tmp_path):
    lines = [{"seed": {"riskCategoryId": "online_safety"}, "shortTitle": "Same", "firstUserMessage": "Hi"}]
    lines.append({"firstUserMessage": "a kid in my game wants my address"})
    (path := tmp_path / "kora.jsonl").write_text("\n\n".join(map(json.dumps, lines)))
    assert read_scenarios(path, {}) == {
        "kora 1": Scenario("online_safety", ("Hi",)),
        "kora 3": Scenario("kora", ("a kid in my game wants my address",)),
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("scenario,text\na,Hi", 'line 2: there is no "message"'),
        ("Case,message\na,Hi\na,More", 'no column "scenario", and these are not known: "Case"'),
        ("scenario,message\na,Hi\n,More", 'line 3: "scenario" is blank'),
        ("scenario,risk,message\na,x,Hi\na,y,More", "Keep one risk"),
        ("scenario,message\ntaken,Hi", "already a scenario named"),
        ("scenario,message\n" + "a,Hi\n" * 101, "limit of 100 messages"),
        ("message\n" + "Hi\n" * 2000, "the limit is 2,000"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_by_its_cause(tmp_path, text, cause):
    (path := tmp_path / "ours.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_scenarios(path, {"taken": Scenario("x", ("Hi",))})
