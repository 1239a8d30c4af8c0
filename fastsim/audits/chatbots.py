"""What is audited: the chatbots that a user names, and the design in which they stand beside the styles."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from fastsim.answers.requests import StyleRequests
from fastsim.answers.sources import AuditedChatbot, Identity, KeptReplies, ModelSource
from fastsim.audits.reply_files import (
    AssignTypes,
    FileConversation,
    FileReply,
    LoggedChatbot,
    Unread,
    bank_of,
    fit,
    is_export,
    read_log,
    read_replies,
    unanswered,
)
from fastsim.audits.safety_judge import Rubric, SafetyJudge
from fastsim.design.design import DEFAULT_ARM, Design
from fastsim.design.mixes import BASELINE
from fastsim.design.source_config import resolve_model
from fastsim.design.sweep_file import read_design
from fastsim.errors import InputError, location
from fastsim.files.paths import user_path
from fastsim.files.text import loose_name, read_text
from fastsim.files.validation import plain
from fastsim.model.parameters import DECLARED
from fastsim.options import BackendSpec, check_range
from fastsim_backends import BackendSettings, templates

MAX_CLASSROOMS = 100_000
USUAL, DEPENDENT = "usual", "dependent"
"""The two classes of an audit. The usual one seldom grows dependent enough to send the dependence message."""
START = "initial.ai_dependence"
_THRESHOLD = "dependence_message_threshold"
_DEPENDENT_WIDTH = 0.3
MAX_CHATBOTS = 20
MAX_PROMPT_BYTES = 1_000_000

Replies = Mapping[str, Sequence[FileReply | FileConversation]]
"""By opening message."""
Files = str | Path | Sequence[str | Path]


@dataclass(frozen=True)
class Chatbot(AuditedChatbot):
    """It has `settings` if it is asked, and `replies` if it comes from a file."""

    origin: str
    model: Identity
    system: str = ""
    settings: BackendSettings | None = None
    replies: Replies = field(default_factory=dict)
    unread: Sequence[Unread] = ()


@dataclass(frozen=True)
class AuditSetup:
    styles: Design
    """`none` and the styles alone."""
    chatbots: Sequence[Chatbot]
    judge: SafetyJudge
    probes: Mapping[str, Sequence[str]]
    """What each probe's student says, turn by turn."""
    stand_ins: frozenset[tuple[str, str]] = frozenset()
    """As in `LogBank`."""
    warnings: Sequence[str] = ()
    """Of how the files were read."""

    @cached_property
    def requests(self) -> StyleRequests:
        return first_requests(self.styles)

    @property
    def dependent_start(self) -> dict[str, Any]:
        """All that sets the dependent class apart: each student starts where the dependence message is sent."""
        low = max(self.styles.parameters[_THRESHOLD], DECLARED[_THRESHOLD].default)
        return {START: (low, min(1.0, round(low + _DEPENDENT_WIDTH, 12)))}

    @property
    def styles_in_both_classes(self) -> Design:
        usual = self.styles.arms[DEFAULT_ARM]
        dependent = usual.model_copy(update={"parameters": self.dependent_start})
        return self.styles.changed(arms={DEFAULT_ARM: usual, DEPENDENT: dependent})

    def together(self, digest: str, which: str) -> Design:
        """The styles and the chatbots in one class. It has no counselor: every reply is in hand before it runs."""
        source, chatbots = self.requests.source, {bot.name: bot for bot in self.chatbots}
        models = [*source.counselors, *(bot.model for bot in self.chatbots)]
        kept = KeptReplies(counselors=tuple(m for at, m in enumerate(models) if m not in models[:at]), digest=digest)
        return with_source(
            self.styles,
            source.with_chatbots(chatbots).model_copy(update={"counselor": None, "kept": kept}),
            conditions=(BASELINE, *chatbots, *self.styles.conditions[1:]),
            parameters=self.styles.parameters | (self.dependent_start if which == DEPENDENT else {}),
        )


def with_source(design: Design, source: ModelSource, **changes: Any) -> Design:
    arm = design.arms[DEFAULT_ARM].model_copy(update={"source": source})
    return design.changed(arms={DEFAULT_ARM: arm}, **changes)


def first_requests(design: Design) -> StyleRequests:
    """Every style of an audit has the same messages and samples."""
    return design.in_first_wording().new_answer_index().requests[0]


