"""Writing back what a result was made from, so that its folder is enough to hand to a colleague."""

import ast
import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from fastsim.answers.recording import is_recording
from fastsim.design.sweep_export import write_sweep
from fastsim.errors import InputError, location, quoted
from fastsim.files.paths import naming_write_faults, user_path, writing
from fastsim.model.extension import Rule
from fastsim.results.result import Result, design_of, load

_ASKS_AGAIN = (
    "The models' answers stay in the result folder. A new sweep asks the models again, unless your cache has them."
)


@dataclass(frozen=True)
class Unpacked:
    """What was written back."""

    files: list[Path]
    """The first line of `sweep.toml` has the command that runs it."""
    warnings: list[str]
    """What the files lack, and why a new sweep may give other rows."""


def _module(rule: Rule) -> str:
    """A rule's stored source under its decorator. The source is parsed to find the function, and never run."""
    try:
        first = ast.parse(rule.source).body[-1].lineno - 1
    except (SyntaxError, ValueError, IndexError):
        first = None
    if first is None or not rule.name.isidentifier():
        raise InputError(
            f"The record of the rule {quoted(rule.name)} is damaged. Copy manifest.json.bak over manifest.json."
        )
    options = {
        "after": rule.after,
        "on": not rule.is_policy and rule.on,
        "parameters": rule.parameters,
        "state": rule.state,
    }
    arguments = ", ".join(f"{name}={value!r}" for name, value in options.items() if value)
    lines = rule.source.split("\n")
    decorator = f"@fastsim.{'policy' if rule.is_policy else 'rule'}({arguments})"
    # The source keeps its annotations, but not the imports that they need.
    return "\n".join(
        ["from __future__ import annotations", "", "import fastsim", *lines[:first], "", "", decorator, *lines[first:]]
    )


def unpack(result: Result | str | Path, out: str | Path) -> Unpacked:
    """Write back a result's sweep file, its class files, messages and tables of deltas, and a file for each rule.

    It runs none of them, and replaces no file. A rule's file is code from the folder, so read it before you run it.

    Args:
        result: A result, or its folder.
        out: The folder for the files.

    >>> import fastsim
    >>> result = fastsim.sweep({"seeds": {"count": 3}}, out="to-unpack")
    >>> [file.name for file in fastsim.unpack("to-unpack", "unpacked").files]
    ['sweep.toml']
    """
    design, out = design_of(result if isinstance(result, Result) else load(result, partial=True)), user_path(out)
    contents = {f"rule_{rule.name}.py": _module(rule).encode() for rule in design.rules}
    warnings = [_ASKS_AGAIN] * any(not is_recording(source.evaluator) for source in design.model_sources)
    with TemporaryDirectory(prefix="fastsim-") as temporary:
        try:
            warnings += write_sweep(
                design, Path(temporary), {r.name: f"rule_{r.name}.py:{r.name}" for r in design.rules}
            )
        except InputError as lack:
            warnings = [str(lack)]
        contents |= {file.name: file.read_bytes() for file in Path(temporary).iterdir()}
    if not contents:
        raise InputError(warnings[0])
    if taken := [name for name in sorted(contents) if os.path.lexists(out / name)]:
        raise InputError(
            f"{location(out / taken[0])}: this file already exists. Nothing was written. Name another folder."
        )
    with naming_write_faults(out):
        out.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            with writing(out / name, overwrite=False) as file:
                file.write(content)
    return Unpacked([out / name for name in sorted(contents)], warnings)
