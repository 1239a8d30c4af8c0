"""Parquet files that carry their own checksum, since a flipped bit in a page can read as another number."""

import io
import zlib

import polars as pl

_MARK = b"fastsim-crc32:"
_DIGITS = 8


def _checksum(content: memoryview, at: int) -> bytes:
    """Of every byte but the checksum's own digits, which start at `at`."""
    return b"%08x" % zlib.crc32(content[at + _DIGITS :], zlib.crc32(content[:at]))


def to_parquet(frame: pl.DataFrame) -> bytes:
    buffer, blank = io.BytesIO(), {"checksum": _MARK.decode() + "0" * _DIGITS}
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