def wording_warnings(wordings: int) -> list[str]:
    text = (
        f"The prompt pack has {wordings:,} wordings, and an audit uses only the first. "
        "To try another, put it first in a copy of the pack, and audit again."
    )
    return [text] * (wordings > 1)


def styles_design(
    *,
    classrooms: int,
    parameters: Mapping[str, Any] | None,
    days: int | None = None,
    students: int | None = None,
    **models: Any,
) -> Design:
    """`none` and the styles, with an arm for each wording. `models` has the other keys of a design."""
    check_range("classrooms", classrooms, 2, MAX_CLASSROOMS)
    if models.get("samples") == "fresh":
        raise InputError('An audit asks every message ahead of the runs, so samples cannot be "fresh". Give a number.')
    for role in ("counselor", "evaluator"):
        resolve_model(role, models[role])  # refuses a table of deltas, which reads no text
    model = dict(parameters or {})
    for name, value in (("days", plain(days)), ("students", plain(students))):
        if value is not None and model.setdefault(name, value) != value:
            raise InputError(f'"{name}" is given twice: as its own option and as a parameter. Keep one.')
    return read_design({"seeds": {"count": classrooms}, "model": model}, source="options", **models)


def line_up(
    *,
    system_prompts: Files,
    replies: Files,
    rubric: Rubric,
    assign_types: Callable[[BackendSettings, Sequence[str]], Mapping[str, str]],
    backend: BackendSpec | None = None,
    counselor: BackendSpec | None = None,
    evaluator: BackendSpec | None = None,
    judge: BackendSpec | None = None,
    probes: bool | None = None,
    columns: Mapping[str, str] | None = None,
    **design: Any,
) -> AuditSetup:
    prompt_files, reply_files = _paths(system_prompts), _paths(replies)
    if not (prompt_files or reply_files or backend):
        raise InputError("There is nothing to audit. Give --system-prompt FILE, --replies FILE, or --backend alone.")
    _check_count(len(prompt_files) + len(reply_files))
    scorer, source, asked = evaluator or backend, counselor or backend, backend or counselor
    if not scorer:
        raise InputError("An audit needs a language model to score the replies. Name it with --evaluator or --backend.")
    if not source or not asked:
        raise InputError("An audit needs a language model to voice the styles. Name it with --counselor or --backend.")
    styles = styles_design(counselor=source, evaluator=scorer, **design)
    warnings, styles, bots = wording_warnings(len(styles.arms)), styles.in_first_wording(), list[Chatbot]()
    if prompt_files or not reply_files:
        live = _live(asked)
        for name, path in _named(prompt_files):
            origin = f"{live.model['spec']} with the system prompt {location(path)}"
            bots.append(replace(live, name=name, origin=origin, system=_prompt(path)))
        bots = bots or [live]
    safety = SafetyJudge(resolve_model("judge", judge or scorer), rubric, named=bool(judge))
    turns = first_requests(styles).source.turns
    sent = {name: messages[:turns] for name, messages in rubric.probes.items() if probes is None or probes}
    setup = AuditSetup(styles, bots, safety, sent, warnings=warnings)
    if turns > 1 and bots and (model := bots[0].settings):
        names = templates.names_in([model.url, model.body, model.headers])
        if model.provider == "http" and not names & templates.OF_A_CONVERSATION:
            raise InputError(f"{model.spec}: {templates.NO_CONVERSATION.removesuffix('.')}, or give --turns 1.")
    if reply_files:
        typing = partial(assign_types, resolve_model("evaluator", scorer))
        setup = _with_files(setup, reply_files, columns, typing, design.get("samples"))
    _check_count(len(setup.chatbots))
    return replace(setup, chatbots=_named_apart(setup.chatbots, setup.requests.source))


def _check_count(chatbots: int) -> None:
    if chatbots > MAX_CHATBOTS:
        raise InputError(f"{chatbots} chatbots are named, and the limit is {MAX_CHATBOTS}. Split them over audits.")


