"""An answer with the question that it answers, and the key under which it is found."""

import json
import marshal
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple


class CacheError(Exception):
    """A store or a file of answers cannot be used. The message says where, why and what to do."""


class DamagedError(CacheError):
    """Something in a store is not as it was written."""

    def __init__(self, folder: Path, cause: str) -> None:
        super().__init__(
            f"{folder}: {cause}. Save the sound answers with `fastsim cache export --skip-damaged FILE`, move the "
            "folder away, and run `fastsim cache import` on that file and on your result folders."
        )


@dataclass(frozen=True)
class Record:
    """One answer, or with `failure` set, the cause for which there is none.

    Records may share their `model` and `schema` objects, so treat those as read-only.
    """

    key: str
    model: dict[str, Any]
    system: str
    prompt: str
    schema: dict[str, Any] | None
    sample: int
    text: str
    served_model: str | None
    input_tokens: int
    output_tokens: int
    failure: str | None = None


class Context(NamedTuple):
    """The long part of a question, which thousands of records share. It is hashed and stored once."""

    model: dict[str, Any]
    system: str
    schema: dict[str, Any] | None


_REMEMBERED_CONTEXTS = 1024
_context_ids: dict[tuple[bytes, str], str] = {}


def answer_key(model: dict[str, Any], system: str, prompt: str, schema: dict[str, Any] | None, sample: int) -> str:
    """The key of an answer. The order of the schema's fields counts, since models answer in that order."""
    return _digest(f"{context_id(model, system, schema)}\n{sample:d}\n{prompt}")


def context_id(model: dict[str, Any], system: str, schema: dict[str, Any] | None) -> str:
    # marshal only takes a fingerprint here, and nothing is loaded from it. It is several times faster than JSON,
    # and unlike == or id() it notices a reordered or a mutated schema.
    try:
        fingerprint = (marshal.dumps((model, schema), 2), system)
    except ValueError:  # subclasses of dict or str
        return _hash_context(model, system, schema)
    known = _context_ids.get(fingerprint)
    if known is None:
        if len(_context_ids) >= _REMEMBERED_CONTEXTS:
            _context_ids.clear()
        known = _context_ids[fingerprint] = _hash_context(model, system, schema)
    return known


def _hash_context(model: dict[str, Any], system: str, schema: dict[str, Any] | None) -> str:
    return _digest("\n".join(["fastsim-key-1", json.dumps(model, sort_keys=True), json.dumps([system, schema])]))


def _digest(text: str) -> str:
    return sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:32]
