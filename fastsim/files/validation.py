"""Checking users' settings against a pydantic model, with one plain sentence for what is wrong.

pydantic does the checking. It matches keys and choices only as they are spelt, suggests nothing for a misspelt one,
and gives one error for each branch of a union, with the branch's class name in its location. The rest is for that.
"""

import difflib
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from fastsim.errors import InputError, location, printable, quoted
from fastsim.files.text import loose_name

Model = TypeVar("Model", bound=BaseModel)
Keys = tuple[str | int, ...]

_LISTED_OPTIONS = 20
_KINDS = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "string": "text in quotes",
    "path": "a path in quotes",
    **dict.fromkeys(["list", "tuple", "set", "frozen_set", "sequence"], "a list in [brackets]"),
    **dict.fromkeys(["dict", "mapping", "model", "model_attributes", "dataclass"], "a table of name = value"),
}
_REWORDINGS = {
    r"^\w+ should": "must",
    "greater than or equal to": "at least",
    "less than or equal to": "at most",
    "greater than": "above",
    "less than": "below",
    " after validation.*": "",
}


class StrictModel(BaseModel):
    """Refuses unknown keys and later changes. Its validator is built at first use, which keeps the start quick."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def validate(model: type[Model], data: object, *, source: str) -> Model:
    """`data` as a `model`. Field names and literal choices match in any letter case. `source` starts the message."""
    data = _respell(data, [model], (), source)
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise InputError(f"{location(source)}: {_explain(error.errors(), model, data)}") from None


def check_format(data: Mapping[str, Any], known: int, *, what: str, source: Path | str) -> None:
    """Refuse a file of another format before its keys are looked at. `what` is its noun, such as "sweep file"."""
    for found in (value for key, value in data.items() if loose_name(str(key)) == "format"):
        if str(found).strip() != str(known) and found != known:
            raise InputError(
                f"{location(source)}: this {what} has format {quoted(str(found))}, and this fastsim reads {known}. "
                "Upgrade fastsim."
            )


def choose(name: str, options: Iterable[str], *, what: str, source: str) -> str:
    """The option that `name` spells, in any letter case. `what` is the noun for it, such as "condition"."""
    options = list(options)
    if (option := _match(name, options)) is None:
        raise InputError(f"{location(source)}: unknown {what} {quoted(name)}. {_suggestion(name, options)}")
    return option


def _match(name: str, options: Sequence[str]) -> str | None:
    if name in options:
        return name
    matches = {option for option in options if loose_name(option) == loose_name(name)}
    return matches.pop() if len(matches) == 1 else None


def did_you_mean(name: str, options: Iterable[str]) -> str | None:
    """The question, if one of the options is spelt nearly like `name`."""
    folded = {loose_name(option): option for option in options}
    if close := difflib.get_close_matches(loose_name(name[:100]), folded, n=1, cutoff=0.7):
        return f"Did you mean {quoted(folded[close[0]])}?"
    return None


def _suggestion(name: str, options: Sequence[str]) -> str:
    if question := did_you_mean(name, options):
        return question
    if not options:
        return "Remove it."
    more = ", ..." if len(options) > _LISTED_OPTIONS else "."
    return "Choose from " + printable(", ".join(options[:_LISTED_OPTIONS])) + more


def _alternatives(annotations: Iterable[Any]) -> Iterator[Any]:
    """The plain types behind unions and `Annotated`."""
    for annotation in annotations:
        if get_origin(annotation) is Annotated:
            yield from _alternatives(get_args(annotation)[:1])
        elif get_origin(annotation) in (Union, UnionType):
            yield from _alternatives(get_args(annotation))
        else:
            yield annotation


def _fields(annotations: list[Any]) -> dict[str, list[Any]]:
    """The keys of the models among these types, each with the types that it may have."""
    fields: dict[str, list[Any]] = {}
    for kind in _alternatives(annotations):
        if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel):
            for name, field in kind.model_fields.items():
                fields.setdefault(name, []).append(field.annotation)
    return fields


def _containers(annotations: list[Any], container: type) -> list[tuple[Any, ...]]:
    """The type arguments of those types that are such a container."""
    generics = [(get_origin(kind), get_args(kind)) for kind in _alternatives(annotations)]
    return [arguments for origin, arguments in generics if isinstance(origin, type) and issubclass(origin, container)]


def _inside(annotations: list[Any], key: object) -> list[Any]:
    """The types that the value at this key or index may have."""
    if isinstance(key, str):
        values = [kind for arguments in _containers(annotations, Mapping) for kind in arguments[1:]]
        return _fields(annotations).get(key, []) + values
    return [kind for arguments in _containers(annotations, Iterable) for kind in arguments]


def _literals(annotations: Iterable[Any]) -> list[str]:
    choices = [get_args(kind) for kind in _alternatives(annotations) if get_origin(kind) is Literal]
    return [choice for group in choices for choice in group if isinstance(choice, str)]


def plain(value: Any) -> Any:
    """NumPy's and pandas's numbers and arrays, and polars series, as Python's own."""
    convert = getattr(value, "tolist", None) or getattr(value, "to_list", None)
    return convert() if convert else value


