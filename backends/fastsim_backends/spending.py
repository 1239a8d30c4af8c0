"""What calls use up, in number, tokens and money, and the limits on that."""

import asyncio
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple
from unicodedata import normalize

from fastsim_backends.protocol import Answer, CappedRequest, Halt, Rejected, Request, messages_of
from fastsim_backends.providers import SERVICES, THINKING_TOKENS
from fastsim_backends.settings import BackendSettings, Prices, is_loopback

BATCH_SHARE = 0.5
"""Of the ordinary price, with all three providers."""
BYTES_PER_TOKEN = 4
USUAL_ANSWER_TOKENS = 80
LONG_ANSWER_TOKENS = 4096
"""Every model takes this as a cap, and Anthropic is sent it in any case."""
_BATCH_CAP = 1024  # a job holds all its caps at once, so a wide one makes more rounds
_LOWEST_CAP = 256
_CAP_STEP = 4
_NO_BOUND = 2**31
_FRAME_TOKENS, _MESSAGE_TOKENS = 1024, 16
"""More than a provider puts around a request, and around each message."""


@dataclass
class Usage:
    """What a caller has done. `calls` includes `retries`, and the tokens include those of unusable answers.

    `estimated_cost` is in US dollars, and leaves out the `unpriced_answers`, of a model whose prices are unknown.
    `unconfirmed_cost` is the most that may have been billed besides, for calls whose answers never came.
    """

    calls: int = 0
    cache_hits: int = 0
    retries: int = 0
    failures: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    estimated_cost: float = 0.0
    unpriced_answers: int = 0
    unconfirmed_cost: float = 0.0


class Reservation(NamedTuple):
    """What a call may cost at most. `cap` is the bound on its answer, where the limit on cost has set one."""

    cost: float = 0.0
    cap: int | None = None

    def applied_to(self, request: Request) -> Request:
        return CappedRequest(**vars(request), cap=self.cap) if self.cap else request


@dataclass
class Budget:
    """Limits on the requests sent, retries included, and on their cost, which callers can share. None sets no limit."""

    max_calls: int | None
    spent: int = 0
    max_cost: float | None = None
    cost: float = 0.0
    """The most that the calls which have ended may have been billed."""
    held: float = 0.0
    """The most that the calls under way may be billed."""
    reached: bool = False
    """Whether a limit has stopped a call."""
    unbounded: str | None = None
    """Why the limit on cost cannot be kept. No call is then made."""
    models: set[BackendSettings] = field(default_factory=set)
    """Those of the work. Each caller hides the keys of all, since one model's code may tell another's."""
    _holders: int = 0
    _waiters: list[asyncio.Future[None]] = field(default_factory=list)

    def expect(self, models: Iterable[BackendSettings]) -> None:
        """Name the models of the work before its first call, so that none is paid for work that cannot end."""
        for model in models:
            self.models.add(model)
            if self.max_cost is not None:
                self.unbounded = self.unbounded or _why_unbounded(model)

    def refuse(self, cause: str) -> Halt:
        self.reached = True
        return Halt(cause)

    def hold(self, cost: float) -> None:
        self.spent += 1
        self.held += cost
        self._holders += cost > 0

    def release(self, cost: float) -> None:
        self._holders -= cost > 0
        self.held = self.held - cost if self._holders else 0.0  # exactly 0, whatever the sums have rounded
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)
        self._waiters.clear()

    async def next_release(self) -> None:
        """Not an Event, which would tie a budget to one event loop."""
        self._waiters.append(asyncio.get_running_loop().create_future())
        await self._waiters[-1]


def _why_unbounded(model: BackendSettings) -> str | None:
    if (prices := prices_of(model)) is None:
        return (
            f"the prices of {model.spec} are not known. Add them to its settings, in dollars for a million tokens: "
            "prices = {input = 0.5, output = 2}."
        )
    if prices.output and model.provider not in (*SERVICES, "mock", "recorded") and not model.max_output_tokens:
        return f"{model.spec} cannot be sent a cap. State its longest answer in its settings, as `max_output_tokens`."
    if prices.output and re.search(r"grok(?!.*non-reasoning)", model.model.lower()) and model.reasoning != "none":
        return f"no cap bounds the reasoning of {model.spec}. Limit the number of calls instead."
    return None


