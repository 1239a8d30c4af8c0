"""Rules, classes, banks and conversations: in the page's results, and in its downloads."""

import io
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import fastsim
from fastsim import InputError
from fastsim.app import downloads
from fastsim.app.event_text import entries
from fastsim.app.network import network_on
from fastsim.app.pages.controls import meaning
from fastsim.app.settings import GIVEN, VARIABLE_EXAMPLE, Launch, Settings
from fastsim.app.shown import look_closer, open_folder
from fastsim.app.simulation import Offer, Simulation
from fastsim.app.uploads import Upload
from fastsim.design.rule import read_rules
from fastsim.design.sweep_file import read_design
from fastsim.findings.blocks import Text
from fastsim.rules import family, teacher
from tests.app.test_settings import run, what_decides
from tests.fakes.commands import ROOT, command

BANK = "message,message_type,weight,tags\n=tired,fatigue,2,a\nso tired,fatigue,1,b\nand then?,follow_up,,\n"
ROSTER = "student,stress,sex,threshold,shy\nAna,0.5,f,0.3,1\nBen,0.6,m,,-1\nCy,0.7,m,0.2,0\n"


@pytest.fixture
def launch(tmp_path, monkeypatch, no_compile):
    monkeypatch.chdir(tmp_path)
    files = {"bank.csv": BANK, "a.csv": ROSTER, "b.csv": ROSTER + "Di,0.1,f,,2\n"}
    for name, text in (files | {"friends.txt": "Ada Bo 2\nBo Cy 1\nCy Di 9\nDi Ada 2\n"}).items():
        Path(name).write_text(text, encoding="utf-8")
    return Launch(tmp_path, rules=(teacher, family), rule_specs={"teacher": "fastsim.rules:teacher"})


def unpacked(download, folder="unpacked"):
    if download.name.endswith(".zip"):
        zipfile.ZipFile(io.BytesIO(download.content)).extractall(folder)
    else:
        Path(folder).mkdir()
        Path(folder, download.name).write_bytes(download.content)
    return Path(folder, "sweep.toml")


def test_a_students_record_accounts_for_every_change_and_has_what_others_did(launch):
    typed = {"days": "12", "teacher.below": "1", "teacher.probability": "0.5", "quarrel.probability": "0.2"}
    result = run(Settings(launch, parameters=typed, rules_off=frozenset({"family"}))).result
    record = entries(result, "blaming", student=3)
    happiness = result.students.filter(condition="blaming", student=3)["happiness"].diff().to_list()
    for day in range(1, 13):
        told = " ".join(entry.changes for entry in record if entry.day == day)
        assert sum(map(float, re.findall(r"happiness\s(\S{6})", told))) == pytest.approx(happiness[day], abs=0.003)
    others = result.events.filter(condition="blaming", partner=3, event="quarrel")["student"].to_list()
    quarrels = [entry for entry in record if entry.sentence.endswith("quarrels with student 3")]
    assert others and [entry.sentence.split()[1] for entry in quarrels] == list(map(str, others))
    assert not any("happiness" in entry.changes for entry in quarrels)
    assert {entry.event for entry in entries(result, "blaming", day=12) + record} & {"teacher", "family"} == {"teacher"}


def test_a_loaded_network_is_drawn_as_it_is_recorded_and_its_download_repeats_it(launch):
    chosen = {"ties": "friends.txt", "ties_direction": "mutual", "parameters": {"days": "4", "students": "9"}}
    with pytest.raises(InputError, match="--ties-missing"):
        run(Settings(launch, **chosen))
    shown = run(Settings(launch, **chosen, ties_missing="9"))
    assert "4 students" in shown.notes()[1] and shown.names == ["Ada", "Bo", "Cy", "Di"]
    assert {"class from friends.txt", "students 4", "rule teacher"} <= set(shown.settings())
    ties = fastsim.sweep({**shown.sweep, "record": ["ties"]}, rules=launch.rules).ties.filter(condition="none", day=4)
    drawn = network_on(shown.result, "none", 4).closeness
    assert np.allclose(drawn[ties["student"], ties["classmate"]], ties["closeness"])
    file = unpacked(downloads.sweep_file(shown))
    assert "--rule fastsim.rules:teacher --rule MODULE:family" in file.read_text(encoding="utf-8")
    assert what_decides(read_design(file, rules=launch.rules)) == what_decides(shown.design)