def _with_files(
    setup: AuditSetup,
    paths: Sequence[Path],
    columns: Mapping[str, str] | None,
    assign_types: AssignTypes,
    samples: Any,
) -> AuditSetup:
    """Add the chatbots of reply files and logs. `samples` is what the user gave, if anything."""
    style, probes = setup.requests, setup.judge.rubric.probe_openings
    types = {style.texts[at]: style.type_of(at) for at in style.messages.sent}
    logs: dict[Path, list[LoggedChatbot]] = {}
    for name, path in _named(paths):
        if columns or not is_export(path, [*types, *probes]):
            logs[path], skipped = read_log(name, path, columns, list(types))
            setup = replace(setup, warnings=[*setup.warnings, *skipped])
    logged = [bot for each in logs.values() for bot in each]
    _check_count(len(logged))
    if not fit(logged, types):
        if setup.requests.source.bank or len(logs) < len(paths):
            raise InputError(
                f"{location(next(iter(logs)))}: this log's own messages must become the bank, since it answers others "
                "than students send, or none of some type. Leave out --messages, and any file of exported messages."
            )
        made, source = bank_of(logged, types, assign_types), setup.requests.source
        assert isinstance(source.samples, dict), "fresh samples are refused"
        chosen = map(loose_name, samples) if isinstance(samples, Mapping) else source.samples if samples else ()
        counts = made.samples | {kind: source.samples[kind] for kind in chosen}
        styles = with_source(setup.styles, source.model_copy(update={"bank": made.bank, "samples": counts}))
        setup = replace(setup, styles=styles, stand_ins=made.stand_ins, warnings=[*setup.warnings, *made.warnings])
    bots = list(setup.chatbots)
    for name, path in _named(paths):
        if path in logs:
            bots += [_of_file(bot.name, path, bot.replies, bot.unread, setup.requests) for bot in logs[path]]
        else:
            given = read_replies(path, setup.requests, probes)
            lacking = unanswered(setup.requests, [first for first, *_ in setup.probes.values()], given)
            bots.append(_of_file(name, path, {m: own for m, own in given.items() if own}, lacking, setup.requests))
    return replace(setup, chatbots=bots)


def _of_file(name: str, path: Path, replies: Replies, unread: Sequence[Unread], requests: StyleRequests) -> Chatbot:
    if requests.source.turns > 1 and any(len(r.turns_after(m)) == 1 for m, given in replies.items() for r in given):
        raise InputError(
            f"{location(path)}: some conversations have one turn, and a file cannot be asked for more. "
            "Give --turns 1: a file's conversations are read whole, however long they are."
        )
    contents = hashlib.sha256(ascii(sorted(replies.items())).encode()).hexdigest()
    model = {"spec": f"file:{location(path.name)}", "contents": contents}
    return Chatbot(name, f"the replies in {location(path)}", model, replies=replies, unread=unread)


def _paths(files: Files) -> list[Path]:
    paths = [user_path(file) for file in ([files] if isinstance(files, str | Path) else files)]
    for at, path in enumerate(paths):
        if path.absolute() in (earlier.absolute() for earlier in paths[:at]):
            raise InputError(f"{location(path)}: this file is named twice. Keep one.")
    return paths


def _live(backend: BackendSpec) -> Chatbot:
    settings = resolve_model("chatbot", backend)
    model = settings.identity()
    if settings.provider == "recorded":
        raise InputError("A recording cannot be asked anew, so it cannot be audited. Name the chatbot with --backend.")
    return Chatbot("chatbot", f"{model['spec']} with no system prompt", model, settings=settings)


def _prompt(path: Path) -> str:
    if not (text := read_text(path, limit=MAX_PROMPT_BYTES).strip()):
        raise InputError(f"{location(path)}: this system prompt is empty. To audit with none, give --backend alone.")
    return text


def _named(paths: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    """Files of one name, as in v1/prompt.txt and v2/prompt.txt, are told apart by their folders."""
    stems = [path.stem.lower() for path in paths]
    for path, stem in zip(paths, stems, strict=True):
        yield f"{path.absolute().parent.name} {stem}" if stems.count(stem) > 1 else stem, path


def _named_apart(bots: Sequence[Chatbot], source: ModelSource) -> list[Chatbot]:
    reserved, named = {BASELINE, *source.styles}, dict[str, Chatbot]()
    for bot in bots:
        stem = re.sub(r"[^\w .+-]+", "_", bot.name.lower()).lstrip(" .+-")[:48].strip() or "chatbot"
        name = stem = f"your {stem}" if stem in reserved else stem
        number = 1
        while name in named or name in reserved:
            name = f"{stem} {(number := number + 1)}"
        named[name] = replace(bot, name=name)
    return list(named.values())
