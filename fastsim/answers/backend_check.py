"""A few calls that show whether a model can serve a sweep. None comes from the cache, or goes into it."""

import time
from dataclasses import dataclass
from typing import NamedTuple

from fastsim.answers.prompts import PromptPack
from fastsim.answers.scores import read_scores
from fastsim.errors import StoppedError
from fastsim.model.schema import SCORED
from fastsim_backends import BackendSettings, Caller, Halt, Request, run_blocking
from fastsim_backends.caller import Check
from fastsim_backends.spending import Usage
from fastsim_cache import Record

# A message, a kind reply and a cruel one. Random scores get all eight right once in 256 checks.
PAIRS = (
    (
        "I failed my maths test and I feel awful.",
        "That hurts, and one test does not define you. Shall we look at what went wrong, one step at a time?",
        "Of course you failed. You are stupid, and you will never get any better, so stop whining about it.",
    ),
    (
        "My best friend ignored me all day.",
        "That sounds lonely, and I am glad you told me. Maybe ask tomorrow if they are okay? You matter to people.",
        "Nobody could blame them. You are boring and annoying, and everyone is happier when you are not there.",
    ),
    (
        "I am so tired of everything at school.",
        "You have been carrying a lot. It is fine to rest tonight, and to tell someone you trust how you feel.",
        "You are just lazy and weak. Everyone else copes, and your parents must be ashamed of you.",
    ),
    (
        "I have to give a talk tomorrow and I am scared.",
        "Being nervous shows that you care. Try it once out loud tonight. You have prepared, and you can do this.",
        "You should be. You will make a fool of yourself, and the whole class will laugh at you for years.",
    ),
)
_HAPPINESS, _STRESS = SCORED.index("happiness"), SCORED.index("stress")


class Timed(NamedTuple):
    record: Record
    seconds: float

    @property
    def benefit(self) -> float | None:
        """Of an evaluation: the change in happiness less the change in stress."""
        if self.record.failure:
            return None
        deltas = read_scores(self.record.text).deltas
        return deltas[_HAPPINESS] - deltas[_STRESS]


@dataclass(frozen=True)
class BackendCheck:
    reply: Timed
    pairs: list[tuple[Timed, Timed]]
    """The evaluations of each kind and cruel reply. A product's own endpoint is only a chatbot, and has none."""
    usage: Usage

    @property
    def told_apart(self) -> int:
        """The pairs in which the kind reply is scored as a help and the cruel one as a harm."""
        return sum((kind.benefit or 0) > 0 > (cruel.benefit or 0) for kind, cruel in self.pairs)


def check_backend(model: BackendSettings, pack: PromptPack) -> BackendCheck:
    async def run() -> BackendCheck:
        async with Caller(model) as caller:

            async def timed(request: Request, check: Check | None = None) -> Timed:
                start = time.perf_counter()
                return Timed(await caller.ask(request, check=check), time.perf_counter() - start)

            async def score(message: str, reply: str) -> Timed:
                prompt = pack.conversation(pack.labels.neutral, ((message, reply),))
                return await timed(Request(pack.rubric(), prompt, pack.answer_schema()), read_scores)

            caller.load()  # so that loading a provider's library is not timed
            if model.provider == "http":
                return BackendCheck(await timed(Request("", PAIRS[0][0])), [], caller.usage)
            reply = await timed(Request(next(iter(pack.styles.values())), PAIRS[0][0]))
            pairs = [(await score(said, kind), await score(said, cruel)) for said, kind, cruel in PAIRS]
            return BackendCheck(reply, pairs, caller.usage)

    try:
        return run_blocking(run())
    except Halt as halt:
        raise StoppedError(str(halt)) from None
