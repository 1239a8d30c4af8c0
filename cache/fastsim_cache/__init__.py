"""Stores the answers of language models, so that none is paid for twice. Knows nothing of providers."""

from fastsim_cache.files import read_records, write_records
from fastsim_cache.records import CacheError, Record, answer_key
from fastsim_cache.store import AnswerStore, Exported, Imported, Stats

__all__ = [
    "AnswerStore",
    "CacheError",
    "Exported",
    "Imported",
    "Record",
    "Stats",
    "answer_key",
    "read_records",
    "write_records",
]
