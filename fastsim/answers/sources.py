"""An answer source is what answers an arm's consultations: a table of deltas, or language models with their prompts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from pydantic import Field

from fastsim.answers.bank import MessageBank
from fastsim.answers.delta_tables import DeltaTable
from fastsim.answers.prompts import PromptPack, StudentWords
from fastsim.answers.recording import RECORDED, is_recording
from fastsim.answers.sample_plan import SamplePlan, StoredSamples
from fastsim.files.validation import StrictModel

Identity: TypeAlias = dict[str, Any]
"""What makes a model the same model: see `BackendSettings.identity`."""
ModelKey: TypeAlias = tuple[str, str]
MADE_UP = "The mock backend makes its answers up: they are no language model's."
MARKS = (RECORDED, MADE_UP)
"""What a figure or a table must still say of its sources when it is pasted elsewhere."""
CAVEAT = (
    "These are simulation quantities, not psychological measurements, "
    "and the evaluator's scale was never calibrated on people."
)
MAX_TURNS = 20
_AUDITED = "[audited by fastsim as "
"""Stored answers' keys and designs' hashes hold this spelling, so it can never change."""


def model_key(role: str, model: Identity) -> ModelKey:
    """Under this, a design keeps the settings by which the model in a role, such as counselor, is reached."""
    return role, repr(sorted(model.items()))


class KeptReplies(StrictModel):
    """Replies that were taken over from another result, to be scored anew. They outrank the source's own counselor."""

    counselors: tuple[Identity, ...]
    digest: str


class Student(StudentWords):
    """The model that plays the student after the opening message."""

    model: Identity


@dataclass(frozen=True)
class AuditedChatbot:
    """A chatbot that stands beside the styles in a design."""

    name: str

    @property
    def stored_prompt(self) -> str:
        """Stored in place of its system prompt, and never sent, so that no style can lend it cached replies."""
        return f"{_AUDITED}{self.name}]"


def _unless(default: Any, **limits: Any) -> Any:
    """A field that is stored only where it differs from its default."""
    return Field(default, exclude_if=lambda value: value == default, **limits)


class ModelSource(StrictModel):
    kind: Literal["models"] = "models"
    counselor: Identity | None
    """With none, a message that has no kept reply takes the nearest one that has."""
    evaluator: Identity
    prompts: PromptPack
    labels: Literal["typed", "neutral"]
    samples: StoredSamples
    kept: KeptReplies | None = None
    bank: MessageBank | None = _unless(None)
    turns: int = _unless(1, ge=1, le=MAX_TURNS)
    student: Student | None = _unless(None)
    """With none, the messages after the first come from the bank."""
    memory: tuple[str, str, str] | None = _unless(None)
    """What follows the style's prompt, for each of VISITS."""

    @property
    def styles(self) -> dict[str, str]:
        return self.prompts.styles

    @property
    def chatbots(self) -> dict[str, AuditedChatbot]:
        """The `styles` that are audited chatbots, by the names of their conditions."""
        stored = {name: prompt for name, prompt in self.styles.items() if prompt.startswith(_AUDITED)}
        return {name: AuditedChatbot(prompt[len(_AUDITED) : -1]) for name, prompt in stored.items()}

    def with_chatbots(self, chatbots: Mapping[str, AuditedChatbot]) -> "ModelSource":
        styles = self.styles | {name: chatbot.stored_prompt for name, chatbot in chatbots.items()}
        return self.model_copy(update={"prompts": self.prompts.model_copy(update={"styles": styles})})

    @property
    def counselors(self) -> list[Identity]:
        """Whose stored replies count, in order of rank."""
        return [*(self.kept.counselors if self.kept else ()), *([self.counselor] if self.counselor else [])]

    @property
    def shares_no_answers(self) -> bool:
        """Whether classrooms are independent. Those that draw on one bank share the chance of its messages."""
        return self.samples == "fresh" and self.bank is None

    def label_of(self, kind: str) -> str:
        label: str = getattr(self.prompts.labels, "neutral" if self.labels == "neutral" else kind)
        return label


AnswerSource: TypeAlias = DeltaTable | ModelSource


def plan_of(source: AnswerSource) -> SamplePlan | None:
    """None where the user named the samples, for a bank, and for a table of deltas."""
    return source.samples if isinstance(source, ModelSource) and isinstance(source.samples, SamplePlan) else None


def describe(source: AnswerSource) -> str:
    """Where a source's numbers come from, in a sentence that goes with every display of them."""
    if isinstance(source, ModelSource):
        student = {"Student": [source.student.model]} if source.student else {}
        return name_models(_options(source), Counselor=source.counselors, **student, Evaluator=[source.evaluator])
    table = "the study's measured deltas (surrogate)" if source.kind == "surrogate" else "your table of deltas"
    return f"No language model was asked: consultations use {table}."


def _options(source: ModelSource) -> str:
    sentences = [f" Students draw from a bank of {len(source.bank.messages):,} messages."] if source.bank else []
    if source.bank and source.bank.shipped:
        sentences.append(" A language model wrote them, and no teenager.")
    if source.turns > 1:
        sentences.append(
            f" A conversation has {source.turns} turns{', with follow-ups from the bank' * (not source.student)}."
        )
    return "".join(sentences) + " The counselor is told of earlier visits." * bool(source.memory)


def name_models(more: str = "", /, **roles: list[Identity]) -> str:
    """The word on the recording or the mock comes last, where a line that is shortened keeps it."""
    specs = {role: list(dict.fromkeys(model["spec"] for model in models)) for role, models in roles.items()}
    words = " ".join(f"{role}: {', '.join(names)}." for role, names in specs.items()) + more
    from fastsim_backends.providers import ignores_temperature

    with_temperature = (model["spec"] for models in roles.values() for model in models if "temperature" in model)
    for spec in filter(ignores_temperature, dict.fromkeys(with_temperature)):
        words += f" {spec} ignores the temperature that it is sent, and answers at its own."
    if any(is_recording(model) for models in roles.values() for model in models):
        words += f" {RECORDED}"
    if any(name.partition(":")[0] == "mock" for names in specs.values() for name in names):
        return f"{words} {MADE_UP}"
    return words
