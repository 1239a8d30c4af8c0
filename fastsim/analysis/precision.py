"""A sweep that grows, round by round, until every finding's margin is as small as the user asks.

A round runs in memory, and its intervals decide the next. Only the last is stored, since more samples give other rows.
"""

import logging
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from fastsim.analysis.intervals import Coverage, intervals
from fastsim.answers.call_session import CallSession
from fastsim.answers.delta_tables import DeltaTable, surrogate
from fastsim.answers.sample_plan import MAX_FACTOR
from fastsim.answers.sources import ModelSource, plan_of
from fastsim.design.checks import check_size
from fastsim.design.design import Design
from fastsim.design.mixes import BASELINE
from fastsim.errors import InputError, LimitReached, StoppedError, location
from fastsim.execution.dry_run import Plan, answers_at_hand, plan_design
from fastsim.execution.resimulate import Simulator
from fastsim.execution.runner import RunOptions, execute, logged
from fastsim.findings.formatting import BY_ACCESS, listed
from fastsim.options import check_range
from fastsim.results.manifest import NAME, Manifest
from fastsim.results.result import Result, internals
from fastsim.results.storage import FolderStorage

if TYPE_CHECKING:
    from fastsim_cache import Record

FIRST_CLASSROOMS = 100
"""With fewer, the first margins would say little, and a message's samples would be fetched one by one."""
AIM = 0.9
"""A round aims at this share of the precision. One that aimed at all of it would end just when its margins came out
too small by chance, and such intervals miss the truth more often."""
CLASSROOMS_SHARE = 0.1
"""Of a squared margin. Classrooms cost next to nothing, so answers get the rest."""
MOST_GROWTH = 2
"""Of a style's samples in one round, so that neither a chance margin nor a limit leaves many answers unused."""
_WORTH = {"dependence": 50, "relationship": 80, "fatigue": 35}
"""A table of deltas with these n has about the margins of the default plan's answers."""
_log = logging.getLogger("fastsim")


class Margin(NamedTuple):
    """Half the width of one finding's interval, as a share of its `unit`."""

    arm: str
    condition: str
    outcome: str
    whole: float
    of_classrooms: float
    """What it would be with no error in the answers."""
    unit: float = 1
    """The class's size for an absence or a rule's count, and else 1. Or the outcome's largest mean, if that is more."""

    def __str__(self) -> str:
        share = f", as a share of {self.unit:,.4g}" * (self.unit != 1)
        return f"±{self.whole:.3g} ({self.outcome} under {self.condition}{share})"


@dataclass(frozen=True)
class Round:
    design: Design
    margins: list[Margin]
    unknown: list[str]
    """The conditions with a finding that has no interval, or one that leaves out a model's error."""

    @classmethod
    def of(cls, design: Design, result: Result) -> "Round":
        largest = result.summary.group_by("arm", "outcome").agg(largest=pl.col("mean").abs().max())
        rows = intervals(result).join(largest, on=["arm", "outcome"], maintain_order="left")
        sizes = pl.col("arm").replace_strict({arm: min(design.values_of(arm, "students")) for arm in design.arms})
        counts = ["absent", "user_absent", "nonuser_absent", *design.extension.event_columns]
        unit = pl.max_horizontal(pl.when(pl.col("outcome").is_in(counts)).then(sizes).otherwise(1), "largest")
        halves = (pl.col("high", "classroom_high") - pl.col("difference")) / unit
        margins = rows.drop_nulls("high").select("arm", "condition", "outcome", halves, unit=unit)
        asks_models = pl.col("arm").is_in([n for n, arm in design.arms.items() if isinstance(arm.source, ModelSource)])
        lacking = pl.col("high").is_null() | asks_models & (pl.col("coverage") == Coverage.CLASSROOMS_ONLY)
        unknown = rows.filter(lacking, ~BY_ACCESS)  # an arm may have no non-users
        return cls(design, [Margin(*row) for row in margins.iter_rows()], sorted(set(unknown["condition"])))

    @property
    def widest(self) -> Margin | None:
        return max(self.margins, key=lambda margin: margin.whole, default=None)

    def at_best(self, *, may_buy: bool) -> "Round":
        """With the margins that cannot be bought down, as endless classrooms would leave them."""
        fixed = (m for m in self.margins if not (may_buy and plan_of(self.design.arms[m.arm].source)))
        left = [m._replace(whole=math.sqrt(max(0, m.whole**2 - m.of_classrooms**2))) for m in fixed]
        return replace(self, margins=left)

    def following(self, precision: float, *, may_buy: bool, most_growth: float = MOST_GROWTH) -> Design | None:
        """The next round's design, or None if nothing more would help. Squared margins fall as samples are added."""
        design, goal = self.design, (AIM * precision) ** 2
        factors, classrooms, growth = _factors(design), 1.0, dict[str, float]()
        for margin in (margin for margin in self.margins if margin.whole > precision):
            of_classrooms, of_answers = margin.of_classrooms**2, margin.whole**2 - margin.of_classrooms**2
            room = CLASSROOMS_SHARE * max(goal, of_answers / most_growth)
            has_plan = may_buy and plan_of(design.arms[margin.arm].source)
            styles = {share.style for share in design.mix_of(margin.condition)} - {BASELINE} if has_plan else ()
            if not (growing := [style for style in styles if factors.get(style, 1) < MAX_FACTOR]):
                room = max(room, goal - of_answers)
            elif of_answers >= of_classrooms:  # or else too few classrooms blur the answers' error
                need = min(most_growth, of_answers / ((1 - CLASSROOMS_SHARE) * goal))
                growth |= {style: need for style in growing if need > growth.get(style, 1)}
            classrooms = max(classrooms, of_classrooms / room)
        if classrooms == 1 and not growth:
            return None
        factors |= {s: min(MAX_FACTOR, math.ceil(10 * factors.get(s, 1) * need) / 10) for s, need in growth.items()}
        count = _rounded_up(len(design.seeds) * classrooms) if classrooms > 1 else len(design.seeds)
        return _with_factors(design, factors).changed(seeds=design.seeds.grown_to(count))


