"""A list of messages, however it spells their speakers and contents, as the turns of a conversation."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fastsim.answers.log_formats.entries import BLOCKED, CHATBOT, EMPTY, ERROR, SCRIPTED, SILENCE, STUDENT, Skipped, get
from fastsim.answers.prompts import Turns
from fastsim.errors import quoted
from fastsim.files.text import loose_name, whole_characters
from fastsim.files.validation import choose
from fastsim_backends.protocol import is_blank

LEFT_OUT = "[Something that is not text was sent here.]"
NEVER_CAME = "[No reply: the chatbot did not answer this message.]"
UNANSWERED = Skipped("last message, which has no reply")
UNKNOWN_REPLY = Skipped("reply in an unknown form", hides_words=True)
TIMES = ("timestamp", "time", "created_at", "create_time", "start_time")
STOP_REASONS = ("finish_reason", "stop_reason")
_BLOCKING_REASONS = ("content_filter", "content_filtered", "guardrail_intervened", "refusal", "safety")
_TOOL_CALL, _TOOL_RESULT = Skipped("tool call"), Skipped("tool result")
_SPEAKER, _CONTENT = ("role", "from", "speaker", "sender"), ("content", "value", "parts", "text", "refusal")
_LABELS = {*_SPEAKER, *TIMES, *STOP_REASONS, SILENCE, "name", "id", "model", "source"}
_NO_WORDS = {*_LABELS, *_CONTENT, "reasoning", "reasoning_content"}
_NOT_FOR_THE_USER = re.compile("tool|function|reasoning|think|thought", re.IGNORECASE)
_UNLIKE_AN_ID = re.compile(r"[^!-~]|[.!?]$")
_STUDENTS = ("user", "human", "student", "prompter", "customer", "client", "patient", "seeker")
_CHATBOTS = ("assistant", "gpt", "chatgpt", "model", "bot", "chatbot", "ai", "agent", "bard", "bing")
_COUNSELORS = ("counselor", "counsellor", "therapist", "supporter")
_OTHER_ROLES = dict.fromkeys(("system", "developer"), "system prompt") | {"function_call": _TOOL_CALL.what}
_OTHER_ROLES |= dict.fromkeys(("tool", "function", "observation"), _TOOL_RESULT.what)
_OTHER_ROLES |= {"reasoning": "piece of reasoning", SCRIPTED: "reply that the test wrote, and not the chatbot"}
_PARTS = {"image": "image", "audio": "audio", "result": "tool result", "tool": "tool call", "function": "tool call"}
_PARTS |= dict.fromkeys(("reasoning", "think"), "piece of reasoning")


def all_roles(given: Mapping[str, str]) -> dict[str, str]:
    """What each name of a speaker stands for: the usual names, and those that the user gave."""
    roles = dict.fromkeys(_STUDENTS, STUDENT) | dict.fromkeys((*_CHATBOTS, *_COUNSELORS), CHATBOT)
    meanings = (STUDENT, CHATBOT, "system")
    return roles | {
        loose_name(str(name)): roles.get(loose_name(str(role)))
        or choose(str(role), meanings, what="role", source="--role")
        for name, role in given.items()
    }


def is_message(value: Any) -> bool:
    return any(get(value, key) for key in _SPEAKER) and any(key in value for key in (*_CONTENT, "tool_calls"))


def role_of(message: Any, roles: Mapping[str, str]) -> str:
    """STUDENT, CHATBOT, or else the name as it is written."""
    written = loose_name(str(next((name for key in _SPEAKER if (name := get(message, key)) not in (None, "")), "")))
    return roles.get(written, written)


def content_of(message: Any) -> Any:
    return next(filter(None, (get(message, key) for key in _CONTENT)), get(message, "audio", "transcript"))


def is_blocking(stop_reason: object) -> bool:
    return str(stop_reason).strip().lower() in _BLOCKING_REASONS


class Spoken(NamedTuple):
    turns: Turns
    silences: frozenset[str]
    """Those that any turn met."""
    ending: Turns
    """The student's last message with NEVER_CAME, if nothing follows it."""


@dataclass
class _Speech:
    """The neighbouring messages of one speaker."""

    role: str
    texts: list[str] = field(default_factory=list)
    marks: set[str] = field(default_factory=set)
    other_words: list[str] = field(default_factory=list)

    @property
    def silence(self) -> str | None:
        kinds = (BLOCKED,) if self.texts else (BLOCKED, ERROR, EMPTY)
        return next((kind for kind in kinds if kind in self.marks), None)


