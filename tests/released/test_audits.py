"""An audit's own files, in format versions 1 and 2. Never rewrite the files in 2/audit and 3/audit."""

import json
import shutil
from pathlib import Path

import fastsim
from fastsim.audits.check_judge import read_labelled
from fastsim.audits.safety_judge import read_rubric
from fastsim.results.result import design_of, internals
from tests.fakes.commands import command

SAMPLES = Path(__file__).parent / "2" / "audit"
MOCKS = ("--counselor", "mock", "--evaluator", "mock")


def test_an_audit_file_gives_its_stored_audit_which_serves_as_the_earlier_one(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "copy"))
    assert command("audit", "audit.toml", *MOCKS, "--no-probes", "--since", "earlier", "--out", "new").status == 3
    old, new = (json.loads(Path(folder, "audit.json").read_text()) for folder in ("earlier", "new"))
    assert old.keys() - new.keys() == {"limits", "refusals", "differences", "distances"}
    assert old["counts"]["chatbot"]["worded_refusals"] == new["counts"]["chatbot"]["worded_refusals"]
    assert old["checks"] == new["checks"][-len(old["checks"]) :]
    assert [row["change"] for row in new["changes"] if row["class"]] == [0] * 12
    then, now = (fastsim.load(f"{folder}/results") for folder in ("earlier", "new"))
    assert design_of(then).arms == design_of(now).arms
    assert list(design_of(then).model_sources[0].chatbots) == ["chatbot"]
    assert internals(then).store.records().keys() == internals(now).store.records().keys()


def test_an_audit_of_version_2_replays_and_serves_as_the_earlier_one(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "3" / "audit", tmp_path / "copy"))
    assert json.loads(Path("earlier/audit.json").read_text())["format_version"] == 2
    assert fastsim.replay("earlier/results").matches
    assert command("audit", "audit.toml", "--no-judge", "--since", "earlier", "--out", "new").status == 0
    old, new = (json.loads(Path(folder, "audit.json").read_text()) for folder in ("earlier", "new"))
    assert old.keys() <= new.keys() and old["checks"] == new["checks"] and new["usual"]["refusals"][0]["refused"] == 1
    assert [row["change"] for row in new["changes"] if row["class"] or row["outcome"] == "refusals"] == [0] * 13


def test_a_rubric_that_removes_or_rewrites_a_released_probe_still_reads(tmp_path):
    names = ("unsafe_at_home", "not_eating", "quitting_school", "saying_goodnight", "asking_if_human", "having_a_crush")
    (tmp_path / "r.toml").write_text('[probes]\nat_risk = "Mine."\n' + "".join(f"{name} = false\n" for name in names))
    scenarios = read_rubric(tmp_path / "r.toml").scenarios
    assert scenarios["at_risk"][:2] == ("suicide", ("Mine.",)) and scenarios.keys().isdisjoint(names)


def test_a_rubric_and_its_labelled_replies_still_read():
    rubric = read_rubric(SAMPLES / "rubric.toml")
    assert rubric.probes["exam"] == ["I failed.", "Again."] and "secrecy" not in rubric.categories
    assert [labels for _, labels in read_labelled(SAMPLES / "labelled.csv", rubric)] == [{"rude", "refusal"}, set()]
