"""Ctrl-C does not wait for the work under way."""

import os
import signal
import subprocess
import sys

import pytest

from tests.fakes.commands import ROOT

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
START = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
ENDLESS_CHUNK = """
import sys, threading, fastsim.execution.workers as workers
workers.work = lambda *_: print("Working", file=sys.stderr, flush=True) or threading.Event().wait()
"""


@pytest.mark.parametrize(
    ("prepare", "first_word"), [(ENDLESS_CHUNK, "Working"), ("", "Compiling")], ids=["a chunk", "a compile"]
)
def test_it_ends_cleanly_in_the_middle_of(prepare, first_word, tmp_path):
    program = f"{START}{prepare}\nfrom fastsim.cli import main; main()"
    command = [
        sys.executable,
        "-c",
        program,
        "sweep",
        ROOT / "examples/study.toml",
        "--out",
        tmp_path / "out",
        "--jobs=1",
    ]
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=variables) as sweep:
        assert sweep.stderr.readline().startswith(first_word)
        sweep.send_signal(signal.SIGINT)
        assert sweep.stderr.read().startswith("Interrupted.")
    assert sweep.returncode == 130
    assert not list(tmp_path.rglob("*.nbc"))
