"""Tables go to standard output; notices and progress go to standard error. All text is shown as text."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fastsim.errors import printable


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """A reader such as `head` has had enough. The command goes on, to save its files and give its exit status."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


_errors = _Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_SECONDS_BETWEEN_LINES = 10


def notice(text: str) -> None:
    _errors.print(printable(text))


def say(text: str) -> None:
    try:
        print(printable(text), flush=True)
    except BrokenPipeError:
        _Console().on_broken_pipe()


def show_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], *, names: int = 1) -> None:
    """The first `names` columns are set left, and the others right. No digit is cut, however narrow the terminal."""
    table = Table(box=None, pad_edge=False)
    for at, name in enumerate(header):
        table.add_column(Text(printable(name)), justify="left" if at < names else "right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    say(title)
    _Console(width=10_000, highlight=False).print(table)
    say("")


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        notice(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


@contextmanager
def _progress() -> Iterator[Callable[[str, int, int], None]]:
    """A bar for each thing that is counted, or where nobody is watching, a line now and then."""
    if not _errors.is_terminal:
        last, unfinished = time.monotonic(), dict[str, bool]()

        def line(what: str, done: int, total: int) -> None:
            nonlocal last
            if time.monotonic() - last > _SECONDS_BETWEEN_LINES if done < total else unfinished.get(what):
                last, unfinished[what] = time.monotonic(), done < total
                notice(f"{done:,} of {total:,} {what}")

        yield line
        return
    from rich.progress import BarColumn, Progress, TaskID, TimeRemainingColumn

    columns = ("{task.description}", BarColumn(), "{task.completed:,} of {task.total:,}", TimeRemainingColumn())
    tasks: dict[str, TaskID] = {}
    with Progress(*columns, console=_errors, transient=True, redirect_stdout=False, refresh_per_second=5) as bars:

        def bar(what: str, done: int, total: int) -> None:
            if what not in tasks:
                tasks[what] = bars.add_task(what, total=total, completed=done)
            bars.update(tasks[what], completed=done, total=total)

        yield bar


@contextmanager
def working() -> Iterator[Callable[[str, int, int], None]]:
    """Show the library's notices while long work runs, and yield a callback for its progress."""
    handler, loggers = _Notices(), [logging.getLogger(name) for name in ("fastsim", "fastsim_backends")]
    for logger in loggers:
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
    try:
        with _progress() as progress:
            yield progress
    except KeyboardInterrupt:
        print(
            "Interrupted. Every finished run and paid answer is kept; the same command goes on from here.",
            file=sys.stderr,
        )
        raise typer.Exit(130) from None
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
