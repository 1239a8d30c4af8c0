"""Writing a file so that it appears whole or not at all. It lies in the lowest package so that all three can use it.

The libraries for this refuse to overwrite through a hard link alone, which USB sticks and many network drives lack.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


class NameTakenError(Exception):
    """The file exists, and must not be overwritten."""


@contextmanager
def atomic_write(path: Path, *, temporary_folder: Path | None = None, overwrite: bool) -> Iterator[BinaryIO]:
    """Yield a binary file that becomes `path` when the block ends without an error.

    Until then it lies in `temporary_folder` (on the same file system; made if missing), or else beside `path`.
    """
    if not overwrite and os.path.lexists(path):
        raise NameTakenError
    temporary = (temporary_folder or path.parent) / f".{os.urandom(16).hex()}.tmp"
    temporary.parent.mkdir(parents=True, exist_ok=True)
    try:
        with temporary.open("xb", buffering=2**18) as file:
            yield file
        _sync(temporary, os.O_RDWR)  # opened again because some writers close the file that they are given
        if overwrite:
            temporary.replace(path)
        else:
            _publish_new(temporary, path)
        with suppress(OSError):  # Windows and some network drives cannot sync a folder
            _sync(path.parent, os.O_RDONLY)
    finally:
        with suppress(OSError):
            temporary.unlink()


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _publish_new(temporary: Path, path: Path) -> None:
    """A hard link, unlike a rename, fails if someone else has made the file meanwhile."""
    try:
        os.link(temporary, path)
    except OSError:  # the name is taken, or this file system has no hard links
        if os.path.lexists(path):
            raise NameTakenError from None
        temporary.rename(path)