def _respell(data: Any, annotations: list[Any], keys: Keys, source: str) -> object:
    """`data` with its keys and choices spelt as the model spells them."""
    if not annotations:
        return data
    data = plain(data)
    if isinstance(data, str):
        return _match(data, _literals(annotations)) or data
    if type(data) in (list, tuple):
        inner = _inside(annotations, 0)
        return type(data)(_respell(item, inner, (*keys, index), source) for index, item in enumerate(data))
    if not isinstance(data, Mapping):
        return data
    names = [*_fields(annotations), *_literals(kind for both in _containers(annotations, Mapping) for kind in both[:1])]
    spellings: dict[Any, Any] = {}
    for key in data:
        name = (isinstance(key, str) and _match(key, names)) or key
        if spellings.setdefault(name, key) != key:
            first, second = _dotted((*keys, str(spellings[name]))), _dotted((*keys, str(key)))
            raise InputError(f"{location(source)}: {first} and {second} are the same key. Keep one.")
    return {
        name: _respell(data[key], _inside(annotations, str(name)), (*keys, str(name)), source)
        for name, key in spellings.items()
    }


def _dotted(keys: Keys) -> str:
    parts: list[str] = []
    for named, group in groupby(keys, key=lambda key: isinstance(key, str)):
        run = list(group)
        parts += [quoted(".".join(map(str, run)))] if named else [f"item {int(key) + 1}" for key in run]
    return " of ".join(reversed(parts))


def _keys_of(error: ErrorDetails, model: type[BaseModel], data: Any) -> tuple[Keys, list[Any]]:
    """Where an error lies, without pydantic's labels for the branches of a union, and the types of what holds it."""
    keys: list[str | int] = []
    holder: list[Any] = [model]
    annotations: list[Any] = [model]
    for depth, key in enumerate(error["loc"], start=1):
        given = isinstance(data, Mapping) and key in data
        named = depth == len(error["loc"]) and error["type"] in ("missing", "extra_forbidden")
        if given or named or isinstance(key, int) or key in _fields(annotations):
            keys.append(key)
            holder, annotations = annotations, _inside(annotations, key)
            listed = isinstance(data, list | tuple) and isinstance(key, int) and key < len(data)
            data = data[key] if given or listed else None
    return tuple(keys), holder


def _wanted_kind(error: ErrorDetails) -> str | None:
    """What the value should have been, if it is of the wrong kind altogether."""
    if error["type"] in ("literal_error", "enum"):
        return str(error["ctx"]["expected"]).replace("'", '"')
    found = re.fullmatch(r"(\w+)_(type|parsing|from_float)", error["type"])
    return _KINDS.get(found[1]) if found else None


def _explain(errors: list[ErrorDetails], model: type[BaseModel], data: object) -> str:
    located = [(error, *_keys_of(error, model, data)) for error in errors[:200]]
    # A misspelt key explains a missing one. Of a union's branches, the one that got furthest is the one that was meant.
    first = located[0][1]
    candidates = [entry for entry in located if entry[0]["type"] == "extra_forbidden"][:1] or [
        entry for entry in located if entry[1][: len(first)] == first
    ]
    error, keys, holder = max(candidates, key=lambda entry: (len(entry[1]), _wanted_kind(entry[0]) is None))
    subject = _dotted(keys) if keys else "the input"
    unknown = error["type"] == "extra_forbidden"
    if len(keys) > 1 and keys[-1] in model.model_fields and (unknown or error["loc"][-1] == "[key]"):
        return f"unknown key {subject}. Move {quoted(str(keys[-1]))} above the first [section]."
    if unknown:
        return f"unknown key {subject}. {_suggestion(str(keys[-1]), list(_fields(holder)))}"
    if error["type"] == "missing":
        return f"{subject} is missing. Add it."
    if error["type"] in ("value_error", "assertion_error"):
        words = printable(str(error.get("ctx", {}).get("error", error["msg"])))
        return (f"{subject}: " if keys else "") + words + ("" if words.endswith((".", "?")) else ".")
    value = error["input"]
    if _wanted_kind(error) is None:
        return f"{subject} is {_shown(value)}, but {_requirement(error)}."
    kinds = dict.fromkeys(kind for other, at, _ in located if at == keys and (kind := _wanted_kind(other)))
    hint = _suggestion(value, _literals(_inside(holder, keys[-1]))) if keys and isinstance(value, str) else ""
    sentence = f"{subject} is {_shown(value)}, but must be {' or '.join(kinds)}."
    if isinstance(value, str) and re.fullmatch(r"-?[\d.]+", value) and {value, "a number", "a whole number"} & {*kinds}:
        return f"{sentence} Write it without quotes."
    return f"{sentence} {hint}" if hint.endswith("?") else sentence


def _requirement(error: ErrorDetails) -> str:
    if isinstance(error["input"], float) and math.isnan(error["input"]):  # pydantic says that NaN is out of bounds
        return "must be a finite number"
    words = printable(error["msg"])
    for pattern, replacement in _REWORDINGS.items():
        words = re.sub(pattern, replacement, words)
    return words


def _shown(value: object) -> str:
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, Mapping):
        return "a table"
    try:
        return str(value).lower() if isinstance(value, bool) else quoted(str(value))[1:-1]
    except ValueError:  # Python refuses to print an integer of thousands of digits
        return "too long a number"
