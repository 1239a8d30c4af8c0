"""An answer with the question that it answers, and the key under which it is found."""

import json
import marshal
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple


class CacheError(Exception):
    """A store or a file of answers cannot be used. Its one argument, the message, says where, why and what to do.

    >>> list(read_records("missing.jsonl"))
    Traceback (most recent call last):
    fastsim_cache.records.CacheError: missing.jsonl: cannot be read ...
    """


class DamagedError(CacheError):
    """Something in a store is not as it was written."""

    def __init__(self, folder: Path, cause: str) -> None:
        super().__init__(
            f"{folder}: {cause}. Save the sound answers with `fastsim cache export --skip-damaged FILE`, move the "
            "folder away, and run `fastsim cache import` on that file and on your result folders."
        )


@dataclass(frozen=True)
class Record:
    """One answer with the request that it answers. Records may share `model` and `schema`, so do not change those.

    Args:
        key: The `answer_key` of the next five fields and of `history`.
        model: The model that was asked, as `BackendSettings.identity()` gives it.
        system: The system prompt.
        prompt: The user's message.
        schema: The JSON schema that the answer was to follow, or None for free text.
        sample: The number that tells independent answers to the same question apart.
        text: The answer.
        served_model: The model's name as the server gave it, or None.
        input_tokens: The tokens billed for the request.
        output_tokens: The tokens billed for the answer, with any thinking.
        failure: Why there is no usable answer, or None if there is one.
        history: The conversation's earlier turns, oldest first, each a user's message and the assistant's reply.
        schema_mode: "json_object" or "prompt" if the schema was told to the model in words, and otherwise None.

    >>> record = next(read_records("answers.jsonl"))
    >>> record.model, record.text, record.failure
    ({'spec': 'mock'}, 'Hi!', None)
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
    history: tuple[tuple[str, str], ...] = ()
    schema_mode: str | None = None


class Context(NamedTuple):
    """The long part of a question, which thousands of records share. It is hashed and stored once."""

    model: dict[str, Any]
    system: str
    schema: dict[str, Any] | None


_REMEMBERED_CONTEXTS = 1024
_context_ids: dict[tuple[bytes, str], str] = {}


def answer_key(
    model: dict[str, Any],
    system: str,
    prompt: str,
    schema: dict[str, Any] | None,
    sample: int,
    history: tuple[tuple[str, str], ...] = (),
) -> str:
    """The 32 hex digits under which the answer to a request is stored. They are the same in every release.

    Args:
        model: The model, as `BackendSettings.identity()` gives it. The order of its keys does not count.
        system: The system prompt.
        prompt: The user's message.
        schema: The JSON schema, or None. The order of its fields counts, since models answer in that order.
        sample: The number that tells independent answers to the same question apart.
        history: The conversation's earlier turns, oldest first, each a user's message and the assistant's reply.

    >>> answer_key({"spec": "mock", "temperature": 0.0}, "Be kind.", "Hello", None, 0)
    '9afb06248059850cb613000e6da5d6c9'
    """
    earlier = json.dumps(history) if history else ""
    return _digest(f"{context_id(model, system, schema)}\n{sample:d}{earlier}\n{prompt}")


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
