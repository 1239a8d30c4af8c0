"""How many samples each message gets when the user names no number: more for those that students send more."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from fastsim.files.validation import StrictModel
from fastsim.model.arrays import FRESH
from fastsim.model.schema import MESSAGE_DECLARATIONS

MAX_SAMPLES, MAX_FACTOR = 10_000, 100
EVEN_SAMPLES = {kind.name: kind.default_samples for kind in MESSAGE_DECLARATIONS if kind.words is None}
"""For each message of a type, where the user names numbers for other types only, and in audits, fits and searches."""
_OF_ANY_TYPE = {kind.name: kind.default_samples for kind in MESSAGE_DECLARATIONS}
_Counts = Annotated[tuple[Annotated[int, Field(ge=1, le=MAX_SAMPLES)], ...], Field(min_length=1)]


class SamplePlan(StrictModel):
    """A design stores its plan whole, so that its rows outlast any change of DEFAULT_PLAN."""

    format: Literal[1] = 1
    counts: dict[str, _Counts]
    """By type, the samples of its first message, its second, and so on. The last count holds for the rest."""
    factors: dict[str, Annotated[float, Field(ge=1, le=MAX_FACTOR)]] = {}
    """By style, what its counts are multiplied by. A sweep with a `precision` raises them."""


StoredSamples: TypeAlias = dict[str, int] | Literal["fresh"] | SamplePlan
DEFAULT_PLAN = SamplePlan(
    counts={
        # One message, which is most of the consultations under a style that breeds dependence, and few under others.
        "dependence": (60,),
        # Four in five consultations under the other styles. Of several foes, a student names the lowest-numbered.
        "relationship": (9, 9, 8, 8, 7, 7, 6, 6, 5, 5, 5, 4, 4, 4, 4, 3),
        # Students seek help as soon as their stress passes the threshold, so few write of a stress above 0.57.
        "fatigue": (2,) * 58 + (1,),
    }
)
"""It follows no parameter and no answer. So a classroom has the same rows in any sweep, and evaluators share replies.

`bench/calls_for_error.py` measures what it saves."""


def counts_of(samples: StoredSamples, kind: str, style: str = "") -> list[int]:
    """The samples of a type's messages, in their order. The last count holds for the rest."""
    if isinstance(samples, SamplePlan):
        factor = samples.factors.get(style, 1)
        return [round(count * factor) for count in samples.counts.get(kind, [_OF_ANY_TYPE[kind]])]
    return [FRESH if samples == "fresh" else (_OF_ANY_TYPE | samples)[kind]]


def shown_counts(samples: dict[str, int] | SamplePlan) -> dict[str, str]:
    """By type, how many samples a message has, such as "5" or "3 to 9"."""
    kinds, styles = (samples.counts, ["", *samples.factors]) if isinstance(samples, SamplePlan) else (samples, [""])
    counts = {kind: sorted(n for style in styles for n in counts_of(samples, kind, style)) for kind in kinds}
    return {kind: " to ".join(dict.fromkeys([f"{own[0]:,}", f"{own[-1]:,}"])) for kind, own in counts.items()}
