"""Every command and Python block in the README and docs/ runs, each page in a folder of its own.

A block of another language that starts with a file's name is saved under that name. Models are the fake server's,
and the examples' thousands of classrooms are 200.
The `pycon` blocks come from docstrings, and tests/test_docstrings.py runs those.
"""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from docs import generate
from tests.fakes.batch_server import BatchServer
from tests.fakes.commands import ROOT, command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUN_ELSEWHERE = {
    r"python3 -m venv .* install \. ": "tests/test_install.py",
    r"python3 -m venv .* pytest -n 3$": ".ci/run",
    r"pip install ": "tests/test_install.py",
    r"fastsim (app|practice)( --[a-z]+( \S+)?)*$": "tests/app/test_launch_options.py",
    r"micromamba |uv run examples/local_model|\./llama/|FASTSIM_TEST_LLAMA": "tests/fakes/local_model.py",
    r"uv run (python -m bench|pytest bench)": "bench/__main__.py",
}
"""Commands that install, serve or measure, and what runs them."""
SBATCH = """#!/bin/sh
cat > job.sh
count=$(sed -n 's/^#SBATCH --array=1-//p' job.sh)
for task in $(seq "$count"); do SLURM_ARRAY_TASK_ID=$task SLURM_ARRAY_TASK_COUNT=$count sh job.sh || exit 1; done
"""


def blocks(page):
    return re.findall(r"^```(?!pycon)(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def run_line(line):
    words = shlex.split(line, comments=True)
    if not words or any(re.match(pattern, line.partition(" #")[0].strip()) for pattern in RUN_ELSEWHERE):
        return
    while re.match(r"[A-Z_]+=", words[0]):  # the address of a model, for which the fake server stands in
        words.pop(0)
    if words[0] == "fastsim":
        ran = command(*words[1:])
        assert ran.status in ((0, 3) if "--fail-if" in words else (0,)), f"{line}\n{ran.err}"
    else:
        subprocess.run(line, shell=True, check=True, capture_output=True)


@pytest.mark.skipif(sys.platform == "win32", reason="the commands are written for a POSIX shell")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
@pytest.mark.slow
def test_the_commands_of_a_page_run(page, tmp_path, monkeypatch):
    for file in shutil.copytree(ROOT / "examples", tmp_path / "examples").rglob("*.toml"):
        file.write_text(re.sub(r"count = \d{4,}", "count = 200", file.read_text("utf-8")), "utf-8")
    shutil.copytree(ROOT / "fastsim/study/data", tmp_path / "fastsim/study/data")
    (tmp_path / "sbatch").write_text(SBATCH)
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]]))
    names = {}
    with BatchServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.base_url())
        for language, text in blocks(page):
            if named := re.match(r"(?:# )?([\w-]+\.(?:toml|csv|txt|sh|py))\b.*\n", text):
                Path(named[1]).write_text(text[named.end() :] if language == "text" else text, encoding="utf-8")
            elif language == "python":
                (script := tmp_path / f"block{len(names)}.py").write_text(
                    text, encoding="utf-8"
                )  # a rule needs its source
                exec(compile(text, script, "exec"), names)
            elif language == "sh":
                for line in text.replace("\\\n", " ").splitlines():
                    run_line(line)


def test_the_tutorial_runs_from_a_first_run_to_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/tutorial.py"))
    assert "No language model was asked" in (tmp_path / "tutorial/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


def test_the_readmes_speeds_are_those_of_the_benchmark():
    readme, page = ((ROOT / name).read_text(encoding="utf-8") for name in ("README.md", "docs/performance.md"))
    rows = {name: cells for name, *cells in (line.strip("| ").split(" | ") for line in page.splitlines())}
    one, two = (int(rows[name][1].replace(",", "")) / 1e6 for name in ("**fastsim**", "fastsim, two cores"))
    assert f"**{one:.1f} million runs a minute**: {rows['**fastsim**'][2]} plain C" in readme
    assert f"Two cores do {two:.1f} million" in readme


def test_the_reference_pages_are_those_of_the_code():
    for path, text in generate.pages().items():
        assert path.read_text(encoding="utf-8") == text, "run: python -m docs.generate"
