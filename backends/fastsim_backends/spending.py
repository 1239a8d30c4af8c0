"""What calls use up, in number, tokens and money, and the limits on that."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

from fastsim_backends.protocol import Answer, Halt, Request, messages_of
from fastsim_backends.settings import BackendSettings, Prices, is_loopback

BATCH_SHARE = 0.5
"""Of the ordinary price, with all three providers."""
BYTES_PER_TOKEN = 4
USUAL_ANSWER_TOKENS = 80


@dataclass
class Usage:
    """What a caller has done. `calls` includes `retries`, and the tokens include those of unusable answers.

    `estimated_cost` is in US dollars, and leaves out the `unpriced_answers`, of a model whose prices are unknown.
    """

    calls: int = 0
    cache_hits: int = 0
    retries: int = 0
    failures: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    estimated_cost: float = 0.0
    unpriced_answers: int = 0


@dataclass
class Budget:
    """Limits on the requests sent, retries included, and on their cost, which callers can share. None sets no limit.

    `cost` includes what the requests under way are expected to cost.
    """

    max_calls: int | None
    spent: int = 0
    max_cost: float | None = None
    cost: float = 0.0
    reached: bool = False
    """Whether a limit has stopped a call."""

    def refuse(self, cause: str) -> Halt:
        self.reached = True
        return Halt(cause)

    def spend(self, cost: float = 0.0) -> None:
        if self.max_calls is not None and self.spent >= self.max_calls:
            raise self.refuse(f"the limit of {self.max_calls:,} call{'s' * (self.max_calls != 1)} is spent.")
        if self.max_cost is not None and cost and self.cost + cost > self.max_cost:
            raise self.refuse(f"another call would pass the limit on cost, ${self.max_cost:g}, by estimate.")
        self.spent += 1
        self.cost += cost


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


class Meter:
    """Charges one model's calls to a budget. A call holds its expected cost until its answer tells the real one."""

    def __init__(self, settings: BackendSettings, budget: Budget, usage: Usage) -> None:
        self._settings, self._budget, self._usage = settings, budget, usage
        self._answers = 0

    @cached_property
    def _prices(self) -> Prices | None:
        return prices_of(self._settings)

    def reserve(self, request: Request, share: float = 1.0) -> float:
        """Count a call against the limits, or raise Halt. Returns the amount that `release` must be given."""
        cost = 0.0
        if self._budget.max_cost is not None:
            if self._prices is None:
                raise self._budget.refuse(
                    "its prices are not known, so the limit on cost cannot be kept. Add them to this backend's "
                    "settings, in dollars for a million tokens: prices = {input = 0.5, output = 2}."
                )
            usual = self._usage.output_tokens / self._answers if self._usage.output_tokens else USUAL_ANSWER_TOKENS
            cost = share * self._prices.of(tokens_sent(request), usual)
        self._budget.spend(cost)
        return cost

    def release(self, reserved: float, *, sent: bool = True, again: bool = False) -> None:
        self._budget.cost -= reserved
        self._budget.spent -= not sent
        self._usage.calls += sent
        self._usage.retries += sent and again

    def charge(self, request: Request, answer: Answer, share: float = 1.0) -> None:
        self._answers += 1
        self._usage.input_tokens += answer.input_tokens
        self._usage.output_tokens += answer.output_tokens
        if self._prices is None:
            self._usage.unpriced_answers += 1
            return
        tokens = answer.input_tokens, answer.output_tokens
        if answer.text and not any(tokens):  # a server that counts nothing is not free for that
            tokens = tokens_sent(request), tokens_in(answer.text)
        self._usage.estimated_cost += (cost := share * self._prices.of(*tokens))
        self._budget.cost += cost
