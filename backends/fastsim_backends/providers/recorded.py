"""Answers that were given before, from an exported file or a result folder."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

from fastsim_backends.protocol import Answer, Backend, Halt, Request, as_second, key_of
from fastsim_cache import CacheError, Record, read_records


@dataclass(frozen=True)
class Recording(Backend):
    """The different answers to each request, and a hash of them that ignores how they were split into files."""

    answers: dict[str, list[Record]]
    digest: str

    async def ask(self, request: Request) -> Answer:
        found = self.answers.get(key_of({}, as_second(request))) or self.answers.get(key_of({}, request), [])
        asked = f"{request.prompt[:80]!r} (sample {request.sample})"
        if not found:
            raise Halt(
                f"no answer to {asked} is recorded. Use the design and prompts that made the recording, or a model."
            )
        if len(found) > 1:
            models = " and ".join(json.dumps(record.model) for record in found[:2])
            raise Halt(f"{asked} has different answers, from {models}. Use a recording with one model's answers.")
        return Answer(**{field.name: getattr(found[0], field.name) for field in fields(Answer)})


def load_recording(name: str) -> Recording:
    """Raises ValueError if there is no readable recording at the path."""
    path, files = Path(os.path.expanduser(name)), []  # noqa: PTH111 (Path's own refuses a name such as ~draft.jsonl)
    with suppress(OSError):  # a name that is too long
        files = [path] if path.is_file() else sorted(path.glob("answers/*.jsonl"))
    if not files:
        raise ValueError(f"{path}: holds no answers. Name an exported .jsonl file, or a result folder that has some.")
    try:
        return _load(tuple((file.absolute(), file.stat().st_mtime_ns, file.stat().st_size) for file in files))
    except CacheError as error:
        raise ValueError(str(error)) from None


@lru_cache(maxsize=2)
def _load(stamped_files: tuple[tuple[Path, int, int], ...]) -> Recording:
    records = [record for file, _, _ in stamped_files for record in read_records(file)]
    answered = {record.key for record in records if record.failure is None}
    distinct: dict[tuple[str, bool, str], Record] = {}
    for record in records:
        if record.failure is None:
            distinct.setdefault((key_of({}, record), True, record.text), record)
        elif record.key not in answered:  # a failure that was asked again with success is no longer one
            distinct.setdefault((key_of({}, record), False, ""), record)
    answers: dict[str, list[Record]] = {}
    for (question, _, _), record in distinct.items():
        answers.setdefault(question, []).append(record)
    return Recording(answers, sha256(json.dumps(sorted(distinct)).encode("ascii")).hexdigest())
