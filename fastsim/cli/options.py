"""Flags that several commands share. Those of `fastsim/options.py` are made from its declarations."""

import functools
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fastsim.errors import InputError, printable, quoted
from fastsim.options import About, CallLimits, declared_in

Command = Callable[..., None]


def _parse_toml_if(starts: str, source: str, text: object) -> Any:
    """Text with one of these first characters is TOML, and a spec or a word stands as it is."""
    if not isinstance(text, str) or not text.lstrip().startswith(tuple(starts)):
        return text
    from fastsim.files.toml import parse_value

    return parse_value(text, source=source)


def parse_backend(text: object) -> Any:
    return _parse_toml_if("{", "the backend's settings", text)


def spec(meaning: str) -> Any:
    return Option(metavar="SPEC", parser=parse_backend, help=meaning)


def _flag(name: str, about: About) -> inspect.Parameter:
    spelling, typed, parser = f"--{name.replace('_', '-')}", about.typed | None, None
    if about.typed in (dict, list[Any]):
        typed = Any if about.typed is dict else list[Any] | None
        parser = functools.partial(_parse_toml_if, "{" if about.metavar == "SPEC" else "{[+-0123456789", spelling)
    annotation = Annotated[typed, Option(spelling, metavar=about.metavar, parser=parser, help=about.meaning)]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def with_flags(
    group: type,
    without: Collection[str] = (),
    also: Command | None = None,
    *,
    evaluators: bool = False,
    **reworded: str,
) -> Callable[[Command], Command]:
    """Give a command a flag for each option of a group. Its `**options` gets those that the user set.

    The keyword-only parameters of `also` become flags too, for the command to pass on to it. Only with
    `evaluators` may --evaluator be repeated.
    """
    declared = {name: about for name, about in declared_in(group).items() if about.metavar or about.typed is bool}
    declared |= {name: declared[name]._replace(meaning=meaning) for name, meaning in reworded.items()}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_set_options(**given: Any) -> None:
            if "evaluator" in declared and not evaluators and (named := given.get("evaluator")):
                if len(named) > 1:
                    raise InputError("Only sweep and rescore take several evaluators. Keep one --evaluator.")
                given["evaluator"] = named[0]
            command(**{name: value for name, value in given.items() if value is not None or name not in declared})

        *own, _ = inspect.signature(command).parameters.values()
        if also:
            own += [each for each in inspect.signature(also).parameters.values() if each.kind is each.KEYWORD_ONLY]
        parameters = [*own, *(_flag(name, about) for name, about in declared.items() if name not in without)]
        with_set_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_set_options.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_set_options

    return decorate


Columns = Annotated[
    list[str] | None,
    Option(
        "--column", metavar="NAME=YOURS", help="A log's own name for a column, as in reply=output. May be repeated."
    ),
]
Roles = Annotated[
    list[str] | None,
    Option(metavar="NAME=ROLE", help="Who a log's speaker is, as in kid=user or sunny=assistant. May be repeated."),
]
CacheDir = Annotated[Path | None, Option(metavar="DIR", help=declared_in(CallLimits)["cache_dir"].meaning)]
DryRun = Annotated[bool, Option("--dry-run", help="Say what it would take, and stop.")]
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
ResultFolder = Annotated[Path | None, Option(metavar="DIR", help="The result folder: it is made, resumed or extended.")]
Conditions = Annotated[list[str] | None, Option(metavar="NAME", help="May be repeated. Default: none and every style.")]
Days = Annotated[int | None, Option(metavar="N", help="School days. Default: 50.")]
Students = Annotated[int | None, Option(metavar="N", help="Class size. Default: 20.")]
Port = Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free one.")]
NoBrowser = Annotated[bool, Option("--no-browser", help="Do not open a browser.")]
Tables = Annotated[Path | None, Option("--out", metavar="DIR", help="Save the tables there as CSV.")]


def parse_columns(columns: list[str] | None) -> dict[str, str]:
    return _pairs("--column", columns, "NAME=YOURS, such as reply=output")


def parse_roles(roles: list[str] | None) -> dict[str, str]:
    return _pairs("--role", roles, "NAME=ROLE, such as kid=user")


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    from fastsim.files.toml import parse_value

    pairs = _pairs("--set", settings, "NAME=VALUE, such as threshold=0.3")
    return {name: parse_value(value, source=f"--set {printable(name)}") for name, value in pairs.items()}


def _pairs(flag: str, given: list[str] | None, form: str) -> dict[str, str]:
    pairs = {}
    for text in given or ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise InputError(f"{flag} {quoted(text)} names only one side. Write {form}.")
        if name in pairs:
            raise InputError(f"{flag}: {quoted(name)} is set twice. Keep one.")
        pairs[name] = value
    return pairs
