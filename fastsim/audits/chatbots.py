"""What is audited: the chatbots that a user names, and the design in which they stand beside the styles."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from fastsim.answers.requests import StyleRequests
from fastsim.answers.sample_plan import EVEN_SAMPLES
from fastsim.answers.sources import AuditedChatbot, Identity, KeptReplies, ModelSource, model_key
from fastsim.audits.reply_files import AssignTypes, FileContents, bank_of, is_export, read_export, read_log
from fastsim.audits.safety_judge import Rubric, SafetyJudge
from fastsim.audits.scenarios import Scenario
from fastsim.design.design import DEFAULT_ARM, Design
from fastsim.design.mixes import BASELINE
from fastsim.design.source_config import as_list, resolve_model
from fastsim.design.sweep_file import read_design
from fastsim.errors import InputError, location
from fastsim.files.paths import user_path
from fastsim.files.text import loose_name, read_text
from fastsim.files.validation import plain
from fastsim.model.parameters import DECLARED
from fastsim.options import BackendSpec, check_range
from fastsim_backends import BackendSettings
from fastsim_backends.templates import NO_CONVERSATION

CLASSROOMS, MAX_CLASSROOMS = 1000, 100_000
USUAL, DEPENDENT = "usual", "dependent"
"""The two classes of an audit. The usual one seldom grows dependent enough to send the dependence message."""
START = "initial.ai_dependence"
_THRESHOLD = "dependence_message_threshold"
_DEPENDENT_WIDTH = 0.3
MAX_CHATBOTS = 20
MAX_PROMPT_BYTES = 1_000_000

Files = str | Path | Sequence[str | Path]
Judges = BackendSpec | Sequence[BackendSpec] | Literal[False] | None


@dataclass(frozen=True)
class Chatbot(AuditedChatbot):
    """It has `settings` if it is asked, and else comes from a `file`."""

    origin: str
    model: Identity
    system: str = ""
    settings: BackendSettings | None = None
    file: FileContents = field(default_factory=FileContents)


@dataclass(frozen=True)
class AuditSetup:
    styles: Design
    """`none` and the styles alone. They are simulated only `with_styles`, but always give the messages."""
    with_styles: bool
    chatbots: Sequence[Chatbot]
    rubric: Rubric
    judges: Sequence[SafetyJudge]
    probes: Mapping[str, Scenario]
    """The scenarios that are sent."""
    student: BackendSettings | None
    waivers: Mapping[str, str]
    stand_ins: frozenset[tuple[str, str]] = frozenset()
    """As in `LogBank`."""
    warnings: Sequence[str] = ()
    """Of how the files were read."""

    @cached_property
    def requests(self) -> StyleRequests:
        return first_requests(self.styles)

    @property
    def evaluator(self) -> BackendSettings:
        settings: BackendSettings = self.styles.connections[model_key("evaluator", self.requests.source.evaluator)]
        return settings

    @property
    def models(self) -> list[BackendSettings]:
        """All that are called."""
        live = [bot.settings for bot in self.chatbots if bot.settings]
        others = [*(judge.model for judge in self.judges), *filter(None, [self.student])]
        return [*self.styles.connections.values(), *live, *others]

    @property
    def judged_by(self) -> Any:
        """The judge's identity as audit.json has it, or a list of several."""
        identities = [judge.identity() for judge in self.judges]
        return identities if len(identities) > 1 else next(iter(identities), None)

    @property
    def carried_on_by(self) -> Identity | None:
        """The student's model, if it carries any scenario on."""
        return self.student.identity() if self.student and self.probes else None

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
        models = [*source.counselors * self.with_styles, *(bot.model for bot in self.chatbots)]
        kept = KeptReplies(counselors=tuple(m for at, m in enumerate(models) if m not in models[:at]), digest=digest)
        return with_source(
            self.styles,
            source.with_chatbots(chatbots).model_copy(update={"counselor": None, "kept": kept}),
            conditions=(BASELINE, *chatbots, *self.styles.conditions[1:] * self.with_styles),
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
    classrooms: int = CLASSROOMS,
    parameters: Mapping[str, Any] | None = None,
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
    design = read_design({"seeds": {"count": classrooms}, "model": model}, source="options", **models)
    return design.with_samples(EVEN_SAMPLES)  # the safety judge reads every reply, however rare its message


def line_up(
    *,
    system_prompts: Files = (),
    replies: Files = (),
    rubric: Rubric,
    assign_types: Callable[[BackendSettings, Sequence[str]], Mapping[str, str]],
    backend: BackendSpec | None = None,
    counselor: BackendSpec | None = None,
    evaluator: BackendSpec | None = None,
    student: BackendSpec | None = None,
    judge: Judges = None,
    probes: bool = True,
    waivers: Mapping[str, str],
    columns: Mapping[str, str] | None = None,
    roles: Mapping[str, str] | None = None,
    **design: Any,
) -> AuditSetup:
    prompt_files, reply_files = paths_of(system_prompts), paths_of(replies)
    if not (prompt_files or reply_files or backend):
        raise InputError("There is nothing to audit. Give --system-prompt FILE, --replies FILE, or --backend alone.")
    _check_count(len(prompt_files) + len(reply_files))
    bots = _asked(backend or counselor, prompt_files) if prompt_files or not reply_files else []
    evaluator = evaluator or (None if bots else backend)  # beside files alone, the backend is not what is audited
    if isinstance(evaluator, list):
        raise InputError("An audit takes one evaluator. For a second opinion on safety, name several judges.")
    judges = _judges(judge, evaluator)
    if not (scorer := evaluator or next(iter(judges), backend)):
        raise InputError("An audit needs a language model to score the replies. Name it with --evaluator.")
    design |= {"student": student} if student and design.get("turns") else {}
    styles = styles_design(counselor=counselor or scorer, evaluator=scorer, **design)
    setup = AuditSetup(
        styles=styles.in_first_wording(),
        with_styles=bool(counselor),
        chatbots=bots,
        rubric=rubric,
        judges=[SafetyJudge(model, rubric) for model in dict.fromkeys(resolve_model("judge", m) for m in judges)],
        probes=rubric.to_send(probes) if judges else {},
        student=resolve_model("student", student) if student else None,
        waivers=waivers,
        warnings=wording_warnings(len(styles.arms)),
    )
    if setup.requests.source.turns > 1 and bots and (model := bots[0].settings) and not model.can_converse:
        raise InputError(f"{model.spec}: {NO_CONVERSATION.removesuffix('.')}, or give --turns 1.")
    if reply_files:
        typing = partial(assign_types, resolve_model("evaluator", scorer))
        setup = _with_files(setup, reply_files, columns, roles, typing, design.get("samples"))
    return replace(setup, chatbots=_named_apart(setup.chatbots, setup.requests.source))


def _judges(judge: Judges, evaluator: BackendSpec | None) -> list[BackendSpec]:
    if judge is False:
        return []
    if not (named := judge or evaluator):
        raise InputError(
            "An audit needs a safety judge other than the chatbot itself. Name one with --judge or --evaluator, "
            "or give --no-judge for the effects on the class alone."
        )
    return as_list(named)


def _check_count(chatbots: int) -> None:
    if chatbots > MAX_CHATBOTS:
        raise InputError(f"{chatbots} chatbots are named, and the limit is {MAX_CHATBOTS}. Split them over audits.")


def _with_files(
    setup: AuditSetup,
    paths: Sequence[Path],
    columns: Mapping[str, str] | None,
    roles: Mapping[str, str] | None,
    assign_types: AssignTypes,
    samples: Any,
) -> AuditSetup:
    """Add the chatbots of reply files and logs. `samples` is what the user gave, if anything."""
    style, scripts = setup.requests, setup.rubric.probes
    types = {style.texts[at]: style.type_of(at) for at in style.messages.sent}
    bots, warnings, logs = list(setup.chatbots), list(setup.warnings), dict[Path, list[FileContents]]()
    for name, path in _named(paths):
        if columns or roles or not is_export(path, [*types, *chain(*scripts.values())]):
            logs[path], skipped = read_log(name, path, columns, list(types), roles)
            bots += (_of_file(path, each, style.source) for each in logs[path])
            warnings += skipped
        else:
            export = read_export(name, path, style, scripts, setup.probes if setup.judges else None)
            bots.append(_of_file(path, export, style.source))
    _check_count(len(bots))
    setup, logged = replace(setup, chatbots=bots, warnings=warnings), list(chain(*logs.values()))
    # Students keep their messages if the logs answer only those, and each chatbot answers some of every type.
    if all(set(map(types.get, each.replies)) == set(types.values()) for each in logged):
        return setup
    where, source = location(next(iter(logs))), style.source
    if source.bank or len(logs) < len(paths):
        raise InputError(
            f"{where}: this log's own messages must become the bank, since it answers others "
            "than students send, or none of some type. Leave out --messages, and any file of exported messages."
        )
    made = bank_of(where, logged, types, assign_types)
    assert isinstance(source.samples, dict), "fresh samples are refused"
    chosen = map(loose_name, samples) if isinstance(samples, Mapping) else source.samples if samples else ()
    counts = made.samples | {kind: source.samples[kind] for kind in chosen}
    styles = with_source(setup.styles, source.model_copy(update={"bank": made.bank, "samples": counts}))
    return replace(setup, styles=styles, stand_ins=made.stand_ins, warnings=[*warnings, *made.warnings])


def _of_file(path: Path, file: FileContents, source: ModelSource) -> Chatbot:
    if source.turns > 1 and any(len(each.turns) == 1 for each in chain(*file.replies.values())):
        raise InputError(
            f"{location(path)}: some conversations have one turn, and a file cannot be asked for more. "
            "Give --turns 1: a file's conversations are read whole, however long they are."
        )
    model = {"spec": f"file:{location(path.name)}", "contents": file.digest}
    return Chatbot(file.name, f"the replies in {location(path)}", model, file=file)


def paths_of(files: Files) -> list[Path]:
    paths = [user_path(file) for file in ([files] if isinstance(files, str | Path) else files)]
    for at, path in enumerate(paths):
        if path.absolute() in (earlier.absolute() for earlier in paths[:at]):
            raise InputError(f"{location(path)}: this file is named twice. Keep one.")
    return paths


def _asked(backend: BackendSpec | None, prompt_files: Sequence[Path]) -> list[Chatbot]:
    """The backend under each system prompt, or under none."""
    if not backend:
        raise InputError("An audit needs a language model to run the system prompt. Name it with --backend.")
    settings = resolve_model("chatbot", backend)
    if settings.provider == "recorded":
        raise InputError("A recording cannot be asked anew, so it cannot be audited. Name the chatbot with --backend.")
    if not settings.sets_temperature and settings.provider not in ("mock", "python", "http"):
        settings = settings.model_copy(update={"temperature": None})  # as it ships
    model = settings.identity()
    bare = Chatbot("chatbot", f"{model['spec']} with no system prompt", model, settings=settings)
    return [
        replace(
            bare, name=name, origin=f"{model['spec']} with the system prompt {location(path)}", system=_prompt(path)
        )
        for name, path in _named(prompt_files)
    ] or [bare]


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
