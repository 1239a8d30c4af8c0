"""The store of answers on this machine, shared by all its processes."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fastsim_cache.addresses import public_identity
from fastsim_cache.jsonl_export import read_records, write_records
from fastsim_cache.records import (
    CacheError,
    Context,
    DamagedError,
    Record,
    context_line,
    decode_line,
    key_of,
    made_public,
    record_line,
    to_context,
    to_record,
)

if TYPE_CHECKING:
    from fastsim_cache.database import Database

_CONTEXT = "context:"
_IMPORT_BATCH = 1000  # short transactions let a running sweep write in between


class Stats(NamedTuple):
    answers: int
    input_tokens: int
    output_tokens: int
    size_bytes: int
    answers_by_model: dict[str, int]


class AnswerStore(AbstractContextManager["AnswerStore"]):
    """Answers by key. The first answer under a key stays for good. The folder is opened or made on first use."""

    def __init__(self, folder: Path | str | None = None) -> None:
        chosen = folder or os.environ.get("FASTSIM_CACHE_DIR") or _user_folder()
        self.folder = Path(os.path.expanduser(os.path.expandvars(chosen))).absolute()  # noqa: PTH111 (as diskcache)
        self._opened: Database | None = None
        self._contexts: dict[str, Context] = {}

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._opened is not None:
            self._opened.close()
            self._opened = None
            self._contexts.clear()

    def get(self, key: str) -> Record | None:
        line = self._database.get(key)
        return None if line is None else self._decode(key, line)

    def get_many(self, keys: Iterable[str]) -> dict[str, Record]:
        """The records of those keys that have one. Looking leaves no folder behind."""
        rows = self._database.get_many(keys) if self.folder.exists() else ()
        return {key: self._decode(key, line) for key, line in rows}

    def add(self, record: Record) -> Record:
        """Store an answer, and return the one that now stands under its key: this one, or an earlier one."""
        if record.failure is not None:
            raise CacheError("A failure is never stored as an answer.")
        if record.key != key_of(record.model, record):
            raise CacheError(f"The key {record.key!r} is not this record's. Make keys with answer_key().")
        return self._insert(record) or record

    def stats(self) -> Stats:
        models: Counter[str] = Counter()
        input_tokens = output_tokens = 0
        for record in self.records():
            models[" ".join(f"{name}={value}" for name, value in record.model.items())] += 1
            input_tokens += record.input_tokens
            output_tokens += record.output_tokens
        size = self._database.size() if self._opened else 0
        return Stats(models.total(), input_tokens, output_tokens, size, dict(models.most_common()))

    def export_to(self, path: Path | str, *, skip_damaged: bool = False) -> tuple[int, bool]:
        """Write the answers to a new JSONL file, by key. Returns their number, and whether the store is damaged."""
        try:
            return write_records(path, self.records(), overwrite=False), False
        except DamagedError:
            if not skip_damaged:
                raise
        from fastsim_cache.salvage import salvaged_records

        self.close()
        return write_records(path, salvaged_records(self.folder), overwrite=False), True

    def import_from(self, *paths: Path | str) -> Counter[str]:
        """Add the answers in JSONL files, or none if any file is damaged. Counts what `_merge` made of them."""
        for path in paths:
            for record in read_records(path):
                if record.key != key_of(record.model, record):
                    raise CacheError(f"{path}: the key {record.key!r} is not its record's. Export the file again.")
        counts: Counter[str] = Counter()
        records = (record for path in paths for record in read_records(path))
        while batch := list(islice(records, _IMPORT_BATCH)):
            with self._database.transaction():
                counts.update(self._merge(record) for record in batch)
        return counts

    @property
    def _database(self) -> "Database":
        if self._opened is None:
            from fastsim_cache.database import Database

            self._opened = Database(self.folder)
            self._hide_stored_paths()
        return self._opened

    def _hide_stored_paths(self) -> None:
        """Move answers whose identity has a whole path to the keys under which they are read and looked for."""
        exposed = set()
        for key, line in self._database.starting_with(_CONTEXT):
            with suppress(ValueError):  # damage stops only the work that needs those answers
                model, _, _ = to_context(decode_line(line))
                if public_identity(model) is not model:
                    exposed.add(key.removeprefix(_CONTEXT))
        if not exposed:
            return
        with self._database.transaction():
            for key, line in self._database.items():
                with suppress(ValueError, DamagedError):
                    if decode_line(line).get("context") in exposed:
                        self._insert(made_public(self._decode(key, line)))
                        self._database.delete(key)
            for identifier in exposed:
                self._database.delete(_CONTEXT + identifier)

    def _merge(self, record: Record) -> str:
        if record.failure is not None:
            return "failure"
        if (earlier := self._insert(record)) is None:
            return "added"
        return "present" if earlier.text == record.text else "conflict"  # the store keeps its own

    def _insert(self, record: Record) -> Record | None:
        """The earlier record under the same key, if there is one. It stays."""
        identifier, line = record_line(record)
        with self._database.transaction():
            if self._database.get(_CONTEXT + identifier) is None:
                self._database.add(_CONTEXT + identifier, context_line(identifier, record))
            return None if self._database.add(record.key, line) else self.get(record.key)

    def records(self) -> Iterator[Record]:
        if self.folder.exists():  # looking must not leave a folder behind
            for key, line in self._database.items():
                if not str(key).startswith(_CONTEXT):
                    yield self._decode(key, line)

    def _decode(self, key: str, line: bytes) -> Record:
        try:
            fields = decode_line(line)
            if fields["key"] != key:
                raise ValueError("it lies under another answer's key")
            identifier = fields["context"]
            if identifier not in self._contexts and (stored := self._database.get(_CONTEXT + identifier)) is not None:
                self._contexts[identifier] = to_context(decode_line(stored))
            return to_record(fields, self._contexts, line)
        except (ValueError, KeyError, TypeError) as error:
            raise DamagedError(self.folder, f"the answer {key!r:.40} is damaged, for {error}") from None


def _user_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("fastsim", appauthor=False) / "answers"
