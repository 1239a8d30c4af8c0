"""Stores the answers of language models, so that none is paid for twice. Knows nothing of providers.

The names in `__all__` are promised. The others serve fastsim itself, and may change.
"""

from fastsim_cache.jsonl_export import read_records, write_records
from fastsim_cache.records import CacheError, Record, answer_key
from fastsim_cache.store import AnswerStore as AnswerStore

__all__ = ["CacheError", "Record", "answer_key", "read_records", "write_records"]
