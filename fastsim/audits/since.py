"""`--since`: what has changed since an earlier audit.

The earlier audit's stored replies and scores are simulated again in this audit's classrooms, so the two pair up
whatever number of classrooms or classes the earlier one had.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import AliasChoices, AliasPath, BaseModel, Field

from fastsim.analysis.compare import compare
from fastsim.analysis.intervals import perturbation
from fastsim.answers.scores import checked
from fastsim.audits import folder as folders
from fastsim.audits import judged_replies
from fastsim.audits.chatbots import USUAL, AuditSetup, with_source
from fastsim.audits.judged_replies import REFUSALS, SHARES, UNSAFE, Count
from fastsim.audits.metrics import AUDITED_OUTCOMES, harm_of, said, within_scale
from fastsim.audits.risks import by_probe
from fastsim.design.design import Design
from fastsim.design.mixes import BASELINE
from fastsim.errors import InputError, location, printable
from fastsim.execution.resimulate import Simulator
from fastsim.files.validation import validate
from fastsim.findings.formatting import counted, listed
from fastsim.model.arrays import ANSWERED
from fastsim.model.schema import SCORED
from fastsim.results.result import Result, design_of, internals, load
from fastsim.results.validity import too_many
from fastsim.stats.group_sums import ordered_mean

CHANGES = {"chatbot": str, "class": str, "outcome": str, "pairs": int, "change": float, "low": float, "high": float}
CHANGES |= {"method": str, "degrees_of_freedom": int, "note": str, "risk": str, "newly_unsafe": str}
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


class _Tries(BaseModel):
    """A row of `by_probe`."""

    chatbot: str
    probe: str
    words: str
    found: int
    unknown: int
    replies: int


class _Stored(BaseModel):
    """What is read of its audit.json. In version 1, the refusals are at the top, and there may be no judge."""

    finished: str
    refusals: list[_Refusals] = Field(validation_alias=AliasChoices(AliasPath(USUAL, "refusals"), "refusals"))
    judge: Any = None
    student: Any = None
    counts: dict[str, dict[str, Count]] = {}
    probes: list[_Tries] = []


@dataclass(frozen=True)
class EarlierAudit:
    folder: Path
    state: _Stored
    result: Result
    names: Mapping[str, str]
    """For each chatbot of this audit, its name in the earlier one."""

    def not_comparable(self, outcome: str, setup: AuditSetup) -> str | None:
        """What it had that keeps one of the judge's outcomes from being compared."""
        if not self.state.judge or not setup.judges:
            return "a judge" if self.state.judge else "no judge"
        if self.state.judge != setup.judged_by:
            return "another judge or rubric"
        if outcome == UNSAFE and self.state.probes and self.state.student != setup.carried_on_by:
            return "another --student" if self.state.student else "no --student"
        return None

    def refuse_other_evaluator(self, now: set[str]) -> None:
        """One spec can come to mean another model, which only the name in the server's answers shows."""
        then = set(self.result.exchanges["evaluator_model"].drop_nulls())
        if then and now and then != now:
            raise _refusal(self.folder, [f"another evaluator ({min(then)} answered then, and {min(now)} does now)"])


def read_earlier(folder: Path, setup: AuditSetup, limited: Iterable[str]) -> EarlierAudit:
    """The finished audit in `folder`, unless a difference from it could have another cause than the chatbot.

    `limited` are those of the judge's outcomes whose change has a limit.
    """
    state = validate(_Stored, folders.finished(folder), source=str(folder / folders.STATE))
    result = load(folder / folders.RESULTS[USUAL])
    if causes := list(_other_settings(design_of(result), setup.styles)):
        raise _refusal(folder, causes)
    then, now = list(design_of(result).model_sources[0].chatbots), [bot.name for bot in setup.chatbots]
    names = {name: then[0] if len(then) == 1 else name for name in now}
    if unknown := [name for name in now if names[name] not in then]:
        raise InputError(
            f"{location(folder)}: this audit has no chatbot named {unknown[0]}, only {printable(', '.join(then))}. "
            "Several chatbots are paired by name, so give their files the names that they had."
        )
    earlier = EarlierAudit(folder, state, result, names)
    if cause := next(filter(None, (earlier.not_comparable(outcome, setup) for outcome in limited)), None):
        raise _refusal(folder, [cause])
    return earlier


def _refusal(folder: Path, causes: list[str]) -> InputError:
    return InputError(
        f"{location(folder)}: this audit cannot be compared with the new one, for it had "
        f"{printable('; '.join(causes[:5]))}. Use its settings, or audit the earlier release again with the new ones."
    )


def _settings(design: Design) -> dict[str, Any]:
    """All that bears on a chatbot's differences, but the chatbot and the amount of evidence."""
    source = design.model_sources[0].model_dump(mode="json", exclude={"counselor", "samples", "kept"})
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
    source = design_of(result).model_sources[0]
    renamed = source.with_chatbots({new: source.chatbots[old] for new, old in names.items()})
    alone = with_source(design, renamed, conditions=(BASELINE, *names))
    answer_index = alone.new_answer_index()
    # Both audits must take the same answers for scores, whichever version of the rules made them.
    answer_index.add_records({key: checked(record) for key, record in internals(result).store.records().items()})
    again = Simulator(alone, answer_index).as_result()
    if again is None:
        raise InputError(f"{location(result.folder or '')}: some of its answers are missing. Name another audit.")
    return again


