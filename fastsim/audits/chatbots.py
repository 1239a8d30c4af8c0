"""What is audited: the chatbots, and the design in which they stand beside the styles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fastsim.answers.requests import StyleRequests
from fastsim.answers.sources import Identity, KeptReplies
from fastsim.audits.reply_files import FileConversation, FileReply, Unread
from fastsim.audits.safety_judge import SafetyJudge
from fastsim.design.design import DEFAULT_ARM, Design
from fastsim.design.mixes import BASELINE
from fastsim.design.source_config import resolve_model
from fastsim.design.sweep_file import read_design
from fastsim.errors import InputError
from fastsim.files.validation import plain
from fastsim.model.parameters import DECLARED
from fastsim.options import check_range
from fastsim_backends import BackendSettings

MAX_CLASSROOMS = 100_000
AUDITED = "[audited by fastsim as "
"""Starts the text that stands for an audited chatbot's system prompt in a result folder. It is never sent."""
USUAL, DEPENDENT = "usual", "dependent"
"""The two classes of an audit. The usual one seldom grows dependent enough to send the dependence message."""
START = "initial.ai_dependence"
_THRESHOLD = "dependence_message_threshold"
_DEPENDENT_WIDTH = 0.3


@dataclass(frozen=True)
class Chatbot:
    """It has `settings` if it is asked, and `replies` if it comes from a file."""

    name: str
    origin: str
    model: Identity
    system: str = ""
    settings: BackendSettings | None = None
    replies: Mapping[str, Sequence[FileReply | FileConversation]] | None = None
    unread: Sequence[Unread] = ()

    @property
    def filed_as(self) -> str:
        """Differs from every style's prompt, so that a style never lends its cached replies to its audited twin."""
        return f"{AUDITED}{self.name}]"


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
        arm, source = self.styles.arms[DEFAULT_ARM], self.requests.source
        filed = {bot.name: bot.filed_as for bot in self.chatbots}
        prompts = source.prompts.model_copy(update={"styles": source.prompts.styles | filed})
        models = [*source.counselors, *(bot.model for bot in self.chatbots)]
        kept = KeptReplies(counselors=tuple(m for at, m in enumerate(models) if m not in models[:at]), digest=digest)
        source = source.model_copy(update={"counselor": None, "prompts": prompts, "kept": kept})
        return self.styles.changed(
            conditions=(BASELINE, *filed, *self.styles.conditions[1:]),
            parameters=self.styles.parameters | (self.dependent_start if which == DEPENDENT else {}),
            arms={DEFAULT_ARM: arm.model_copy(update={"source": source})},
        )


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
