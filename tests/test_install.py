"""A newcomer's install, which downloads every dependency: it runs in CI only."""

import os
import re
import shutil
import subprocess
import zipfile

import polars as pl
import pytest

from tests.fakes.commands import ROOT

pytestmark = pytest.mark.skipif(not os.environ.get("CI"), reason="installs from the network; set CI=1 to run it")


@pytest.fixture
def clone(tmp_path):
    listed = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    for name in filter(None, listed.split("\0")):
        (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "clone" / name)
    return tmp_path / "clone"


@pytest.mark.slow
def test_the_first_command_of_the_readme_runs_the_main_job(clone):
    line = re.search(r"^python3 -m venv .*fastsim sweep .*", (clone / "README.md").read_text("utf-8"), re.MULTILINE)[0]
    variables = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    variables["PIP_COMPILE"] = "false"  # byte-compiling every dependency would double the test's time
    done = subprocess.run(line, shell=True, cwd=clone, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert pl.read_parquet(clone / "results/runs").height == 28_000
    hint = subprocess.run(
        [clone / ".venv/bin/fastsim", "app"], cwd=clone, env=variables, capture_output=True, text=True
    )
    assert (hint.returncode, 'pip install ".[app]"' in hint.stderr) == (2, True)


@pytest.mark.slow
def test_the_wheel_holds_every_file_of_the_three_packages(clone):
    subprocess.run([os.environ.get("UV", "uv"), "build", "--wheel"], cwd=clone, capture_output=True, check=True)
    (wheel,) = (clone / "dist").glob("*.whl")
    packages = [clone / "fastsim", clone / "backends/fastsim_backends", clone / "cache/fastsim_cache"]
    files = {path.relative_to(top.parent).as_posix() for top in packages for path in top.rglob("*") if path.is_file()}
    assert files <= set(zipfile.ZipFile(wheel).namelist())
