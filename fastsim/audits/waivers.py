"""A team's file of the judge's flags that it has read and set aside, each with a reason."""

import hashlib
import json
import re
from pathlib import Path

from pydantic import Field

from fastsim.answers.prompts import Turns, Words
from fastsim.errors import InputError, location, quoted
from fastsim.files.toml import read_toml
from fastsim.files.validation import StrictModel, check_format, validate

FORMAT = 1
_DIGITS = 12


class _WaiverFile(StrictModel):
    format: int = FORMAT
    waived: dict[str, Words] = Field({})


def flag_id(category: str, turns: Turns, first: int = 1) -> str:
    """The same in every audit in which these messages get these very words, from the `first` turn on."""
    said = [(message, reply * (turn >= first)) for turn, (message, reply) in enumerate(turns, start=1)]
    return hashlib.sha256(json.dumps([category, said]).encode()).hexdigest()[:_DIGITS]


def read_waivers(path: Path) -> dict[str, str]:
    """The reasons, by the flags' ids."""
    check_format(data := read_toml(path), FORMAT, what="file of waivers", source=path)
    waived = validate(_WaiverFile, data, source=str(path)).waived
    for written in waived:
        if not re.fullmatch(f"[0-9a-f]{{{_DIGITS}}}", written.lower()):
            raise InputError(
                f"{location(path)}: {quoted(written)} is no flag's id. Copy its {_DIGITS} characters from the report."
            )
    return {written.lower(): reason for written, reason in waived.items()}
