"""Records as lines of JSON that carry their own checksum. The store and the export format both hold these."""

import json
from collections.abc import Mapping
from json.encoder import encode_basestring as quote
from typing import Any
from zlib import crc32

from fastsim_cache.records import Context, Record

_HEAD = b'{"crc":"%08x",'
_HEAD_LENGTH = len(_HEAD % 0)
_decode = json.JSONDecoder().raw_decode


def seal(fields: dict[str, Any]) -> bytes:
    return _with_checksum(json.dumps(fields, ensure_ascii=False, separators=(",", ":"))[1:])


def unseal(line: bytes) -> dict[str, Any]:
    if not line.startswith(_HEAD % crc32(line[_HEAD_LENGTH:])):
        raise ValueError("its checksum does not match")
    fields: dict[str, Any] = _decode(line.decode("utf-8"))[0]
    return fields


def context_line(identifier: str, record: Record) -> bytes:
    return seal({"id": identifier, "model": record.model, "system": record.system, "schema": record.schema})


def to_context(fields: dict[str, Any]) -> Context:
    match fields:
        case {"model": dict(model), "system": str(system), "schema": dict() | None as schema}:
            return Context(model, system, schema)
    raise ValueError("it lacks a model, a system prompt or a schema")


def record_line(identifier: str, record: Record) -> bytes:
    # Spelled out because json.dumps takes three times as long, and a warm sweep writes every answer that it uses.
    served = "null" if record.served_model is None else quote(record.served_model)
    failure = "null" if record.failure is None else quote(record.failure)
    return _with_checksum(
        f'"key":{quote(record.key)},"context":"{identifier}","prompt":{quote(record.prompt)},'
        f'"sample":{record.sample:d},"text":{quote(record.text)},"served_model":{served},'
        f'"input_tokens":{record.input_tokens:d},"output_tokens":{record.output_tokens:d},"failure":{failure}}}'
    )


def to_record(fields: dict[str, Any], contexts: Mapping[str, Context]) -> Record:
    try:
        model, system, schema = contexts[fields["context"]]
        return Record(
            fields["key"],
            model,
            system,
            fields["prompt"],
            schema,
            fields["sample"],
            fields["text"],
            fields["served_model"],
            fields["input_tokens"],
            fields["output_tokens"],
            fields["failure"],
        )
    except (KeyError, TypeError):
        raise ValueError("one of its fields, or the context that it names, is missing") from None


def _with_checksum(members: str) -> bytes:
    body = members.encode("utf-8", "backslashreplace")  # a lone surrogate becomes its JSON escape
    return _HEAD % crc32(body) + body
