"""How far a result's findings rest on its parameters: which of them matter, and where a finding changes its sign."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from fastsim.analysis import Analysis
from fastsim.analysis.arguments import Source, chosen_arm, chosen_baseline, named, opened
from fastsim.analysis.differences import cells_of, keyed, simulated_rows
from fastsim.analysis.intervals import FEWEST_CLASSROOMS, perturbation, remarks, with_intervals
from fastsim.design.checks import check_chances
from fastsim.design.design import DEFAULT_ARM, Design
from fastsim.design.mixes import BASELINE, is_switch_day
from fastsim.design.parameter_values import checked_range
from fastsim.errors import NEEDS_SALIB, InputError
from fastsim.execution.resimulate import judged_outcomes, simulate_stored, within_budget
from fastsim.files.validation import choose
from fastsim.findings.blocks import Blocks, Text, table_of
from fastsim.findings.formatting import counted
from fastsim.model.arrays import Array
from fastsim.model.parameters import DECLARED
from fastsim.results.findings import classroom_margins, notes_on
from fastsim.results.result import Result, design_of, internals
from fastsim.results.storage import MemoryStorage
from fastsim.results.validity import left_out
from fastsim.stats.paired_tests import TOLERANCE
from fastsim.stats.rater_agreement import compare_raters

STEPS = 41
_TAIL = 0.001
"""A sign counts as clear at this one-sided level, since each finding is looked at in every step."""
_RESAMPLES, _LEAST_SHOWN = 200, 0.05
_INDICES = {"first": "S1", "total": "ST"}
_INDEX_COLUMNS = [name + suffix for name in _INDICES for suffix in ("", "_low", "_high")]
_TIPS = dict.fromkeys(("condition", "outcome", "sign_below"), str)
_ENDS = {"tips_at": float, "last_clear": float, "next_clear": float}


@dataclass(frozen=True, kw_only=True)
class Sensitivity(Analysis):
    """Which parameters a result's findings rest on. A table that the design cannot give is None."""

    indices: pl.DataFrame | None
    """Of a Sobol design: each parameter's `first` and `total` index for each finding, with 95% intervals."""
    correlations: pl.DataFrame | None
    """Of a Latin hypercube: Spearman's `rho` of each parameter with each finding."""
    tipping_points: pl.DataFrame | None
    """Where each finding changes its sign: `tips_at`, between the steps `last_clear` and `next_clear`."""
    scan: pl.DataFrame | None
    """Each finding's `difference`, 95% interval and clear `sign` at each `value` of the parameter."""

    def _findings(self, brief: bool) -> Blocks:
        finding = ("condition", "outcome", "of", "parameter")
        if self.indices is not None:
            large = self.indices.filter(pl.col("total") >= _LEAST_SHOWN)
            caption = "Sobol indices with 95% intervals: a parameter's share of the variance, alone (first) and in all."
            yield from table_of("sobol_indices", large, caption, *finding, *_INDEX_COLUMNS)
            hidden = len(self.indices) - len(large)
            yield Text(f"{hidden:,} rows with a total below {_LEAST_SHOWN}, or no variance, are not shown.")
        if self.correlations is not None:
            caption = "Rank correlation with each parameter over the points."
            yield from table_of("rank_correlations", self.correlations, caption, *finding, "rho")
        if self.tipping_points is None or self.scan is None or self.scan.is_empty():
            yield Text(f"Tipping points need a difference from {self.baseline}. Add a condition, or name a --baseline.")
            return
        steps, tips = self.scan, self.tipping_points.drop_nulls("tips_at")
        span = f"{steps['parameter'][0]} from {steps['value'][0]:g} to {steps['value'][-1]:g}"
        caption = f"Where a difference from {self.baseline} changes its sign, along {span}."
        yield from table_of("tipping_points", tips, caption, *_TIPS, *_ENDS)
        others = self.tipping_points.filter(pl.col("tips_at").is_null())["sign_below"]
        unclear = (others == "unclear").sum()
        yield Text(
            f"Along {span}, {len(others) - unclear} findings keep one sign, and {unclear} never have a clear one. "
            f"Signs are judged over {counted(max(steps['pairs']), 'classroom')}."
        )
        yield from remarks(steps)


