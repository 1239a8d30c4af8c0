"""The command line: parse, call, show. Commands import what they need when they run, so `--help` stays quick."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from fastsim.cli.commands import analysis, audit, bench, cache, check_backend, practice, research, simulate
from fastsim.cli.commands.app import app as app_command
from fastsim.errors import FastsimError, InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (
    simulate.run,
    simulate.sweep,
    simulate.roster,
    analysis.replay,
    analysis.rescore,
    analysis.compare,
    analysis.robustness,
    analysis.sensitivity,
    analysis.wording,
    analysis.split,
    analysis.report,
    research.fit,
    research.search,
    research.reproduce,
    audit.audit,
    audit.check_judge,
    audit.check_styles,
    check_backend.check_backend,
    bench.bench,
    app_command,
):
    app.command()(command)
app.add_typer(analysis.calibrate, name="calibrate")
app.add_typer(cache.app, name="cache")
app.add_typer(practice.app, name="practice")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"fastsim {version('fastsim-classroom')}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Simulate what a chatbot's counseling style does to a whole classroom."""
    gc.set_threshold(100_000)  # Numba leaves so many objects that each full collection takes a tenth of a second


def main() -> None:
    """Exit with 0 when done, 2 for bad input, 1 when stopped and 130 when interrupted."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # a legacy code page must not crash a finished sweep
    # Nothing here does linear algebra in bulk, and OpenBLAS would start a spinning thread for each core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    atexit.register(gc.freeze)  # Python's last collections would walk all of Numba's objects, for up to a second
    try:
        try:
            app(prog_name="fastsim")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:  # a reader such as `head` has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except FastsimError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except MemoryError:
        print("Error: out of memory. Every finished run is kept. Run again with fewer --jobs.", file=sys.stderr)
        sys.exit(1)