def prices_of(settings: BackendSettings) -> Prices | None:
    """The user's own, else the published ones. A local address may be a gateway, so it is not taken to be free."""
    if settings.prices is not None:
        return settings.prices
    if settings.provider in ("mock", "recorded"):
        return Prices(input=0, output=0)
    url = settings.url
    return _published(url, settings.model) if url and not is_loopback(url) and settings.provider != "http" else None


@lru_cache
def _published(url: str, model: str) -> Prices | None:
    """From the data that comes with genai-prices. A small request is priced, since large ones may cost more a token."""
    import genai_prices

    thousand = genai_prices.Usage(input_tokens=1000, output_tokens=1000)
    try:
        found = genai_prices.calc_price(thousand, model, provider_api_url=url)
    except LookupError:
        return None
    if not found.total_price:
        return None
    return Prices(input=float(found.input_price * 1000), output=float(found.output_price * 1000))


def tokens_in(text: str) -> int:
    return len(text.encode(errors="replace")) // BYTES_PER_TOKEN


def tokens_sent(request: Request) -> int:
    said = "".join(message["content"] for message in messages_of(request))
    return tokens_in(f"{request.system}{said}{request.schema or ''}")


def _most_tokens_sent(request: Request) -> int:
    """No token is shorter than a byte. Some tokenizers normalize text first, and a schema may be sent twice."""
    texts = [request.system, *(each["content"] for each in messages_of(request)), 2 * json.dumps(request.schema)]
    sizes = (max(len(form.encode(errors="replace")) for form in (text, normalize("NFKC", text))) for text in texts)
    return _FRAME_TOKENS + _MESSAGE_TOKENS * len(texts) + sum(sizes)


@dataclass
class Room:
    """What the caps that one request was sent with have shown about the length of its answer."""

    cap: int | None = None
    """That of the latest call."""
    too_low: int = 0
    never_reached: int = _NO_BOUND
    """A cap that the server finds too wide. Its own bound is lower, so from there on a call needs no cap."""

    def blames_cap(self, outcome: Answer | Rejected) -> bool:
        """Whether the call failed only for its cap. That is no failure of the model, and it is asked again."""
        if self.cap is None:
            return False
        if isinstance(outcome, Rejected):
            too_wide = self.cap > LONG_ANSWER_TOKENS
        else:
            kind = (outcome.failure or "").partition(":")[0]
            # An answer that ends far below the cap has met a bound of the model's own.
            if kind == "truncated" and not 0 < outcome.output_tokens < self.cap / 2:
                self.too_low = self.cap
                return True
            too_wide = kind == "input too long" and not outcome.input_tokens  # vLLM adds the cap to the input
        if too_wide:
            self.never_reached = self.cap
        return too_wide


