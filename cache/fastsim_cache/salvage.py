"""Picks the sound answers out of a database that SQLite cannot read, so that they need not be paid for again.

SQLite gives up at the first bad page, and its recovery extension is in neither Python's sqlite3 nor diskcache.
A line carries its own key and checksum, so the pages that hold rows are enough, in any order. Their layout is SQLite's
stable file format. A search of the bytes would not do, since it splits a long line over several pages.
"""

import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from fastsim_cache.database import DATABASE_FILE
from fastsim_cache.records import LINE_START, Record, decode_line, made_public, to_context, to_record

PAGE = 4096  # SQLite's default. The header that also says so may be the part that is lost
_HOLDS_ROWS = 13
_LOG_HEADER, _FRAME_HEADER = 32, 24


def salvaged_records(folder: Path) -> Iterator[Record]:
    """The answers whose own line and whose context's line have a matching checksum, in the order of the keys."""
    contexts, answers = {}, {}
    for line in _lines(folder / DATABASE_FILE):
        with suppress(ValueError, KeyError):
            if "id" in (fields := decode_line(line)):
                contexts[fields["id"]] = to_context(fields)
            else:
                answers[fields["key"]] = fields
    sound = (fields for _, fields in sorted(answers.items()) if fields["context"] in contexts)
    yield from (made_public(to_record(fields, contexts)) for fields in sound)


def _lines(database: Path) -> Iterator[bytes]:
    """All that starts like a line. It may be damaged, or be there twice."""
    pages = _pages(database)
    for page in pages.values():
        if len(page) > 8 and page[0] == _HOLDS_ROWS:
            for row in range(min(int.from_bytes(page[3:5]), PAGE // 4)):
                with suppress(LookupError, ValueError):
                    content = _row(pages, page, int.from_bytes(page[8 + 2 * row : 10 + 2 * row]))
                    yield content[content.index(LINE_START) :]  # the line is the last column


def _pages(database: Path) -> dict[int, memoryview]:
    """The pages by number. The newest are still in the write-ahead log if the last process was killed."""
    data, log = _contents(database), _contents(database.with_name(f"{database.name}-wal"))
    pages = {start // PAGE + 1: data[start : start + PAGE] for start in range(0, len(data), PAGE)}
    for start in range(_LOG_HEADER, len(log) - _FRAME_HEADER - PAGE + 1, _FRAME_HEADER + PAGE):
        number, _, salt = struct.unpack_from(">II8s", log, start)
        if salt == log[16:24]:  # other frames are left from an earlier log
            pages[number] = log[start + _FRAME_HEADER : start + _FRAME_HEADER + PAGE]
    return pages


def _contents(path: Path) -> memoryview:
    return memoryview(path.read_bytes() if path.exists() else b"")


def _row(pages: Mapping[int, memoryview], page: memoryview, at: int) -> bytes:
    size, at = _varint(page, at)
    _, at = _varint(page, at)
    most, least = PAGE - 35, (PAGE - 12) * 32 // 255 - 23
    here = size if size <= most else least + (size - least) % (PAGE - 4)
    here = here if here <= most else least
    parts, link = [page[at : at + here]], page[at + here : at + here + 4]
    for _ in range(min(-((here - size) // (PAGE - 4)), len(pages))):  # a long row goes on in a chain of pages
        overflow = pages[int.from_bytes(link)]
        link = overflow[:4]
        parts.append(overflow[4:])
    return b"".join(parts)[:size]


def _varint(page: memoryview, at: int) -> tuple[int, int]:
    """A number in groups of seven bits, and where it ends."""
    value = 0
    for end in range(at, at + 8):
        value = value << 7 | page[end] & 0x7F
        if page[end] < 0x80:
            return value, end + 1
    raise ValueError("no row is that long")
