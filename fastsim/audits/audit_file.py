"""An audit as one TOML file. Its keys are the arguments of `fastsim.audit`, and it never runs code."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import StrictBool, StrictInt

from fastsim.answers.bank import bank_path
from fastsim.answers.prompts import pack_path
from fastsim.design.source_config import Samples, SourceConfig, SourceResolver, resolve_model
from fastsim.errors import InputError, location
from fastsim.files.paths import user_path
from fastsim.files.toml import read_toml
from fastsim.files.validation import check_format, validate
from fastsim.model.parameters import dotted
from fastsim.options import NOT_IN_AUDITS, BackendSpec
from fastsim_backends import BackendSettings

FORMAT = 1
_MODELS = ("backend", "counselor", "evaluator", "judge", "student")


class _AuditFile(SourceConfig):  # type: ignore[misc]
    format: int = FORMAT
    system_prompts: str | list[str] | None = None
    replies: str | list[str] | None = None
    columns: dict[str, str] | None = None
    roles: dict[str, str] | None = None
    judge: BackendSpec | list[BackendSpec] | Literal[False] | None = None
    rubric: str | None = None
    scenarios: str | list[str] | None = None
    waivers: str | None = None
    probes: StrictBool | None = None
    fail_if: str | list[str] | None = None
    since: str | None = None
    classrooms: StrictInt | None = None
    days: StrictInt | None = None
    students: StrictInt | None = None
    model: dict[str, Any] | None = None
    samples: Samples | None = None
    prompts: str | None = None
    max_calls: StrictInt | None = None
    max_cost: float | None = None


def read_audit_file(path: Path) -> dict[str, Any]:
    """The arguments that the file gives. Its paths start from its own folder."""
    check_format(data := read_toml(path), FORMAT, what="audit file", source=path)
    file = validate(_AuditFile, data, source=str(path))
    given: dict[str, Any] = file.model_dump(exclude={"format"}, exclude_none=True)
    if stray := given.keys() & NOT_IN_AUDITS:
        raise InputError(f'{location(path)}: an audit cannot use "{min(stray)}". Remove it.')
    resolver = SourceResolver(str(path), path.parent)
    for key, value in given.items():
        several = _each(value)
        if key in ("system_prompts", "replies", "scenarios"):
            given[key] = [user_path(name, path.parent) for name in several]
        elif key in ("rubric", "since", "waivers"):
            given[key] = user_path(value, path.parent)
        elif key in _MODELS and value:
            models = [resolver.overlay({}, SourceConfig(counselor=each))["counselor"] for each in _each(value)]
            given[key] = models if isinstance(value, list) else models[0]
        elif key == "fail_if":
            given[key] = several
        elif key == "messages":
            given[key] = bank_path(value, path.parent)
        elif key == "prompts":
            given[key] = pack_path(value, path.parent)
    given["parameters"] = dict(dotted(given.pop("model", {})))  # by the names of `--set`, which can then replace one
    return given


def _each(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def addressed_models(arguments: Mapping[str, Any]) -> list[BackendSettings]:
    """The models among an audit's arguments that have an address. An audit asks them in stages."""
    named = ((role, model) for role in _MODELS for model in _each(arguments.get(role)))
    return [resolve_model(role, model) for role, model in named if "://" in str(model)]
