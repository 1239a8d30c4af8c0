"""A result as the page holds it. Every label is read from the result's own design, and never from a control."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from fastsim.answers.sources import AnswerSource, ModelSource
from fastsim.app.sweep_export import changed_parameters, written_prompts
from fastsim.design.design import Design
from fastsim.design.mixes import described
from fastsim.results.result import Result, design_of, internals
from fastsim.results.tables import MOST_FAILED_PERCENT

MAIN_PARAMETERS = ("students", "days", "threshold", "isolation_threshold")


def written(value: Any) -> str:
    """A parameter's value, with every digit."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(written, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value).removesuffix(".0")


def wording(source: AnswerSource) -> list[str]:
    """What a source's models were told, and how often each was asked."""
    if not isinstance(source, ModelSource):
        return []
    pack = written_prompts(source.prompts)
    if isinstance(pack, str):
        prompts = f"{pack} prompts"
    else:
        whose = f"{pack['base']} prompts, edited: {', '.join(pack['styles'])}" if "base" in pack else "own prompts"
        prompts = f"{whose} ({source.prompts.digest()[:8]})"
    samples = "fresh" if source.samples == "fresh" else "/".join(map(str, source.samples.values()))
    return [prompts, f"samples {samples}", *["neutral labels"] * (source.labels == "neutral")]


@dataclass(frozen=True, eq=False)
class Shown:
    result: Result
    sweep: Mapping[str, Any] | None = None
    """What was run, if it was run from the controls."""
    origin: str = ""
    """Where it came from, if it was not."""

    @property
    def design(self) -> Design:
        return design_of(self.result)

    def settings(self) -> list[str]:
        """All that tells this result from the defaults, in short phrases."""
        design = self.design
        first, last = design.seeds.root[0][0], sum(design.seeds.root[-1]) - 1
        phrases = [f"seed {first}" if first == last else f"{len(design.seeds):,} classrooms, seeds {first} to {last}"]
        if len(design.realizations) > 1:
            phrases.append(f"{len(design.realizations):,} realizations")
        elif realization := design.realizations.root[0][0]:
            phrases.append(f"realization {realization}")
        values = {name: design.parameters[name] for name in MAIN_PARAMETERS} | changed_parameters(design.parameters)
        phrases += [
            f"{name} varies" if name in design.varied else f"{name} {written(values[name])}"
            for name in dict.fromkeys([*values, *design.varied])
        ]
        phrases += [f"{name}: {described(mix)}" for name, mix in design.mixes.items()]
        if design.roster:
            phrases.append("class from a roster")
        return [*phrases, f"{design.stream} stream", *self._source()]

    def _source(self) -> list[str]:
        first, *others = (arm.source for arm in self.design.arms.values())
        if any(source != first for source in others):
            return ["models or prompts vary by arm"]
        backend = (self.sweep or {}).get("backend")
        has_file = isinstance(backend, str) and backend.startswith(("table:", "recorded:"))
        return [*[str(backend)] * has_file, *wording(first)]

    def warnings(self) -> list[str]:
        if not self.design.model_sources:
            return []
        totals, warnings = internals(self.result).totals(), []
        if failed := totals["failed_consultations"]:
            cause = self.result.exchanges.filter(pl.col("failure").is_not_null())["failure"].first()
            warnings.append(
                f"{failed:,} of {totals['ai_consultations']:,} consultations failed, and changed nothing. "
                f"One cause: {cause!s}."
            )
        if invalid := totals["invalid_runs"]:
            warnings.append(
                f"In {invalid:,} run(s) over {MOST_FAILED_PERCENT}% of consultations failed. Those runs are not valid, "
                "and means over classrooms leave them out."
            )
        if substituted := totals["substituted_consultations"]:
            warnings.append(f"{substituted:,} consultations had no stored reply, and took the nearest stored one.")
        return warnings