def sensitivity(
    result: Source,
    *,
    parameter: str = "evaluator_scale",
    low: float | None = None,
    high: float | None = None,
    arm: str = DEFAULT_ARM,
    baseline: str = BASELINE,
) -> Sensitivity:
    """Find which parameters matter, and where along one of them each difference from the baseline changes its sign.

    The first needs a design with a `[sample]` table, and the second one with a baseline. It calls no model.

    Args:
        result: A result, or its folder.
        parameter: The parameter along which to look for changes of sign, by dotted name.
        low: Its least value. Default: 0 for `evaluator_scale`, and otherwise the design's least.
        high: Its greatest value. Default: 2 for `evaluator_scale`, and otherwise the design's greatest.
        arm: Which arm to use, if the design has several variants of its settings.
        baseline: The condition that the others are compared with. "none" is the class without AI.

    >>> import fastsim
    >>> result = fastsim.sweep({"seeds": {"count": 20}, "conditions": ["none", "affirming"]})
    >>> found = fastsim.sensitivity(result, parameter="threshold", low=0.3, high=0.7)
    >>> found.scan["value"].min(), found.scan["value"].max()
    (0.3, 0.7)
    """
    result = opened(result)
    design, arm = design_of(result), chosen_arm(result, arm)
    parameter = choose(parameter, design.declared, what="parameter", source="options")
    scanned = _scanned_design(result, arm, parameter, low, high)
    tips, steps, warnings = None, None, [*internals(result).warnings(), *notes_on(design)]
    if not (design.parameter_sampling and baseline == BASELINE and BASELINE not in design.conditions):
        steps, counts = _scan(result, scanned, arm, chosen_baseline(result, baseline))
        tips, steps = (keyed(table, parameter=parameter) for table in (_tipping_points(steps), steps))
        warnings += [f"In the scan: {text}" for text in left_out(counts)]
        warnings += [
            f"The scan holds {name} at {design.parameters[name]}, its value in [model], which is not in the grid."
            for name, values in design.grid.items()
            if not design.parameter_sampling and name != parameter and design.parameters[name] not in values
        ]
    return Sensitivity(
        indices=stored_indices(result),
        correlations=rank_correlations(result),
        tipping_points=tips,
        scan=steps,
        sources=result.sources,
        warnings=warnings,
        baseline=baseline,
    )


def _outputs(result: Result) -> Iterator[tuple[dict[str, Any], Array]]:
    """Each finding's value at each point: a style's difference from `none` if there is that, or else its mean."""
    paired = BASELINE in design_of(result).conditions
    rows = result.summary.filter(pl.col("outcome").is_in(judged_outcomes(design_of(result))))
    for (arm, condition, outcome), points in rows.partition_by("arm", "condition", "outcome", as_dict=True).items():
        of = "difference" if paired and condition != BASELINE else "mean"
        yield {"arm": arm, "condition": condition, "outcome": outcome, "of": of}, points[of].to_numpy()


def stored_indices(result: Result) -> pl.DataFrame | None:
    """The `sobol_indices` of each finding, or None without a Sobol design."""
    design = design_of(result)
    if design.parameter_sampling is None or design.parameter_sampling.method != "sobol":
        return None
    return pl.concat(keyed(sobol_indices(values, list(design.grid)), **keys) for keys, values in _outputs(result))


def sobol_indices(outputs: ArrayLike, parameters: Sequence[str]) -> pl.DataFrame:
    """Each `parameter`'s `first` and `total` index, with the `_low` and `_high` of their 95% bootstrap intervals.

    `outputs` has one value for each point of `SALib.sample.sobol.sample`, in its order. A base sample with a NaN among
    its points is left out, and `base_samples` counts the others. The indices are null if the outcome does not vary.
    Estimates are not clipped to [0, 1].
    """
    samples = np.asarray(outputs, dtype=np.float64).reshape(-1, len(parameters) + 2)
    samples = samples[np.isfinite(samples).all(axis=1)]
    table = pl.DataFrame({"parameter": list(parameters), "base_samples": len(samples)})
    # The variance is estimated from each base sample's first and last point.
    if len(samples) < 2 or np.ptp(samples[:, [0, -1]]) <= TOLERANCE:
        return table.with_columns(pl.lit(None, pl.Float64).alias(name) for name in _INDEX_COLUMNS)
    try:
        from SALib.analyze import sobol
    except ImportError:
        raise InputError(NEEDS_SALIB) from None
    problem = {"num_vars": len(parameters), "names": list(parameters)}
    # SALib takes a seed of 0 for none, and then draws from numpy's global generator.
    found = sobol.analyze(problem, samples.ravel(), calc_second_order=False, num_resamples=_RESAMPLES, seed=1)
    columns = [found[key] + side * found[f"{key}_conf"] for key in _INDICES.values() for side in (0, -1, 1)]
    return table.with_columns(pl.Series(name, values) for name, values in zip(_INDEX_COLUMNS, columns, strict=True))