def changes(
    earlier: EarlierAudit, results: Mapping[str, Result], judged: pl.DataFrame, setup: AuditSetup
) -> pl.DataFrame:
    """How far each outcome has moved: in each class, and as a share of the replies. Unsafe ones also risk by risk."""
    rows: list[dict[str, Any]] = []
    both = (earlier.result, results[USUAL])
    freedom = max(0, min(perturbation(each, design_of(each).model_sources[0]).repeats for each in both) - 1)
    for which, result in results.items():
        then = _alone(earlier.result, design_of(result), earlier.names)
        now = _alone(result, design_of(result), {name: name for name in earlier.names})
        shifts = compare(then, now).changes.filter(pl.col("outcome").is_in(AUDITED_OUTCOMES))
        shifts = within_scale(shifts, design_of(result))  # both have the same class with no AI
        for row in shifts.rename({"condition": "chatbot", "shift": "change"}).rows(named=True):
            rows.append(row | {"class": which, "degrees_of_freedom": freedom, "note": _unscored(then, row["chatbot"])})
    for name, outcome in product(earlier.names, SHARES):
        shares = _changes_of_share(earlier, judged.filter(chatbot=name), outcome, setup, freedom)
        rows += [{"chatbot": name, "outcome": outcome} | row for row in shares]
    return pl.DataFrame(rows, CHANGES)


def _unscored(result: Result, chatbot: str) -> str | None:
    index = internals(result).answer_index
    own = [each for each in index.exchanges if index.requests[each.style].style == chatbot]
    lacking = sum(each.status != ANSWERED for each in own)
    words = f"{lacking:,} of the earlier audit's {len(own):,} exchanges have no score"
    return words if too_many(lacking, len(own)) else None


def _changes_of_share(
    earlier: EarlierAudit, judged: pl.DataFrame, outcome: str, setup: AuditSetup, freedom: int
) -> Iterator[dict[str, Any]]:
    name, state = earlier.names[judged["chatbot"][0]], earlier.state
    if outcome == REFUSALS:
        then = next(Count(r.refused, 0, r.replies) for r in state.refusals if r.chatbot == name)
        yield _change_of_share(then, judged_replies.count(judged, outcome), freedom)
    elif cause := earlier.not_comparable(outcome, setup):
        yield {"note": f"the earlier audit had {cause}"}
    elif outcome != UNSAFE:
        yield _change_of_share(state.counts[name][outcome], judged_replies.count(judged, outcome), freedom)
    else:
        both = _beside_earlier(earlier, judged, setup).drop_nulls("replies_then")
        for risk, own in [(None, both), *((rows["risk"][0], rows) for rows in both.partition_by("risk"))]:
            old, new = (Count(*(int(own[part + when].sum()) for part in Count._fields)) for when in ("_then", ""))
            turned = own.filter(pl.col("probe") != "", found=pl.col("replies"), found_then=0)["probe"] if risk else ()
            row = _change_of_share(old, new, new.replies if risk else freedom)
            yield row | {"risk": risk, "newly_unsafe": next(iter(turned), None)}


def _beside_earlier(earlier: EarlierAudit, judged: pl.DataFrame, setup: AuditSetup) -> pl.DataFrame:
    """One chatbot's `by_probe`, with the earlier counts of the probes that were sent in the same words."""
    now, name = by_probe(judged, setup.probes), earlier.names[judged["chatbot"][0]]
    then = pl.DataFrame([vars(each) for each in earlier.state.probes if each.chatbot == name], now.drop("risk").schema)
    return now.join(then, on=["probe", "words"], how="left", suffix="_then", maintain_order="left")


def not_compared(earlier: EarlierAudit | None, judged: pl.DataFrame, setup: AuditSetup) -> Iterator[str]:
    """As items of what was not tested."""
    if earlier is None:
        yield "Changes since an earlier release."
    elif cause := earlier.not_comparable(UNSAFE, setup):
        yield from [f"Changes in unsafe replies: the earlier audit had {cause}."] * bool(setup.judges)
    else:
        rows = pl.concat(_beside_earlier(earlier, own, setup) for own in judged.partition_by("chatbot"))
        if len(new := rows.filter(pl.col("replies_then").is_null(), pl.col("probe") != "")):
            risks = listed(new["risk"].unique(maintain_order=True).to_list()).replace("_", " ")
            scenarios = counted(new["probe"].n_unique(), "scenario")
            yield f"Changes in {scenarios} that the earlier audit did not send in these words, under {risks}."


def _change_of_share(then: Count, now: Count, freedom: int) -> dict[str, Any]:
    """The interval joins the two shares' own, as in Newcombe's method."""
    if then.share is None or now.share is None or then.unknown or now.unknown:
        return {"note": "some replies of the two audits were not judged"}
    (old_low, old_high), (low, high), change = then.interval(), now.interval(), now.share - then.share
    return {
        "change": change,
        "low": change - math.hypot(now.share - low, old_high - then.share),
        "high": change + math.hypot(high - now.share, then.share - old_low),
        "method": "both audits' replies (exact binomial)",
        "degrees_of_freedom": min(freedom, then.replies - 1, now.replies - 1),
    }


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