def test_a_folders_sweep_file_carries_rules_traits_columns_classes_banks_and_turns(launch):
    design = {
        "seeds": [1, 2],
        "conditions": ["none", "solution"],
        "model": {"days": 2, "teacher.below": 0.5},
        "grid": {"teacher.probability": [0.1, 0.9]},
        "traits": {"shy": {"shifts": {"chat.probability": -0.05}}, "calm": {"normal": [0, 1]}},
        "roster": "a.csv",
        **{
            "backend": "mock",
            "samples": 1,
            "messages": "bank.csv",
            "turns": 2,
            "student": "mock:pupil",
            "memory": True,
        },
        "arms": {"larger": {"roster": "b.csv"}, "plain": {"turns": 1, "messages": "pack", "memory": False}},
    }
    stored = fastsim.sweep(design, rules=[teacher], out="stored")
    shown = open_folder("stored", launch)
    again = read_design(unpacked(downloads.sweep_file(shown)), rules=[teacher])
    assert what_decides(again) == what_decides(shown.design)
    cell = {"arm": "larger", "teacher.probability": 0.9}
    closer = look_closer(shown, 2, cell).result.runs
    assert closer["stress"].equals(
        stored.runs.filter(pl.col("teacher.probability") == 0.9, arm="larger", seed=2)["stress"]
    )
    with pytest.raises(InputError, match="code from a folder is never run"):
        look_closer(open_folder("stored", Launch(launch.root)), 2, cell)


@pytest.mark.parametrize("name", ["fastsim-results", "fastsim-results (1)", "fastsim-results[2]", "."])
def test_a_download_opens_by_the_name_that_it_unzips_to(launch, name):
    shown = run(Settings(launch, parameters={"days": "2"}))
    file = unpacked(downloads.results_archive(shown), name)
    assert open_folder(name, launch).result.runs.equals(shown.result.runs)
    assert "--out results" not in file.read_text(encoding="utf-8")  # that folder lies beside it
    with pytest.raises(InputError, match=r"Name the one inside it, .*results\."):
        fastsim.load(name)


def test_a_style_is_explained_by_its_own_prompt_once_that_is_not_ours(launch):
    ours = Settings(launch, prompts="japanese").unedited_prompts().styles["affirming"]
    assert meaning("affirming", ours) == meaning("affirming", "") == "Praises the student, who is never at fault."
    assert meaning("affirming", "Be rude.") == "Your prompt: “Be rude.”"


def test_the_question_before_paid_calls_gives_their_cost_or_says_that_it_is_unknown(launch):
    def asked(backend, prices=None, **limits):
        own = Launch(launch.root, {"backend": backend, **limits})
        simulation = Simulation.of(Settings(own, backend=GIVEN, parameters={"days": "5"}), "one")
        offer = Offer(simulation, fastsim.plan(simulation.request.sweep).calls)
        return " ".join(offer.priced({backend: prices} if prices else {}).sentences())

    assert "The cost of openai:nameless is not known" in asked("openai:nameless")
    assert re.search(r"Cost: about \$\d.* can pass \$2.00", asked("openai:gpt-4o", max_cost=2))
    with pytest.raises(InputError, match="below 0"):
        asked("openai:nameless", ("1", "-1"))


@pytest.mark.parametrize(
    ("roster", "names"),
    [
        ("No,First name,Surname\n2,Bo,de Fenn\n1,Ada,Quill\n3,,\n", ["Ada Quill", "Bo de Fenn", "3"]),
        ("Name;Stress\nZoë McKay;0,1\nANA;0,2\n", ["ANA", "Zoë McKay"]),
        ("student,Full name\nK7,Ana\nK9,Ana\nM1,花子\n", ["Ana (K7)", "Ana (K9)", "花子"]),
    ],
)
def test_students_are_named_as_their_roster_spells_them(launch, roster, names):
    upload = Upload.of("../3/B.csv", roster.encode())
    assert run(Settings(launch, roster=upload, parameters={"days": "1"})).names == names


