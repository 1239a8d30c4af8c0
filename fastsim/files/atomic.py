"""Writing a file so that it appears whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fastsim.errors import InputError
from fastsim.files.text import place


@contextmanager
def writing(path: Path, *, temporary_folder: Path | None = None, overwrite: bool) -> Iterator[BinaryIO]:
    """Yield a binary file that becomes `path` when the block ends without an error.

    Until then it lies in `temporary_folder` (on the same file system; made if missing), or else beside `path`.
    """
    if path.is_dir():
        raise InputError(f"{place(path)}: this is a folder. Name a file.")
    if not path.parent.is_dir():
        raise InputError(f"{place(path)}: its folder does not exist. Create it, or choose another place.")
    if not overwrite and os.path.lexists(path):
        raise _exists(path)
    folder = temporary_folder or path.parent
    folder.mkdir(exist_ok=True)
    temporary = folder / f".{uuid.uuid4().hex}.tmp"
    try:
        with temporary.open("xb") as file:
            yield file
        # Opened again because some writers close the file that they are given.
        _sync(temporary, os.O_RDWR)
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
            raise _exists(path) from None
        temporary.rename(path)


def _exists(path: Path) -> InputError:
    return InputError(f"{place(path)}: this file already exists. Choose another name, or move it away first.")
