"""Paths as users write them."""

import re
from contextlib import suppress
from pathlib import Path

from fastsim.errors import InputError, location

_FORMAT_SUFFIX = re.compile(
    r"(?i)\.(csv|tsv|xls[xmb]?|od[st]|numbers|docx?|pptx?|rtf|pdf|html?|md|tex|xml|json|jsonl|ndjson|toml|ya?ml"
    r"|parquet|feather|arrow|sav|dta|rds|pkl|db|sqlite|png|jpe?g|svg|zip|gz|bz2|xz|zst)"
)


def user_path(name: str | Path, folder: Path = Path()) -> Path:
    """A path as a user wrote it, from `folder`. Unlike `Path.expanduser`, it takes a name such as ~draft.csv."""
    with suppress(RuntimeError, ValueError):
        return folder / Path(name).expanduser()
    return folder / name


def check_suffix(path: Path, kind: str, *suffixes: str) -> None:
    """Refuse to write a file of this `kind` under a name that promises another format."""
    if _FORMAT_SUFFIX.fullmatch(path.suffix) and path.suffix.lower() not in suffixes:
        raise InputError(
            f"{location(path)}: this is written as {kind}, not {path.suffix}. End the name with {suffixes[0]}."
        )
