"""Write the reference pages from the code: `python -m docs.generate`."""

import ast
import dataclasses
import inspect
import json
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import typer

import fastsim
from fastsim.cli import app
from fastsim.model.parameters import DECLARED
from fastsim.options import CallLimits, ClassOptions, ModelOptions, declared_in

FOLDER = Path(__file__).parent
GROUPS = {"Model options": ModelOptions, "Call limits": CallLimits, "Class files": ClassOptions}
NOTE = "<!-- Written from the code by `python -m docs.generate`. -->"


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|").replace("\n", " ") for cell in cells) + " |"


def parameters() -> Iterator[str]:
    yield "# Parameters\n"
    yield "Set these under `[model]`, `[grid]` or an arm of a [sweep file](sweeps.md), with `--set NAME=VALUE`, or in"
    yield "`parameters=` in Python. [The model](model.md) says how they act. Noon's chances may not sum past 1.\n"
    yield _row("Name", "Default", "Range", "Meaning")
    yield "|---|---|---|---|"
    for name, field in DECLARED.items():
        bounds = [getattr(each, end) for each in field.metadata for end in ("ge", "le") if hasattr(each, end)]
        span = "within 0 to 1" if isinstance(field.default, tuple) else " to ".join(f"{end:,}" for end in bounds)
        yield _row(f"`{name}`", json.dumps(field.default), span, field.description or "")


def each_command(command: Any = None, name: str = "fastsim") -> Iterator[tuple[str, Any]]:
    command = command or typer.main.get_command(app)
    if not hasattr(command, "commands") or command.invoke_without_command:
        yield name, command
    for inner, child in getattr(command, "commands", {}).items():
        yield from each_command(child, f"{name} {inner}")


def _flag_rows(command: Any, parameters: Iterable[Any]) -> Iterator[str]:
    yield _row("Argument or flag", "Meaning")
    yield "|---|---|"
    context = typer.Context(command, max_content_width=1000)
    for spelling, meaning in filter(None, (parameter.get_help_record(context) for parameter in parameters)):
        yield _row(f"`{spelling}`", " ".join(meaning.replace("\\[", "[").split()))


def _shared_flags(command: Any, group: type) -> list[Any]:
    """Those that it takes as the group declares them."""
    meanings = {name: about.meaning for name, about in declared_in(group).items()}
    shared = [each for each in command.params if each.name in meanings and each.help == meanings[each.name]]
    return shared if len(shared) > 1 else []


def commands() -> Iterator[str]:
    yield "# Commands\n"
    yield "Tables and JSON go to standard output, and progress and notices to standard error."
    yield "[Sweeps](sweeps.md#stopping-resuming-and-extending) lists the exit statuses."
    run = dict(each_command())["fastsim run"]  # which has every shared flag
    for name, command in each_command():
        yield f"\n## {name}\n\n{inspect.cleandoc(command.help)}\n"
        own, groups = list(command.params), []
        for title, group in GROUPS.items():
            if shared := _shared_flags(command, group):
                own = [each for each in own if each not in shared]
                names = {each.name for each in command.params}
                lacking = [f"`{each.opts[0]}`" for each in _shared_flags(run, group) if each.name not in names]
                link = f"[{title.lower()}](#{title.lower().replace(' ', '-')})"
                groups.append(link + f" (but not {', '.join(lacking)})" * bool(lacking))
        yield from _flag_rows(command, own)
        if groups:
            yield f"\nIt also takes the {' and the '.join(groups)}."
    for title, group in GROUPS.items():
        yield f"\n## {title}\n\n{inspect.getdoc(group)}\n"
        yield from _flag_rows(run, _shared_flags(run, group))


def _signature(function: Any) -> str:
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def _with_dataclass_bases(kind: type) -> list[type]:
    return [kind, *filter(dataclasses.is_dataclass, kind.__mro__[1:])]


def members_of(kind: type) -> dict[str, Any]:
    """A class's public fields, as None, and its public methods and properties."""
    kinds = _with_dataclass_bases(kind)[::-1]
    members = dict.fromkeys(key for each in kinds for key in inspect.get_annotations(each))
    members |= {key: member for each in kinds for key, member in vars(each).items() if key not in members}
    return {key: member for key, member in members.items() if not key.startswith(("_", "model_"))}


def public_classes() -> list[type]:
    """Those in `__all__`, those that its functions return, and those of their public fields."""
    things = [getattr(fastsim, name) for name in fastsim.__all__]
    kinds = [inspect.signature(thing).return_annotation if inspect.isfunction(thing) else thing for thing in things]
    fields = [field for kind in kinds if inspect.isclass(kind) for field in inspect.get_annotations(kind).items()]
    kinds += [kind for name, kind in fields if not name.startswith("_")]
    own = {kind for kind in kinds if inspect.isclass(kind) and kind.__module__.startswith("fastsim.")}
    return sorted(own, key=lambda kind: kind.__name__)


def _field_docs(kind: type) -> dict[str, str]:
    """The string that follows each field in the source."""
    return {
        field.target.id: note.value.value
        for each in _with_dataclass_bases(kind)[::-1]
        for field, note in pairwise(ast.parse(inspect.getsource(each)).body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(note, ast.Expr)
    }


def _markdown(thing: Any) -> str:
    """A docstring, with its arguments as a table and its example as a block of code."""
    paragraphs = []
    for text in inspect.getdoc(thing).split("\n\n"):
        if text.startswith("Args:"):
            arguments = re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", text, re.MULTILINE)
            rows = [_row(f"`{name}`", " ".join(meaning.split())) for name, meaning in arguments]
            text = "\n".join([_row("Argument", "Meaning"), "|---|---|", *rows])
        paragraphs.append(f"```pycon\n{text}\n```" if text.startswith(">>>") else text)
    return "\n\n".join(paragraphs)


def python() -> Iterator[str]:
    yield "# Python\n"
    yield "These are the functions of `fastsim`, and then its errors and what the functions return. Options are"
    yield "keyword-only, all is typed, tables are polars frames, and every function works in a notebook's event loop."
    for name in sorted(filter(str.islower, fastsim.__all__)):
        function = getattr(fastsim, name)
        yield f"\n## {name}\n\n`fastsim.{name}{_signature(function)}`\n\n{_markdown(function)}"
        if (returned := inspect.signature(function).return_annotation) in public_classes():
            yield f"\nReturns [`{returned.__name__}`](#class-{returned.__name__.lower()})."
    yield "\n## Shared options\n"
    yield "The [model options](commands.md#model-options), [call limits](commands.md#call-limits) and"
    yield "[class files](commands.md#class-files) are keyword arguments, spelt `max_calls` for `--max-calls`. A table"
    yield "of settings is a dict, and a limit that is reached raises `StoppedError`. Python has one more call limit.\n"
    yield f"`progress`: {declared_in(CallLimits)['progress'].meaning}"
    for kind in public_classes():
        yield f"\n## Class {kind.__name__}\n\n{_markdown(kind)}"
        if members := members_of(kind):
            yield "\n" + _row("Member", "Is") + "\n|---|---|"
            for key, member in members.items():
                called = _signature(member) if inspect.isfunction(member) else ""
                meaning = _field_docs(kind).get(key) if member is None else inspect.getdoc(member)
                yield _row(f"`{key}{called}`", " ".join((meaning or "").split("\n\n")[0].split()))


def pages() -> dict[Path, str]:
    return {FOLDER / f"{page.__name__}.md": "\n".join([NOTE, *page(), ""]) for page in (parameters, commands, python)}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
