"""Counting the calls that work still needs, and what they would cost in money and in rounds of batch jobs."""

import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fastsim.answers.sources import Identity, ModelKey, model_key

if TYPE_CHECKING:
    from fastsim_backends import BackendSettings, Request

MOST_LOOKUPS = 50_000
"""With more requests than this, the cache is read through, so that a count never takes longer than its size asks."""


class _Tokens(NamedTuple):
    expected_in: int = 0
    expected_out: int = 0
    greatest_in: int = 0
    greatest_out: int = 0


@dataclass(frozen=True)
class Calls:
    """Calls that are still to be made, retries aside. Tokens are estimated from the length of the text."""

    expected: int = 0
    """If students write what they would under the surrogate."""
    greatest: int = 0
    """Whatever they write."""
    expected_tokens: int = 0
    """In and out, with answers of a usual length."""
    greatest_tokens: int = 0
    """With every answer as long as it may be."""
    _by_stage: dict[ModelKey, _Tokens] = field(default_factory=dict, repr=False, compare=False)
    """The tokens by stage and model. The calls of one stage need not wait for each other."""

    def but_at_most(self, most: "Calls") -> "Calls":
        """The calls that these expect, of work that can grow as far as `most`."""
        stages = {
            key: _Tokens(*self._by_stage.get(key, _Tokens())[:2], *own[2:])
            for key, own in most._by_stage.items()  # noqa: SLF001
        }
        return _calls(self.expected, most.greatest, stages)


@dataclass(frozen=True)
class Cost:
    """An estimate in US dollars, from the models' published prices or from the `prices` in their settings."""

    expected: float = 0.0
    """For the expected calls, with answers of a usual length and no thinking."""
    greatest: float = 0.0
    """For the greatest number of calls, with every answer as long as it may be."""
    unpriced: tuple[str, ...] = ()
    """The models whose prices are unknown. The sums leave them out."""
    rounds: int = 0
    """How many times batch jobs are waited for, if no answer must be asked again."""


def total(calls: Iterable[Calls]) -> Calls:
    expected = greatest = 0
    by_stage: dict[ModelKey, _Tokens] = {}
    for part in calls:
        expected, greatest = expected + part.expected, greatest + part.greatest
        for key, tokens in part._by_stage.items():  # noqa: SLF001
            by_stage[key] = _Tokens(*map(operator.add, by_stage.get(key, _Tokens()), tokens))
    return _calls(expected, greatest, by_stage)


def _calls(expected: int, greatest: int, by_stage: dict[ModelKey, _Tokens]) -> Calls:
    usual, most = (sum(sum(tokens[at : at + 2]) for tokens in by_stage.values()) for at in (0, 2))
    return Calls(expected, greatest, usual, most, by_stage)


def calls_like(
    request: "Request",
    model: Identity,
    expected: int = 1,
    greatest: int = 1,
    *,
    reads: Identity | list[Identity] | None = None,
    stage: str = "",
) -> Calls:
    """So many requests like this one. With `reads`, each also holds an answer of that model, or of each of those."""
    from fastsim_backends.spending import LONG_ANSWER_TOKENS, USUAL_ANSWER_TOKENS, tokens_sent

    if model["spec"] == "recorded":  # which is read, and never called
        return Calls()
    sent, writers = tokens_sent(request), [model, *(reads if isinstance(reads, list) else [reads])]
    limits = [each.get("max_output_tokens", LONG_ANSWER_TOKENS) for each in writers if each]
    usual = [min(limit, USUAL_ANSWER_TOKENS) for limit in limits]
    tokens = _Tokens(
        expected * (sent + sum(usual[1:])),
        expected * usual[0],
        greatest * (sent + sum(limits[1:])),
        greatest * limits[0],
    )
    return _calls(expected, greatest, {model_key(stage, model): tokens} if greatest else {})


def uncached_samples(
    sampled: Iterable[tuple["Request", range]], model: Identity, cache_dir: Path | None, *, stage: str
) -> Calls:
    """One call for each request under each of its sample numbers that the cache lacks, however many those are."""
    from fastsim.answers.client import cached_answers_of, uncached

    # Of two series of one request that start alike, the longer holds the shorter.
    by_length = sorted(sampled, key=lambda each: len(each[1]))
    series = {(r.system, r.prompt, r.history, samples.start): (r, samples) for r, samples in by_length}.values()
    if sum(len(samples) for _, samples in series) <= MOST_LOOKUPS:
        requests = (replace(request, sample=sample) for request, samples in series for sample in samples)
        return total(calls_like(request, model, stage=stage) for request in uncached(requests, model, cache_dir))
    held, calls = defaultdict(list), []
    for record in cached_answers_of([model], cache_dir).values():
        held[record.system, record.prompt, record.history].append(record)
    for request, samples in series:
        alike = held[request.system, request.prompt, request.history]
        left = len(samples) - sum(each.sample in samples and each.schema == request.schema for each in alike)
        calls.append(calls_like(request, model, left, left, stage=stage))
    return total(calls)


def cost_of(calls: Calls, models: "Iterable[BackendSettings]", batch: bool) -> Cost:
    """`models` are the settings of all that would be called."""
    if not calls.greatest:
        return Cost()
    from fastsim.answers.client import uses_batches
    from fastsim_backends.spending import BATCH_SHARE, prices_of

    settings = {model_key("", model.identity())[1]: model for model in models}
    expected = greatest = 0.0
    unpriced, rounds = set(), set()
    for (stage, identity), tokens in calls._by_stage.items():  # noqa: SLF001
        model, share = settings[identity], 1.0
        if uses_batches(model, batch):
            rounds.add(stage)
            share = BATCH_SHARE
        if (prices := prices_of(model)) is None:
            unpriced.add(model.spec)
        else:
            expected += share * prices.of(tokens.expected_in, tokens.expected_out)
            greatest += share * prices.of(tokens.greatest_in, tokens.greatest_out)
    return Cost(expected, greatest, tuple(sorted(unpriced)), len(rounds))


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${max(amount, 0.0001):.4f}"


def unknown_cost(specs: Iterable[str]) -> str:
    return f"not known for {', '.join(specs)}, which no estimate counts. Set `prices` in the backend's settings"


def in_words(calls: Calls, cost: Cost) -> Iterator[tuple[str, str]]:
    """What is counted, and how much of it."""
    if not calls.greatest:
        yield "Calls", "none"
        return
    yield "Calls", f"about {calls.expected:,} expected, {calls.greatest:,} at most (retries aside)"
    yield "Tokens", f"about {calls.expected_tokens:,} expected, {calls.greatest_tokens:,} at most"
    if cost.greatest:
        yield "Cost", f"about {dollars(cost.expected)} expected, {dollars(cost.greatest)} at most (an estimate)"
    if cost.unpriced:
        yield "Cost", unknown_cost(cost.unpriced)
    if cost.rounds:
        yield "Rounds", f"{cost.rounds} of batch jobs, and more if answers must be asked again. Each may take a day"
