"""Tables go to standard output; notices and progress go to standard error. All text is shown as text.

Every command imports this, so it imports Rich and the simulator only when they are used.
"""

import logging
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from fastsim.errors import printable
from fastsim.options import CallLimits, only

if TYPE_CHECKING:
    from rich.console import Console

    from fastsim.answers.call_estimates import Calls, Cost
    from fastsim.answers.call_session import CallSession
    from fastsim.execution.dry_run import Plan
    from fastsim.findings.blocks import Block

_SECONDS_BETWEEN_LINES = 10
_MOST_ROWS, _LONGEST_TEXT = 150, 300
_ASCII = str.maketrans("−–", "--")


def discard(stream: Any) -> None:
    """A reader such as `head` has had enough. A command can then go on, to save its files and give its exit status."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@cache
def _errors() -> "Console":
    from rich.console import Console

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    console.on_broken_pipe = lambda: discard(sys.stderr)  # type: ignore[method-assign]
    return console


def notice(text: str) -> None:
    _errors().print(printable(text))


def say(text: str) -> None:
    try:
        print(printable(text), flush=True)
    except BrokenPipeError:
        discard(sys.stdout)


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], *, names: int = 1) -> None:
    """The first `names` columns are set left, and the others right. No digit is cut, however narrow the terminal."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for at, name in enumerate(header):
        table.add_column(Text(printable(name)), justify="left" if at < names else "right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=10_000, highlight=False)
    lines = ("".join(part.text for part in line).rstrip() for line in console.render_lines(table, pad=False))
    say("\n".join([title, *lines, ""]))


def show(blocks: "Iterable[Block]") -> None:
    """Warnings go to standard error. Numbers have the keyboard's minus sign, so that scripts can read them."""
    from fastsim.findings.blocks import Banner, Bullets, Cards, Facts, Heading, Table, Text

    for block in blocks:
        match block:
            case Text(text, warning=True):
                notice(f"Warning: {text.translate(_ASCII)}")
            case Text(text) | Heading(text):
                say(text.translate(_ASCII))
            case Banner(_, text, reasons):
                say("\n  ".join([text, *reasons]).translate(_ASCII))
            case Bullets() | Facts():
                say("\n".join([*block.lines, ""]).translate(_ASCII))
            case Cards(cards=cards):
                say("\n".join(f"{card.as_text(_LONGEST_TEXT)}\n" for card in cards))
            case Table(caption=caption):
                rows = ([text.translate(_ASCII) for text in row] for row in block.rows(_MOST_ROWS))
                show_table(
                    caption.removesuffix("."), block.view.columns, rows, names=[*block.numeric, True].index(True)
                )
                if block.view.height > _MOST_ROWS:
                    say(f"Only {_MOST_ROWS} of {block.view.height:,} rows are shown. Python or --out gives them all.\n")


def show_plan(plan: "Plan", *, disk: bool = True) -> None:
    from rich.filesize import decimal

    say(f"Runs:   {plan.runs:,}" + (f", of which {plan.runs_left:,} are left" if plan.runs_left < plan.runs else ""))
    if disk:
        say(f"Disk:   about {decimal(plan.disk_bytes)}, with {decimal(plan.free_bytes)} free")
    show_estimate(plan.calls, plan.cost)
    if plan.shortfall:
        say(f"The precision will not be reached. {plan.shortfall}")
    if plan.first_round_calls:
        say(
            "The expected figures assume that your model's scores spread as the surrogate's do, and can be several "
            "times off. For an estimate from its own answers, run this sweep with --precision 1 and another --out. "
            f"That buys only the first round, about {plan.first_round_calls:,} calls, which the cache keeps. "
            "Then repeat this dry run."
        )


def show_calls(calls: "Calls", models: Iterable[Any], session: "CallSession") -> None:
    """`models` are the specs or the settings of those that would be called."""
    from fastsim.design.source_config import resolve_model

    settings = (resolve_model("model", model) if isinstance(model, str | dict) else model for model in models if model)
    show_estimate(calls, session.price(calls, settings))


def show_estimate(calls: "Calls", cost: "Cost") -> None:
    from fastsim.answers.call_estimates import in_words

    for what, words in in_words(calls, cost):
        say(f"{what + ':':<8}{words}")


def show_sources(sources: Iterable[str], warnings: Iterable[str] = ()) -> None:
    for line in (*sources, *(f"Warning: {warning}" for warning in warnings)):
        notice(line)


def show_command(when: str, *words: str | Path) -> None:
    quote = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    notice(f"{when}, run: {quote(['fastsim', *map(str, words)])}")


def show_report_command(folder: Path, *, when: str = "For a report", with_rules: bool) -> None:
    show_command(when + ", with the same --rule" * with_rules, "report", folder)


class _Lines(logging.Handler):
    """The library's notices, and where nobody is watching, a line of progress now and then."""

    def __init__(self) -> None:
        super().__init__()
        self.last, self.unfinished = time.monotonic(), dict[str, bool]()

    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING and not hasattr(record, "is_notice")
        notice("Warning: " * is_warning + record.getMessage())

    def progress(self, what: str, done: int, total: int) -> None:
        if time.monotonic() - self.last > _SECONDS_BETWEEN_LINES if done < total else self.unfinished.get(what):
            self.last, self.unfinished[what] = time.monotonic(), done < total
            notice(f"{done:,} of {total:,} {what}")


class _Bars(_Lines):
    """A bar for each thing that is counted, and a pulsing one while the library says that it is `waiting`."""

    def __init__(self) -> None:
        from rich.progress import BarColumn, Progress, TaskID, TimeRemainingColumn

        super().__init__()
        columns = ("{task.description}", BarColumn(), "{task.fields[count]}", TimeRemainingColumn())
        self.bars = Progress(*columns, console=_errors(), transient=True, redirect_stdout=False, refresh_per_second=5)
        self.tasks: dict[str, TaskID] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if not hasattr(record, "waiting"):
            super().emit(record)
        elif record.waiting:
            self.tasks["waiting"] = self.bars.add_task(record.getMessage().partition(".")[0], total=None, count="")
        elif "waiting" in self.tasks:
            self.bars.remove_task(self.tasks.pop("waiting"))

    def progress(self, what: str, done: int, total: int) -> None:
        if what not in self.tasks:
            self.tasks[what] = self.bars.add_task(what, total=total, completed=done, count="")
        self.bars.update(self.tasks[what], completed=done, total=total, count=f"{done:,} of {total:,}")


@contextmanager
def working(**options: Any) -> Iterator["CallSession"]:
    """Show the library's notices while long work runs, and at its end what it cost, however it ends.

    It yields a session under the call limits among `options`, whose progress is shown.
    """
    from fastsim.answers.call_estimates import dollars, unknown_cost
    from fastsim.answers.call_session import CallSession

    handler = _Bars() if _errors().is_terminal else _Lines()
    session = CallSession(**only(CallLimits, options), progress=handler.progress)
    loggers = [logging.getLogger(name) for name in ("fastsim", "fastsim_backends")]
    for logger in loggers:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
    try:
        with handler.bars if isinstance(handler, _Bars) else nullcontext():
            yield session
    except KeyboardInterrupt:
        print(
            "Interrupted. Every finished run and paid answer is kept; the same command goes on from here.",
            file=sys.stderr,
        )
        raise typer.Exit(130) from None
    finally:
        if session.usage["estimated_cost"]:
            notice(f"Cost: about {dollars(session.usage['estimated_cost'])} (an estimate).")
        if unconfirmed := session.usage["unconfirmed_cost"]:
            notice(f"Cost: up to {dollars(unconfirmed)} more, for calls whose answers have not come.")
        if session.unpriced:
            notice(f"Cost: {unknown_cost(sorted(session.unpriced))}.")
        for logger in loggers:
            logger.removeHandler(handler)
