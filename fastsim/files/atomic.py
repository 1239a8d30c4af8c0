"""Writing a user's file whole or not at all, with errors that say what to do."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fastsim.errors import InputError, location
from fastsim_cache.atomic import NameTakenError, atomic_write


@contextmanager
def writing(path: Path, *, temporary_folder: Path | None = None, overwrite: bool) -> Iterator[BinaryIO]:
    """`atomic_write`, for a file in a folder that exists."""
    if path.is_dir():
        raise InputError(f"{location(path)}: this is a folder. Name a file.")
    if not path.parent.is_dir():
        raise InputError(f"{location(path)}: its folder does not exist. Create it, or choose another place.")
    try:
        with atomic_write(path, temporary_folder=temporary_folder, overwrite=overwrite) as file:
            yield file
    except NameTakenError:
        raise InputError(
            f"{location(path)}: this file already exists. Choose another name, or move it away first."
        ) from None
