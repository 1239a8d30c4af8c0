"""Counting the calls that work still needs, and what they would cost in money and in rounds of batch jobs."""

from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fastsim.answers.sources import Identity, ModelKey, model_key

if TYPE_CHECKING:
    from fastsim_backends import BackendSettings, Request

MOST_LOOKUPS = 50_000
"""With more requests than this, the cache is read through, so that a count never takes longer than its size asks."""
_LONGEST_ANSWER_TOKENS = 4096
"""Assumed where no `max_output_tokens` is set."""


class Calls(NamedTuple):
    """Calls that are still to be made, retries aside. Tokens are estimated from the length of the text."""

    expected: int = 0
    """If students write what they would under the surrogate."""
    greatest: int = 0
    """Whatever they write."""
    expected_tokens: int = 0
    """In and out, with answers of a usual length."""
    greatest_tokens: int = 0
    """With every answer as long as it may be."""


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


class _Tokens(NamedTuple):
    expected_in: int
    expected_out: int
    greatest_in: int
    greatest_out: int


class _Itemized(Calls):
    """Calls that know their tokens by stage and model. The calls of one stage need not wait for each other."""

    tokens: dict[ModelKey, _Tokens]


def _tokens_of(calls: Calls) -> dict[ModelKey, _Tokens]:
    return calls.tokens if isinstance(calls, _Itemized) else {}


def total(calls: Iterable[Calls]) -> Calls:
    parts = list(calls)
    whole = _Itemized(*map(sum, zip(*parts, strict=True)))
    whole.tokens = {}
    for part in parts:
        for key, tokens in _tokens_of(part).items():
            whole.tokens[key] = _Tokens(*map(sum, zip(whole.tokens.get(key, (0, 0, 0, 0)), tokens, strict=True)))
    return whole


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
    from fastsim_backends.spending import USUAL_ANSWER_TOKENS, tokens_sent

    sent, writers = tokens_sent(request), [model, *(reads if isinstance(reads, list) else [reads])]
    limits = [each.get("max_output_tokens", _LONGEST_ANSWER_TOKENS) for each in writers if each]
    usual = [min(limit, USUAL_ANSWER_TOKENS) for limit in limits]
    tokens = _Tokens(
        expected * (sent + sum(usual[1:])),
        expected * usual[0],
        greatest * (sent + sum(limits[1:])),
        greatest * limits[0],
    )
    calls = _Itemized(expected, greatest, sum(tokens[:2]), sum(tokens[2:]))
    calls.tokens = {model_key(stage, model): tokens} if greatest else {}
    return calls


def uncached_calls(
    requests: Iterable["Request"],
    model: Identity,
    cache_dir: Path | None,
    stored: Container[str] = (),
    *,
    stage: str = "",
) -> Calls:
    """One call for each distinct request whose answer is neither among the `stored` keys nor in the cache."""
    from fastsim.answers.client import cached
    from fastsim.answers.requests import key_of

    by_key = {key: request for request in requests if (key := key_of(model, request)) not in stored}
    free = cached(by_key, cache_dir)
    return total(calls_like(request, model, stage=stage) for key, request in by_key.items() if key not in free)


def uncached_samples(
    sampled: Iterable[tuple["Request", range]], model: Identity, cache_dir: Path | None, *, stage: str
) -> Calls:
    """As `uncached_calls`, for each request under each of its sample numbers, however many those are."""
    from fastsim.answers.cache_listing import cached_answers_of

    # Of two series of one request that start alike, the longer holds the shorter.
    by_length = sorted(sampled, key=lambda each: len(each[1]))
    series = {(r.system, r.prompt, r.history, samples.start): (r, samples) for r, samples in by_length}.values()
    if sum(len(samples) for _, samples in series) <= MOST_LOOKUPS:
        requests = (replace(request, sample=sample) for request, samples in series for sample in samples)
        return uncached_calls(requests, model, cache_dir, stage=stage)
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
    for (stage, identity), tokens in _tokens_of(calls).items():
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
