"""Backends that read no text: a table of deltas by style and message type.

`surrogate.csv` holds the figures of Table 18 in Tamai and Dan, arXiv:2609.05018.
"""

import functools
import hashlib
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from fastsim.errors import InputError, location, quoted
from fastsim.files.csv_tables import read_sheet
from fastsim.files.rows import Row
from fastsim.files.text import loose_name
from fastsim.files.validation import StrictModel, choose
from fastsim.model.arrays import Array
from fastsim.model.draw_ids import branch
from fastsim.model.schema import MESSAGE_TYPES, SCORED

ROWS = 1024
"""How many answers are drawn for each style and message type."""
DELTA_LIMIT = 0.5
"""The evaluator is asked for deltas within this of zero."""
MEAN_LIMIT = 1
"""A level runs from 0 to 1, so a greater mean in a table is a slip, such as a percentage."""
MAX_STYLES = 200
SIZE_LIMIT = 4_000_000
NAME_RULE = "Use up to 64 letters, digits, spaces and _ . + - & %"
SD_COLUMNS = tuple(f"{name}_sd" for name in SCORED)


def style_name(text: str) -> str:
    """A style's name as conditions spell it."""
    name = unicodedata.normalize("NFC", text.strip().lower())
    if name == "none":
        raise ValueError('"none" is the condition with no counselor, so no style can have that name. Rename it')
    # Many scripts write vowels as marks, which are no letters to a regular expression.
    letters = "".join("a" if unicodedata.category(sign)[0] == "M" else sign for sign in name[:65])
    if not re.fullmatch(r"\w[\w .+&%-]{0,63}", letters):
        raise ValueError(f"{quoted(text)} cannot name a style. {NAME_RULE}")
    return name


def check_spelling(style: str, spellings: dict[str, str], where: str) -> None:
    """Refuse a second spelling of one style, such as `gentle.` after `gentle`. `spellings` gathers the earlier ones."""
    if (first := spellings.setdefault(loose_name(style), style)) != style:
        raise InputError(
            f"{where}: {quoted(style)} and {quoted(first)} look like one style. Spell them alike, or rename one."
        )


class DeltaStats(StrictModel):
    n: int | None
    means: tuple[float, ...]
    """For SCORED, and then for the user's own scored variables."""
    sds: tuple[float | None, ...]


class DeltaTable(StrictModel):
    """Mean and SD of each delta, by style and then by message type."""

    kind: Literal["surrogate", "table"]
    styles: dict[str, dict[str, DeltaStats]]

    def draw(self, style: str, message_type: str) -> Array:
        """The ROWS answers of a cell. They depend on its style's figures alone, not on the order of the table."""
        cells = self.styles[style]
        pool = [cells[message_type]] if message_type in cells else [cells[name] for name in sorted(cells)]
        u, normal = _chance(f"{style}\n{message_type}", len(pool[0].means))
        weights = np.cumsum([cell.n or 1 for cell in pool])
        chosen = np.searchsorted(weights, u * weights[-1], side="right")
        means = np.array([cell.means for cell in pool])[chosen]
        sds = np.array([cell.sds for cell in pool], float)[chosen]
        drawn = np.round(np.clip(means + sds * normal, -DELTA_LIMIT, DELTA_LIMIT), 2)
        return np.asarray(np.where(np.isnan(sds), means, drawn))


@functools.lru_cache(maxsize=64)  # an interval redraws each cell 30 times, with other means
def _chance(name: str, deltas: int) -> tuple[Array, Array]:
    """For each of ROWS, a uniform number, and a normal one for each delta (Box and Muller)."""
    # The user's variables have draws of their own, so that adding one moves none of the others.
    own = (_uniforms(f"{name}\n{k}", (ROWS, 2)) for k in range(len(SCORED), deltas))
    u = np.hstack([_uniforms(name, (ROWS, 1 + 2 * len(SCORED))), *own])
    return u[:, 0], np.sqrt(-2 * np.log1p(-u[:, 1::2])) * np.cos(2 * np.pi * u[:, 2::2])


def _uniforms(name: str, shape: tuple[int, int]) -> Array:
    """SplitMix64 from a name. NumPy's own generators are free to change between releases."""
    key = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8])
    words = branch(key, np.arange(shape[0] * shape[1], dtype=np.uint64))
    return np.reshape((words >> 11) * 2.0**-53, shape)


def _cell(row: Row, scored: Sequence[str]) -> DeltaStats:
    n = row.integer("n") if row.has("n") else None
    if n is not None and not 1 <= n <= 10**9:
        raise row.error(f'"n" is {n}, but must be a count from 1 to 1,000,000,000.')
    sd_columns = [f"{name}_sd" for name in scored]
    for name, sd in zip(scored, sd_columns, strict=True):
        if abs(row.number(name)) > MEAN_LIMIT:
            raise row.error(f'"{name}" is {row.number(name):g}, but must be from -{MEAN_LIMIT} to {MEAN_LIMIT}.')
        if row.has(sd) and abs(row.number(name)) > DELTA_LIMIT:
            raise row.error(
                f'"{name}" is {row.number(name):g}, but draws are cut to ±{DELTA_LIMIT}. Leave "{sd}" blank, or halve '
                'the table and set "evaluator_scale" to 2.'
            )
        if row.has(sd) and not 0 <= row.number(sd) <= 2 * DELTA_LIMIT:
            raise row.error(f'"{sd}" is {row.number(sd):g}, but must be from 0 to {2 * DELTA_LIMIT:g}.')
    sds = tuple(row.number(name) if row.has(name) else None for name in sd_columns)
    return DeltaStats(n=n, means=tuple(map(row.number, scored)), sds=sds)


def read_delta_table(path: Path, own: Sequence[str] = ()) -> DeltaTable:
    """`own` are the user's variables that it must score."""
    styles: dict[str, dict[str, DeltaStats]] = {}
    spellings: dict[str, str] = {}
    scored = *SCORED, *own
    required, optional = ("style", "message_type", *scored), ("n", *(f"{name}_sd" for name in scored))
    for row in read_sheet(path, required=required, optional=optional, limit=SIZE_LIMIT):
        try:
            style = style_name(row.text("style"))
        except ValueError as error:
            raise row.error(f"{error}.") from None
        check_spelling(style, spellings, location(path, row.line))
        kind = choose(row.text("message_type"), MESSAGE_TYPES, what="message type", source=location(path, row.line))
        if kind in styles.setdefault(style, {}):
            raise row.error(f"{style} has a second row for {kind}. Keep one.")
        styles[style][kind] = _cell(row, scored)
    if not 1 <= len(styles) <= MAX_STYLES:
        raise InputError(f"{location(path)}: the table has {len(styles)} styles, but must have from 1 to {MAX_STYLES}.")
    return DeltaTable(kind="table", styles=styles)


@functools.cache
def surrogate() -> DeltaTable:
    return DeltaTable(kind="surrogate", styles=read_delta_table(Path(__file__).with_name("surrogate.csv")).styles)
