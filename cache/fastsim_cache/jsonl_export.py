"""The JSONL file in which answers travel: a header, contexts and records, and a last line that sums them up."""

import codecs
import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from fastsim_cache.atomic import NameTakenError, atomic_write
from fastsim_cache.records import (
    CHECKSUM,
    CacheError,
    Context,
    Record,
    context_line,
    decode_line,
    encode_line,
    made_public,
    record_line,
    to_context,
    to_record,
)

FORMAT = "fastsim-answers"
VERSION = 1
MAX_LINE_BYTES = 32 * 2**20  # more than any line of a file of exchanges, with all its characters escaped
_RESTORE = "Restore the file from a copy, or export it again."


def write_records(
    path: Path | str, records: Iterable[Record], *, temporary_folder: Path | str | None = None, overwrite: bool = True
) -> int:
    """Write a file of answers, whole or not at all, and return the number of records.

    Args:
        path: The file. Its folder is made if it is missing.
        records: The answers, in the order in which to write them.
        temporary_folder: Where the file lies until it is whole, on the same file system. Default: beside `path`.
        overwrite: Whether a file that exists is replaced. If not, it raises CacheError.

    >>> key = answer_key({"spec": "mock"}, "Be kind.", "Hello", None, 0)
    >>> write_records("one.jsonl", [Record(key, {"spec": "mock"}, "Be kind.", "Hello", None, 0, "Hi!", None, 4, 2)])
    1
    """
    path, folder = Path(path), Path(temporary_folder) if temporary_folder else None
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path, temporary_folder=folder, overwrite=overwrite) as file:
            return _write_lines(file, records)
    except NameTakenError:
        raise CacheError(f"{path}: exists already. Choose another name, or remove it first.") from None
    except OSError as error:
        raise CacheError(
            f"{path}: cannot be written ({error.strerror}). Check the folder and its free space."
        ) from None


def read_records(path: Path | str) -> Iterator[Record]:
    """The records of a file, in order. A missing line raises CacheError only at the end, so read all before using any.

    Args:
        path: A file from `fastsim cache export`, from the `answers` folder of a result, or from `write_records`.
            It may be compressed with gzip, if its name ends in `.gz`.

    >>> [(record.prompt, record.text) for record in read_records("answers.jsonl")]
    [('Hello', 'Hi!')]
    """
    try:
        with gzip.open(path) if Path(path).suffix == ".gz" else Path(path).open("rb", buffering=2**18) as file:
            lines = _numbered_lines(path, file)
            _check_header(path, next(lines, (1, b""))[1])
            yield from _read_lines(path, lines)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise CacheError(f"{path}: cannot be read ({cause}). Name a .jsonl file of answers.") from None


def _write_lines(file: BinaryIO, records: Iterable[Record]) -> int:
    file.write(json.dumps({"format": FORMAT, "version": VERSION}).encode("ascii") + b"\n")
    written: set[str] = set()
    count = total = 0
    for record in records:
        identifier, line = record_line(record)
        if identifier not in written:
            written.add(identifier)
            file.write(context_line(identifier, record) + b"\n")
        file.write(line + b"\n")
        count, total = count + 1, zlib.crc32(line[CHECKSUM], total)
    file.write(encode_line({"records": count, "total": total}) + b"\n")
    return count


def _numbered_lines(path: Path | str, file: BinaryIO | gzip.GzipFile) -> Iterator[tuple[int, bytes]]:
    """Editors and version control add a BOM, carriage returns and blank lines. None of those changes an answer."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
        if len(line) == MAX_LINE_BYTES:
            raise CacheError(f"{path}, line {number}: is over the limit of {MAX_LINE_BYTES // 2**20} MiB. {_RESTORE}")
        if content := line.removeprefix(codecs.BOM_UTF8).strip():
            yield number, content


def _check_header(path: Path | str, line: bytes) -> None:
    try:
        header = json.loads(line.decode("utf-8")[:1000])
    except UnicodeDecodeError:
        raise CacheError(
            f"{path}: is not UTF-8 text. If it was saved as UTF-16, save it as UTF-8. Otherwise export it again."
        ) from None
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
                fields = decode_line(line)
            except ValueError:
                fields = decode_line(line := _without_reformatting(line))
            if "records" in fields:
                ended = True
                if (written := fields["records"], fields.get("total")) != (count, total):
                    raise ValueError(f"the {count} records above it are not the {written!r} that were written")
            elif "id" in fields:
                contexts[str(fields["id"])] = to_context(fields)
            else:
                count, total = count + 1, zlib.crc32(line[CHECKSUM], total)
                yield made_public(_check_types(to_record(fields, contexts)))
        except (ValueError, RecursionError) as error:
            raise CacheError(f"{path}, line {number}: was changed or damaged, for {error}. {_RESTORE}") from None
    if not ended:
        raise CacheError(f"{path}, line {number}: the file is cut short after this line. {_RESTORE}")


def _without_reformatting(line: bytes) -> bytes:
    """The line as it was written, if a JSON tool has since changed its spacing or its escapes and nothing else."""
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        fields = json.loads(line)
        checksum = fields.pop("crc")
        if (original := encode_line(fields))[CHECKSUM].decode("ascii") == checksum:
            return original
    return line


def _check_types(record: Record) -> Record:
    """For lines that another program may have written."""
    if not (
        type(record.key) is type(record.prompt) is type(record.text) is str
        and type(record.sample) is type(record.input_tokens) is type(record.output_tokens) is int
        and {type(record.served_model), type(record.failure), type(record.schema_mode)} <= {str, type(None)}
        and isinstance(record.sent_instead, dict | None)
    ):
        raise ValueError("one of its fields is of the wrong kind")
    return record
