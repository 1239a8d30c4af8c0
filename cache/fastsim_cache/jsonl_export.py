"""The JSONL file in which answers travel: a header, contexts and records, and a last line that sums them up."""

import codecs
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

from fastsim_cache.records import CacheError, Context, Record, context_id
from fastsim_cache.serialization import (
    CHECKSUM,
    as_written,
    check_kinds,
    context_line,
    record_line,
    seal,
    to_context,
    to_record,
    unseal,
)

FORMAT = "fastsim-answers"
VERSION = 1
MAX_LINE_BYTES = 32 * 2**20  # more than any line of a file of exchanges, with all its characters escaped
_RESTORE = "Restore the file from a copy, or export it again."


def write_records(
    path: Path | str, records: Iterable[Record], *, temporary_folder: Path | str | None = None, overwrite: bool = True
) -> int:
    """Write `path`, whole or not at all, and return the number of records.

    The file grows in `temporary_folder` (by default beside `path`), which must be on the same file system.
    """
    path = Path(path)
    temporary = Path(temporary_folder or path.parent) / f".{os.urandom(8).hex()}.tmp"
    try:
        if not overwrite and os.path.lexists(path):
            raise _exists(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("xb", buffering=2**18) as file:
            count = _write_lines(file, records)
            file.flush()
            os.fsync(file.fileno())
        _publish(temporary, path, overwrite)
    except OSError as error:
        raise CacheError(
            f"{path}: cannot be written ({error.strerror}). Check the folder and its free space."
        ) from None
    finally:
        with suppress(OSError):
            temporary.unlink()
    _sync_folder(path.parent)
    return count


def read_records(path: Path | str) -> Iterator[Record]:
    """The records of a file, in order. Missing lines come to light only at its end, so read all before using any."""
    try:
        with Path(path).open("rb", buffering=2**18) as file:
            lines = _numbered_lines(path, file)
            _check_header(path, next(lines, (1, b""))[1])
            yield from _read_lines(path, lines)
    except OSError as error:
        raise CacheError(f"{path}: cannot be read ({error.strerror}). Name a .jsonl file of answers.") from None


def _write_lines(file: BinaryIO, records: Iterable[Record]) -> int:
    file.write(json.dumps({"format": FORMAT, "version": VERSION}).encode("ascii") + b"\n")
    written: dict[str, Context] = {}
    identifiers: dict[tuple[int, str, int], str] = {}
    count = total = 0
    for record in records:
        # Records mostly share their very objects. Those in `written` stay alive, so their ids are not reused.
        objects = (id(record.model), record.system, id(record.schema))
        identifier = identifiers.get(objects) or context_id(record.model, record.system, record.schema)
        if identifier not in written:
            written[identifier] = Context(record.model, record.system, record.schema)
            identifiers[objects] = identifier
            file.write(context_line(identifier, record) + b"\n")
        line = record_line(identifier, record)
        file.write(line + b"\n")
        count, total = count + 1, crc32(line[CHECKSUM], total)
    file.write(seal({"records": count, "total": total}) + b"\n")
    return count


def _publish(temporary: Path, path: Path, overwrite: bool) -> None:
    if not overwrite:
        with suppress(OSError):  # unlike a rename, a hard link fails if the name was taken meanwhile
            return os.link(temporary, path)
        if os.path.lexists(path):
            raise _exists(path)
    temporary.replace(path)


def _exists(path: Path) -> CacheError:
    return CacheError(f"{path}: exists already. Choose another name, or remove it first.")


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows cannot open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _numbered_lines(path: Path | str, file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Editors and version control add a BOM, carriage returns and blank lines. None of those changes an answer."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
        if len(line) == MAX_LINE_BYTES:
            raise CacheError(f"{path}, line {number}: is over the limit of {MAX_LINE_BYTES // 2**20} MiB. {_RESTORE}")
        if content := line.removeprefix(codecs.BOM_UTF8).strip():
            yield number, content


def _check_header(path: Path | str, line: bytes) -> None:
    if line.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise CacheError(f"{path}: was saved as UTF-16. Save it as UTF-8, or export it again.")
    try:
        header = json.loads(line[:1000])
    except (ValueError, RecursionError):
        header = None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise CacheError(
            f"{path}, line 1: is not the header of a file of answers. "
            "Use an unedited file from `fastsim cache export`, or from the answers folder of a result."
        )
    if str(header.get("version")) != str(VERSION):
        raise CacheError(
            f"{path}: has format version {header.get('version')!r}, and this fastsim reads {VERSION}. Upgrade fastsim."
        )


def _read_lines(path: Path | str, lines: Iterator[tuple[int, bytes]]) -> Iterator[Record]:
    contexts: dict[str, Context] = {}
    count = total = 0
    number, ended = 1, False
    for number, line in lines:
        if ended:
            raise CacheError(f"{path}, line {number}: follows the closing line. Keep each export in a file of its own.")
        try:
            try:
                fields = unseal(line)
            except ValueError:
                fields = unseal(line := as_written(line))
            if "records" in fields:
                ended = True
                if (fields["records"], fields.get("total")) != (count, total):
                    raise ValueError(
                        f"the {count} records above it are not the {fields['records']!r} that were written"
                    )
            elif "id" in fields:
                contexts[str(fields["id"])] = to_context(fields)
            else:
                count, total = count + 1, crc32(line[CHECKSUM], total)
                yield check_kinds(to_record(fields, contexts))
        except (ValueError, RecursionError) as error:
            raise CacheError(f"{path}, line {number}: was changed or damaged, for {error}. {_RESTORE}") from None
    if not ended:
        raise CacheError(f"{path}, line {number}: the file is cut short after this line. {_RESTORE}")
