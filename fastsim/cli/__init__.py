"""The command line: parse, call, show. Commands import what they need when they run, so `--help` stays quick."""

import atexit
import gc
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from fastsim.cli.commands import analysis, audit, bench, cache, check_backend, practice, research, simulate
from fastsim.cli.commands.app import app as app_command
from fastsim.cli.terminal import discard
from fastsim.errors import FastsimError, InputError

COMMANDS: dict[str, list[Any]] = {
    "Simulate": [
        simulate.run,
        simulate.sweep,
        simulate.roster,
        analysis.replay,
        analysis.unpack,
        analysis.rescore,
        app_command,
    ],
    "Analyse": [
        analysis.report,
        analysis.compare,
        analysis.split,
        analysis.robustness,
        analysis.sensitivity,
        analysis.wording,
        research.reproduce,
    ],
    "Fit": [research.fit, research.search, ("calibrate", analysis.calibrate)],
    "Audit": [audit.audit, audit.check_judge, audit.check_styles],
    "Teach": [("practice", practice.app)],
    "Tools": [check_backend.check_backend, bench.bench, ("cache", cache.app)],
}
"""By their heading in `--help`. One that has commands of its own comes with its name."""


class _Group(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """Typer cuts descriptions short, and shows headings only through Rich, which is slow to import."""
        headings = {name: getattr(each, "rich_help_panel", None) or "Commands" for name, each in self.commands.items()}
        width = max(map(len, headings))
        for heading in (*COMMANDS, "Commands"):
            if names := [name for name in headings if headings[name] == heading]:
                with formatter.section(heading):
                    summaries = ((self.commands[name].help or "").partition("\n\n")[0] for name in names)
                    formatter.write_dl(zip((name.ljust(width) for name in names), summaries, strict=True))


app = typer.Typer(
    cls=_Group, add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
)
for heading, commands in COMMANDS.items():
    for command in commands:
        if isinstance(command, tuple):
            app.add_typer(command[1], name=command[0], cls=_Group, rich_help_panel=heading)
        else:
            app.command(rich_help_panel=heading)(command)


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
    except BrokenPipeError:
        discard(sys.stdout)
        sys.exit(1)
    except FastsimError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except MemoryError:
        print("Error: out of memory. Every finished run is kept. Run again with fewer --jobs.", file=sys.stderr)
        sys.exit(1)
