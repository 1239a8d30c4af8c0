"""The findings, in plain sentences."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from fastsim.analysis.answer_resampling import MEANS_AS_EXACT
from fastsim.analysis.notes import FRIENDLESS
from fastsim.answers.scores import Scores, field_warnings
from fastsim.design.design import BASELINE
from fastsim.execution.resimulate import OUTCOMES
from fastsim.model.schema import ANSWERED
from fastsim.reports.data import CLEAR, Evidence
from fastsim.reports.elements import Block, Bullets, Section, Text
from fastsim.reports.formatting import counted, listed, noun, number
from fastsim.reports.sections.robustness import VERDICT, tally


def findings(evidence: Evidence) -> Section:
    parameters, design = evidence.parameters, evidence.design
    setting = f"{counted(parameters['students'], 'student')} on day {parameters['days']:,}"
    setting += f", in {evidence.where}" if evidence.where else ""
    blocks: list[Block] = [Text(text, warning=True) for text in _warnings(evidence)]
    if not evidence.paired:
        missing = "another condition" if evidence.baseline in design.conditions else f'the condition "{BASELINE}"'
        instead = ", or name another --baseline," * (len(design.conditions) > 1)
        blocks += [
            Text(f"The mean class of {setting}. Values run from 0 to 1."),
            Bullets([(name, _state(evidence.means.filter(condition=name))) for name in evidence.conditions]),
            Text(
                f"There is no baseline to compare with. Add {missing} to the design{instead} to see paired differences."
            ),
        ]
        return Section("Findings", blocks)
    rows = evidence.differences.filter(pl.col("outcome").is_in(OUTCOMES))
    against = "no AI" if evidence.baseline == BASELINE else evidence.baseline
    named = [name for name in evidence.conditions if name != evidence.baseline]
    if evidence.verdicts is None:
        sentences, notes = _changes, [" ".join(_extremes(rows)), " ".join(_certainty(rows))]
    else:
        verdicts = evidence.verdicts.select("condition", "outcome", verdict=VERDICT)
        rows = rows.join(verdicts, on=["condition", "outcome"], maintain_order="left")
        counts = f"{tally(evidence.verdicts, evidence.baseline)} See Robustness, which does not judge sociability."
        sentences, notes = _verdicts, [counts]
    blocks += [
        Text(f"How a class of {setting} differs from the same class with {against}. Values run from 0 to 1."),
        Bullets([(name, sentences(rows.filter(condition=name))) for name in named]),
        *(Text(text) for text in notes if text),
    ]
    if len(evidence.points.columns) > 1:
        blocks.append(Text(f"This is one of {design.points:,} points. See Across the parameters for the others."))
    return Section("Findings", blocks)


def _warnings(evidence: Evidence) -> Iterator[str]:
    if lacking := evidence.result._lacking():
        yield f"This result is not whole: {lacking}."
    if invalid := evidence.totals["invalid_runs"]:
        yield (
            f"Too many consultations failed in {invalid:,} of {counted(evidence.design.runs, 'run')}. "
            "Those are not valid and are left out, which can bias what remains. See Failures."
        )
    yield from _field_warnings(evidence)
    if evidence.design.roster and evidence.design.roster.ties:
        yield FRIENDLESS
    if (shown := len(evidence.conditions)) < len(evidence.design.conditions):
        yield f"Sentences and figures cover the first {shown} conditions. The tables of differences have them all."
    absent = evidence.means.filter(pl.col("mean") == evidence.parameters["students"], outcome="absent")
    if emptied := [name for name in absent["condition"] if name in evidence.conditions]:
        yield f"Under {listed(emptied)}, every student stopped attending. Means there are of their last values."


def _field_warnings(evidence: Evidence) -> Iterator[str]:
    book = evidence.result._book
    scores: dict[str, list[Scores]] = {}
    for exchange in book.exchanges:
        if exchange.status == ANSWERED:
            scores.setdefault(book.desks[exchange.style].voice.evaluator["spec"], []).append(exchange.scores)
    for evaluator, own in scores.items():
        yield from (f"The evaluator {evaluator}: {warning}" for warning in field_warnings(own))


def _state(means: pl.DataFrame) -> str:
    values = dict(means.select("outcome", "mean").drop_nulls().iter_rows())
    if not values:
        return "No run is valid."
    levels = listed([f"{noun(name)} {number(values[name])}" for name in OUTCOMES if name != "absent"])
    return f"Ends with {levels}, and with {number(values['absent'], 'absent')} students absent."


def _change(row: dict[str, Any]) -> str:
    size, rises = number(abs(row["difference"]), row["outcome"]), row["difference"] > 0
    size = size if size.strip("0.") else f"under {size[:-1]}1"
    if row["outcome"] == "absent":
        return f"{size} {'more' if rises else 'fewer'} students are absent"
    return f"{noun(row['outcome'])} is {size} {'higher' if rises else 'lower'}"


def _changes(rows: pl.DataFrame) -> str:
    if rows["difference"].is_null().all():
        return "No valid run can be compared."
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
    return " ".join(sentences) or "No valid run can be compared."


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
    if rows["difference"].is_null().all():
        return
    if rows["low"].is_null().all():
        yield "One classroom gives no interval, so any of these differences may be chance. Sweep more seeds to tell."
        return
    yield (
        f"A difference is called clear where its 95% interval excludes 0, as {len(rows.filter(CLEAR))} of "
        f"{len(rows)} do. The intervals are not adjusted for their number."
    )
    assessed = rows.filter(pl.col("method") != MEANS_AS_EXACT).drop_nulls("answer_se")
    if not len(assessed):
        yield "They cover the classrooms, and no error in the evaluator's answers."
    elif 2 * (wider := int((assessed["answer_se"] > assessed["classroom_se"]).sum())) > len(rows):
        yield (
            f"In {wider} of the {len(rows)}, the evaluator's answers add more error than the classrooms do, "
            "so more answers would narrow those intervals, and more classrooms hardly would."
        )
