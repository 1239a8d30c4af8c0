"""How much of a finding is the wording of its prompts and messages."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from fastsim.analysis.arguments import Source, chosen_baseline, named, opened
from fastsim.analysis.differences import by_classroom, cell_columns
from fastsim.analysis.intervals import Replicates, assess, invalid_runs, remarks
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
    "Each difference was measured once for each wording of its prompts and messages. The margin of their mean errs on "
    "the wide side, and takes these wordings as fixed. The noise SD is the spread that classrooms and stored answers "
    "alone would give, and the wording SD is what is left. "
    "The wording share is 0 if the style decides a difference, and 1 if its wording does. "
    "With one sample or one classroom, noise and wording cannot be told apart."
)
_FIGURES = {"wordings": int, "difference": float, "least": float, "most": float, "same_sign": int}
_SPREADS = dict.fromkeys(("sd", "noise_sd", "wording_sd", "wording_share", "prompt_sd", "message_sd"), float)
_MARGINS = dict.fromkeys(("difference_margin", "least_margin", "most_margin"), float)


def has_wordings(design: Design) -> bool:
    return any(arm.wording for arm in design.arms.values())


def wording(result: Source, *, baseline: str = BASELINE) -> pl.DataFrame:
    """For each arm, point, condition and outcome: how its difference from the baseline varies over the wordings.

    `difference` is their mean, from `least` to `most`, each with a 95% `_margin`, and `sd` is their spread.
    `noise_sd` is the spread that classrooms and stored answers alone would give, and `wording_sd` what is left.
    `wording_share` is the part of the mean squared difference that is wording. `prompt_sd` and `message_sd` are the
    spreads, noise included, of the means by prompt and by message. With one sample of each message, or one classroom,
    the three that rest on the noise are null. All are null where `intervals` lacks a figure for one of the wordings.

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
        own = table[places]
        row = dict(zip(keys, (arm, *point, condition, outcome), strict=True))
        row |= {"wordings": len(family), "invalid_runs": own["invalid_runs"].sum(), "method": own["method"][0]}
        if own["difference"].has_nulls():
            rows.append(row)
            continue
        paired = classrooms.filter(pl.col("arm").is_in(list(family)), *(pl.col("point") == p for p in point))
        wide = paired.filter(condition=condition).pivot("arm", index="seed", values=outcome).drop_nulls()
        if wide.width > len(family) and len(wide):
            values = wide.select(list(family)).to_numpy().T
            again, means = [repeats.get(place) for place in places], values.mean(axis=1)
            noise = _noise(values, again, fresh=_source(design, arm).shares_no_answers)
            margins = (own["high"] - own["difference"]).to_numpy()
            rows.append(row | _extent(means, margins) | _spreads(means, np.array(list(family.values())), noise))
    columns = {key: table.schema[key] for key in keys} | _FIGURES | _SPREADS | {"invalid_runs": int}
    return pl.DataFrame(rows, columns | _MARGINS | {"method": str}).fill_nan(None)


def wording_blocks(found: pl.DataFrame, baseline: str, warnings: Iterable[str] = ()) -> Blocks:
    yield from (Text(text, warning=True) for text in warnings)
    columns = ("condition", "outcome", "difference", "least", "most", same_sign_out_of("wordings").alias("same_sign"))
    caption = f"Each difference from {baseline}, over its wordings, with 95% intervals."
    yield from table_of("wording", found, caption, *columns, "noise_sd", "wording_sd", "wording_share")
    yield from invalid_runs(found)
    yield from remarks(found.drop_nulls("difference"))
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


def _noise(values: Array, again: list[Replicates | None], *, fresh: bool) -> float:
    """The variance between wordings that is chance, or NaN. `values` is [wording, classroom].

    Wordings share their classrooms and some of their answers, so only the error of each one's deviation counts.
    """
    classrooms, repeats = values.shape[1], [each for each in again if each is not None]
    if classrooms < 2 or not (fresh or len(repeats) == len(values)):
        return math.nan
    variance = float((values - values.mean(axis=0)).var(axis=1, ddof=1).sum() / classrooms)
    if not fresh:
        common = np.mean([each.differences for each in repeats], axis=0)
        noises = (each._replace(differences=each.differences - common).noise(classrooms) for each in repeats)
        variance += sum(noise.variance if noise else math.nan for noise in noises)
    return variance / (len(values) - 1)


def _extent(means: Array, margins: Array) -> dict[str, Any]:
    """A mean's margin is at most the mean of the margins, however their errors go together."""
    figures = {"difference": means.mean(), "difference_margin": margins.mean()}
    for name, at in (("least", means.argmin()), ("most", means.argmax())):
        figures |= {name: means[at], f"{name}_margin": margins[at]}
    return figures | {"same_sign": int((means * means.mean() > 0).sum())}


def _spreads(means: Array, numbers: Array, noise: float) -> dict[str, Any]:
    """`numbers` has each wording's prompts and messages."""

    def spread(levels: Array) -> float:
        each = [means[levels == level].mean() for level in np.unique(levels)]
        return float(np.std(each, ddof=1)) if len(each) > 1 else math.nan

    own = np.maximum(0.0, means.var(ddof=1) - noise)
    share = own / (own + means.mean() ** 2) if own else 0.0
    figures = (means.std(ddof=1), math.sqrt(noise), math.sqrt(own), share, *map(spread, numbers.T))
    return dict(zip(_SPREADS, figures, strict=True))
