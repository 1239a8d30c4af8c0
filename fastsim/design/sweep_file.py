"""A sweep file, or the same as a Python mapping: what may be written, and the design that it means."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeAlias, get_args

from pydantic import Field

from fastsim.answers.prompts import read_wordings
from fastsim.design.checks import MAX_REALIZATIONS, MAX_SEED, check_cast, check_chances, check_size, check_students
from fastsim.design.design import DEFAULT_ARM, OF_A_MIX, Design, Stream, TableName
from fastsim.design.integer_ranges import IntegerRanges
from fastsim.design.mixes import BASELINE, MAX_MIXES, WrittenMix, parameters_of_mix, read_weights, with_values
from fastsim.design.parameter_values import Declared, Sampling, by_name, checked, checked_range
from fastsim.design.rosters import ClassList, read_class_list
from fastsim.design.rule import MAX_NAMES, Rules, check_student_name, read_rules, traits_read_by
from fastsim.design.source_config import SOURCE_KEYS, PathAsText, Samples, SourceResolver, SweepSourceConfig
from fastsim.design.ties import TieOptions
from fastsim.design.traits import OwnVariable, Trait, scored_sentences
from fastsim.errors import InputError, location, quoted
from fastsim.files.paths import user_path
from fastsim.files.rows import column_key
from fastsim.files.toml import read_toml
from fastsim.files.validation import StrictModel, check_format, choose, validate
from fastsim.model.extension import REPLY_NAMES, Rule
from fastsim.model.parameters import declared_with, of_one_student
from fastsim.model.schema import DELTA_FIELDS, RUN_COLUMNS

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


class ClassFiles(TieOptions):
    """The keys that give a class from files, for the whole design or for an arm."""

    roster: Annotated[str | None, PathAsText] = None
    roster_keep: list[str] | str = []
    ties: Annotated[str | None, PathAsText] = None


class SweepFile(ClassFiles, SweepSourceConfig):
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
    traits: dict[str, Trait] = Field(default={}, max_length=MAX_NAMES)
    variables: dict[str, OwnVariable] = Field(default={}, max_length=MAX_NAMES)


def read_design(
    sweep: SweepSource, *, source: str = "the design", rules: Rules = (), open_mixes: bool = False, **overrides: Any
) -> Design:
    """The design of a sweep file or mapping. `overrides` that are not None replace its model options.

    With `open_mixes`, it has every mix's parameters, and not only those of the mixes that it varies.
    """
    if isinstance(sweep, Mapping):
        data = {key: _unexpanded(key, value, source) for key, value in sweep.items()}
        resolver = SourceResolver(source, None)
    else:
        source = str(sweep)
        data, resolver = read_toml(user_path(sweep)), SourceResolver(source, user_path(sweep).parent)
    check_format(data, FORMAT, what="sweep file", source=source)
    own_rules = read_rules(rules)
    declared = declared_with(own_rules)
    if "rules" in data:
        raise InputError(f"{location(source)}: a design never runs code. Name each rule with --rule, or in `rules=`.")
    if strays := [key for key in data if key in declared]:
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
    written = [file.conditions, [mix.model_dump() for mix in file.mixes.values()]]
    resolver.named_styles = set(_words(written)) - set(_words(list(file.mixes)))
    base = resolver.overlay(resolver.overlay({}, file), asked, from_file=False)
    traits = _traits(file.traits, declared, own_rules, source)
    variables = _variables(file.variables, traits, own_rules, source)
    resolver.scored = list(scored_sentences(variables))
    numbers = [*of_one_student(declared), *traits, *variables, *traits_read_by(own_rules)]
    arms = resolver.arms(DEFAULT_ARM, base, samples, source, parameters={})
    styles = list(arms[DEFAULT_ARM].source.styles)
    weights = read_weights(file.mixes, styles, source)
    policies = [rule.name for rule in own_rules if rule.is_policy]
    if taken := [name for name in policies if name in (BASELINE, *styles, *weights)]:
        raise InputError(f"{location(source)}: the policy {taken[0]} has the name of another condition. Rename it.")
    conditions = _conditions(file.conditions, [BASELINE, *styles, *weights, *policies], source)
    of_mixes = {
        name: parameters_of_mix(name, mix, by_type=written.by_type is not None)
        for (name, mix), written in zip(weights.items(), file.mixes.values(), strict=True)
        if name in conditions
    }
    defaults = {name: field.default for name, field in declared.items()}
    declared = {**declared, **{name: OF_A_MIX for own in of_mixes.values() for name in own}}
    sample = _sample(file, declared, source)
    grid = sample.draw(f"{source}, [sample]") if sample else _grid(file.grid, declared, source)
    for name, keys in file.arms.items():
        where = f"{source}, arm {quoted(name)}"
        if name.lower() == DEFAULT_ARM or not name.isprintable() or not 0 < len(name) <= 64:
            raise InputError(
                f'{location(where)}: an arm needs a name of 1 to 64 printable characters other than "default".'
            )
        choice = validate(SweepSourceConfig, {k: v for k, v in keys.items() if k.lower() in SOURCE_KEYS}, source=where)
        files = {key: value for key, value in keys.items() if key.lower() in ClassFiles.model_fields}
        inherited = _inherited(validate(ClassFiles, files, source=where), file)
        own_class = _roster(inherited, resolver.folder, numbers, where)
        rest = {key: value for key, value in keys.items() if key.lower() not in SOURCE_KEYS and key not in files}
        changes = _size_of(own_class) | checked(_named(rest, declared, where), where)
        if both := [parameter for parameter in changes if parameter in grid]:
            varier = "[sample]" if sample else "the grid"
            raise InputError(f'{location(where)}: {varier} varies "{both[0]}" too. Set it in one of the two places.')
        added = resolver.arms(
            name, resolver.overlay(base, choice), samples, where, parameters=changes, roster=own_class
        )
        if added.keys() & arms.keys():
            raise InputError(f"{location(where)}: a wording or an evaluator of another arm has this name. Rename it.")
        if len(arms := arms | added) > MAX_ARMS + 1:
            raise InputError(
                f"{location(source)}: with wordings and evaluators there are more than {MAX_ARMS} arms. Keep fewer."
            )
    if unused := [quoted(name) for name in (*weights, *policies) if name not in conditions]:
        logging.getLogger("fastsim").warning(
            '%s: these policies or mixes are not run, since "conditions" leaves them out: %s.',
            location(source),
            ", ".join(unused),
        )
    for_arms = file.ties is None and any(key.lower() == "ties" for keys in file.arms.values() for key in keys)
    own_files = file.model_copy(update=dict.fromkeys(TieOptions.model_fields)) if for_arms else file
    roster = _roster(own_files, resolver.folder, numbers, source)
    model = checked(_named(file.model, declared, source), source)
    set_somewhere = {*model, *grid, *(name for arm in arms.values() for name in arm.parameters)}
    varied = {name: own for name, own in of_mixes.items() if open_mixes or own.keys() & set_somewhere}
    defaults |= {name: value for own in varied.values() for name, value in own.items()}
    design = Design(
        stream=file.stream,
        seeds=_numbers(file.seeds, "seeds", source),
        realizations=_numbers(file.realizations, "realizations", source),
        conditions=conditions,
        record=_tables(file.record, source),
        parameters=defaults | _size_of(roster) | model,
        grid=grid,
        parameter_sampling=sample,
        arms=arms,
        mixes={name: with_values(name, weights[name], {}, keep_unused=name in varied) for name in of_mixes},
        roster=roster,
        traits=traits,
        variables=variables,
        rules=own_rules,
        connections=resolver.connections,
    )
    check_size(design, source)
    check_chances(design, source)
    check_students(design, source)
    check_cast(design, source)
    _check_state_names(design, source)
    return design


def _check_state_names(design: Design, source: str) -> None:
    """A roster's column of that name would seem to give the state its first values."""
    states = {column_key(name): name for name in design.extension.state}
    for roster in filter(None, map(design.roster_of, design.arms)):
        if clash := next((states[key] for key in map(column_key, roster.labels) if key in states), None):
            raise InputError(
                f'{location(source)}: the roster has a column "{clash}", but a rule\'s state starts alike in everyone. '
                "To start from the column, declare it under [variables] and not as a state. Or rename one."
            )


