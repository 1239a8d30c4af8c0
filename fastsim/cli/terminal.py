"""Tables go to standard output; notices and progress go to standard error. All text is shown as text."""

import logging
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import typer
from rich import table as rich_table
from rich.console import Console
from rich.text import Text as Plain

from fastsim.answers.call_estimates import dollars, unknown_cost
from fastsim.answers.call_session import CallSession
from fastsim.errors import printable
from fastsim.options import CallLimits, only

if TYPE_CHECKING:
    from fastsim.findings.blocks import Block


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """A reader such as `head` has had enough. The command goes on, to save its files and give its exit status."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


_errors = _Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_SECONDS_BETWEEN_LINES = 10
_MOST_ROWS, _LONGEST_TEXT = 150, 300
_ASCII = str.maketrans("−–", "--")


def notice(text: str) -> None:
    _errors.print(printable(text))


def say(text: str) -> None:
    try:
        print(printable(text), flush=True)
    except BrokenPipeError:
        _Console().on_broken_pipe()


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], *, names: int = 1) -> None:
    """The first `names` columns are set left, and the others right. No digit is cut, however narrow the terminal."""
    table = rich_table.Table(box=None, pad_edge=False)
    for at, name in enumerate(header):
        table.add_column(Plain(printable(name)), justify="left" if at < names else "right", no_wrap=True)
    for row in rows:
        table.add_row(*(Plain(printable(cell)) for cell in row))
    console = _Console(width=10_000, highlight=False)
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


def _show_cost(session: CallSession) -> None:
    if session.usage["estimated_cost"]:
        notice(f"Cost: about {dollars(session.usage['estimated_cost'])} (an estimate).")
    if session.unpriced:
        notice(f"Cost: {unknown_cost(sorted(session.unpriced))}.")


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
        self.bars = Progress(*columns, console=_errors, transient=True, redirect_stdout=False, refresh_per_second=5)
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
def working(**options: Any) -> Iterator[CallSession]:
    """Show the library's notices while long work runs, and at its end what it cost, however it ends.

    It yields a session under the call limits among `options`, whose progress is shown.
    """
    handler = _Bars() if _errors.is_terminal else _Lines()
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
        _show_cost(session)
        for logger in loggers:
            logger.removeHandler(handler)
