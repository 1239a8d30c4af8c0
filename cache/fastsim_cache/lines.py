"""Records as lines of JSON that carry their own checksum. The store and the export format both hold these.

A warm sweep reads and writes every answer that it uses, so this goes through pydantic's JSON, which is over twice
as fast as the standard library's.
"""

import json
from collections.abc import Mapping
from typing import Any
from zlib import crc32

from pydantic_core import from_json, to_json

from fastsim_cache.records import Context, Record

LINE_START = b'{"crc":"'
_HEAD = LINE_START + b'%08x",'
_HEAD_LENGTH = len(_HEAD % 0)
CHECKSUM = slice(len(LINE_START), _HEAD_LENGTH - 2)
_RECORD_FIELDS = set(Record.__dataclass_fields__)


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
            return Context(model, system, schema)
    raise ValueError("it lacks a model, a system prompt or a schema")


def record_line(identifier: str, record: Record) -> bytes:
    return encode_line(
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
    )


def to_record(fields: dict[str, Any], contexts: Mapping[str, Context]) -> Record:
    """The record takes `fields` as its own. A frozen dataclass's constructor would cost more than the parsing."""
    try:
        fields["model"], fields["system"], fields["schema"] = contexts[fields.pop("context")]
    except (KeyError, TypeError):
        raise ValueError("the context that it names is missing") from None
    fields["history"] = _to_history(fields["history"]) if "history" in fields else ()
    fields.setdefault("schema_mode", None)
    if fields.keys() != _RECORD_FIELDS:
        raise ValueError("its fields are not those of an answer")
    record = object.__new__(Record)
    object.__setattr__(record, "__dict__", fields)
    return record


def _to_history(turns: Any) -> tuple[tuple[str, str], ...]:
    if type(turns) is not list or any(type(turn) is not list or list(map(type, turn)) != [str, str] for turn in turns):
        raise ValueError("its history is not a list of pairs of texts")
    return tuple(map(tuple, turns))
