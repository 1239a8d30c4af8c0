"""A message bank: the user's own messages, from which each consultation draws one of its type."""

import hashlib
import logging
import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import model_validator

from fastsim.errors import InputError, location, quoted
from fastsim.files.csv_tables import read_rows
from fastsim.files.paths import user_path
from fastsim.files.rows import Row
from fastsim.files.validation import StrictModel, choose
from fastsim.model.arrays import Array
from fastsim.model.schema import MESSAGE_DECLARATIONS, MESSAGE_TYPES, STUDY_MESSAGE_TYPES

SHIPPED = {"varied": Path(__file__).with_name("banks") / "varied.csv"}
NO_BANK = "pack"
"""In place of a file: the prompt pack's own messages."""
FOLLOW_UP = "follow_up"
"""The type of a row that continues a conversation, and opens none."""
TAGS, PERSONA = "tags", "persona"
MAX_MESSAGES, MAX_LENGTH, MAX_WEIGHT = 100_000, 10_000, 1e12
SAMPLES_OF_A_TYPE = 100
"""By default a type's messages get about so many samples together, and one each at least."""
_OWN_COLUMNS = ("message", "message_type", "weight")


class MessageBank(StrictModel):
    """The messages in the file's order, each once for its type. The other tuples have an entry for each."""

    messages: tuple[str, ...]
    types: tuple[str, ...]
    weights: tuple[float, ...] | None = None
    columns: dict[str, tuple[str, ...]] = {}
    """The file's other columns, such as `tags`."""
    follow_ups: tuple[str, ...] = ()
    shipped: bool = False

    @model_validator(mode="after")
    def _whole(self) -> Self:
        lengths = {len(each) for each in (self.types, self.weights or self.types, *self.columns.values())}
        if lengths != {len(self.messages)} or not self.messages or not set(self.types) <= set(MESSAGE_TYPES):
            raise ValueError("the bank contradicts itself")
        if not all(0 < weight < np.inf for weight in self.weights or ()):
            raise ValueError("a weight is not above 0")
        return self

    def counts(self) -> Counter[str]:
        """How many messages each type has."""
        return Counter(self.types)

    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    def default_samples(self) -> dict[str, int]:
        return {kind: -(-SAMPLES_OF_A_TYPE // count) for kind, count in self.counts().items()}

    def values(self, column: str) -> list[list[str]]:
        """Each message's values in one of `columns`. Only `tags` holds several in a cell."""
        return [split_tags(cell) if column == TAGS else [cell] * bool(cell) for cell in self.columns[column]]


def split_tags(cell: str) -> list[str]:
    tags = (tag.strip().rstrip(".。") for tag in re.split(r"[,;|、]", unicodedata.normalize("NFKC", cell).casefold()))
    return list(dict.fromkeys(filter(None, tags)))


def stable_number(*parts: object) -> int:
    """A number that is as good as random, and depends on these alone."""
    return int.from_bytes(hashlib.sha256(ascii(parts).encode()).digest()[:8])


def alias_table(weights: Array) -> tuple[Array, Array]:
    """Walker's method, as Vose builds it: place k is drawn evenly, stays with a chance, and else gives its alias."""
    stays, aliases = np.ones(len(weights)), np.arange(len(weights))
    if np.ptp(weights):
        left = (weights * len(weights) / weights.cumsum()[-1]).tolist()
        light, heavy = ([k for k, share in enumerate(left) if (share >= 1) == side] for side in (False, True))
        while light and heavy:
            k, other = light.pop(), heavy.pop()
            stays[k], aliases[k] = left[k], other
            left[other] -= 1 - left[k]
            (heavy if left[other] >= 1 else light).append(other)
    return stays, aliases


def bank_path(name: str | Path, folder: Path = Path()) -> Path | None:
    """The shipped bank by its name, or else a user's file, which may be relative to `folder`. None for NO_BANK."""
    if (key := str(name).lower()) == NO_BANK:
        return None
    return SHIPPED.get(key) or user_path(name, folder)


def _message(row: Row) -> str:
    if not (text := row.text("message").strip()):
        raise row.error('"message" is blank. Fill it in, or remove the row.')
    if len(text) > MAX_LENGTH:
        raise row.error(f"the message has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. Shorten it.")
    for kind in MESSAGE_DECLARATIONS:
        if kind.placeholder and kind.placeholder in text:
            raise row.error(f"a bank's messages are sent as they are written, so {kind.placeholder} would be too.")
    return text


def _weight(row: Row) -> float:
    weight = row.number("weight") if row.has("weight") else 1.0
    if not 0 <= weight <= MAX_WEIGHT:
        raise row.error(f'"weight" is {quoted(row.text("weight"))}, but must be from 0 to {MAX_WEIGHT:,.0f}.')
    return weight


def read_bank(path: Path) -> MessageBank:
    """A message that is there twice under one type counts once, with the sum of its weights."""
    rows = read_rows(path, required=_OWN_COLUMNS[:2], optional=("weight", TAGS, PERSONA), others=True)
    if len(rows) > MAX_MESSAGES:
        raise InputError(f"{location(path)}: it has {len(rows):,} rows, and the limit is {MAX_MESSAGES:,}. Keep fewer.")
    names = [name for name in dict.fromkeys(name for row in rows for name in row.cells) if name not in _OWN_COLUMNS]
    kinds: dict[str, str] = {}
    weights: dict[tuple[str, str], float] = {}
    cells: dict[tuple[str, str], dict[str, str]] = {}
    follow_ups: list[str] = []
    repeats = 0
    for row in rows:
        text, weight, written = _message(row), _weight(row), row.text("message_type")
        if not row.has("message_type"):
            raise row.error(f'"message_type" is blank. Write one of {", ".join(MESSAGE_TYPES)}.')
        if written not in kinds:
            where = location(path, row.line)
            kinds[written] = choose(written, [*MESSAGE_TYPES, FOLLOW_UP], what="message type", source=where)
        if weight and kinds[written] == FOLLOW_UP:
            follow_ups.append(text)
        elif weight:
            repeats += (key := (kinds[written], text)) in weights
            weights[key] = weights.get(key, 0) + weight
            own = cells.setdefault(key, {name: row.text(name).strip() for name in names})
            if TAGS in own:
                own[TAGS] = ", ".join(split_tags(f"{own[TAGS]},{row.text(TAGS)}"))
    if not weights:
        raise InputError(f"{location(path)}: no message opens a conversation and has a weight above 0. Add one.")
    bank = MessageBank(
        messages=tuple(text for _, text in weights),
        types=tuple(kind for kind, _ in weights),
        weights=tuple(weights.values()) if len(set(weights.values())) > 1 else None,
        columns={name: column for name in names if any(column := tuple(own[name] for own in cells.values()))},
        follow_ups=tuple(dict.fromkeys(follow_ups)),
        shipped=path in SHIPPED.values(),
    )
    log = logging.getLogger("fastsim")
    if repeats:
        log.warning("%s: %d row(s) repeat an earlier message, whose weight they add to.", location(path), repeats)
    if lacking := [kind for kind in STUDY_MESSAGE_TYPES if kind not in bank.types]:
        log.warning("%s has no %s message, so students send the prompt pack's.", location(path), " or ".join(lacking))
    return bank
