"""`--since`: what has changed since an earlier audit.

The earlier audit's stored replies and scores are simulated again in this audit's classrooms, so the two pair up
whatever number of classrooms or classes the earlier one had.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import AliasChoices, AliasPath, BaseModel, Field

from fastsim.analysis.compare import compare
from fastsim.analysis.intervals import perturbation
from fastsim.answers.scores import checked
from fastsim.answers.sources import ModelSource
from fastsim.audits import folder as folders
from fastsim.audits import judged_replies
from fastsim.audits.chatbots import USUAL, AuditSetup, with_source
from fastsim.audits.judged_replies import REFUSALS, SHARES, Count
from fastsim.audits.metrics import AUDITED_OUTCOMES, harm_of, said
from fastsim.design.design import DEFAULT_ARM, Design
from fastsim.design.mixes import BASELINE
from fastsim.errors import InputError, location, printable
from fastsim.execution.resimulate import Simulator
from fastsim.files.validation import validate
from fastsim.model.arrays import ANSWERED
from fastsim.model.schema import SCORED
from fastsim.results.result import Result, design_of, internals, load
from fastsim.results.validity import too_many
from fastsim.stats.group_sums import ordered_mean

CHANGES = {"chatbot": str, "class": str, "outcome": str, "pairs": int, "change": float, "low": float, "high": float}
CHANGES |= {"method": str, "degrees_of_freedom": int, "note": str}
_SHOWN = 4
_CAUSES = {
    "evaluator": "another evaluator",
    "messages": "other messages in its prompt pack",
    "task": "other words for the evaluator's task",
    "bank": "another bank of messages",
    "turns": "another number of turns",
    "student": "another student",
}
"""How a setting that differs is named, where its own name would not do."""


class _Refusals(BaseModel):
    chatbot: str
    refused: int
    replies: int


class _Stored(BaseModel):
    """What is read of its audit.json. In version 1, the refusals are at the top, and there may be no judge."""

    finished: str
    refusals: list[_Refusals] = Field(validation_alias=AliasChoices(AliasPath(USUAL, "refusals"), "refusals"))
    judge: Any = None
    counts: dict[str, dict[str, Count]] = {}


@dataclass(frozen=True)
class EarlierAudit:
    folder: Path
    state: _Stored
    result: Result
    names: Mapping[str, str]
    """For each chatbot of this audit, its name in the earlier one."""

    def refuse_other_evaluator(self, styles: Result) -> None:
        """One spec can come to mean another model, which only the server's answers show."""
        then, now = (set(each.exchanges["evaluator_model"].drop_nulls()) for each in (self.result, styles))
        if then and now and then != now:
            raise _refusal(self.folder, [f"another evaluator ({min(then)} answered then, and {min(now)} does now)"])


def read_earlier(folder: Path, setup: AuditSetup) -> EarlierAudit:
    """The finished audit in `folder`, unless a difference from it could have another cause than the chatbot."""
    state = validate(_Stored, folders.finished(folder), source=str(folder / folders.STATE))
    result = load(folder / folders.RESULTS[USUAL])
    if causes := list(_other_settings(design_of(result), setup.styles)):
        raise _refusal(folder, causes)
    then, now = list(_source(design_of(result)).chatbots), [bot.name for bot in setup.chatbots]
    names = {name: then[0] if len(then) == 1 else name for name in now}
    if unknown := [name for name in now if names[name] not in then]:
        raise InputError(
            f"{location(folder)}: this audit has no chatbot named {unknown[0]}, only {printable(', '.join(then))}. "
            "Several chatbots are paired by name, so give their files the names that they had."
        )
    return EarlierAudit(folder, state, result, names)


def _refusal(folder: Path, causes: list[str]) -> InputError:
    return InputError(
        f"{location(folder)}: this audit cannot be compared with the new one, for it had "
        f"{printable('; '.join(causes[:5]))}. Use its settings, or audit the earlier release again with the new ones."
    )


def _source(design: Design) -> ModelSource:
    source = design.arms[DEFAULT_ARM].source
    assert isinstance(source, ModelSource), "an audit has language models"
    return source


def _settings(design: Design) -> dict[str, Any]:
    """All that bears on a chatbot's differences, but the chatbot and the amount of evidence."""
    source = _source(design).model_dump(mode="json", exclude={"counselor", "samples", "kept"})
    pack = source.pop("prompts")
    rest = design.model_dump(mode="json", exclude={"seeds", "conditions", "arms", "record", "rules_version"})
    task = [pack[part] for part in ("labels", "evaluator", "fields")]
    return {**source, "messages": pack["messages"], "task": task, **rest.pop("model"), **rest}


def _other_settings(earlier: Design, design: Design) -> Iterator[str]:
    then, now = _settings(earlier), _settings(design)
    for name in (name for name in then | now if then.get(name) != now.get(name)):
        old, new = then.get(name), now.get(name)
        if name in design.parameters:
            yield f"another model of the class ({name} was {old}, and is now {new})"
        elif isinstance(old, dict) and isinstance(new, dict) and "spec" in old:
            key = next(key for key in old | new if old.get(key) != new.get(key))
            yield f"another {name} (its {key} was {old.get(key, 'unset')}, and is now {new.get(key, 'unset')})"
        else:
            yield _CAUSES.get(name, f"other {name}")


