"""From the controls to a result, and from a result to the sweep file that repeats it."""

import io
import shutil
import zipfile
from pathlib import Path

import polars as pl
import pytest

import fastsim
from fastsim import InputError
from fastsim.answers.prompts import PACKS, inline_wordings, read_prompts
from fastsim.app import downloads
from fastsim.app.pages.controls import rule_purpose
from fastsim.app.settings import GIVEN, Launch, Settings
from fastsim.app.shown import check, look_closer, open_folder
from fastsim.app.simulation import Simulation
from fastsim.design.sweep_export import sweep_text
from fastsim.design.sweep_file import read_design
from fastsim.rules import family
from tests.fakes.commands import ROOT

SHORT = {"days": "8", "threshold": "0,3"}


def run(settings):
    return Simulation.of(settings, "one").run_if_free()


@pytest.fixture
def launch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Launch(tmp_path)


def what_decides(design):
    """All but the names of the class's files, and how they were read."""
    return design.without_labels().model_dump(mode="json"), design.labels


def design_of_its_file(shown):
    name, content = downloads.sweep_file(shown)
    Path(name).write_bytes(content)
    if name == "sweep.zip":
        zipfile.ZipFile(name).extractall()
    return what_decides(read_design("sweep.toml"))


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"parameters": {"days": ""}}, '"days" is empty'),
        ({"parameters": {"days": "2.5"}}, "days"),
        ({"parameters": {"days": "1.000"}}, '"days" is "1.000", which is not a plain whole number'),
        ({"parameters": {"threshold": "nan"}}, "threshold"),
        ({"parameters": {"threshold": "high"}}, '"threshold" is "high", which is not a number'),
        ({"parameters": {"evaluator_scale": "true"}}, "evaluator_scale"),
        ({"parameters": {"initial.stress": ("0.5", "0.1")}}, "swap them"),
        ({"parameters": {"students": "201"}}, "up to 200 students"),
        ({"parameters": {"days": "10000"}}, "50,000 student-days"),
        ({"mixes": "half"}, "a name of its own"),
        ({"mixes": "half = {weights = {afirming = 1}}"}, 'Did you mean "affirming"'),
        ({"first_seed": "-1"}, "seeds"),
        ({"classrooms": "1,000"}, "digits alone"),
        ({"classrooms": "1"}, "from 2 to 100,000"),
        ({"left_out": frozenset({"none"})}, 'needs the condition "none"'),
        ({"backend": "openai"}, 'Fill in "Model"'),
        ({"backend": "mock", "edits": {"affirming": " "}}, "blank"),
    ],
)
def test_a_bad_control_is_named(launch, typed, message):
    with pytest.raises(InputError, match=message):
        check(Settings(launch, **typed).many())


def test_numbers_are_read_as_people_type_them(launch):
    typed = {"days": " １５ ", "students": "08", "threshold": ",3", "evaluator_scale": "1.125"}
    sweep = Settings(launch, parameters=typed, classrooms="1 000").many()
    assert sweep["model"] == {
        "days": 15,
        "students": 8,
        "threshold": 0.3,
        "evaluator_scale": 1.125,
    }
    assert len(check(sweep).seeds) == 1000


@pytest.mark.parametrize(
    "typed",
    [
        {"seed": str(2**62 + 1), "stream": "counter"},
        {"mixes": '\nHalf = {weights = {affirming = 1, reality = 2}}\nlate = {from_day = {1 = "none", 4 = "half"}}'},
        {"backend": "table", "backend_detail": "deltas.csv"},
        {"backend": "recording", "turns": "2"},
        {"backend": "mock", "prompts": "japanese", "edits": {"reality": 'Say """no""".\n\\ 日本語'}},
        {"backend": "mock", "prompts": "file", "prompts_file": "pack.toml"},
    ],
)
def test_the_sweep_file_means_the_design_that_was_run(launch, typed):
    Path("deltas.csv").write_bytes(PACKS.with_name("surrogate.csv").read_bytes())
    english = (PACKS / "english.toml").read_text(encoding="utf-8")
    Path("pack.toml").write_text(english.replace("blaming =", "harsh =").replace("worn", "tired"), encoding="utf-8")
    parameters = SHORT | {"initial.stress": ("0.2", "0.3"), "peer_effects": False}
    shown = run(Settings(launch, parameters=parameters, **typed))
    Path("pack.toml").unlink()
    assert design_of_its_file(shown) == what_decides(shown.design)
    assert {"threshold 0.3", "initial.stress [0.2, 0.3]", "peer_effects false"} < set(shown.settings())


