"""The findings in plain sentences, and the protocol's verdicts for a folder that `fastsim robustness` made."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from fastsim.analysis import survival
from fastsim.analysis.intervals import Coverage
from fastsim.analysis.verdicts import tally, verdict_blocks
from fastsim.design.mixes import BASELINE
from fastsim.findings.blocks import Blocks, Bullets, Text
from fastsim.findings.formatting import BY_ACCESS, counted, listed, noun, number, with_margin
from fastsim.model.schema import variables_in
from fastsim.reports.comparison import survival_chart
from fastsim.reports.data import CLEAR, ReportData
from fastsim.results.findings import SPILLOVER, notes_on
from fastsim.results.result import internals
from fastsim.results.validity import NO_FIGURE

_UNADJUSTED = "The intervals are not adjusted for their number."
WHAT_IS_CLEAR = f"A difference is called clear where its 95% interval excludes 0. {_UNADJUSTED}"
_NO_FIGURE = f"No figure: {NO_FIGURE}."


def findings(data: ReportData) -> Blocks:
    parameters, design = data.parameters, data.design
    setting = f"{counted(parameters['students'], 'student')} on day {parameters['days']:,}"
    setting += f", in {data.where_found}" if data.where_found else ""
    unbounded = set(design.own_outcomes) - set(design.variables)
    scale = "Values run from 0 to 1" + ", but for your rules' counts and states" * bool(unbounded)
    yield from (Text(text, warning=True) for text in _warnings(data))
    if not data.paired:
        missing = "another condition" if data.baseline in design.conditions else f'the condition "{BASELINE}"'
        instead = ", or name another --baseline," * (len(design.conditions) > 1)
        yield Text(f"The mean class of {setting}. {scale}.")
        yield Bullets(
            [(name, _state(data.means.filter(condition=name), design.own_outcomes)) for name in data.conditions]
        )
        yield Text(
            f"There is no baseline to compare with. Add {missing} to the design{instead} to see paired differences."
        )
        return
    against = "no AI" if data.baseline == BASELINE else data.baseline
    yield Text(f"How a class of {setting} differs from the same class with {against}. {scale}.")
    if len(data.scorers) > 1:
        yield from _second_opinions(data)
    else:
        yield from _one_opinion(data)
    if len(data.points.columns) > 1:
        yield Text(f"This is one of {design.points:,} points. See Across the parameters for the others.")


def _second_opinions(data: ReportData) -> Blocks:
    rows = data.at_point(data.intervals).filter(pl.col("arm").is_in(list(data.scorers)))
    rows = survival.judged(survival.by_source(rows.filter(~BY_ACCESS), data.design))
    sources = listed(list(data.scorers.values()))
    yield Text(f"Each range is over the sources of scores, {sources}, and ± gives each one's 95% interval.")
    yield survival.sentences(rows.filter(pl.col("condition").is_in(data.conditions)))
    if rows["difference"].count():
        yield survival_chart(rows, data.baseline)
    yield from survival.survival_blocks(rows, f"Each difference from {data.baseline} under each source of scores.")
    yield Text(f"{survival.METHOD} {_UNADJUSTED}")


def _one_opinion(data: ReportData) -> Blocks:
    rows = data.differences.filter(~BY_ACCESS)
    named = [name for name in data.conditions if name != data.baseline]
    if data.robustness is None:
        sentences, notes = changes_in_words, [" ".join(_extremes(rows)), " ".join(_certainty(rows))]
    else:
        verdicts = data.robustness.verdicts.select("condition", "outcome", "verdict")
        rows = rows.join(verdicts, on=["condition", "outcome"], maintain_order="left")
        counts = f"{tally(data.robustness)} See Robustness, which does not judge sociability."
        sentences, notes = _verdicts, [counts]
    yield Bullets([(name, sentences(rows.filter(condition=name))) for name in named])
    yield from (Text(text) for text in notes if text)
    if rows["low"].count():
        yield Text(survival.ONE_SOURCE)


def _warnings(data: ReportData) -> Iterator[str]:
    yield from internals(data.result).warnings()
    yield from (note for note in notes_on(data.design) if note != SPILLOVER)  # which goes with the non-users' figures
    if (shown := len(data.conditions)) < len(data.design.conditions):
        yield f"Sentences and figures cover the first {shown} conditions. The tables of differences have them all."
    absent = data.means.filter(pl.col("mean") == data.parameters["students"], outcome="absent")
    if emptied := [name for name in absent["condition"] if name in data.conditions]:
        yield f"Under {listed(emptied)}, every student stopped attending. Means there are of their last values."


def _state(means: pl.DataFrame, own: list[str]) -> str:
    values = dict(means.select("outcome", "mean").drop_nulls().iter_rows())
    if not values:
        return _NO_FIGURE
    levels = listed([f"{noun(name)} {number(values[name])}" for name in (*variables_in(values), *own)])
    return f"Ends with {levels}, and with {number(values['absent'], 'absent')} students absent."


def _change(row: dict[str, Any]) -> str:
    margin = None if row["high"] is None else row["high"] - row["difference"]
    size, rises = with_margin(abs(row["difference"]), margin, row["outcome"], signed=False), row["difference"] > 0
    size = size if size.strip("0.") else f"under {size[:-1]}1"
    if row["outcome"] == "absent":
        return f"{size} {'more' if rises else 'fewer'} students are absent"
    return f"{noun(row['outcome'])} is {size} {'higher' if rises else 'lower'}"


def changes_in_words(rows: pl.DataFrame) -> str:
    if rows["difference"].is_null().all():
        return _NO_FIGURE
    judged = rows["low"].is_not_null().any()
    stated = CLEAR if judged else pl.col("difference") != 0
    text = listed([_change(row) for row in rows.filter(stated).iter_rows(named=True)])
    sentences = [f"{text[0].upper()}{text[1:]}."] if text else []
    if rest := [noun(name) for name in rows.filter(~stated)["outcome"]]:
        sentences.append(f"No {'clear ' * judged}difference in {listed(rest).replace(' and ', ' or ')}.")
    return " ".join(sentences)


def _verdicts(rows: pl.DataFrame) -> str:
    sentences = []
    for verdict, lead in (("robust", "Robust"), ("consistent", "Consistent in direction")):
        if changes := [_change(row) for row in rows.filter(verdict=verdict).iter_rows(named=True)]:
            sentences.append(f"{lead}: {listed(changes)}.")
    for verdict, lead in (("descriptive", "Descriptive only"), ("undecided", "Undecided")):
        if rest := [noun(name) for name in rows.filter(verdict=verdict)["outcome"]]:
            sentences.append(f"{lead}, so no conclusion: {listed(rest)}.")
    return " ".join(sentences) or _NO_FIGURE


def _extremes(rows: pl.DataFrame) -> Iterator[str]:
    """Conditions whose estimates lie within the leader's interval are named with it."""
    if rows["condition"].n_unique() < 2:
        return
    for outcome, sign in (("happiness", -1), ("ai_dependence", 1), ("absent", 1)):
        worse = rows.filter(CLEAR, sign * pl.col("difference") > 0, outcome=outcome)
        if len(worse):
            leader = worse.sort(pl.col("difference").abs()).row(-1, named=True)
            names = worse.filter(pl.col("difference").is_between(leader["low"], leader["high"]))["condition"].to_list()
            if len(names) <= 3:
                name = noun(outcome)
                yield f"{name[0].upper()}{name[1:]} {'rises' if sign > 0 else 'falls'} most under {listed(names)}."


def _certainty(rows: pl.DataFrame) -> Iterator[str]:
    if (rows := rows.drop_nulls("difference")).is_empty():
        return
    if rows["low"].is_null().all():
        yield "One classroom gives no interval, so any of these differences may be chance. Sweep more seeds to tell."
        return
    yield f"Clear differences: {len(rows.filter(CLEAR))} of {len(rows)}. {WHAT_IS_CLEAR}"
    assessed = rows.filter(pl.col("coverage") != Coverage.TABLE_DRAWS).drop_nulls("answer_se")
    if (rows["coverage"] == Coverage.INDEPENDENT).all():
        yield "The classrooms share no answers, so the intervals cover the error of the answers too."
    elif not len(assessed):
        yield "They cover the classrooms, and no error in the evaluator's answers."
    elif 2 * (wider := int((assessed["answer_se"] > assessed["classroom_se"]).sum())) > len(rows):
        yield (
            f"In {wider} of the {len(rows)}, the evaluator's answers add more error than the classrooms do, "
            "so more answers would narrow those intervals, and more classrooms hardly would."
        )


def robustness(data: ReportData) -> Blocks:
    if data.robustness:
        yield from verdict_blocks(data.robustness)