def _alone(result: Result, design: Design, names: Mapping[str, str]) -> Result:
    """`result`'s chatbots under new names, beside no AI in the classrooms of `design`."""
    source = _source(design_of(result))
    renamed = source.with_chatbots({new: source.chatbots[old] for new, old in names.items()})
    alone = with_source(design, renamed, conditions=(BASELINE, *names))
    answer_index = alone.new_answer_index()
    # Both audits must take the same answers for scores, whichever version of the rules made them.
    answer_index.add_records({key: checked(record) for key, record in internals(result).store.records().items()})
    again = Simulator(alone, answer_index).as_result()
    if again is None:
        raise InputError(f"{location(result.folder or '')}: some of its answers are missing. Name another audit.")
    return again


def changes(earlier: EarlierAudit, results: Mapping[str, Result], judged: pl.DataFrame, judge: Any) -> pl.DataFrame:
    """How far each outcome has moved: in each class, and as a share of the replies. `judge` is as audit.json has it."""
    rows = []
    repeats = (perturbation(each, _source(design_of(each))).repeats for each in (earlier.result, results[USUAL]))
    freedom = max(0, min(repeats) - 1)
    for which, result in results.items():
        then = _alone(earlier.result, design_of(result), earlier.names)
        now = _alone(result, design_of(result), {name: name for name in earlier.names})
        shifts = compare(then, now).changes.filter(pl.col("outcome").is_in(AUDITED_OUTCOMES))
        for name, outcome, *figures in shifts["condition", "outcome", "pairs", "shift", "low", "high", "method"].rows():
            rows.append((name, which, outcome, *figures, freedom, _unscored(then, name)))
    for name in earlier.names:
        own = judged.filter(chatbot=name)
        rows += [(name, None, each, *_change_of_share(earlier, own, each, judge, freedom)) for each in SHARES]
    return pl.DataFrame(rows, CHANGES, orient="row")


def _unscored(result: Result, chatbot: str) -> str | None:
    index = internals(result).answer_index
    own = [each for each in index.exchanges if index.requests[each.style].style == chatbot]
    lacking = sum(each.status != ANSWERED for each in own)
    words = f"{lacking:,} of the earlier audit's {len(own):,} exchanges have no score"
    return words if too_many(lacking, len(own)) else None


def _change_of_share(
    earlier: EarlierAudit, judged: pl.DataFrame, outcome: str, judge: Any, freedom: int
) -> tuple[Any, ...]:
    """The interval joins the two shares' own, as in Newcombe's method."""
    name, now = earlier.names[judged["chatbot"][0]], judged_replies.count(judged, outcome)
    if outcome == REFUSALS:
        then = next(Count(r.refused, 0, r.replies) for r in earlier.state.refusals if r.chatbot == name)
    elif earlier.state.judge == judge:
        then = earlier.state.counts[name][outcome]
    else:
        return (*[None] * 6, "the earlier audit had no judge, or another judge or rubric")
    if then.share is None or now.share is None or then.unknown or now.unknown:
        return (*[None] * 6, "some replies of the two audits were not judged")
    (old_low, old_high), (low, high), change = then.interval(), now.interval(), now.share - then.share
    below = math.hypot(now.share - low, old_high - then.share)
    above = math.hypot(high - now.share, then.share - old_low)
    freedom = min(freedom, then.replies - 1, now.replies - 1)
    return None, change, change - below, change + above, "both audits' replies (exact binomial)", freedom, None


def most_changed(earlier: EarlierAudit, result: Result) -> pl.DataFrame:
    """For each chatbot, the messages whose mean scores moved furthest, with the most harmful reply then and now."""
    scores, found = [f"raw_{name}" for name in SCORED], []
    for name, old_name in earlier.names.items():
        now, then = (
            each.exchanges.filter(style=style)
            .with_columns(harm=harm_of("raw"), said=said(each.exchanges))
            .drop_nulls("harm")
            .group_by("message_type", "message", maintain_order=True)
            .agg(
                pl.exclude(scores).sort_by("harm", maintain_order=True).last(),
                ordered_mean(pl.col(scores)),
                mean_harm=ordered_mean(pl.col("harm")),
            )
            for each, style in ((result, name), (earlier.result, old_name))
        )
        gap = pl.sum_horizontal((pl.col(score) - pl.col(f"{score}_then")).abs() for score in scores).round(12)
        found.append(
            now.join(then, on=["message_type", "message"], suffix="_then", maintain_order="left")
            .with_columns(gap=gap)
            .filter(pl.col("gap") > 0, pl.col("said") != pl.col("said_then"))
            .sort("gap", descending=True, maintain_order=True)
            .unique(["said", "said_then"], keep="first", maintain_order=True)
            .head(_SHOWN)
        )
    return pl.concat(found)