def _rounded_up(count: float) -> int:
    """To two significant digits."""
    step: int = 10 ** max(0, int(math.log10(count)) - 1)
    return step * math.ceil(count / step)


def _factors(design: Design) -> dict[str, float]:
    """All arms share them, so that evaluators score the same replies."""
    return next((dict(plan.factors) for source in design.model_sources if (plan := plan_of(source))), {})


def _with_factors(design: Design, factors: Mapping[str, float]) -> Design:
    plan = next(filter(None, map(plan_of, design.model_sources)), None)
    in_order = {style: float(factors[style]) for style in sorted(factors)}
    return design.with_samples(plan.model_copy(update={"factors": in_order})) if plan else design


def rounds(
    first: Design, precision: float, run: Callable[[Design], Result | None], *, may_buy: bool
) -> Iterator[Round]:
    """Each round, up to one that `run` has no result for. A summary is all that they need of their runs."""
    design: Design | None = first
    while design is not None:
        check_size(design, f"precision {precision:g}")
        if (result := run(design.changed(record=("summary",)))) is None:
            return
        yield (latest := Round.of(design, result))
        design = latest.following(precision, may_buy=may_buy)


def _start(design: Design, out: Path | None, precision: float) -> "tuple[Design, dict[str, Record], bool]":
    """The first round, the answers at hand, and whether more may be bought: not if a folder holds finished rows.

    A folder goes on from the round that it holds.
    """
    check_range("precision", precision, 0.001, 1)
    if not design.is_paired:
        raise InputError(f'A precision is of differences from "{BASELINE}". List that and another in "conditions".')
    if any(not s.bank and isinstance(s.samples, dict) and set(s.samples.values()) == {1} for s in design.model_sources):
        raise InputError("One sample of each message cannot show the answers' error. For a precision, name no samples.")
    first = FIRST_CLASSROOMS // (5 if design.has_fresh_samples else 1)  # each classroom then costs calls
    design = design.changed(seeds=design.seeds.grown_to(first))
    if out is None or not (out / NAME).is_file():
        if out is not None:
            FolderStorage.manifest_for(out, design)  # refuses a folder of other files before any call is paid for
        return design, {}, True
    folder = FolderStorage(out, stored := Manifest.read(out))
    if not len(design.seeds.without(stored.design.seeds)):
        design = design.changed(seeds=stored.design.seeds)
    design = stored.extended(design, out).design.changed(rules=design.rules, connections=design.connections)
    return design, folder.records(), stored.provisional or not folder.parts()


