"""A design: everything that decides a sweep's rows, and nothing else."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo

from fastsim.answers.index import AnswerIndex
from fastsim.answers.sample_plan import EVEN_SAMPLES, StoredSamples
from fastsim.answers.sources import AnswerSource, ModelKey, ModelSource, describe, plan_of
from fastsim.design.integer_ranges import IntegerRanges
from fastsim.design.mixes import BASELINE, PREFIX, Mix, Share, share_rows, with_values
from fastsim.design.parameter_values import Declared, Sampling
from fastsim.design.rosters import ClassList, unlabelled
from fastsim.design.traits import OwnVariable, Trait, own_values, scored_sentences
from fastsim.errors import InputError, quoted
from fastsim.model.arrays import (
    FIRST_MIX,
    FIRST_POLICY,
    NO_COUNSELOR,
    NO_ROSTER,
    SHARE,
    Array,
    Roster,
    column,
    pack_column,
    pack_point,
)
from fastsim.model.extension import Extension, Rule
from fastsim.model.parameters import DAYS_OFF, declared_with
from fastsim.model.schema import ACCESS_COLUMNS, MESSAGE_TYPES, RULES_VERSION, RUN_COLUMNS, STUDY_OUTCOMES, columns_off
from fastsim.model.seating import seating

DEFAULT_ARM = "default"
MAX_MIX_VARIANTS = 200_000
OF_A_MIX = FieldInfo(default=None, description="A weight or a switch day of a mix.")
TableName = Literal["runs", "days", "students", "ties", "events", "consultations", "summary"]
Stream = Literal["counter", "paper"]
_STORED = ConfigDict(frozen=True, extra="forbid", validate_by_name=True, serialize_by_alias=True)
"""An alias is the key that result folders hold."""


class Arm(BaseModel):
    model_config = _STORED

    parameters: dict[str, Any]
    """What the arm changes, by dotted name."""
    source: Annotated[AnswerSource, Field(discriminator="kind", alias="voice")]
    wording: tuple[str, int, int] | None = None
    """If it rewords another arm: that arm, and which prompts and which messages it has, from 1."""
    roster: ClassList | None = None
    """If it has a class of its own."""
    rescores: str | None = Field(default=None, exclude_if=lambda arm: arm is None)
    """If a further evaluator added it: the arm whose replies it scores."""


class Design(BaseModel):
    """Every seed, in every realization, under every condition, in every cell. A cell is an arm at a grid point."""

    model_config = _STORED

    rules_version: int = RULES_VERSION
    stream: Stream
    seeds: IntegerRanges
    realizations: IntegerRanges
    conditions: tuple[str, ...]
    record: tuple[TableName, ...]
    """The tables to keep. `runs`, or else `summary`, comes first."""
    parameters: Annotated[dict[str, Any], Field(alias="model")]
    """Every parameter, by dotted name."""
    grid: dict[str, list[Any]]
    parameter_sampling: Annotated[Sampling | None, Field(alias="sample")] = None
    """If set, `grid` holds the drawn values, and point k takes the k-th of each instead of every combination."""
    arms: dict[str, Arm]
    mixes: dict[str, Mix] = {}
    """The conditions that are neither a style nor `none`."""
    roster: ClassList | None = None
    traits: dict[str, Trait] = {}
    variables: dict[str, OwnVariable] = Field(default={}, exclude_if=lambda variables: not variables)
    rules: tuple[Rule, ...] = ()
    """Those of a design that was read from a folder are only a record: see `check_runnable`."""
    connections: dict[ModelKey, Any] = Field(default={}, exclude=True, repr=False)
    """The `BackendSettings` of each model. They are never stored, so a design read from a folder can call nobody."""

    def changed(self, **fields: Any) -> "Design":
        """A design with other values of these fields. Unlike `model_copy`, it carries no cached property over."""
        return Design(**{name: getattr(self, name) for name in Design.model_fields} | fields)

    def in_first_wording(self) -> "Design":
        return self.changed(arms={name: arm for name, arm in self.arms.items() if arm.wording is None})

    def without_labels(self) -> "Design":
        """With only those columns of its rosters that change a run."""
        arms = {name: arm.model_copy(update={"roster": unlabelled(arm.roster)}) for name, arm in self.arms.items()}
        return self.changed(roster=unlabelled(self.roster), arms=arms)

    @property
    def labels(self) -> dict[str, Mapping[str, Any]]:
        """By arm, the columns of its roster that change no run."""
        return {arm: roster.labels for arm in self.arms if (roster := self.roster_of(arm))}

    def with_labels_of(self, stored: "Design") -> "Design":
        """With also those labels that a folder holds, so that resuming it loses none."""

        def joined(own: ClassList | None, theirs: ClassList | None) -> ClassList | None:
            return own.model_copy(update={"labels": theirs.labels | own.labels}) if own and theirs else own

        arms = {
            name: arm.model_copy(update={"roster": joined(arm.roster, stored.arms.get(name, arm).roster)})
            for name, arm in self.arms.items()
        }
        return self.changed(roster=joined(self.roster, stored.roster), arms=arms)

    def with_samples(self, samples: StoredSamples) -> "Design":
        """With these in place of every plan of samples. Numbers that the user named stay."""
        sources = {name: arm.source for name, arm in self.arms.items() if plan_of(arm.source)}
        copies = {id(source): source.model_copy(update={"samples": samples}) for source in sources.values()}
        arms = {name: self.arms[name].model_copy(update={"source": copies[id(own)]}) for name, own in sources.items()}
        return self.changed(arms=self.arms | arms)

    def with_samples_of(self, stored: "Design") -> "Design":
        """Other samples would give other rows. So where the user named none, a folder goes on with its own."""
        for source in (arm.source for arm in stored.arms.values()):
            if isinstance(source, ModelSource) and (plan_of(source) or source.samples == EVEN_SAMPLES):
                return self.with_samples(source.samples)
        return self

    def with_rules(self, given: Sequence[Rule], source: str) -> "Design":
        """A stored design with the user's own copies of its rules, which must not have changed."""
        stored = {rule.name: rule for rule in self.rules}
        for rule in given:
            if rule.name not in stored:
                raise InputError(f"{source}: these results were not made with a rule {rule.name}. Leave it out.")
            if rule.model_dump() != stored[rule.name].model_dump():
                raise InputError(
                    f"{source}: the rule {rule.name} has changed since these results were made. "
                    "manifest.json has it as it was."
                )
            stored[rule.name] = rule
        return self.changed(rules=tuple(stored.values()))

    def check_runnable(self, source: str) -> None:
        """Code from a folder is never run. A rule that has `lines` came from the user's own function."""
        if lacking := [rule.name for rule in self.rules if not rule.lines]:
            flags = " ".join(f"--rule MODULE:{name}" for name in lacking)
            raise InputError(
                f"{source}: this must simulate again, and code from a folder is never run. Name the rules that made "
                f"it: {flags}. In Python: fastsim.load(DIR, rules=[{', '.join(lacking)}])."
            )

    @cached_property
    def declared(self) -> Declared:
        """A mix's parameters are among them only if the design names one of those."""
        return {**declared_with(self.rules), **{name: OF_A_MIX for name in self.parameters if name.startswith(PREFIX)}}

    def roster_of(self, arm: str) -> ClassList | None:
        return self.arms[arm].roster or self.roster

    @cached_property
    def extension(self) -> Extension:
        named = {name for arm in self.arms if (roster := self.roster_of(arm)) for name in roster.columns}
        named.update(self.traits, *(trait.shifts for trait in self.traits.values()))
        own = tuple(name for name in self.declared if name in named)
        asks_for_style = any(rule.styles and not rule.is_policy for rule in self.rules)
        return Extension(
            self.rules,
            traits=tuple(sorted(named.difference(own, self.variables))),
            own_parameters=own,
            numba_digits=bool(self.rules) and self.rules_version == 1,
            variables=tuple(self.variables),
            scored=tuple(scored_sentences(self.variables)),
            styles=tuple(self.style_names) * asks_for_style,
            days_off=any(map(self.largest, DAYS_OFF)),
        )

    @property
    def policies(self) -> dict[str, Rule]:
        """Each is a condition, if `conditions` names it."""
        return {rule.name: rule for rule in self.rules if rule.is_policy}

    def classrooms(self, arm: str, seeds: Array, students: int) -> Roster:
        """What is given of the students, for runs with these seeds."""
        given, roster = self._rosters[arm], self.roster_of(arm)
        if not (roster or self.extension.drawn + self.extension.own_parameters):
            return given
        seeds, places = np.unique(seeds, return_inverse=True)
        traits = self.traits | {name: Trait(uniform=variable.initial) for name, variable in self.variables.items()}
        given = given._replace(own=own_values(self.extension, traits, roster, seeds, students), classrooms=places)
        return given._replace(seated=seating(seeds, students)) if roster and self.seats_at_random else given

    @property
    def seats_at_random(self) -> bool:
        """Whether each seed seats a class from files in an order of its own. The `paper` stream has the study's."""
        return self.rules_version > 1 and self.stream == "counter"

    @property
    def points(self) -> int:
        return self.parameter_sampling.points if self.parameter_sampling else math.prod(map(len, self.grid.values()))

    @property
    def cells(self) -> int:
        return len(self.arms) * self.points

    @property
    def runs(self) -> int:
        return len(self.seeds) * len(self.realizations) * len(self.conditions) * self.cells

    @property
    def varied(self) -> list[str]:
        """The parameters that get a column: the grid's, then those that arms change."""
        changed = {name for arm in self.arms.values() for name in arm.parameters}
        return [*self.grid, *(name for name in self.declared if name in changed)]

    @property
    def model_sources(self) -> list[ModelSource]:
        """The sources with language models that some run consults."""
        return [source for source, _ in self.styles if isinstance(source, ModelSource)]

    @property
    def has_fresh_samples(self) -> bool:
        return any(source.samples == "fresh" for source in self.model_sources)

    @property
    def is_paired(self) -> bool:
        """Whether it has the class with no AI, and another condition to compare with that."""
        return BASELINE in self.conditions and len(self.conditions) > 1

    @property
    def sources(self) -> list[str]:
        """Where the consultations' numbers come from, and where that differs between arms, in which."""
        arms: dict[str, list[str]] = {}
        for name, arm in self.arms.items():
            arms.setdefault(describe(arm.source), []).append(name)
        if len(arms) == 1:
            return list(arms)
        return [
            f"Arm {quoted(first)}{f' and {len(others):,} more' * bool(others)}: {text}"
            for text, (first, *others) in arms.items()
        ]

    def values_of(self, arm: str, name: str) -> list[Any]:
        """The values that a parameter takes in an arm."""
        return self.grid.get(name) or [self.arms[arm].parameters.get(name, self.parameters[name])]

    def largest(self, name: str) -> Any:
        return max(max(self.values_of(arm, name)) for arm in self.arms)

    def mix_of(self, condition: str) -> Mix:
        """Any condition as a mix. A policy's styles have equal shares, since only its runs tell how it uses them."""
        if policy := self.policies.get(condition):
            styles = policy.styles
            return tuple(Share(1, kind, style, 1 / len(styles)) for kind in MESSAGE_TYPES for style in styles)
        return self.mixes.get(condition) or tuple(Share(1, kind, condition, 1.0) for kind in MESSAGE_TYPES)

    @cached_property
    def style_names(self) -> list[str]:
        """The styles that some condition consults."""
        names = dict.fromkeys(share.style for condition in self.conditions for share in self.mix_of(condition))
        return [name for name in names if name != BASELINE]

    @cached_property
    def styles(self) -> list[tuple[AnswerSource, str]]:
        """The styles of the answer table. Arms with the same source share theirs."""
        return [(source, style) for source in self._answer_sources for style in self.style_names]

    @cached_property
    def _answer_sources(self) -> list[AnswerSource]:
        answer_sources = [arm.source for arm in self.arms.values()]
        return [source for at, source in enumerate(answer_sources) if source not in answer_sources[:at]]

    @cached_property
    def _first_styles(self) -> dict[str, int]:
        return {name: self._answer_sources.index(arm.source) * len(self.style_names) for name, arm in self.arms.items()}

    def style_number(self, arm: str, style: str) -> int:
        """A style's place in `styles`."""
        return NO_COUNSELOR if style == BASELINE else self._first_styles[arm] + self.style_names.index(style)

    def mix_at(self, name: str, values: Mapping[str, Any]) -> Mix:
        """A mix under these parameters. One that has none keeps its shares to the last bit."""
        has_some = any(parameter.startswith(f"{PREFIX}{name}.") for parameter in self.parameters)
        return with_values(name, self.mixes[name], values) if has_some else self.mix_of(name)

    @cached_property
    def _mix_table(self) -> tuple[Array, dict[int, tuple[Array, Array]]]:
        """The answer table's `shares`. And by condition: each point's variant, and its `style` by arm and variant."""
        rows, count, lookups = [np.empty(0, SHARE)], 0, {}
        headings = {rule.name: (1, FIRST_POLICY - k, 1.0, NO_COUNSELOR) for k, rule in enumerate(self.rules)}
        for name in (name for name in (*self.mixes, *self.policies) if name in self.conditions):
            heading = np.array([] if name in self.mixes else [headings[name]], SHARE)
            axes = [axis for axis in self.grid if axis.startswith(f"{PREFIX}{name}.")]
            values = np.array([self.values_at(axis, np.arange(self.points)) for axis in axes]).T
            distinct, variant = np.unique(values if axes else np.zeros((1, 1)), axis=0, return_inverse=True)
            styles = np.empty((len(self.arms), len(distinct)), np.int64)
            if axes and styles.size > MAX_MIX_VARIANTS:
                raise InputError(f"The mix {name} has over {MAX_MIX_VARIANTS:,} variants in all arms. Vary it less.")
            for at, (arm, own) in enumerate(self.arms.items()):
                fixed, number_of = self.parameters | own.parameters, partial(self.style_number, arm)
                for number, each in enumerate(distinct.tolist()):
                    mix = self.mix_at(name, fixed | dict(zip(axes, each, strict=False)))
                    rows.append(np.concatenate([heading, share_rows(mix, number_of)], dtype=SHARE))
                    styles[at, number], count = FIRST_MIX - count, count + len(rows[-1])
            lookups[self.conditions.index(name)] = np.broadcast_to(variant, self.points), styles
        return np.concatenate(rows, dtype=SHARE), lookups

    @property
    def shares(self) -> Array:
        """The rows (SHARE) of every mix and policy, in every arm and variant."""
        return self._mix_table[0]

    @cached_property
    def _plain_styles(self) -> Array:
        names = [BASELINE if name in self.mixes or name in self.policies else name for name in self.conditions]
        return np.array([[self.style_number(arm, name) for name in names] for arm in self.arms])

    def style_numbers(self, cells: Array, conditions: Array) -> Array:
        """The `style` for the kernel of each run, given its cell and the number of its condition."""
        arms = cells // self.points
        styles: Array = self._plain_styles[arms, conditions]
        for condition, (variant, by_arm) in self._mix_table[1].items():
            own = np.flatnonzero(conditions == condition)
            styles[own] = by_arm[arms[own], variant[cells[own] % self.points]]
        return styles

    def new_answer_index(self, stand_ins: list[tuple[AnswerSource, str]] | None = None) -> AnswerIndex:
        scored = scored_sentences(self.variables)
        return AnswerIndex(stand_ins or self.styles, self.largest("students"), [self.shares], scored)

    @cached_property
    def _rosters(self) -> dict[str, Roster]:
        shared = self.roster.arrays() if self.roster else NO_ROSTER
        return {name: arm.roster.arrays() if arm.roster else shared for name, arm in self.arms.items()}

    @property
    def given(self) -> Roster:
        """The first arm's values for day 0."""
        return next(iter(self._rosters.values()))

    @cached_property
    def unused_columns(self) -> frozenset[str]:
        """The columns of the options that are off in every run. Tables leave them out."""
        own = self.extension.own_parameters
        everyone = "access.share" not in own and all(min(self.values_of(arm, "access.share")) == 1 for arm in self.arms)
        off = columns_off(lambda name: name not in own and not any(np.any(self.values_of(a, name)) for a in self.arms))
        off.update(self.extension.state_columns * (self.rules_version == 1))
        return frozenset([*((*ACCESS_COLUMNS, "access") if everyone else ()), *off])

    @property
    def run_columns(self) -> list[str]:
        """The rows of the kernel's output for a run, whether or not the tables keep them."""
        return [*RUN_COLUMNS, *self.extension.outcomes]

    @cached_property
    def own_outcomes(self) -> list[str]:
        """The counts, variables and states that users declare. A summary of rules version 1 holds none of them."""
        if self.rules_version == 1 and self.record == ("summary",):
            return []
        return [name for name in self.extension.outcomes if name not in self.unused_columns]

    @property
    def shown_outcomes(self) -> list[str]:
        """Those of every table and figure that has no room for all."""
        return [*STUDY_OUTCOMES, *self.own_outcomes]

    @cached_property
    def _arm_points(self) -> Array:
        arms = (self.parameters | arm.parameters for arm in self.arms.values())
        points = [pack_point({name: v for name, v in own.items() if not name.startswith(PREFIX)}) for own in arms]
        return np.concatenate(points, dtype=points[0].dtype)

    @cached_property
    def _axes(self) -> dict[str, Array]:
        return {name: pack_column(name, values) for name, values in self.grid.items()}

    def points_of(self, cells: Array) -> Array:
        """The parameters (POINT) of these cells. Cells count through the arms, then the grid, its last axis fastest."""
        points: Array = self._arm_points[cells // self.points]
        for name in self.grid:
            if not name.startswith(PREFIX):
                column(points, name)[...] = self.values_at(name, cells)
        return points

    def values_at(self, name: str, cells: Array) -> Array:
        """One parameter in these cells."""
        if name not in self.grid:
            by_arm: Array = pack_column(name, [self.values_of(arm, name)[0] for arm in self.arms])[cells // self.points]
            return by_arm
        later = [] if self.parameter_sampling else list(self.grid.values())[list(self.grid).index(name) + 1 :]
        values: Array = self._axes[name][cells // math.prod(map(len, later)) % len(self.grid[name])]
        return values

    def differences(self, stored: "Design") -> Iterator[str]:
        """Why this design is not the stored one, with or without more seeds, realizations, conditions and arms."""
        for name in ("seeds", "realizations"):
            if len((held := getattr(stored, name)).without(getattr(self, name))):
                yield f"the folder has {name} that this design lacks, among its {len(held):,}"
        for name in ("conditions", "arms"):
            if lacking := [item for item in getattr(stored, name) if item not in getattr(self, name)]:
                yield f"the folder also has the {name} {', '.join(lacking)}"
        if list(self.grid) != list(stored.grid):
            yield "the grid has other axes, or has them in another order"
        apart = {"seeds", "realizations", "conditions", "rules"}
        new, old = (design.without_labels().model_dump(mode="json", exclude=apart) for design in (self, stored))
        ours, theirs = ([rule.name for rule in design.rules] for design in (self, stored))
        if ours != theirs:
            yield f"its rules are {', '.join(theirs) or 'none'}, and --rule gives {', '.join(ours) or 'none'}"
            return
        for own, other in zip(self.rules, stored.rules, strict=True):
            if own.model_dump() != other.model_dump():
                yield f"the rule {own.name} has changed"
        new["arms"] = {name: arm for name, arm in new["arms"].items() if name in old["arms"]}
        for name in list(new["arms"]):
            if cause := _other_source(stored.arms[name].source, self.arms[name].source):
                yield f"the arm {name} {cause}"
                del old["arms"][name]["voice"], new["arms"][name]["voice"]
        new["mixes"] = {name: mix for name, mix in new["mixes"].items() if name in stored.conditions}
        yield from _changes(old, new, ())


def _other_source(stored: AnswerSource, own: AnswerSource) -> str | None:
    """The usual causes, in words that users know."""

    def specs(source: AnswerSource) -> str:
        if not isinstance(source, ModelSource):
            return source.kind
        return " with ".join(dict.fromkeys(model["spec"] for model in (source.counselor, source.evaluator) if model))

    if specs(stored) != specs(own):
        return f"is voiced by {specs(stored)} there and by {specs(own)} here"
    if isinstance(stored, ModelSource) and isinstance(own, ModelSource) and stored.kept != own.kept:
        return "re-scores other replies there: their folder is another, or has grown since"
    return None


def _changes(old: Any, new: Any, keys: tuple[str, ...]) -> Iterator[str]:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in {**old, **new}:
            yield from _changes(old.get(key), new.get(key), (*keys, key))
    elif old != new:
        there, here = (f"{'unset' if value is None else value!s:.60}" for value in (old, new))
        yield f"{'.'.join(keys)} is {there} there and {here} here"
