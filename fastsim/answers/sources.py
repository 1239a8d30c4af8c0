"""An answer source is what answers an arm's consultations: a table of deltas, or two models with a prompt pack."""

from typing import Any, Literal, TypeAlias

from fastsim.answers.delta_tables import DeltaTable
from fastsim.answers.prompts import PromptPack
from fastsim.files.validation import StrictModel
from fastsim.model.arrays import FRESH
from fastsim.model.schema import MESSAGE_DECLARATIONS, message_type

Identity: TypeAlias = dict[str, Any]
"""What makes a model the same model: see `BackendSettings.identity`."""
ModelKey: TypeAlias = tuple[str, str]
CAVEAT = (
    "These are simulation quantities, not psychological measurements, "
    "and the evaluator's scale was never calibrated on people."
)
DEFAULT_SAMPLES = {kind.name: kind.default_samples for kind in MESSAGE_DECLARATIONS}


def model_key(role: str, model: Identity) -> ModelKey:
    """Under this, a design keeps the settings by which the model in a role, counselor or evaluator, is reached."""
    return role, repr(sorted(model.items()))


class KeptReplies(StrictModel):
    """Replies that were taken over from another result, to be scored anew. They outrank the source's own counselor."""

    counselors: tuple[Identity, ...]
    digest: str


class ModelSource(StrictModel):
    kind: Literal["models"] = "models"
    counselor: Identity | None
    """With none, a message that has no kept reply takes the nearest one that has."""
    evaluator: Identity
    prompts: PromptPack
    labels: Literal["typed", "neutral"]
    samples: dict[str, int] | Literal["fresh"]
    kept: KeptReplies | None = None

    @property
    def styles(self) -> dict[str, str]:
        return self.prompts.styles

    @property
    def counselors(self) -> list[Identity]:
        """Whose stored replies count, in order of rank."""
        return [*(self.kept.counselors if self.kept else ()), *([self.counselor] if self.counselor else [])]

    def samples_of(self, message: int) -> int:
        return FRESH if self.samples == "fresh" else (DEFAULT_SAMPLES | self.samples)[message_type(message)]

    def label_of(self, kind: str) -> str:
        label: str = getattr(self.prompts.labels, "neutral" if self.labels == "neutral" else kind)
        return label


AnswerSource: TypeAlias = DeltaTable | ModelSource


def describe(source: AnswerSource) -> str:
    """Where a source's numbers come from, in a sentence that goes with every display of them."""
    if isinstance(source, ModelSource):
        return name_models(Counselor=source.counselors, Evaluator=[source.evaluator])
    table = "the study's measured deltas (surrogate)" if source.kind == "surrogate" else "your table of deltas"
    return f"No language model was asked: consultations use {table}."


def name_models(**roles: list[Identity]) -> str:
    specs = {role: list(dict.fromkeys(model["spec"] for model in models)) for role, models in roles.items()}
    words = " ".join(f"{role}: {', '.join(names)}." for role, names in specs.items())
    if any(name.partition(":")[0] == "mock" for names in specs.values() for name in names):
        return f"{words} The mock backend makes its answers up: they are no language model's."
    return words
