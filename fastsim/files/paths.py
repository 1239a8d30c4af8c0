"""Paths as users write them, and writing a file there whole or not at all."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fastsim.errors import InputError, location
from fastsim_cache.atomic import NameTakenError, atomic_write

_FORMAT_SUFFIX = re.compile(
    r"(?i)\.(csv|tsv|xls[xmb]?|od[st]|numbers|docx?|pptx?|rtf|pdf|html?|md|tex|xml|json|jsonl|ndjson|toml|ya?ml"
    r"|parquet|feather|arrow|sav|dta|rds|pkl|db|sqlite|png|jpe?g|svg|zip|gz|bz2|xz|zst)"
)


def user_path(name: str | Path, folder: Path = Path()) -> Path:
    """A path as a user wrote it, from `folder`. Unlike `Path.expanduser`, it takes a name such as ~draft.csv."""
    with suppress(RuntimeError, ValueError):
        return folder / Path(name).expanduser()
    return folder / name


def as_path(name: str | Path | None) -> Path | None:
    return None if name is None else user_path(name)


def check_suffix(path: Path, kind: str, *suffixes: str) -> None:
    """Refuse to write a file of this `kind` under a name that promises another format."""
    if _FORMAT_SUFFIX.fullmatch(path.suffix) and path.suffix.lower() not in suffixes:
        raise InputError(
            f"{location(path)}: this is written as {kind}, not {path.suffix}. End the name with {suffixes[0]}."
        )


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


@contextmanager
def naming_write_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{location(path)}: this cannot be written ({error.strerror}). Choose another place."
        ) from None
