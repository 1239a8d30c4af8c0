"""The command line, in this process for speed or in a new one for realism."""

import contextlib
import io
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from fastsim.cli import main

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "fastsim"]


class Ran(NamedTuple):
    status: int
    out: str
    err: str


def command(*arguments):
    out, err, status = io.StringIO(), io.StringIO(), 0
    argv = mock.patch.object(sys, "argv", ["fastsim", *map(str, arguments)])
    with argv, mock.patch.dict(os.environ), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            status = stop.code or 0
    return Ran(status, out.getvalue(), err.getvalue())


def in_new_process(*arguments, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", **options)
    return Ran(done.returncode, done.stdout, done.stderr)


def run_python(*arguments, **variables):
    """A new interpreter with these environment variables, for settings that Numba reads when it is imported."""
    variables = os.environ | variables
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, env=variables, capture_output=True, text=True)


def with_no_reader(*arguments):
    """The exit status when both streams go to a pipe whose reader has left, as `head` does."""
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        return subprocess.run([*COMMAND, *map(str, arguments)], stdout=pipe, stderr=pipe).returncode
