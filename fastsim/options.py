"""The options that several functions and commands share, each declared once.

A function takes a group as `**options: Unpack[GROUP]`. The command line makes its flags from the same declarations, and
so do the sweep file's keys and the reference pages. Nothing heavy is imported here, so that `--help` stays quick.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from difflib import get_close_matches
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Protocol, TypeAlias, TypedDict, runtime_checkable

from fastsim.errors import InputError, quoted

BackendSpec: TypeAlias = str | dict[str, Any]
PathArg: TypeAlias = str | Path | None
Samples: TypeAlias = int | Literal["fresh"] | Mapping[str, int]
Progress: TypeAlias = Callable[[str, int, int], None] | bool


@runtime_checkable
class Watcher(Protocol):
    """A `progress` that also hears from work which waits for a model, and so has nothing to count."""

    def watch(self, faults: list[str]) -> bool:
        """Is told many times a second what goes wrong. False holds back calls and retries, and raising cancels them."""


class About(NamedTuple):
    """What an option means, and how it is written as a flag."""

    meaning: str
    metavar: str | None = None
    """With none, a `bool` is a switch, and any other option has no flag."""
    typed: Any = str
    """What the flag's text is read as. `dict` is a word, or else a TOML value, and `list[Any]` is several."""
    within: tuple[float, float] | None = None


class ModelOptions(TypedDict, total=False):
    """Which language models answer, and what they are asked. These change the rows."""

    backend: Annotated[
        BackendSpec | None,
        About(
            "Both the counselor and the evaluator: surrogate (the default), table:FILE.csv, mock, recorded, "
            "recorded:PATH, gemini:MODEL, vertex:MODEL, openai:MODEL, anthropic:MODEL, http://HOST/PATH, "
            'python:MODULE:FUNCTION@REVISION, or a table of settings such as {spec="openai:MODEL", timeout=60}.',
            "SPEC",
            dict,
        ),
    ]
    counselor: Annotated[BackendSpec | None, About("The model that replies to students.", "SPEC", dict)]
    evaluator: Annotated[
        BackendSpec | list[BackendSpec] | None,
        About("The model that scores each reply. A sweep takes several, for a second opinion.", "SPEC", list[Any]),
    ]
    samples: Annotated[
        Samples | None,
        About(
            "How many answers to keep for each message: a number, a number for each type of message, or fresh for a "
            "new answer to every consultation. Default: from 1 to 60, by how often students send the message.",
            "N|fresh",
            dict,
        ),
    ]
    prompts: Annotated[PathArg, About("A prompt pack: english, japanese or your own TOML file.", "FILE")]
    labels: Annotated[
        Literal["typed", "neutral"] | None,
        About("Whether the evaluator is told each message's type. Default: typed.", "typed|neutral"),
    ]
    messages: Annotated[PathArg, About("A bank of your own messages as CSV, JSONL or .xlsx, or varied.", "FILE")]
    turns: Annotated[int | None, About("How many messages a student sends in a conversation. Default: 1.", "N", int)]
    student: Annotated[
        BackendSpec | None,
        About("The model that writes a student's messages after the first. Default: the bank's.", "SPEC", dict),
    ]
    memory: Annotated[
        bool | None, About("Tell the counselor if the student is a first, a returning or a daily visitor.", typed=bool)
    ]


class CallLimits(TypedDict, total=False):
    """How the models are called. These never change a row."""

    concurrency: Annotated[
        int | None, About("Calls in flight to each model. Default: the model's own setting, or 8.", "N", int, (1, 1024))
    ]
    cache_dir: Annotated[
        PathArg, About("Where answers are cached. Default: FASTSIM_CACHE_DIR, or your user cache.", "DIR", Path)
    ]
    max_calls: Annotated[
        int | None, About("Stop after this many model calls. The same command resumes.", "N", int, (0, 10**12))
    ]
    max_cost: Annotated[
        float | None,
        About("Stop before the cost can pass this. The same command resumes.", "DOLLARS", float, (0, 10**9)),
    ]
    batch: Annotated[
        bool, About("Use the providers' batch APIs: half the price, and up to a day for each round.", typed=bool)
    ]
    allow_host: Annotated[
        str | Sequence[str] | None,
        About("Let a file send your keys and texts to this host. Also FASTSIM_ALLOW_HOSTS.", "HOST", list[str]),
    ]
    progress: Annotated[
        Progress | None,
        About(
            "A function of what is counted, the number done and the total. It may raise to cancel. True prints them."
        ),
    ]
    session: Any
    """The `CallSession` of a command that holds the limits above itself, and reads from it what was spent."""


class Options(ModelOptions, CallLimits, total=False):
    pass


NOT_IN_AUDITS = ("memory",)
"""It is told through the system prompt, and an audited chatbot keeps its own."""


class ClassOptions(TypedDict, total=False):
    """A class from files, in place of a drawn one."""

    roster: Annotated[PathArg, About("A CSV or .xlsx file of the students' own values.", "FILE", Path)]
    roster_keep: Annotated[
        Sequence[str] | None, About("Store this column even if it identifies pupils.", "COLUMN", list[str])
    ]
    ties: Annotated[PathArg, About("A network: an edge list, a matrix, Pajek, GML or GraphML.", "FILE", Path)]
    ties_columns: Annotated[
        str | Sequence[str] | None,
        About("The column that says who names, then those of whom they name.", "FROM,TO"),
    ]
    ties_where: Annotated[str | Mapping[str, Any] | None, About("The wave or layer to keep.", "COLUMN=VALUE")]
    ties_missing: Annotated[
        float | Sequence[float] | Literal["none"] | None,
        About("The numbers that stand for a missing weight, or for nobody.", "CODE|none"),
    ]
    ties_direction: Annotated[
        Literal["directed", "mutual"] | None, About("Whether each tie goes both ways.", "directed|mutual")
    ]
    ties_unlisted: Annotated[Literal["zero", "drawn"] | None, About("What an unlisted pair gets.", "zero|drawn")]
    ties_weight: Annotated[str | None, About("The column of weights, or 1/COLUMN for ranks.", "COLUMN|none")]


class ClassroomOptions(ClassOptions, Options, total=False):
    pass


@cache
def declared_in(group: type) -> dict[str, About]:
    return {name: hint.__metadata__[0] for name, hint in group.__annotations__.items() if hint is not Any}


def only(group: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the options that belong to this group, and are set."""
    return {name: value for name in declared_in(group) if (value := options.get(name)) is not None}


def check_range(name: str, value: float | None, least: float, most: float) -> None:
    if value is not None and not (isinstance(value, Real) and least <= float(value) <= most):
        raise InputError(f"{name} is {value}, but must be from {least} to {most:,}.")


def checked_options(group: type, options: Mapping[str, Any], without: Collection[str] = ()) -> dict[str, Any]:
    """The options that are set. Python does not check the names or values of a TypedDict, so this does."""
    known = {name: about for name, about in declared_in(group).items() if name not in without}
    for name, value in options.items():
        if name not in (*known, "session"):
            near = "".join(f' Did you mean "{other}"?' for other in get_close_matches(name, known, 1))
            raise InputError(f"options: this takes no option {quoted(name)}.{near}")
        if name in known and (ends := known[name].within):
            check_range(name, value, *ends)
    given = only(group, options)
    return given | {name: int(value) for name, value in given.items() if is_numpy_integer(value)}


def is_numpy_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, int)