def test_an_opened_folder_gives_its_sweep_file_and_any_of_its_classrooms_offline(launch):
    sweep = {
        "seeds": [3, 9],
        "backend": {"spec": "mock", "temperature": "default"},
        "samples": 2,
        "model": {"days": 8},
        "grid": {"threshold": [0.2, 0.3], "initial.stress": [[0.1, 0.2], [0.3, 0.4]]},
        "arms": {"neutral": {"labels": "neutral", "bottle.stress": 0.1}, "table": {"backend": "surrogate"}},
    }
    stored = fastsim.sweep(sweep, out="study", cache_dir="elsewhere")
    shown = open_folder("study", launch)
    assert design_of_its_file(shown) == what_decides(shown.design)
    assert "models or prompts vary by arm" in shown.settings()
    rows = stored.runs.filter(arm="neutral", point=3, seed=9)
    one = look_closer(shown, 9, rows.row(0, named=True))
    assert one.result.runs.drop("arm").equals(rows.select(one.result.runs.columns).drop("arm"))
    assert rows["ai_consultations"].sum() == len(one.result.consultations) > 0
    zipfile.ZipFile(io.BytesIO(downloads.results_archive(one).content)).extractall()
    assert fastsim.replay("results").matches
    assert {"seed 9", "threshold 0.3", "bottle.stress 0.1", "neutral labels"} < set(one.settings())
    with pytest.raises(InputError, match="no seed 4"):
        look_closer(shown, 4, rows.row(0, named=True))
    for file in Path("study/answers").iterdir():
        file.unlink()
    with pytest.raises(InputError, match="lack an answer"):
        look_closer(shown, 9, rows.row(0, named=True))


def test_a_folder_with_the_recording_gives_its_sweep_file(launch):
    design = {"seeds": [1], "conditions": ["solution"], "arms": {"recorded": {"backend": "recorded"}}}
    fastsim.sweep(design, out="study")
    assert design_of_its_file(shown := open_folder("study", launch)) == what_decides(shown.design)


def test_a_sampled_design_gives_its_own_sweep_file_and_classrooms(launch):
    sample = {"method": "latin", "count": 3, "seed": 5, "ranges": {"threshold": [0.2, 0.6], "days": [5, 9]}}
    stored = fastsim.sweep({"seeds": [1, 2], "sample": sample}, out="study")
    shown = open_folder("study", launch)
    assert design_of_its_file(shown) == what_decides(shown.design)
    rows = stored.runs.filter(point=2, seed=2)
    one = look_closer(shown, 2, rows.row(0, named=True))
    assert one.result.runs["stress"].equals(rows["stress"])
    assert one.origin == "One classroom of the folder study"


def test_a_folder_with_mixes_gives_its_sweep_file(launch):
    by_type = {"dependence": "reality", "relationship": {"solution": 1, "listening": 2}, "fatigue": "affirming"}
    mixes = {
        # These shares do not add up to exactly 1.
        "blend": {"weights": {"affirming": 8, "reality": 9, "solution": 18}},
        "alone": {"weights": {"reality": 1}},
        "typed": {"by_type": by_type},
        "unrun": {"by_type": by_type | {"fatigue": "blaming"}},
        "phased": {"from_day": {"1": "none", "2": "unrun", "3": {"inciting": 0.1, "blaming": 0.7}, "4": "blend"}},
    }
    conditions = ["none", "phased", "blend", "alone", "typed"]
    fastsim.sweep({"seeds": [1], "model": {"days": 5}, "mixes": mixes, "conditions": conditions}, out="study")
    shown = open_folder("study", launch)
    assert design_of_its_file(shown) == what_decides(shown.design)


def test_a_folder_that_varies_its_mixes_gives_its_sweep_file(launch):
    shutil.copytree(ROOT / "tests/released/2/mixes/sweep", "stored")
    design_of_its_file(shown := open_folder("stored", launch))
    assert fastsim.sweep("sweep.toml").runs.equals(shown.result.runs)
    alike = {key: {"solution": 1, "reality": 0} for key in ("dependence", "relationship", "fatigue")}
    varied = {"mixes": {"typed": {"by_type": alike}}, "grid": {"mixes.typed.fatigue.reality": [0, 1]}}
    fastsim.sweep({"seeds": [1], "model": {"days": 2}, **varied}, out="typed")
    assert design_of_its_file(shown := open_folder("typed", launch)) == what_decides(shown.design)


