"""How much of a finding is the wording of its prompts and messages."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from fastsim.analysis.arguments import Source, chosen_baseline, named, opened
from fastsim.analysis.differences import by_classroom, cell_columns
from fastsim.analysis.intervals import Replicates, assess, invalid_runs
from fastsim.answers.sources import ModelSource
from fastsim.design.design import Design
from fastsim.design.mixes import BASELINE
from fastsim.errors import InputError
from fastsim.findings.blocks import Blocks, Text, table_of
from fastsim.findings.formatting import same_sign_out_of
from fastsim.model.arrays import Array
from fastsim.results.result import design_of
from fastsim.results.validity import NO_FIGURE

EXPLANATION = (
    "Each difference was measured once for each wording of its prompts and messages. The noise SD is the spread that "
    "classrooms and stored answers alone would give, and the wording SD is what is left. "
    "The wording share is 0 if the style decides a difference, and 1 if its wording does. "
    "With one sample or one classroom, noise and wording cannot be told apart."
)
_FIGURES = {"wordings": int, "difference": float, "least": float, "most": float, "same_sign": int}
_SPREADS = dict.fromkeys(("sd", "noise_sd", "wording_sd", "wording_share", "prompt_sd", "message_sd"), float)


def has_wordings(design: Design) -> bool:
    return any(arm.wording for arm in design.arms.values())


def wording(result: Source, *, baseline: str = BASELINE) -> pl.DataFrame:
    """For each arm, point, condition and outcome: how its difference from the baseline varies over the wordings.

    `difference` is their mean and `sd` their spread. `noise_sd` is the spread that classrooms and stored answers
    alone would give, and `wording_sd` what is left. `wording_share` is the part of the mean squared difference that is
    wording. `prompt_sd` and `message_sd` are the spreads, noise included, of the means by prompt and by message. With
    one sample of each message, or one classroom, the noise is unknown and the three that rest on it are null. All are
    null where `intervals` has no figure for one of the wordings. `invalid_runs` counts those of all wordings.

    Args:
        result: A result, or its folder, in whose prompts a style or a message has a list of wordings.
        baseline: The condition that the others are compared with. "none" is the class without AI.

    >>> import fastsim
    >>> prompts = {"base": "english", "styles": {"affirming": ["Praise the student.", "Take the student's side."]}}
    >>> design = {"seeds": {"count": 5}, "conditions": ["none", "affirming"], "prompts": prompts, "samples": 2}
    >>> result = fastsim.sweep(design, backend="mock", cache_dir="cache")
    >>> fastsim.wording(result).filter(outcome="stress")["wordings"].item()
    2
    """
    result = opened(result)
    design = design_of(result)
    if not has_wordings(design):
        raise InputError(
            f"{named(result)}: every prompt and message has one wording. Give some a list of several, and sweep again."
        )
    baseline = chosen_baseline(result, baseline)
    classrooms = by_classroom(result, baseline, design.seeds)
    table, repeats = assess(result, baseline, design.seeds)
    keys = [*cell_columns(design), "condition", "outcome"]
    positions = {key: at for at, key in enumerate(table.select(keys).iter_rows())}
    rows = []
    for arm, *point, condition, outcome in positions:
        if len(family := dict(_distinct_wordings(design, arm, [condition, baseline]))) < 2:
            continue
        places = [positions[name, *point, condition, outcome] for name in family]
        finding, invalid = (arm, *point, condition, outcome), table["invalid_runs"][places].sum()
        if table["difference"][places].has_nulls():
            rows.append((*finding, len(family), *[None] * (len(_FIGURES | _SPREADS) - 1), invalid))
            continue
        own = classrooms.filter(pl.col("arm").is_in(list(family)), *(pl.col("point") == p for p in point))
        wide = own.filter(condition=condition).pivot("arm", index="seed", values=outcome).drop_nulls()
        if wide.width > len(family) and len(wide):
            values = wide.select(list(family)).to_numpy().T
            again = [repeats.get(place) for place in places]
            noise = _noise(values, again, fresh=_source(design, arm).shares_no_answers)
            rows.append((*finding, *_figures(values.mean(axis=1), list(family.values()), noise), invalid))
    columns = {key: table.schema[key] for key in keys} | _FIGURES | _SPREADS | {"invalid_runs": int}
    return pl.DataFrame(rows, columns, orient="row")


def wording_blocks(found: pl.DataFrame, baseline: str, warnings: Iterable[str] = ()) -> Blocks:
    yield from (Text(text, warning=True) for text in warnings)
    columns = ("condition", "outcome", "difference", "least", "most", same_sign_out_of("wordings").alias("same_sign"))
    caption = f"Each difference from {baseline}, over its wordings."
    yield from table_of("wording", found, caption, *columns, "noise_sd", "wording_sd", "wording_share")
    yield from invalid_runs(found)
    if found["difference"].has_nulls():
        yield Text(f'A row of "–" has no figure, as when under one of its wordings {NO_FIGURE}.')
    yield Text(EXPLANATION if len(found) else "No condition has two wordings with valid runs to compare.")


def _source(design: Design, arm: str) -> ModelSource:
    source = design.arms[arm].source
    assert isinstance(source, ModelSource), "only a source with prompts has wordings"
    return source


def _distinct_wordings(design: Design, arm: str, conditions: list[str]) -> Iterator[tuple[str, tuple[int, int]]]:
    """An arm and its rewordings, less those that send these conditions the very words of an earlier one."""
    others = {name: own.wording[1:] for name, own in design.arms.items() if own.wording and own.wording[0] == arm}
    styles = [share.style for condition in conditions for share in design.mix_of(condition)]
    seen = []
    for name, numbers in ({arm: (1, 1)} | others if others else {}).items():
        source = _source(design, name)
        sent = [text for kind, text in source.prompts.messages if not (source.bank and kind in source.bank.types)]
        if (words := ([source.styles.get(style) for style in styles], sent)) not in seen:
            seen.append(words)
            yield name, numbers


def _noise(values: Array, again: list[Replicates | None], *, fresh: bool) -> float | None:
    """The variance between wordings that is chance. `values` is [wording, classroom].

    Wordings share their classrooms and some of their answers, so only the error of each one's deviation counts.
    """
    count, classrooms = values.shape
    if classrooms < 2:
        return None
    variance = float((values - values.mean(axis=0)).var(axis=1, ddof=1).sum() / classrooms)
    if not fresh:
        repeats = [each for each in again if each is not None]
        if len(repeats) < count:
            return None
        common = np.mean([each.differences for each in repeats], axis=0)
        for each in repeats:
            if (noise := each._replace(differences=each.differences - common).noise(classrooms)) is None:
                return None
            variance += noise.variance
    return variance / (len(values) - 1)


def _figures(means: Array, numbers: list[tuple[int, int]], noise: float | None) -> list[Any]:
    def spread(levels: Array) -> float | None:
        margins = [means[levels == level].mean() for level in np.unique(levels)]
        return float(np.std(margins, ddof=1)) if len(margins) > 1 else None

    mean, variance = float(means.mean()), float(means.var(ddof=1))
    split: list[float | None] = [None] * 3
    if noise is not None:
        own = max(0.0, variance - noise)
        split = [math.sqrt(noise), math.sqrt(own), own / (own + mean**2) if own else 0.0]
    extent = [float(means.min()), float(means.max()), int((means * mean > 0).sum())]
    return [len(means), mean, *extent, math.sqrt(variance), *split, *map(spread, np.transpose(numbers))]
