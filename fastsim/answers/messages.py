"""Every message that students can open with, numbered as the answer table numbers them."""

import numpy as np

from fastsim.answers.bank import alias_table, stable_number
from fastsim.answers.sample_plan import counts_of
from fastsim.answers.sources import ModelSource
from fastsim.model.arrays import ANSWER_SLOT, Array
from fastsim.model.schema import FIRST_MESSAGE, MESSAGE_TYPES, VISITS, message_type


class MessageList:
    """The prompt pack's messages come first, and then the bank's, type by type.

    With memory, all of them come once for each of VISITS. The lists have an entry for each number.
    """

    def __init__(self, source: ModelSource, in_pack: int, style: str = "") -> None:
        self.bank = bank = source.bank
        texts = [source.prompts.message(message) for message in range(in_pack)]
        types = [message_type(message) for message in range(in_pack)]
        rows, banked = [-1] * in_pack, dict[str, range]()
        for kind in MESSAGE_TYPES:
            if bank and (own := [row for row, each in enumerate(bank.types) if each == kind]):
                banked[kind] = range(len(texts), len(texts) + len(own))
                texts += [bank.messages[row] for row in own]
                types += [kind] * len(own)
                rows += own
        repeats = len(VISITS) if source.memory else 1
        self.in_pack, self.step = in_pack, len(texts)
        self.texts, self.types = texts * repeats, types * repeats
        self.rows = rows * repeats
        """Each message's place in the bank, or -1."""
        self.banked = banked
        """The numbers of the bank's messages of each type, on a first visit."""
        self.sent = [at for at, row in enumerate(self.rows) if row >= 0 or self.types[at] not in banked]
        """The numbers in use, which leave out the pack's messages of a type that the bank has."""
        counts = {kind: counts_of(source.samples, kind, style) for kind in MESSAGE_TYPES}
        self.samples = [counts[k][min(at - FIRST_MESSAGE[k], len(counts[k]) - 1)] for at, k in enumerate(types)]
        self.samples *= repeats
        self.samples_before = np.cumsum([0, *self.samples])
        """With its sample added, this numbers a style's exchanges through, so that they can be dealt into groups."""
        self.weights: Array = np.append(bank.weights, 1.0)[self.rows] if bank and bank.weights else np.ones(len(self))

    def __len__(self) -> int:
        return len(self.texts)

    def visit(self, message: int) -> int:
        """The place in VISITS of what the counselor is told with this message."""
        return message // self.step

    def cell(self, column: str, message: int) -> str:
        """What one of the bank's other columns says of a message, if anything."""
        cells, row = self.bank and self.bank.columns.get(column), self.rows[message]
        return cells[row] if cells and row >= 0 else ""

    def groups(self) -> list[Array]:
        """The numbers in use, apart for each type and visit. A message can stand in for another of its group."""
        sent = np.array(self.sent)
        keys = sent // self.step * len(MESSAGE_TYPES) + np.array([MESSAGE_TYPES.index(self.types[at]) for at in sent])
        return [sent[keys == key] for key in np.unique(keys)]

    def shuffled_ranks(self, chosen: Array | None = None) -> Array:
        """Each of the bank's `chosen` messages' place among its type's, in a fixed random order. Others have -1."""
        ranks = np.full(self.step, -1)
        for numbers in self.banked.values():
            own = [at for at in numbers if chosen is None or chosen[at]]
            ranks[sorted(own, key=lambda at: stable_number(self.texts[at]))] = range(len(own))
        return np.tile(ranks, len(self) // self.step)

    def cells(self) -> Array:
        """The answer table's cells for these messages, with no answers yet."""
        cells = np.zeros(len(self), ANSWER_SLOT)
        cells["samples"][self.sent] = np.array(self.samples)[self.sent]
        cells["memory_step"][: self.in_pack] = self.step * (len(self) > self.step)
        for kind, numbers in self.banked.items():
            replaced = [at for at in range(self.in_pack) if self.types[at] == kind]
            cells["bank_first"][replaced], cells["bank_count"][replaced] = numbers.start, len(numbers)
            stays, aliases = alias_table(self.weights[numbers])
            cells["stays"][numbers], cells["alias"][numbers] = stays, numbers.start + aliases
        return cells