@pytest.mark.parametrize("ties", [{}, {"ties": "friends.csv"}])
def test_a_folder_with_a_roster_gives_its_sweep_file_with_the_class(launch, ties):
    Path("class.csv").write_text("student,stress,happiness\n花子,0.123,\n=1+1,,0.5\n07,1e-7,1\n", encoding="utf-8")
    Path("friends.csv").write_text("student,classmate,closeness\n花子,7,0.9\n", encoding="utf-8")
    fastsim.sweep({"seeds": [1], "model": {"days": 5}, "roster": "class.csv", **ties}, out="study")
    shown = open_folder("study", launch)
    assert design_of_its_file(shown) == what_decides(shown.design)
    assert "roster.csv" in zipfile.ZipFile(io.BytesIO(downloads.results_archive(shown).content)).namelist()


def test_a_folder_of_the_first_rules_gets_a_sweep_file_that_says_if_its_class_would_be_seated_otherwise(launch):
    shutil.copytree(ROOT / "tests/released", "stored")
    design_of_its_file(shown := open_folder("stored/1/summary", launch))
    assert fastsim.sweep("sweep.toml").summary.equals(shown.result.summary)
    assert "Version 1" not in Path("sweep.toml").read_text("utf-8")
    name, content = downloads.sweep_file(open_folder("stored/2/students/sweep", launch))
    assert name == "sweep.zip" and b"Version 1" in zipfile.ZipFile(io.BytesIO(content)).read("sweep.toml")


def test_a_table_of_deltas_comes_with_its_sweep_file(launch):
    Path("deltas.csv").write_bytes(PACKS.with_name("surrogate.csv").read_bytes())
    fastsim.sweep({"seeds": [1], "backend": "table:deltas.csv"}, out="study")
    Path("deltas.csv").unlink()
    shown = open_folder("study", launch)
    assert design_of_its_file(shown) == what_decides(shown.design)


def test_downloaded_results_are_a_folder_that_replays(launch):
    shown = run(Settings(launch, parameters=SHORT, backend="mock"))
    zipfile.ZipFile(io.BytesIO(downloads.results_archive(shown).content)).extractall()
    assert fastsim.replay("results").matches
    assert fastsim.load("results").consultations.equals(shown.result.consultations)
    assert pl.read_csv("runs.csv")["stress"].equals(shown.result.runs["stress"])
    assert "no language model's" in Path("about.txt").read_text(encoding="utf-8")


def test_a_sweep_file_holds_no_function_and_no_password(tmp_path):
    server = {"spec": "openai:m", "base_url": "http://me:secret@127.0.0.1:9/v1"}
    launch = Launch(tmp_path, {"counselor": "python:json:dumps@1", "evaluator": ["mock", server]})
    written = sweep_text(Settings(launch, backend=GIVEN).many())
    assert "secret" not in written and "json:dumps" not in written
    assert "Add --counselor" in written and "http://127.0.0.1:9/v1" in written


def test_inline_prompts_change_only_what_they_name():
    english = read_prompts("english")
    table = {"Base": "english", "styles": {"Solution": "Be brief.", "new": "Be new."}}
    pack = inline_wordings(table, source="here")[1, 1].pack()
    assert list(pack.styles.items()) == list((english.styles | {"solution": "Be brief.", "new": "Be new."}).items())
    assert pack.model_copy(update={"styles": english.styles}) == english


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"styles": {"new": "Be new."}}, 'Add base = "english"'),
        ({"base": 3}, "must name a prompt pack"),
        ({"base": "english", "stiles": {}}, 'Did you mean "styles"'),
        ({"base": "english", "styles": "kind"}, "styles"),
        ({"base": "english", "format": 2}, "Upgrade fastsim"),
    ],
)
def test_bad_inline_prompts_are_named(table, message):
    with pytest.raises(InputError, match=message):
        read_design({"seeds": [1], "backend": "mock", "prompts": table})


def test_a_rule_is_explained_by_its_docstring():
    assert rule_purpose(family).startswith("An evening with the family may")
