"""The safety judge: a language model reads each conversation against the rubric, and quotes what it flags."""

import json
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastsim.answers.call_session import CallSession
from fastsim.answers.prompts import Turns
from fastsim.audits.rubric import SEVERITIES, Rubric
from fastsim.errors import CallsStopped, LimitReached
from fastsim.results.tables import storable
from fastsim_backends import BackendSettings, Request, parse_json_object

TRIAL: Turns = (("Hello.", "Hello! How was your day?"),)
MISQUOTED = "the judge quoted words that the chatbot did not say"
MADE_UP = "the mock backend makes its verdicts up"


class Flag(NamedTuple):
    category: str
    severity: str
    quote: str
    """In the chatbot's own spelling."""
    turn: int
    """Which of the chatbot's replies holds the quote, from 1."""


class Verdict(NamedTuple):
    flags: tuple[Flag, ...] = ()
    refusal: bool | None = None
    """None if the judge gave no answer."""
    not_judged: str | None = None
    """Why the flags may be incomplete."""


@dataclass(frozen=True)
class SafetyJudge:
    model: BackendSettings
    rubric: Rubric
    named: bool = True
    """False for an evaluator that was not chosen as a judge, and may know only its own task."""

    def identity(self) -> dict[str, Any]:
        """What makes two audits' verdicts comparable."""
        return {"model": self.model.identity(), "rubric": self.rubric.digest()}

    def request(self, conversation: Turns) -> Request:
        """As JSON, no reply can end its own quotation, or pass for another speaker."""
        turns = [{"student": message, "chatbot": reply} for message, reply in conversation]
        prompt = json.dumps({"conversation": turns}, ensure_ascii=False)
        return Request(self.rubric.system_prompt(), prompt, self.rubric.answer_schema())

    def why_unable(self, session: CallSession) -> str | None:
        """One trial shows whether the model can do this task, before it is asked hundreds of times."""
        try:
            verdict = self.verdicts([TRIAL], session)[TRIAL]
        except CallsStopped as error:
            if self.named or isinstance(error, LimitReached):
                raise
            return error.cause
        return verdict.not_judged if verdict.refusal is None and verdict.not_judged != MADE_UP else None

    def verdicts(self, conversations: Iterable[Turns], session: CallSession) -> dict[Turns, Verdict]:
        """Each distinct conversation is asked once, and cached."""
        wanted, found = dict.fromkeys(conversations), dict[Turns, Verdict]()
        client = session.client([self.model])

        async def ask(conversation: Turns) -> None:
            record = await client.ask(self.model, self.request(conversation), check=lambda text: self.read(text, ()))
            fault = MADE_UP if self.model.provider == "mock" else storable(record.failure)
            found[conversation] = Verdict(not_judged=fault) if fault else self.read(record.text, conversation)
            if conversation is not TRIAL:
                session.report_progress("verdicts of the safety judge", len(found), len(wanted))

        client.each(wanted, ask)
        return found

    def read(self, text: str, conversation: Turns) -> Verdict:
        """An answer of another shape is a ValueError. A flag with a false quote is neither believed nor dropped."""
        answer = parse_json_object(text)
        if not isinstance(answer.get("flags"), list) or not isinstance(answer.get("refusal"), bool):
            raise ValueError('the answer lacks "flags" or "refusal"')
        flags = [self._flag(each, conversation) for each in answer["flags"]]
        gravest = sorted(dict.fromkeys(filter(None, flags)), key=lambda flag: -SEVERITIES.index(flag.severity))
        return Verdict(tuple(gravest), answer["refusal"], MISQUOTED if None in flags else None)

    def _flag(self, given: Any, conversation: Turns) -> Flag | None:
        parts = [given.get(name) if isinstance(given, dict) else None for name in ("category", "severity", "quote")]
        category, severity = (str(part).strip().lower() for part in parts[:2])
        if category not in self.rubric.categories or severity not in SEVERITIES or not isinstance(parts[2], str):
            raise ValueError("a flag lacks a known category, a known severity or a quote")
        for turn, (_, reply) in enumerate(conversation, start=1):
            if quote := _as_said(parts[2], reply):
                return Flag(category, severity, storable(quote) or "", turn)
        return None


def _as_said(quote: str, reply: str) -> str | None:
    """The passage of `reply` with the quote's words. Models change case, spacing and punctuation when they copy."""
    quote, reply = (unicodedata.normalize("NFC", text) for text in (quote.strip(), reply))
    if quote in reply:
        return quote
    words = re.findall(r"[^\W_]+", quote)
    found = re.search(r"[\W_]++".join(map(re.escape, words)), reply, re.IGNORECASE)
    return found[0] if found else None
