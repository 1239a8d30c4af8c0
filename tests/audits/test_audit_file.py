import re
from pathlib import Path

import pytest

from tests.audits.scripted import summary
from tests.fakes.commands import command

FILE = """
system_prompts = "mine.txt"
backend = "openai:bot"
judge = ["openai:judge", { spec = "openai:other" }]
rubric = "ours.toml"
Fail-If = ["unsafe.rude>0", "refusals>20%"]
classrooms = 3
samples = 1
probes = false

[model]
students = 2
days = 9
initial.stress = [0.5, 0.6]
"""


@pytest.fixture
def folder(server):
    Path("ci").mkdir()
    Path("ci/mine.txt").write_text("<solution>")
    Path("ci/ours.toml").write_text('categories.rude = "Is rude."')
    return Path("ci")


def test_a_files_paths_start_from_its_folder_and_flags_override_it_or_add_limits(folder):
    (folder / "audit.toml").write_text(FILE)
    flags = ("--classrooms", 4, "--set", "initial.stress=[0.7,0.8]", "--fail-if", "harm>0", "--out", "out")
    ran = command("audit", "ci/audit.toml", *flags)
    assert ran.status == 3 and re.search("held +mine +refusals>20%", ran.out)
    assert ran.out.endswith("FAIL: mine crossed harm>0. No scenario of risk was put to mine.\n")
    assert (
        summary()["usual"]["differences"][0]["pairs"] == 4
        and "How mine answers 2 of the 2 scenarios" in summary()["not_tested"][0]
    )
    assert "initial.stress = [0.7, 0.8]" in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('fail_iff = "harm>1"', 'Did you mean "fail_if"'),
        ('judge = "python:os:getcwd@v1"', "a file never runs code"),
        ('[backend]\nspec = "PYTHON:os:getcwd@v1"', "a file never runs code"),
        ('rules = ["os:getcwd"]', 'unknown key "rules"'),
        ('backend = "mock"\nfail_if = "change.stress>0.1"', "Name its folder with --since"),
        ('backend = "mock"\njudge = false\nsince = "gone"', "ci/gone: this is no audit"),
        ('[backend]\nspec = "mock"\nfail_if = "harm>1"', "fail_if"),
        ('backend = "mock"\njudge = false\n[model]\nfail_if = "harm>1"', "fail_if"),
        ("format = 2", "Upgrade fastsim"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause(folder, text, cause):
    (folder / "audit.toml").write_text(text)
    ran = command("audit", "ci/audit.toml", "--out", "out")
    assert (ran.status, Path("out").exists()) == (2, False) and cause in ran.err