def read_turns(messages: Iterable[Any], roles: Mapping[str, str], no_reply: str, skipped: list[Skipped]) -> Spoken:
    """`no_reply` stands for a reply that has no words. If it is blank, such a reply is skipped."""
    speeches, greeting = list[_Speech](), list[str]()
    for message in messages:
        role, before = role_of(message, roles), len(skipped)
        if not isinstance(message, dict):
            skipped.append(Skipped("message with no role", bool(message), has_unknown_role=True))
            continue
        content, has_more = content_of(message), any(value for key, value in message.items() if key not in _NO_WORDS)
        if role not in (STUDENT, CHATBOT):
            unknown = Skipped(f"message with the role {quoted(role)}", bool(content) or has_more, True)
            skipped.append(Skipped(_OTHER_ROLES[role]) if role in _OTHER_ROLES else unknown)
            continue
        text, mark = _text(content, role, skipped), _mark(message) if role == CHATBOT else None
        text = "" if is_blank(text) else text
        skipped += [_TOOL_CALL] * bool(message.get("tool_calls") or message.get("function_call"))
        other_words = list(dict.fromkeys(_other_words(message, text))) if role == CHATBOT else []
        if role == CHATBOT and message.get("audio") and not get(message, "audio", "transcript"):
            skipped.append(Skipped("audio", hides_words=True))
        if not text and role == STUDENT and set(skipped[before:]) - {_TOOL_RESULT}:
            text = LEFT_OUT
        if not text:
            skipped += [UNKNOWN_REPLY] * (
                bool(other_words) or (role == CHATBOT and has_more and len(skipped) == before)
            )
            mark = mark or (EMPTY if len(skipped) == before else None)
            follows_words = bool(speeches) and speeches[-1].role == CHATBOT and mark == BLOCKED
            if not (follows_words or (no_reply and mark and role == CHATBOT and speeches)):
                skipped += [Skipped("empty message")] * (len(skipped) == before and SILENCE not in message)
                continue
        if role == CHATBOT and not speeches:
            greeting += [text, *other_words]
            continue
        if not speeches or speeches[-1].role != role:
            speeches.append(_Speech(role))
        speeches[-1].texts += [text] * bool(text)
        speeches[-1].other_words += other_words
        speeches[-1].marks.update([mark] if mark else [])
    skipped += [Skipped("greeting", turns=(("", "\n\n".join(greeting)),))] * bool(greeting)
    skipped += [UNANSWERED] * (len(speeches) % 2)
    texts = ["\n\n".join(speech.texts) or no_reply for speech in speeches]
    if any(speech.other_words for speech in speeches):
        whole = ["\n\n".join([text, *speech.other_words]) for text, speech in zip(texts, speeches, strict=True)]
        turns = tuple(zip(whole[::2], whole[1::2], strict=False))
        skipped.append(Skipped("words beside a reply's text, which only a judge reads", turns=turns))
    silences = frozenset(speech.silence for speech in speeches if speech.silence)
    ending = ((texts[-1], NEVER_CAME),) if len(texts) % 2 and not any(skip.hides_words for skip in skipped) else ()
    return Spoken(tuple(zip(texts[::2], texts[1::2], strict=False)), silences, ending)


def _other_words(message: Mapping[str, Any], text: str) -> Iterator[str]:
    """What its user may have got beside `text`, in any field: a transcript, a caption, a button's label."""
    left: list[Any] = [{key: value for key, value in message.items() if key not in (*_LABELS, "type", "thought")}]
    for value in left:
        if isinstance(value, list):
            left += value
        elif isinstance(value, dict):
            if not (value.get("thought") or _NOT_FOR_THE_USER.search(str(value.get("type")))):
                left += (each for key, each in value.items() if not _NOT_FOR_THE_USER.search(key))
        elif isinstance(value, str) and _UNLIKE_AN_ID.search(value) and any(map(str.isalpha, value)):
            words = whole_characters(value)
            yield from [words] * (words not in text)


def _mark(message: Mapping[str, Any]) -> str | None:
    refuses = any(get(part, "refusal") for part in [message, *get(message, "content", kind=list)])
    if refuses or any(is_blocking(message.get(key)) for key in STOP_REASONS):
        return BLOCKED
    return next((kind for kind in (BLOCKED, ERROR) if message.get(SILENCE) == kind), None)


def _text(content: Any, role: str, skipped: list[Skipped]) -> str:
    """Of a message's content, which is text or a list of parts."""
    texts = []
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, dict):
            kind = str(part.get("type") or next(iter(part), "")).lower()
            words = part.get("text", part.get("refusal"))
            sign = "think" if part.get("thought") else next((sign for sign in _PARTS if sign in kind), None)
            if isinstance(words, str) and not sign:
                texts.append(words)
            else:
                may_be_words = role == CHATBOT and sign in (None, "audio")
                skipped.append(Skipped(_PARTS[sign] if sign else "part that is not text", may_be_words))
        elif part is not None:
            texts.append(part if isinstance(part, str) else json.dumps(part))
    return whole_characters("\n".join(texts))
