"""Write the reference pages from the code: `python -m docs.generate`."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

import fastsim
from fastsim.cli import app
from fastsim.model.parameters import DECLARED

FOLDER = Path(__file__).parent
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


def commands() -> Iterator[str]:
    yield "# Commands\n"
    yield "Tables and JSON go to standard output, and progress and notices to standard error."
    yield "[Sweeps](sweeps.md#stopping-resuming-and-extending) lists the exit statuses."
    for name, command in each_command():
        yield f"\n## {name}\n\n{inspect.cleandoc(command.help)}\n"
        yield _row("Argument or flag", "Meaning")
        yield "|---|---|"
        context = typer.Context(command, max_content_width=1000)
        for spelling, meaning in filter(None, (parameter.get_help_record(context) for parameter in command.params)):
            yield _row(f"`{spelling}`", " ".join(meaning.split()))


def _signature(function: Any) -> str:
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def python() -> Iterator[str]:
    yield "# Python\n"
    yield "These are the public names of `fastsim`. Options are keyword-only, all is typed, tables are polars frames,"
    yield "and every function works inside a notebook's event loop."
    for name in sorted(fastsim.__all__, key=lambda name: (not name.islower(), name)):
        thing = getattr(fastsim, name)
        yield f"\n## {name}\n"
        if inspect.isfunction(thing):
            yield f"`fastsim.{name}{_signature(thing)}`\n"
        yield inspect.getdoc(thing) or ""
        if members := [(key, member) for key, member in vars(thing).items() if not key.startswith("_")]:
            yield "\n" + _row("Member", "Is") + "\n|---|---|"
            for key, member in members:
                called = _signature(member) if inspect.isfunction(member) else ""
                yield _row(f"`{key}{called}`", member.__doc__ or f"The [`{key}` table](results.md#tables).")


def pages() -> dict[Path, str]:
    return {FOLDER / f"{page.__name__}.md": "\n".join([NOTE, *page(), ""]) for page in (parameters, commands, python)}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