def _unexpanded(key: str, value: Any, source: str) -> Any:
    """A `range` in a form that takes no memory."""
    if not isinstance(value, range) or not value:
        return value
    if str(key).lower() == "seeds" and abs(value.step) == 1:
        return {"first": min(value[0], value[-1]), "count": abs(value[-1] - value[0]) + 1}
    if value[MAX_LISTED_SEEDS:]:
        raise InputError(f"{location(source)}: {quoted(str(key))} lists more than {MAX_LISTED_SEEDS:,} numbers.")
    return value


def _words(value: object) -> Iterator[str]:
    """Every text among nested keys and values, as a style's name would be spelt."""
    if isinstance(value, str):
        yield value.strip().lower()
    elif isinstance(value, dict | list | tuple):
        for part in value.items() if isinstance(value, dict) else value:
            yield from _words(part)


def _size_of(roster: ClassList | None) -> dict[str, Any]:
    return {"students": len(roster.students)} if roster else {}


def _traits(written: Mapping[str, Trait], declared: Declared, rules: Sequence[Rule], source: str) -> dict[str, Trait]:
    traits, own = {}, {name: declared[name] for name in of_one_student(declared)}
    for name, trait in written.items():
        where = f"{source}, trait {quoted(name)}"
        check_student_name(name, location(where))
        if any(name in rule.state for rule in rules):
            raise InputError(f"{location(where)}: a rule has state of this name. Rename one.")
        shifts = by_name(trait.shifts, declared, where)
        for parameter, shift in shifts.items():
            if parameter not in own:
                raise InputError(f'{location(where)}: "{parameter}" is the whole class\'s, so no trait can shift it.')
            if not isinstance(shift, int | float) or not abs(shift) < 1e9:
                raise InputError(f'{location(where)}: the shift of "{parameter}" must be a number.')
        traits[name] = trait.model_copy(update={"shifts": {key: float(shift) for key, shift in shifts.items()}})
    return traits


