"""Options that several commands share, each declared once."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fastsim.errors import InputError, printable, quoted


def parse_backend(text: object) -> Any:
    """A spec, or a TOML table of a backend's settings."""
    if not isinstance(text, str) or not text.lstrip().startswith("{"):
        return text
    from fastsim.files.toml import parse_value

    return parse_value(text, source="the backend's settings")


def spec(meaning: str) -> Any:
    return Option(metavar="SPEC", parser=parse_backend, help=meaning)


Backend = Annotated[
    Any,
    spec(
        "The counselor and the evaluator: surrogate (the default), table:FILE.csv, mock, recorded:PATH, "
        "gemini:MODEL, vertex:MODEL, openai:MODEL, anthropic:MODEL, http://HOST/PATH, python:MODULE:FUNCTION@REVISION, "
        'or a table of settings such as {spec="openai:MODEL", temperature="default"}.'
    ),
]
Counselor = Annotated[Any, spec("The model that replies to students.")]
Evaluator = Annotated[Any, spec("The model that scores each exchange.")]
Samples = Annotated[
    str | None,
    Option(
        metavar="N|fresh",
        help="Answers kept for each message: a number, fresh, or {dependence=100,relationship=5,fatigue=5}.",
    ),
]
Prompts = Annotated[str | None, Option(metavar="FILE", help="A prompt pack: english, japanese or your own TOML file.")]
Messages = Annotated[
    str | None, Option(metavar="FILE", help="A bank of your own messages, as CSV, JSONL or .xlsx, or: varied.")
]
Turns = Annotated[int | None, Option(metavar="N", help="The student's messages in one conversation. Default: 1.")]
Student = Annotated[Any, spec("The model that writes the student's further messages. Default: the bank's are used.")]
Memory = Annotated[
    bool | None, Option("--memory", help="Tell the counselor if the student is a first, returning or daily visitor.")
]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column", metavar="NAME=YOURS", help="A log's own name for a column, as in reply=output. May be repeated."
    ),
]
Concurrency = Annotated[
    int | None, Option(metavar="N", help="Calls in flight to each model. Default: the design's, or 8.")
]
CacheDir = Annotated[
    Path | None,
    Option(metavar="DIR", help="Where model answers are cached. Default: FASTSIM_CACHE_DIR, or your user cache."),
]
DryRun = Annotated[bool, Option("--dry-run", help="Say what it would take, and stop.")]
MaxCalls = Annotated[
    int | None, Option(metavar="N", help="Stop after this many model calls. The same command resumes.")
]
MaxCost = Annotated[
    float | None,
    Option(metavar="DOLLARS", help="Stop before the estimated cost passes this. The same command resumes."),
]
Batch = Annotated[
    bool, Option("--batch", help="Use the providers' batch APIs: half the price, and up to a day for each round.")
]
RetryFailed = Annotated[
    bool, Option("--retry-failed", help="Ask again for answers that failed, and redo the runs that they touched.")
]
Jobs = Annotated[int | None, Option(metavar="N", help="Threads. Default: one for each core that this process may use.")]
Device = Annotated[str, Option(metavar="cpu|cuda", help="Where the kernel runs.")]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Set a parameter; VALUE is TOML. May be repeated.")
]
Rules = Annotated[
    list[str] | None,
    Option(
        "--rule",
        metavar="MODULE:FUNCTION",
        help="A rule of your own, or such as fastsim.rules:teacher. May be repeated.",
    ),
]
Baseline = Annotated[str, Option(metavar="NAME", help="The condition that the others are compared with.")]
Arm = Annotated[str, Option(metavar="NAME", help="The arm to use.")]
Folder = Annotated[Path, Argument(metavar="DIR", help="A result folder.")]
Tables = Annotated[Path | None, Option("--out", metavar="DIR", help="Save the tables there as CSV.")]


def parse_samples(text: str | None) -> Any:
    from fastsim.files.toml import parse_value

    return text if text is None or text.strip().isalpha() else parse_value(text, source="--samples")


def parse_columns(columns: list[str] | None) -> dict[str, str]:
    pairs = [column.partition("=") for column in columns or ()]
    if bare := [name for name, equals, _ in pairs if not equals]:
        raise InputError(f"--column {quoted(bare[0])} names only one side. Write NAME=YOURS, such as reply=output.")
    return {name.strip(): own.strip() for name, _, own in pairs}


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    from fastsim.files.toml import parse_value

    parameters: dict[str, Any] = {}
    for setting in settings or ():
        name, equals, value = (part.strip() for part in setting.partition("="))
        if not equals:
            raise InputError(f"--set {quoted(setting)} has no value. Write NAME=VALUE, such as threshold=0.3.")
        if name in parameters:
            raise InputError(f"--set: {quoted(name)} is set twice. Keep one.")
        parameters[name] = parse_value(value, source=f"--set {printable(name)}")
    return parameters
