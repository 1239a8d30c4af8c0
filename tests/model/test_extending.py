"""The recipes of docs/extending.md, applied to a copy of the source."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.fakes.commands import ROOT

CHECK = """
import fastsim
from fastsim.app.event_text import entries
from tests.kernel.classrooms import agree, random_table, runs_of

assert fastsim.__file__.startswith({copy!r})
on = {{"club.probability": 0.3, "club.sociability": 0.1, "crisis.margin": 0.5}}
small = {{"students": 6, "days": 12, "threshold": 0.3, "initial.ai_dependence": (0.3, 0.9)}}
runs = runs_of(*((1, 0, point, style) for point in (0, 1) for style in (-2, -1, 0)))
agree(runs, [small | on, small], random_table(1, 6))
agree(runs, [small | on, small], random_table(1, 6), record=frozenset({{"events"}}))

design = {{"seeds": [1, 2], "conditions": ["none", "affirming", "blaming"], "backend": "mock", "samples": 1}}
result = fastsim.sweep(design | {{"model": small | on, "record": ["events", "consultations", "students"]}})
assert min(result.runs.select("club_visits", "crisis_consultations").sum().row(0)) > 0
html = fastsim.report(result).html
for words in ("Club visits", "crisis", "Quarrels in a term"):
    assert words in html, words
told = entries(result, "blaming", student=0)
assert any(entry.sentence == "Student 0 goes to a club" and "sociability" in entry.changes for entry in told)
"""


def apply_recipes(root):
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    diffs = "".join(re.findall(r"^```diff\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    for name, hunks in re.findall(r"^--- (\S+)\n((?:(?!--- ).*\n)*)", diffs, re.MULTILINE):
        text = (root / name).read_text(encoding="utf-8")
        for hunk in hunks.split("@@\n"):
            old, new = ("".join(line[1:] for line in hunk.splitlines(True) if line[0] in keep) for keep in (" -", " +"))
            assert text.count(old) == 1, f"{name} has no single place for:\n{hunk}"
            text = text.replace(old, new)
        (root / name).write_text(text, encoding="utf-8")


@pytest.mark.slow
def test_the_recipes_reach_the_tables_the_report_and_the_page_and_change_nothing_while_off(tmp_path):
    for package in ("fastsim", "tests"):
        shutil.copytree(ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    apply_recipes(tmp_path)
    released = ["-m", "pytest", "-q", "tests/released/test_results.py", "tests/released/test_answers.py"]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    for arguments in (["-c", CHECK.format(copy=str(tmp_path))], released):
        done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