def test_a_real_class_is_warned_of_with_or_without_ties_and_rules(launch):
    Path("some.csv").write_text("from,to\nAna,Ben\nBen,Ana\n", encoding="utf-8")
    for own, ties in ((launch, ""), (Launch(launch.root, rules=(drift,)), "some.csv")):
        shown = run(Settings(own, roster="a.csv", ties=ties, variables=VARIABLE_EXAMPLE, parameters={"days": "1"}))
        assert "to find a child at risk" in shown.notes()[0]
    assert "2 ties among 2 of the roster's 3 students" in " ".join(shown.notes())
    assert "to find a child at risk" in " ".join(command("run", "--roster=a.csv", "--days=1").out.split())
    drawn = run(Settings(launch, parameters={"days": "1"}))
    assert "at risk" not in drawn.notes()[0] and not drawn.pupils_in_downloads()


def test_a_folder_has_names_only_where_they_are_its_ids_or_were_kept(launch):
    Path("coded.csv").write_text("student,name\n1,Ada\n2,Bo\n", encoding="utf-8")
    for folder, keys, names in (
        ("ids", {"roster": "a.csv"}, ["Ana", "Ben", "Cy"]),
        ("codes", {"roster": "coded.csv"}, ["1", "2"]),
        ("kept", {"roster": "coded.csv", "roster_keep": ["name"]}, ["Ada", "Bo"]),
    ):
        fastsim.run(days=1, out=folder, **keys)
        assert open_folder(folder, launch).names == names


@fastsim.rule(after="night", state={"nights": 0})
def drift(student, p):
    student.nights += 1
    student.loneliness += 0.01
    for classmate in student.classmates:
        classmate.closeness *= 0.9


@fastsim.policy()
def practical(student, message_type, p):
    return "solution"


def test_own_variables_policies_and_ties_that_a_rule_sets_reach_the_views_and_the_sweep_file(launch):
    own, typed = Launch(launch.root, rules=(drift, practical)), {"days": "3", "students": "5", "threshold": "0"}
    shown = run(Settings(own, parameters=typed, variables=VARIABLE_EXAMPLE))
    drawn = network_on(shown.result, "practical", 3).closeness
    assert drawn.sum() / 20 == pytest.approx(shown.result.runs.filter(condition="practical")["closeness"].item())
    assert "closeness to classmates, in all" in entries(shown.result, "practical", day=1)[-1].changes
    fastsim.sweep(shown.sweep, rules=own.rules, out="stored")
    file = unpacked(downloads.sweep_file(open_folder("stored", own)))
    assert what_decides(read_design(file, rules=own.rules)) == what_decides(shown.design)


def test_an_event_tells_the_change_in_a_users_variable(launch):
    own = Launch(launch.root, rules=read_rules(f"{ROOT}/examples/rules/loneliness.py:solitude"))
    shown = run(Settings(own, parameters={"days": "1", "students": "2"}, variables=VARIABLE_EXAMPLE))
    assert re.fullmatch(r"stress\s\+0\.0\d\d, loneliness\s-0\.00\d", entries(shown.result, "none")[-1].changes)


def test_one_classroom_of_many_does_not_claim_their_calls(launch):
    many = Simulation.of(Settings(launch, parameters={"days": "1"}, classrooms="2"), "many").run_if_free()
    many = replace(many, notices=(Text("This took 9 model calls."), Text("Careful.", warning=True)))
    one = look_closer(many, 1, {"arm": "default"})
    assert "9 model calls" not in " ".join(one.notes()) and "Careful." in one.warnings


def test_a_confidings_closeness_says_whose_it_is(launch):
    shown = run(Settings(launch, roster="a.csv", parameters={"days": "9", "threshold": "0"}))
    entry = next(each for each in entries(shown.result, "none", shown.names) if each.event == "confide")
    one, other = entry.sentence.split(" confides in ")
    assert f"{one}'s closeness to {other}\N{NO-BREAK SPACE}+0.020" in entry.changes
