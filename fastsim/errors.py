"""The errors that fastsim raises on purpose, and how their messages cite a file or a user's text."""

import re
from pathlib import Path

NEEDS_SALIB = 'Sobol designs and indices need the "sensitivity" extra. In a clone, run: pip install ".[sensitivity]"'
_INVISIBLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class FastsimError(Exception):
    """Something that the user can act on. The message is complete and can be shown as it is.

    >>> import fastsim
    >>> try:
    ...     fastsim.load("no-such-folder")
    ... except fastsim.FastsimError as error:
    ...     print(type(error).__name__)
    InputError
    """


class InputError(FastsimError, ValueError):
    """A file, a flag or an argument is wrong. The command line exits with status 2.

    >>> import fastsim
    >>> try:
    ...     fastsim.run(parameters={"treshold": 0.3})
    ... except fastsim.InputError as error:
    ...     print(error)
    options: unknown parameter "treshold". Did you mean "threshold"?
    """


class StoppedError(FastsimError):
    """The work could not go on, and the message says how to resume it. The command line exits with status 1.

    >>> import fastsim
    >>> try:
    ...     fastsim.run(backend="mock", max_calls=5, cache_dir="cache")
    ... except fastsim.StoppedError as error:
    ...     print(error)
    mock: the limit of 5 calls is spent. Every answer so far is kept; the same command goes on from here.
    """


class CallsStopped(StoppedError):
    """A model cannot be asked any further. `cause` says why, without the advice on how to resume."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause.rstrip(".")

    def __str__(self) -> str:
        return f"{self.args[0]} Every answer so far is kept; the same command goes on from here."


class LimitReached(CallsStopped):
    """The user's own limit on calls or cost is the cause."""


def printable(text: str) -> str:
    """Spell out the control and bidirectional characters, which a terminal would obey. Tabs and newlines stay."""
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text)


def quoted(text: str) -> str:
    """A user's text as an error message cites it: in quotes, on one line, and short."""
    short = text if len(text) <= 60 else text[:57] + "..."
    return '"' + printable(short).replace("\n", "\\n").replace("\t", "\\t") + '"'


def location(source: Path | str, line: int | None = None) -> str:
    """How an error message starts: the file, and the line where it is known."""
    return printable(str(source)) + (f", line {line}" if line else "")