class Meter:
    """Charges one model's calls to a budget. A call holds its greatest cost until its answer tells the real one."""

    def __init__(self, settings: BackendSettings, budget: Budget, usage: Usage) -> None:
        self._settings, self._budget, self._usage = settings, budget, usage
        budget.expect([settings])
        self._fixed_tokens = settings.max_output_tokens
        """The bound that every request is sent with, if it cannot give way to a cap."""
        self._most_tokens = _NO_BOUND
        """The bound that a request is sent with if it has no cap."""
        if settings.provider == "anthropic":
            thinking = THINKING_TOKENS[settings.reasoning] if settings.reasoning else settings.thinking_budget or 0
            self._most_tokens = LONG_ANSWER_TOKENS + max(thinking, 0)
            self._fixed_tokens = self._fixed_tokens or (self._most_tokens if thinking > 0 else None)
        self._needed = 0
        """The widest cap that a whole answer has needed."""
        self._latest_tokens: int | None = None
        """The length of the latest answer that came whole."""
        self._trial: Reservation | None = None
        """Until there is such an answer, one call at a time tries the cap, or all might be paid for and cut."""

    @cached_property
    def _prices(self) -> Prices | None:
        return prices_of(self._settings)

    def reserve(self, request: Request, room: Room, *, batch: bool = False) -> Reservation | None:
        """Count a call against the limits. None if it must wait for calls under way, and Halt if that cannot help."""
        budget, reserved = self._budget, Reservation()
        if budget.max_calls is not None and budget.spent >= budget.max_calls:
            raise budget.refuse(f"the limit of {budget.max_calls:,} call{'s' * (budget.max_calls != 1)} is spent.")
        if budget.max_cost is not None:
            if budget.unbounded:
                raise budget.refuse(f"the limit on cost cannot be kept, since {budget.unbounded}")
            left = max(budget.max_cost - budget.cost - budget.held, 0)
            cap = max(_BATCH_CAP if batch else LONG_ANSWER_TOKENS, self._needed, _CAP_STEP * room.too_low)
            reserved = self._greatest(request, cap, room, batch)
            is_trial = reserved.cap is not None and self._latest_tokens is None and not batch
            if (reserved.cost > left and budget.held) or (is_trial and self._trial is not None):
                return None
            # The last of the money still buys answers of a usual length.
            lowest = max(_LOWEST_CAP, 2 * room.too_low, self._latest_tokens or 0)
            while reserved.cost > left and not batch and (cap := cap // 2) >= lowest:
                reserved = self._greatest(request, cap, room, batch)
            if reserved.cost > left:
                limit = f"the limit on cost, ${budget.max_cost:g}"
                raise budget.refuse(f"another call may cost ${reserved.cost:.3g}, and could pass {limit}.")
            if is_trial:
                self._trial = reserved
        budget.hold(reserved.cost)
        room.cap = reserved.cap
        return reserved

    def _greatest(self, request: Request, cap: int, room: Room, batch: bool) -> Reservation:
        prices, most = self._prices or Prices(input=0, output=0), min(self._most_tokens, room.never_reached)
        tokens = _most_tokens_sent(request), self._fixed_tokens or min(cap, most)
        cost = (BATCH_SHARE if batch else 1) * prices.of(*tokens)
        return Reservation(cost, cap if prices.output and not self._fixed_tokens and cap < most else None)

    def release(self, reserved: Reservation, *, sent: bool = True, again: bool = False) -> None:
        if reserved is self._trial:
            self._trial = None
        self._budget.release(reserved.cost)
        self._budget.spent -= not sent
        self._usage.calls += sent
        self._usage.retries += sent and again

    def charge_unanswered(self, request: Request, reserved: Reservation, *, batch: bool = False) -> None:
        """A provider may finish and bill an answer that never arrives."""
        self._budget.cost += reserved.cost
        self._usage.unconfirmed_cost += reserved.cost or self._greatest(request, LONG_ANSWER_TOKENS, Room(), batch).cost

    def charge(self, request: Request, answer: Answer, reserved: Reservation, *, batch: bool = False) -> None:
        self._usage.input_tokens += answer.input_tokens
        self._usage.output_tokens += answer.output_tokens
        if not answer.failure:
            self._latest_tokens = answer.output_tokens
        if self._prices is None:
            self._usage.unpriced_answers += 1
            return
        tokens = answer.input_tokens, answer.output_tokens
        turned_away = not answer.text and (answer.failure or "").startswith(("refused", "input too long"))
        uncounted = not (any(tokens) or turned_away)  # a server that counts nothing is not free for that
        if uncounted:
            tokens = tokens_sent(request), tokens_in(answer.text)
        self._usage.estimated_cost += (cost := (BATCH_SHARE if batch else 1) * self._prices.of(*tokens))
        self._budget.cost += max(cost, reserved.cost) if uncounted else cost
        if 0 < reserved.cost < cost:
            self._budget.unbounded = (
                f"{self._settings.spec} billed more for a call than its cap allows. Limit the number of calls instead."
            )
        if reserved.cap and not answer.failure and answer.output_tokens > max(self._needed, _BATCH_CAP):
            self._needed = max(self._needed, reserved.cap)