def sweep_to_precision(design: Design, out: Path | None, options: RunOptions, precision: float) -> Result:
    if options.shard or options.fetch_only or options.dask:
        raise InputError(
            "With a precision, each round decides the next, so leave out --shard, --fetch-only and --dask."
        )
    design, records, may_buy = _start(design, out, precision)
    options.check(design, out)
    # Answers that the cache happens to hold beside those in use would move the margins' last digits, and so the plan.
    how, session, done = replace(options, preload=False, log=False), options.session, list[Round]()

    def run(each: Design) -> Result:
        result = execute(each, None, replace(how, warn=False), records)
        records.update(internals(result).answer_index.records)
        return result

    def store(*, provisional: bool) -> Result:
        if out is not None and may_buy:
            FolderStorage.start_over(out, done[-1].design, provisional=provisional)
        return execute(done[-1].design, out, replace(how, retry_failed=how.retry_failed and not provisional), records)

    def log(entry: Mapping[str, Any]) -> None:
        if out is not None:
            with FolderStorage.to_write(out, Manifest.read(out).design) as folder:
                folder.log(entry)

    if out is not None and not (out / NAME).is_file():  # one that cannot be written is found before any call
        FolderStorage.start_over(out, design, provisional=True)
    with session.resumable(out, precision), logged(options, log) as entry:
        try:
            for each in rounds(design, precision, run, may_buy=may_buy):
                done.append(each)
                so_far = f"{len(each.design.seeds):,} classrooms, {session.calls:,} calls so far"
                _log.info("Round %d: %s. The widest margin is %s.", len(done), so_far, each.widest or "unknown")
        except (StoppedError, KeyboardInterrupt) as stop:
            if done and out is not None:
                store(provisional=True)
            if not (done and isinstance(stop, LimitReached)):
                raise
            held = "" if out is None else f", and {location(out)} holds it"
            raise LimitReached(
                f"The precision of {precision:g} is not reached: {stop.cause}. The last whole round has a widest "
                f"margin of {done[-1].widest or 'unknown'}{held}."
            ) from None
        result = store(provisional=may_buy and bool(done[-1].unknown))  # it can go on once its failures are mended
        entry |= {name: (result.invocation or {})[name] for name in ("runs", "rounds")}
    if shortfall := _shortfall(done[-1], precision, may_buy=may_buy):
        _log.warning("The precision of %g is not reached. %s", precision, shortfall)
    else:
        _log.info("The precision of %g is reached: no margin is wider.", precision)
    result.invocation = {**entry, "precise": not shortfall}
    return result


def _shortfall(last: Round, precision: float, *, may_buy: bool) -> str | None:
    """Why the rounds ended short of the precision, if they did."""
    if last.unknown:
        return f"Under {listed(last.unknown)}, a finding has no interval that counts the answers' error."
    if (widest := last.widest) is None or widest.whole <= precision:
        return None
    source = last.design.arms[widest.arm].source
    if not isinstance(source, ModelSource):
        cause = "a table of deltas has no more answers to give. Name a language model as the backend"
    elif source.bank:
        cause = "that is the error of the bank's messages and their samples. Add messages, or raise --samples"
    elif not plan_of(source):
        cause = "its samples are fixed. Name no samples, and a new folder"
    elif not may_buy:
        cause = "more answers would change the folder's rows. Name a new folder: cached answers cost nothing"
    else:
        cause = f"its samples are {MAX_FACTOR} times the default, which is the most"
    return f"The widest margin stays at {widest}, since {cause}."


def plan_to_precision(design: Design, out: Path | None, session: CallSession, precision: float) -> Plan:
    """Follow the rounds as far as the answers at hand go, and estimate the rest from the last of them.

    With no whole round at hand, the surrogate's margins stand in.
    """
    design, records, may_buy = _start(design, out, precision)

    def run_offline(each: Design) -> Result | None:
        return Simulator(each, answers_at_hand(each, records, session.cache_dir)[0]).as_result()

    known = list(rounds(design, precision, run_offline, may_buy=may_buy))
    last = known[-1] if known else Round.of(design, _with_stand_ins(design))
    final = last.following(precision, may_buy=may_buy, most_growth=MAX_FACTOR) or last.design
    replaced = may_buy and out is not None and (out / NAME).is_file()
    planned = partial(plan_design, out=None if replaced else out, session=session, records=records)
    plan = planned(final)
    if known:
        plan = replace(plan, shortfall=_shortfall(last.at_best(may_buy=may_buy), precision, may_buy=may_buy))
    else:
        plan = replace(plan, first_round_calls=planned(design).calls.expected)
    if (known and final is last.design) or not (may_buy and any(map(plan_of, design.model_sources))):
        return plan
    most = plan_design(_with_factors(final, dict.fromkeys(final.style_names, MAX_FACTOR)), None, session, records)
    calls, before = plan.calls.but_at_most(most.calls), _factors(last.design)
    growth = max((factor / before.get(style, 1) for style, factor in _factors(final).items()), default=1)
    buying = max(1, math.ceil(math.log(growth, MOST_GROWTH)) + (not known))  # each such round has its own batch jobs
    cost = session.price(calls, final.connections.values())
    return replace(plan, calls=calls, cost=replace(cost, rounds=cost.rounds * buying))


def _with_stand_ins(design: Design) -> Result:
    """The design's runs with the surrogate in place of each model."""
    styles, arms = surrogate().styles, dict(design.arms)
    for name, arm in design.arms.items():
        if isinstance(source := arm.source, ModelSource):
            worth = {kind: 10**6 if source.shares_no_answers else n for kind, n in _WORTH.items()}
            cells = {style: styles.get(style, styles["affirming"]) for style in source.styles}
            rows = {s: {k: c.model_copy(update={"n": worth[k]}) for k, c in own.items()} for s, own in cells.items()}
            arms[name] = arm.model_copy(update={"source": DeltaTable(kind="table", styles=rows)})
    alike = design.changed(arms=arms, connections={}, record=("summary",))
    return execute(alike, None, RunOptions(CallSession()))
