"""The recording that `recorded` means when it names no path: where it is, and what it holds.

`recording.jsonl.gz` is an ordinary file of answers. Where an exchange was scored twice, the second score is sample 1.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastsim.answers.bank import SHIPPED, MessageBank

FILE = Path(__file__).with_name("recording.jsonl.gz")
BANK = SHIPPED["varied"]
MOST_TURNS = 3
RECORDED = "The recording is model-written and model-labelled, and comes from no provider's service."
HOLDS = (
    'The recording has one scored reply to each message of the bank "varied", under each style of the English prompts '
    f"and under assistant and companion. Twelve of those messages go on for {MOST_TURNS} turns."
)
_DIGEST = "09f345e4832a55da5e6249e4badf5fde3ca9ddf131f724d37e3525713eb48f52"
"""Of the file's answers. Result folders know the recording by this, so its answers can never change."""


def is_recording(model: Mapping[str, Any] | None) -> bool:
    """Of a model's identity."""
    return model is not None and model.get("contents") == _DIGEST


def cut_to_conversations(bank: MessageBank) -> MessageBank:
    """The recording's bank, with only the messages that go on past one turn."""
    from fastsim_backends.providers.recorded import load_recording

    opening = {each.history[0][0] for each, *_ in load_recording(str(FILE)).answers.values() if each.history}
    rows = [at for at, message in enumerate(bank.messages) if message in opening]

    def cut(cells: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(cells[at] for at in rows)

    columns = {name: cut(cells) for name, cells in bank.columns.items()}
    return bank.model_copy(update={"messages": cut(bank.messages), "types": cut(bank.types), "columns": columns})
