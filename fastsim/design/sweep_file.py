"""A sweep file, or the same as a Python mapping: what may be written, and the design that it means."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeAlias, get_args

from pydantic import Field

from fastsim.answers.sources import AnswerSource
from fastsim.design.checks import MAX_REALIZATIONS, MAX_SEED, check_cast, check_chances, check_size
from fastsim.design.design import DEFAULT_ARM, Arm, Design, Stream, TableName
from fastsim.design.integer_ranges import IntegerRanges
from fastsim.design.mixes import BASELINE, MAX_MIXES, WrittenMix, read_mixes
from fastsim.design.parameter_sampling import Sampling
from fastsim.design.rosters import ClassList, read_class_list
from fastsim.design.source_config import SOURCE_KEYS, PathAsText, Samples, SourceConfig, SourceResolver
from fastsim.errors import InputError, location, quoted
from fastsim.files.paths import user_path
from fastsim.files.toml import read_toml
from fastsim.files.validation import StrictModel, check_format, choose, plain, validate
from fastsim.model.parameters import DECLARED, Parameters, dotted, nested

FORMAT = 1
MAX_LISTED_SEEDS = 10**7
MAX_ARMS = 200
MAX_GRID_POINTS = 200_000
SweepSource: TypeAlias = str | Path | Mapping[str, Any]
Seed = Annotated[int, Field(ge=0, le=MAX_SEED, strict=True)]
Listed = Annotated[list[Seed], Field(min_length=1, max_length=MAX_LISTED_SEEDS)]


class Range(StrictModel):
    first: Seed = 1
    count: int = Field(ge=1, le=10**11, strict=True)


class SweepFile(SourceConfig):
    format: int = FORMAT
    seeds: Range | Listed
    realizations: Annotated[int, Field(ge=1, le=MAX_REALIZATIONS, strict=True)] | Listed = 1
    conditions: Annotated[list[str], Field(min_length=1)] | None = None
    stream: Stream = "counter"
    samples: Samples | None = None
    record: list[TableName] = []
    model: dict[str, Any] = {}
    grid: dict[str, Any] = {}
    sample: Sampling | None = None
    arms: dict[str, dict[str, Any]] = Field(default={}, max_length=MAX_ARMS)
    mixes: dict[str, WrittenMix] = Field(default={}, max_length=MAX_MIXES)
    roster: Annotated[str | None, PathAsText] = None
    ties: Annotated[str | None, PathAsText] = None


def read_design(sweep: SweepSource, *, source: str = "the design", **overrides: Any) -> Design:
    """The design of a sweep file or mapping. `overrides` that are not None replace its top-level keys."""
    if isinstance(sweep, Mapping):
        data = {key: _unexpanded(key, value, source) for key, value in sweep.items()}
        resolver = SourceResolver(source, None)
    else:
        source = str(sweep)
        data, resolver = read_toml(Path(sweep)), SourceResolver(source, Path(sweep).parent)
    check_format(data, FORMAT, what="sweep file", source=source)
    if strays := [key for key in data if key in DECLARED]:
        raise InputError(f'{location(source)}: "{strays[0]}" is a parameter. Move it under [model].')
    if type(count := data.get("seeds")) is int:
        raise InputError(
            f'{location(source)}: "seeds" is {count}. Write {{ count = {count} }} for that many classrooms, '
            f"or [{count}] for that one."
        )
    file = validate(SweepFile, data, source=source)
    given = {name: value for name, value in overrides.items() if value is not None}
    asked = validate(SweepFile, {"seeds": [0], **given}, source="options")
    samples = asked.samples or file.samples
    base = resolver.overlay(resolver.overlay({}, file), asked, from_file=False)
    sample = _sample(file, source)
    grid = sample.draw(f"{source}, [sample]") if sample else _grid(file.grid, source)
    arms = _worded(DEFAULT_ARM, {}, resolver.sources(base, samples, source))
    for name, keys in file.arms.items():
        where = f"{source}, arm {quoted(name)}"
        if name.lower() == DEFAULT_ARM or not name.isprintable() or not 0 < len(name) <= 64:
            raise InputError(
                f'{location(where)}: an arm needs a name of 1 to 64 printable characters other than "default".'
            )
        choice = validate(SourceConfig, {k: v for k, v in keys.items() if k.lower() in SOURCE_KEYS}, source=where)
        changes = _parameters({k: v for k, v in keys.items() if k.lower() not in SOURCE_KEYS}, where)
        if both := [parameter for parameter in changes if parameter in grid]:
            varier = "[sample]" if sample else "the grid"
            raise InputError(f'{location(where)}: {varier} varies "{both[0]}" too. Set it in one of the two places.')
        added = _worded(name, changes, resolver.sources(resolver.overlay(base, choice), samples, where))
        if added.keys() & arms.keys():
            raise InputError(f"{location(where)}: a wording of another arm has this name. Rename it.")
        if len(arms := arms | added) > MAX_ARMS + 1:
            raise InputError(
                f"{location(source)}: with their wordings there are more than {MAX_ARMS} arms. Keep fewer."
            )
    styles = list(arms[DEFAULT_ARM].source.styles)
    mixes = read_mixes(file.mixes, styles, source)
    conditions = _conditions(file.conditions, [BASELINE, *styles, *mixes], source)
    if unused := [quoted(name) for name in mixes if name not in conditions]:
        logging.getLogger("fastsim").warning(
            '%s: these mixes are not run, since "conditions" leaves them out: %s.', location(source), ", ".join(unused)
        )
    model, roster = _parameters(file.model, source), _roster(file, resolver.folder or Path(), source)
    design = Design(
        stream=file.stream,
        seeds=_numbers(file.seeds, "seeds", source),
        realizations=_numbers(file.realizations, "realizations", source),
        conditions=conditions,
        record=_tables(file.record, source),
        parameters={name: field.default for name, field in DECLARED.items()}
        | ({"students": len(roster.students)} if roster else {})
        | model,
        grid=grid,
        parameter_sampling=sample,
        arms=arms,
        mixes={name: mix for name, mix in mixes.items() if name in conditions},
        roster=roster,
        connections=resolver.connections,
    )
    check_size(design, source)
    check_chances(design, source)
    check_cast(design, source)
    return design


def _unexpanded(key: str, value: Any, source: str) -> Any:
    """A `range` in a form that takes no memory."""
    if not isinstance(value, range) or not value:
        return value
    if str(key).lower() == "seeds" and abs(value.step) == 1:
        return {"first": min(value[0], value[-1]), "count": abs(value[-1] - value[0]) + 1}
    if value[MAX_LISTED_SEEDS:]:
        raise InputError(f"{location(source)}: {quoted(str(key))} lists more than {MAX_LISTED_SEEDS:,} numbers.")
    return value


def _worded(name: str, parameters: dict[str, Any], sources: Mapping[tuple[int, int], AnswerSource]) -> dict[str, Arm]:
    """An arm in its first wording, and one more arm for each other wording."""
    arms = {name: Arm(parameters=parameters, source=sources[1, 1])}
    for (prompts, messages), answer_source in list(sources.items())[1:]:
        label = f"{name}, " * (name != DEFAULT_ARM) + f"wording {prompts}.{messages}"
        arms[label] = Arm(parameters=parameters, source=answer_source, wording=(name, prompts, messages))
    return arms


def _roster(file: SweepFile, folder: Path, source: str) -> ClassList | None:
    if file.roster is None:
        if file.ties is not None:
            raise InputError(f"{location(source)}: a list of ties needs a roster that names its students. Add one.")
        return None
    ties = None if file.ties is None else user_path(file.ties, folder)
    return read_class_list(user_path(file.roster, folder), ties)


def _named(values: Mapping[str, Any], source: str) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for key, given in dotted(values):
        value = plain(given)
        if value == {} and any(name.startswith(f"{key}.") for name in DECLARED):
            continue  # an empty section
        if key.lower() in SweepFile.model_fields:
            raise InputError(
                f"{location(source)}: {quoted(key)} is not a parameter. Move it above the first [section]."
            )
        name = choose(key, DECLARED, what="parameter", source=source)
        if name in named:
            raise InputError(f'{location(source)}: "{name}" is set twice. Keep one.')
        named[name] = value
    return named


def _checked(values: Mapping[str, Any], source: str) -> dict[str, Any]:
    parameters = validate(Parameters, nested(values), source=source)
    return dict(dotted(parameters.model_dump(exclude_unset=True)))


def _parameters(values: Mapping[str, Any], source: str) -> dict[str, Any]:
    return _checked(_named(values, source), source)


def _grid(axes: Mapping[str, Any], source: str) -> dict[str, list[Any]]:
    source, grid, points = f"{source}, [grid]", _named(axes, f"{source}, [grid]"), 1
    for name, values in grid.items():
        if not isinstance(values, list | tuple | range) or not values:
            raise InputError(f'{location(source)}: "{name}" must be a list of values in [brackets], with at least one.')
        points *= len(values)
    if points > MAX_GRID_POINTS:
        raise InputError(f"{location(source)}: the grid has {points:,} points, and the limit is {MAX_GRID_POINTS:,}.")
    for name, values in grid.items():
        grid[name] = [_checked({name: value}, source)[name] for value in values]
        if len(set(grid[name])) < len(values):
            raise InputError(f'{location(source)}: "{name}" lists a value twice. Keep one.')
    return grid


def _sample(file: SweepFile, source: str) -> Sampling | None:
    if file.sample is None:
        return None
    if file.grid:
        raise InputError(
            f"{location(source)}: a design has a [grid] or a [sample], not both. Use [arms] for one of them."
        )
    source = f"{source}, [sample.ranges]"
    ranges = {name: checked_range(name, ends, source) for name, ends in _named(file.sample.ranges, source).items()}
    if not ranges:
        raise InputError(f"{location(source)}: there is no range. Add one, such as threshold = [0.3, 0.7].")
    sample = file.sample.model_copy(update={"ranges": ranges})
    if sample.points > MAX_GRID_POINTS:
        raise InputError(
            f"{location(source)}: the sample has {sample.points:,} points, and the limit is {MAX_GRID_POINTS:,}. "
            'Lower "count".'
        )
    return sample


def checked_range(name: str, ends: Any, source: str) -> list[Any]:
    """The lowest and the highest value over which a parameter is varied."""
    if isinstance(DECLARED[name].default, bool | tuple):
        raise InputError(f'{location(source)}: "{name}" is not one number, so it has no range. Vary it in [arms].')
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        raise InputError(f'{location(source)}: "{name}" must be a range of two numbers, as in [low, high].')
    low, high = (_checked({name: end}, source)[name] for end in ends)
    if low >= high:
        raise InputError(f'{location(source)}: "{name}" runs from {low:g} to {high:g}. Put a lower number first.')
    return [low, high]


def _numbers(numbers: Range | list[int] | int, name: str, source: str) -> IntegerRanges:
    if isinstance(numbers, int):
        return IntegerRanges(((0, numbers),))
    if isinstance(numbers, Range):
        if numbers.first + numbers.count - 1 > MAX_SEED:
            raise InputError(f'{location(source)}: "{name}" runs past the largest seed, {MAX_SEED:,}.')
        return IntegerRanges(((numbers.first, numbers.count),))
    if len(set(numbers)) < len(numbers):
        raise InputError(
            f'{location(source)}: "{name}" lists a number twice, which would count one run twice. Keep one.'
        )
    return IntegerRanges.of(numbers)


def _conditions(names: list[str] | None, known: list[str], source: str) -> tuple[str, ...]:
    conditions = [choose(name, known, what="condition", source=source) for name in names or known]
    if len(set(conditions)) < len(conditions):
        raise InputError(f"{location(source)}: a condition is listed twice. Keep one.")
    return tuple(conditions)


def _tables(record: list[TableName], source: str) -> tuple[TableName, ...]:
    if "summary" in record:
        if set(record) != {"summary"}:
            raise InputError(f'{location(source)}: "summary" is kept instead of rows. List it alone in "record".')
        return ("summary",)
    return tuple(table for table in get_args(TableName) if table in ("runs", *record))
