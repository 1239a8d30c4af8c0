"""An answer with the question that it answers, its key, and the line of JSON in which it is stored and exported.

A line carries its own checksum. A warm sweep reads and writes every answer that it uses, so lines go through
pydantic's JSON, which is over twice as fast as the standard library's.
"""

import json
import marshal
from collections.abc import Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any, cast
from zlib import crc32

from pydantic_core import from_json, to_json

from fastsim_cache.addresses import public_identity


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
        sent_instead: What took the place of settings that the model rejected, such as {"temperature": "default"}.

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
    sent_instead: dict[str, str] | None = None


Context = tuple[dict[str, Any], str, dict[str, Any] | None]
"""A question's model, system prompt and schema, which thousands of records share. It is hashed and stored once."""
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
    return key_in(context_id(model, system, schema), prompt, sample, history)


def key_of(model: dict[str, Any], asked: Any) -> str:
    """The `answer_key` of a request, or of a record."""
    return answer_key(model, asked.system, asked.prompt, asked.schema, asked.sample, asked.history)


def key_in(context: str, prompt: str, sample: int, history: tuple[tuple[str, str], ...] = ()) -> str:
    """The `answer_key`, for a caller that keeps the `context_id` of many questions."""
    earlier = json.dumps(history) if history else ""
    return _digest(f"{context}\n{sample:d}{earlier}\n{prompt}")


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


LINE_START = b'{"crc":"'
_HEAD = LINE_START + b'%08x",'
_HEAD_LENGTH = len(_HEAD % 0)
CHECKSUM = slice(len(LINE_START), _HEAD_LENGTH - 2)
_FIELDS = set(Record.__dataclass_fields__)
_REQUIRED_FIELDS = _FIELDS - {"history", "schema_mode", "sent_instead"}


def encode_line(fields: dict[str, Any]) -> bytes:
    """The JSON object, with the checksum of the other fields as its first."""
    try:
        members = to_json(fields)[1:]
    except ValueError:  # a lone surrogate, which only the standard library can write and read
        members = json.dumps(fields, separators=(",", ":")).encode("ascii")[1:]
    return _HEAD % crc32(members) + members


def decode_line(line: bytes) -> dict[str, Any]:
    """The fields of a line. Raises ValueError unless its checksum matches."""
    if not line.startswith(_HEAD % crc32(line[_HEAD_LENGTH:])):
        raise ValueError("its checksum does not match")
    try:
        fields: dict[str, Any] = from_json(line, cache_strings="keys")
    except ValueError:
        fields = json.loads(line)
    del fields["crc"]
    return fields


def context_line(identifier: str, record: Record) -> bytes:
    return encode_line({"id": identifier, "model": record.model, "system": record.system, "schema": record.schema})


def to_context(fields: dict[str, Any]) -> Context:
    match fields:
        case {"model": dict(model), "system": str(system), "schema": dict() | None as schema}:
            return model, system, schema
    raise ValueError("it lacks a model, a system prompt or a schema")


def record_line(record: Record) -> tuple[str, bytes]:
    """The id of its context, and its line. A record from a store has kept both."""
    if kept := vars(record).get("_stored"):
        return cast(tuple[str, bytes], kept)
    identifier = context_id(record.model, record.system, record.schema)
    return identifier, encode_line(
        {
            "key": record.key,
            "context": identifier,
            "prompt": record.prompt,
            "sample": int(record.sample),
            "text": record.text,
            "served_model": record.served_model,
            "input_tokens": int(record.input_tokens),
            "output_tokens": int(record.output_tokens),
            "failure": record.failure,
        }
        | ({"history": record.history} if record.history else {})
        | ({"schema_mode": record.schema_mode} if record.schema_mode else {})
        | ({"sent_instead": record.sent_instead} if record.sent_instead else {})
    )


def to_record(fields: dict[str, Any], contexts: Mapping[str, Context], line: bytes | None = None) -> Record:
    """The record takes `fields` as its own. A frozen dataclass's constructor would cost more than the parsing.

    It keeps `line` for `record_line`, in no field, so a record that is made from this one has none.
    """
    try:
        fields["model"], fields["system"], fields["schema"] = contexts[identifier := fields.pop("context")]
    except (KeyError, TypeError):
        raise ValueError("the context that it names is missing") from None
    if not _REQUIRED_FIELDS <= fields.keys() <= _FIELDS:
        raise ValueError("its fields are not those of an answer")
    if "history" in fields:
        fields["history"] = _to_history(fields["history"])
    if line:
        fields["_stored"] = identifier, line
    record = object.__new__(Record)
    object.__setattr__(record, "__dict__", fields)
    return record


def made_public(record: Record) -> Record:
    """The same record, unless it was stored with the whole path of its model's address. Its key is then another."""
    model = public_identity(record.model)
    return record if model is record.model else replace(record, model=model, key=key_of(model, record))


def _to_history(turns: Any) -> tuple[tuple[str, str], ...]:
    if type(turns) is not list or any(type(turn) is not list or list(map(type, turn)) != [str, str] for turn in turns):
        raise ValueError("its history is not a list of pairs of texts")
    return tuple(map(tuple, turns))