def _variables(
    written: Mapping[str, OwnVariable], traits: Mapping[str, Trait], rules: Sequence[Rule], source: str
) -> dict[str, OwnVariable]:
    """By name, so that their order in the file changes no prompt."""
    taken = {*traits, *(name for rule in rules for name in rule.state), *RUN_COLUMNS, *REPLY_NAMES, "valid"}
    for name in written:
        check_student_name(name, where := location(f"{source}, variable {quoted(name)}"))
        if name in taken or f"{name}_delta" in DELTA_FIELDS:
            raise InputError(f"{where}: a trait, a rule's state or the model has this name. Choose another.")
    return dict(sorted(written.items()))


def _inherited(arm: ClassFiles, design: ClassFiles) -> ClassFiles:
    """An arm's ties are read as the design's are. An arm that only says how to read ties has the design's files."""
    given, keys = arm.model_fields_set, set(TieOptions.model_fields)
    if not given & {"ties", *keys}:
        return arm
    if "ties" not in given:
        keys |= {"ties"} if "roster" in given else {"ties", "roster", "roster_keep"}
    return arm.model_copy(update={key: getattr(design, key) for key in keys - given})


def _roster(files: ClassFiles, folder: Path | None, numbers: Sequence[str], source: str) -> ClassList | None:
    roster, ties = (None if path is None else user_path(path, folder or Path()) for path in (files.roster, files.ties))
    if ties is None and (strays := [key for key in TieOptions.model_fields if getattr(files, key) is not None]):
        raise InputError(f'{location(source)}: "{strays[0]}" says how to read a file of ties. Name one beside it.')
    keep = [files.roster_keep] if isinstance(files.roster_keep, str) else files.roster_keep
    if roster is None and keep:
        raise InputError(f'{location(source)}: "roster_keep" names columns of a roster. Name one beside it.')
    return read_class_list(roster, ties, numbers, files, keep) if roster or ties else None


