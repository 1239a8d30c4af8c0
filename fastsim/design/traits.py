"""Students who differ: a sweep file's `[traits]` and `[variables]`, and each student's own values."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from fastsim.answers.prompts import Words
from fastsim.design.rosters import ClassList
from fastsim.files.validation import StrictModel
from fastsim.model.arrays import Array
from fastsim.model.draw_ids import named_draw, student_words
from fastsim.model.extension import Extension
from fastsim.model.parameters import InitialRange
from fastsim.model.schema import Level

Number = Annotated[float, Field(ge=-1e9, le=1e9, strict=True)]
Positive = Annotated[float, Field(gt=0, le=1e9, strict=True)]
_DECIMALS = 9
"""Of a drawn value. The digits past these may differ between versions of SciPy."""


class Trait(StrictModel):
    """A number that each student has for the whole term. A roster column of its name replaces the draws."""

    normal: tuple[Number, Positive] | None = None
    uniform: tuple[Number, Number] | None = None
    beta: tuple[Positive, Positive] | None = None
    chance: Level | None = None
    shifts: dict[str, Any] = {}
    """What each unit of the trait adds to the student's own value of these parameters."""

    @property
    def distributions(self) -> int:
        return sum(form is not None for form in (self.normal, self.uniform, self.beta, self.chance))

    @model_validator(mode="after")
    def _has_one_distribution(self) -> Self:
        if self.distributions > 1:
            raise ValueError('a trait has one of "normal", "uniform", "beta" and "chance"')
        return self

    def quantiles(self, u: Array) -> Array:
        from scipy import special

        if self.normal:
            values = self.normal[0] + self.normal[1] * special.ndtri(u)
        elif self.uniform:
            values = self.uniform[0] + (self.uniform[1] - self.uniform[0]) * u
        else:
            values = special.betaincinv(*self.beta, u) if self.beta else 1.0 * (u < (self.chance or 0))
        return np.asarray(np.round(values, _DECIMALS))


class OwnVariable(StrictModel):
    """A level from 0 to 1 that rules can set. A roster column of its name replaces the draws of day 0."""

    initial: InitialRange
    sentence: Words | None = None
    """What the evaluator is told of its delta. With none, it is not scored."""


def scored_sentences(variables: Mapping[str, OwnVariable]) -> dict[str, str]:
    return {name: variable.sentence for name, variable in variables.items() if variable.sentence}


def trait_values(name: str, trait: Trait | None, roster: ClassList | None, seeds: Array, students: int) -> Array:
    """[seed, student]. Each trait has its own counter stream, so adding one moves no other draw."""
    values = np.full((len(seeds), students), np.nan)
    if trait and trait.distributions:
        words = student_words(named_draw(f"trait {name}"), seeds, students)
        values = trait.quantiles(((words >> np.uint64(32)) + 0.5) * 2.0**-32)
    given = np.array(roster.columns.get(name, np.nan) if roster else np.nan, float)
    return np.where(np.isnan(given), values, given)


def own_values(
    extension: Extension, traits: Mapping[str, Trait], roster: ClassList | None, seeds: Array, students: int
) -> Array:
    """`Roster.own` for the classrooms of these seeds."""
    drawn = {name: trait_values(name, traits.get(name), roster, seeds, students) for name in extension.drawn}
    columns = list(drawn.values())
    for parameter in extension.own_parameters:
        added = np.zeros((len(seeds), students))
        for name in sorted(traits.keys() - extension.variables):
            added += traits[name].shifts.get(parameter, 0.0) * drawn[name]
        columns += [trait_values(parameter, None, roster, seeds, students), added]
    return np.stack(columns, axis=-1) if columns else np.empty((len(seeds), students, 0))
