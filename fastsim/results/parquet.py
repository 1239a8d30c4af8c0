"""Parquet files that carry a checksum, since a flipped bit can read as another number, and the hash of their design."""

import io
import os
import re
import zlib
from pathlib import Path

import polars as pl

_MARK = b"fastsim-crc32:"
_DIGITS = 8
_DESIGN_MARK = "fastsim-design:"


def _checksum(content: memoryview, at: int) -> bytes:
    """Of every byte but the checksum's own digits, which start at `at`."""
    return b"%08x" % zlib.crc32(content[at + _DIGITS :], zlib.crc32(content[:at]))


def to_parquet(frame: pl.DataFrame, design_hash: str) -> bytes:
    buffer, blank = io.BytesIO(), {"design": _DESIGN_MARK + design_hash, "checksum": _MARK.decode() + "0" * _DIGITS}
    frame.write_parquet(buffer, compression="zstd", compression_level=1, statistics=False, metadata=blank)
    at = buffer.getvalue().rindex(_MARK) + len(_MARK)
    with buffer.getbuffer() as content:
        content[at : at + _DIGITS] = _checksum(content, at)
    return buffer.getvalue()


def is_intact(content: bytes) -> bool:
    """A file that another tool wrote has no checksum, and passes if it is whole."""
    if not content.startswith(b"PAR1") or not content.endswith(b"PAR1"):
        return False
    at = content.rfind(_MARK) + len(_MARK)
    return at < len(_MARK) or content[at : at + _DIGITS] == _checksum(memoryview(content), at)


def read_footer(path: Path) -> bytes | None:
    """The metadata at the end of a file, or None if the file is missing or cut short."""
    try:
        with path.open("rb") as file:
            before = file.seek(-8, os.SEEK_END)
            length, magic = int.from_bytes(file.read(4), "little"), file.read(4)
            if magic != b"PAR1" or not before:
                return None
            file.seek(max(0, before - length))
            return file.read()
    except OSError:
        return None


def design_hash_in(footer: bytes) -> str | None:
    """None for a part that the first release or another tool wrote."""
    found = re.findall(_DESIGN_MARK.encode() + rb"([0-9a-f]{32})", footer)
    return found[-1].decode() if found else None