def _named(values: Mapping[str, Any], declared: Declared, source: str) -> dict[str, Any]:
    for key in map(str, values):
        if key.lower() in SweepFile.model_fields and not any(name.startswith(f"{key}.") for name in declared):
            fix = (
                "An arm lists parameters directly." if key.lower() == "model" else "Move it above the first [section]."
            )
            if key in ClassFiles.model_fields:
                fix += ' To compare classes, give each an arm: [arms.b] roster = "b.csv".'
            raise InputError(f"{location(source)}: {quoted(key)} is not a parameter. {fix}")
    return by_name(values, declared, source)


def _grid(axes: Mapping[str, Any], declared: Declared, source: str) -> dict[str, list[Any]]:
    source, grid, points = f"{source}, [grid]", _named(axes, declared, f"{source}, [grid]"), 1
    for name, values in grid.items():
        if not isinstance(values, list | tuple | range) or not values:
            raise InputError(f'{location(source)}: "{name}" must be a list of values in [brackets], with at least one.')
        points *= len(values)
    if points > MAX_GRID_POINTS:
        raise InputError(f"{location(source)}: the grid has {points:,} points, and the limit is {MAX_GRID_POINTS:,}.")
    for name, values in grid.items():
        grid[name] = [checked({name: value}, source)[name] for value in values]
        if len(set(grid[name])) < len(values):
            raise InputError(f'{location(source)}: "{name}" lists a value twice. Keep one.')
    return grid


def _sample(file: SweepFile, declared: Declared, source: str) -> Sampling | None:
    if file.sample is None:
        return None
    if file.grid:
        raise InputError(
            f"{location(source)}: a design has a [grid] or a [sample], not both. Use [arms] for one of them."
        )
    source = f"{source}, [sample.ranges]"
    ranges = {
        name: checked_range(name, ends, source) for name, ends in _named(file.sample.ranges, declared, source).items()
    }
    if not ranges:
        raise InputError(f"{location(source)}: there is no range. Add one, such as threshold = [0.3, 0.7].")
    sample = file.sample.model_copy(update={"ranges": ranges})
    if sample.points > MAX_GRID_POINTS:
        raise InputError(
            f"{location(source)}: the sample has {sample.points:,} points, and the limit is {MAX_GRID_POINTS:,}. "
            'Lower "count".'
        )
    return sample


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
    conditions = []
    for name in names or known:
        try:
            conditions.append(choose(name, known, what="condition", source=source))
        except InputError as error:
            if name.strip().lower() in read_wordings("english")[1, 1].more_styles:
                raise InputError(
                    f"{location(source)}: only the English prompts have the style {quoted(name)}, and a table of "
                    "deltas, such as the surrogate, reads no prompts. Use --backend recorded, or a language model."
                ) from None
            raise InputError(f"{error} A policy of your own must be named with --rule.") from None
    if len(set(conditions)) < len(conditions):
        raise InputError(f"{location(source)}: a condition is listed twice. Keep one.")
    return tuple(conditions)


def _tables(record: list[TableName], source: str) -> tuple[TableName, ...]:
    if "summary" in record:
        if set(record) != {"summary"}:
            raise InputError(f'{location(source)}: "summary" is kept instead of rows. List it alone in "record".')
        return ("summary",)
    return tuple(table for table in get_args(TableName) if table in ("runs", *record))
