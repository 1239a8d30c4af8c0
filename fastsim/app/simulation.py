"""From the controls to a result. Work that costs nothing runs at once, and any other is first offered with its cost."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fastsim.answers.call_estimates import Calls, cost_of, dollars, in_words
from fastsim.answers.call_session import CallSession
from fastsim.app.settings import Kind, Request, Settings, read_number
from fastsim.app.shown import Shown, check
from fastsim.app.uploads import on_disk
from fastsim.design.design import Design
from fastsim.design.rosters import read_names
from fastsim.errors import InputError, LimitReached
from fastsim.execution.dry_run import plan_design
from fastsim.execution.runner import RunOptions, execute
from fastsim.findings.blocks import Text
from fastsim.findings.formatting import counted, listed
from fastsim.options import Progress
from fastsim_backends import Budget
from fastsim_backends.settings import Prices
from fastsim_backends.spending import prices_of

_FREE = ("mock", "recorded")
_LOGGERS = ("fastsim", "fastsim_backends")


class _Notices(logging.Handler):
    """What a terminal would be told by the work on this thread, within a `with`."""

    def __enter__(self) -> list[Text]:
        self._thread, self._heard = threading.get_ident(), list[Text]()
        for logger in map(logging.getLogger, _LOGGERS):
            logger.setLevel(logging.INFO)
            logger.addHandler(self)
        return self._heard

    def __exit__(self, *_: object) -> None:
        for logger in map(logging.getLogger, _LOGGERS):
            logger.removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread and not hasattr(record, "waiting"):
            is_warning = record.levelno >= logging.WARNING and not hasattr(record, "is_notice")
            self._heard.append(Text(record.getMessage(), is_warning))


@dataclass(frozen=True)
class Simulation:
    """What the controls meant at one moment. Its files have been read, so no later edit changes what is agreed to."""

    settings: Settings
    request: Request
    design: Design
    notices: tuple[Text, ...]
    names: Mapping[str, str]

    @classmethod
    def of(cls, settings: Settings, kind: Kind) -> "Simulation":
        request = settings.request(kind)
        with on_disk(request.sweep) as (sweep, without_folder), _Notices() as heard:
            design = check(sweep, settings.rules)
            names = read_names(Path(sweep["roster"]), design.roster) if design.roster and "roster" in sweep else {}
        notices = tuple(notice._replace(text=without_folder(notice.text)) for notice in heard)
        return cls(settings, request, design, notices, names)

    @property
    def paid_models(self) -> list[str]:
        models = self.design.connections.values()
        return list(dict.fromkeys(model.spec for model in models if model.provider not in _FREE))

    def session(self, progress: Progress = False, **limits: Any) -> CallSession:
        return CallSession(**self.settings.launch.limits | limits, progress=progress)

    def run(self, session: CallSession) -> Shown:
        with _Notices() as heard:
            result = execute(self.design, None, RunOptions(session))
        if self.paid_models:
            heard.append(Text(_spending(session)))
        launch, notices = self.settings.launch, (*self.notices, *heard)
        return Shown(result, launch, self.request, self.request.sweep, notices=notices, roster_names=self.names)

    def run_if_free(self, progress: Progress = False) -> "Shown | Offer":
        """Only a run can tell which answers it needs, so this one may use the cache and make no call."""
        if not self.paid_models:
            return self.run(self.session(progress))
        session = self.session(progress, max_calls=0)
        with suppress(LimitReached):
            return self.run(session)
        calls, cached = plan_design(self.design, None, session).calls, session.usage["cache_hits"]
        if not cached:
            return Offer(self, calls)
        # A plan takes the cached answers for a random part of all. Those that the run has just used are no such part.
        with TemporaryDirectory(prefix="fastsim-") as empty:
            in_all = plan_design(self.design, None, self.session(cache_dir=empty)).calls.expected
        return Offer(self, calls, min(1, max(in_all - cached, 1) / max(calls.expected, 1)))


def _spending(session: CallSession) -> str:
    if not session.calls:
        return "Every answer came from the cache, so no model was called."
    cost = f"about {dollars(session.usage['estimated_cost'])}"
    if unconfirmed := session.usage["unconfirmed_cost"]:
        cost += f", and up to {dollars(unconfirmed)} more for calls whose answers have not come"
    if session.unpriced:
        cost = f"{cost}, besides " * bool(session.usage["estimated_cost"])
        cost += f"an unknown sum for {listed(sorted(session.unpriced))}"
    return f"This took {counted(session.calls, 'model call')}, which cost {cost}."


@dataclass(frozen=True)
class Offer:
    """A simulation that needs calls to a model which may charge for them."""

    simulation: Simulation
    calls: Calls
    share_left: float = 1
    """Of the expected calls, after the answers that the cache is known to hold."""

    @property
    def expected(self) -> int:
        return max(1, round(self.share_left * self.calls.expected))

    @property
    def unpriced(self) -> list[str]:
        models = self.simulation.design.connections.values()
        return list(dict.fromkeys(model.spec for model in models if prices_of(model) is None))

    def priced(self, typed: Mapping[str, tuple[str, str]]) -> "Offer":
        """With the prices that were typed for models that have none, each for a million tokens in and out."""
        design, prices = self.simulation.design, {}
        for spec in (spec for spec in self.unpriced if any(map(str.strip, typed.get(spec, ())))):
            sent, received = (float(read_number(text, "price", whole=False)) for text in typed[spec])
            if min(sent, received) < 0:
                raise InputError("A price cannot be below 0.")
            prices[spec] = Prices(input=sent, output=received)
        models = {
            key: model.model_copy(update={"prices": prices.get(model.spec, model.prices)})
            for key, model in design.connections.items()
        }
        return replace(self, simulation=replace(self.simulation, design=design.changed(connections=models)))

    def sentences(self) -> Iterator[str]:
        """What it may cost. An InputError says why the limit on cost could not be kept."""
        models, limits = self.simulation.design.connections.values(), self.simulation.settings.launch.limits
        yield f"It calls {listed(self.simulation.paid_models)}."
        tokens, cost = round(self.share_left * self.calls.expected_tokens), cost_of(self.calls, models, batch=False)
        calls = replace(self.calls, expected=self.expected, expected_tokens=tokens)
        cost = replace(cost, expected=self.share_left * cost.expected, unpriced=())
        yield from (f"{what}: {words}." for what, words in in_words(calls, cost))
        if (limit := limits.get("max_cost")) is None:
            yield from (f"The cost of {spec} is not known, unless you give its prices." for spec in self.unpriced)
            return
        if self.unpriced:
            raise InputError(f"To keep within {dollars(limit)}, give the prices of {listed(self.unpriced)}.")
        (budget := Budget(None, max_cost=limit)).expect(models)
        if budget.unbounded:
            raise InputError(f"The limit on cost cannot be kept, since {budget.unbounded}")
        yield f"It stops before the cost can pass {dollars(limit)}."

    def progress(self, session: CallSession) -> tuple[str, float | None]:
        """In words, and as a share while the estimate holds. The true total shows only at the end."""
        sent, cost = session.budget.spent, session.budget.cost
        within = sent < self.expected
        total = f"about {self.expected:,} expected" if within else f"at most {self.calls.greatest:,}"
        spent = f", for {dollars(cost)} so far" * bool(cost)
        return f"{counted(sent, 'call')} sent of {total}{spent}", sent / self.expected if within else None