def rank_correlations(result: Result) -> pl.DataFrame | None:
    """Spearman's rho of each parameter with each finding over a Latin hypercube's points, or None without one."""
    design = design_of(result)
    if design.parameter_sampling is None or design.parameter_sampling.method != "latin":
        return None
    rows = [
        {**finding, "parameter": name, "points": found.items, "rho": found.rho}
        for finding, outputs in _outputs(result)
        for name, values in design.grid.items()
        for found in [compare_raters(np.array(values), outputs)]
    ]
    return pl.DataFrame(rows, schema_overrides={"rho": pl.Float64})


def _scanned_design(result: Result, arm: str, parameter: str, low: float | None, high: float | None) -> Design:
    """The result's design along one parameter, with those that it varied back at the values of its `[model]`."""
    design = design_of(result)
    if parameter == "students":
        raise InputError('A class of another size has other messages. Vary "students" in a [grid] instead.')
    if isinstance(design.parameters[parameter], bool | tuple | list):
        raise InputError(f'"{parameter}" is not one number, so it has no tipping point. Vary it in [arms] instead.')
    known = design.parameter_sampling.ranges.get(parameter) if design.parameter_sampling else design.grid.get(parameter)
    usual = (0, 2) if parameter == "evaluator_scale" else (min(known), max(known)) if known else (None, None)
    ends: list[Any] = [usual[0] if low is None else low, usual[1] if high is None else high]
    if None in ends:
        raise InputError(f'{named(result)}: this design has no range for "{parameter}". Give a low and a high value.')
    whole = is_switch_day(parameter) or (parameter in DECLARED and type(DECLARED[parameter].default) is int)
    if whole:
        ends = [int(end) if float(end).is_integer() else end for end in ends]
    least, most = checked_range(parameter, ends, "options")
    steps = np.linspace(least, most, STEPS)
    values = np.unique(steps.round().astype(int) if whole else steps.round(12))
    scanned = design.changed(grid={parameter: values.tolist()}, parameter_sampling=None)
    check_chances(scanned.changed(arms={arm: design.arms[arm]}), "options")
    return scanned


def _scan(result: Result, design: Design, arm: str, baseline: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The steps, in which `sign` is 0 unless it is clear, and the counts of their runs."""
    (values,), cells = design.grid.values(), cells_of(design, arm)
    simulator = simulate_stored(result, within_budget(design, len(values)))
    simulated = simulator.outcomes(cells)
    rows = simulated_rows(design, cells, simulated, baseline, judged_outcomes(design))
    scanned = Result(MemoryStorage(design), answer_index=simulator.answer_index)  # its class may have another size
    way = perturbation(scanned, design.arms[arm].source)
    some = within_budget(design, len(values) * max(1, way.repeats), least=FEWEST_CLASSROOMS)
    repeats = way.replicates(scanned, some, cells, design.conditions.index(baseline)).values()
    noises = {at: repeat.noise(max(1, rows["pairs"][at])) for at, repeat in enumerate(repeats)}
    rows = with_intervals(rows.with_columns(way.method.columns()), noises)
    size = pl.col("difference").abs() - TOLERANCE
    clear = (size > classroom_margins(rows, 1 - _TAIL)) & (size > pl.col("high") - pl.col("difference"))
    steps = rows.select(
        pl.Series("value", values, pl.Float64).gather(rows["point"]),
        *("condition", "outcome", "pairs", "difference"),
        pl.when(clear).then(pl.col("difference").sign()).otherwise(0).cast(pl.Int64).alias("sign"),
        *("substituted", "invalid_runs", "low", "high", "coverage", "method"),
    )
    return steps, simulated.counts


def _tipping_points(scanned: pl.DataFrame) -> pl.DataFrame:
    """A row for each change of a finding's sign, or one with no `tips_at` if it has none.

    It lies between the steps `last_clear` and `next_clear`. `sign_below` is the sign before it, or else throughout.
    """
    rows = [
        (*finding, *tip)
        for finding, steps in scanned.partition_by("condition", "outcome", as_dict=True).items()
        for tip in _tips(*(steps[name].to_numpy() for name in ("value", "difference", "sign")))
    ]
    return pl.DataFrame(rows, _TIPS | _ENDS, orient="row")


def _tips(values: Array, means: Array, signs: Array) -> Iterator[tuple[Any, ...]]:
    words, clear = {1: "higher", -1: "lower"}, np.flatnonzero(signs)
    flips = [(below, above) for below, above in pairwise(clear) if signs[below] != signs[above]]
    for below, above in flips:
        between = [at for at in range(below, above + 1) if np.isfinite(means[at])]
        zeros = [
            values[a] + (values[b] - values[a]) * means[a] / (means[a] - means[b])
            for a, b in pairwise(between)
            if (means[a] > 0) != (means[b] > 0)
        ]
        yield words[signs[below]], float(np.median(zeros)), values[below], values[above]
    if not flips:
        yield words[signs[clear[0]]] if len(clear) else "unclear", None, None, None
