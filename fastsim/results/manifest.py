"""`manifest.json`: what a result folder holds, and what made it."""

import json
import math
import platform
from contextlib import suppress
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from fastsim.answers.sources import ModelVoice
from fastsim.design.checks import check_stored
from fastsim.design.design import Design
from fastsim.design.partition import Slab, added_slabs
from fastsim.errors import InputError, place, printable, quoted
from fastsim.files.text import read_text
from fastsim.model.parameters import DECLARED
from fastsim.results.summary import outcomes_of

NAME = "manifest.json"
SPARE = "manifest.json.bak"
FORMAT = "fastsim-results"
VERSION = 1
_SIZE_LIMIT = 256 * 2**20


def versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("fastsim-classroom", "numba", "numpy", "polars")}
    return {"python": platform.python_version(), **packages}


class Manifest(BaseModel):
    """It holds no time or host, so shards that ran apart write the same one."""

    format: str = FORMAT
    format_version: int = VERSION
    versions: dict[str, str]
    sources: list[str]
    prompt_hashes: dict[str, str]
    design: Design
    slabs: list[Slab]

    @classmethod
    def of(cls, design: Design, slabs: list[Slab] | None = None) -> Self:
        voices = {name: arm.voice for name, arm in design.arms.items()}
        hashes = {name: voice.prompts.digest() for name, voice in voices.items() if isinstance(voice, ModelVoice)}
        slabs = slabs or [Slab.cut(design)]
        return cls(versions=versions(), sources=design.sources, prompt_hashes=hashes, design=design, slabs=slabs)

    def extended(self, design: Design, folder: Path) -> Self:
        """This manifest with the runs that `design` adds. Any other design is refused."""
        differences = list(design.differences(self.design))
        added = [] if differences else added_slabs(self.design, design)
        repeats = (len(design.conditions), len(design.realizations))
        if design.record == ("summary",) and repeats != (len(self.design.conditions), len(self.design.realizations)):
            differences.append("a summary keeps no rows to pair new conditions or realizations with")
        if design.record == ("summary",) and outcomes_of(design) != outcomes_of(self.design):
            differences.append("a summary keeps no rows from which to tell users and non-users apart")
        if differences:
            more = f"; and {len(differences) - 3} more" if len(differences) > 3 else ""
            raise InputError(
                f"{place(folder)}: this folder holds another design ({printable('; '.join(differences[:3]))}{more}). "
                "It is untouched. To go on with it, repeat the file and the flags that made it. Or choose a new folder."
            )
        return self.of(design, [*self.slabs, *added]) if added else self

    @cached_property
    def design_hashes(self) -> list[str]:
        return [slab.design_hash(self.design) for slab in self.slabs]

    def extends(self, earlier: "Manifest") -> bool:
        """Whether it has all the runs of `earlier`, with or without more."""
        return self.design_hashes[: len(earlier.slabs)] == earlier.design_hashes

    def upgrade(self) -> Self:
        """With the default of each parameter that is newer than the stored design. Defaults change no row."""
        defaults = {name: field.default for name, field in DECLARED.items()}
        return self.model_copy(update={"design": self.design.changed(model=defaults | self.design.model)})

    def _check_slabs(self) -> None:
        design = self.design
        for slab in self.slabs:
            strays = slab.seeds.without(design.seeds).root + slab.realizations.without(design.realizations).root
            named = set(slab.arms) <= set(design.arms) and set(slab.conditions) <= set(design.conditions)
            if strays or not named or slab.points != design.points or 0 in slab.extent:
                raise ValueError("a slab is not of the design")
        if sum(math.prod(slab.extent) for slab in self.slabs) != design.runs:
            raise ValueError("the slabs do not add up to the design")

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / NAME
        if not path.is_file():
            cause = f"it has no {NAME}" if folder.is_dir() else "there is no such folder"
            fix = " Name the folder above it." * (folder.is_dir() and (folder.absolute().parent / NAME).is_file())
            raise InputError(f"{place(folder)}: this is not a result folder, for {cause}.{fix}")
        spare, earlier = folder / SPARE, None
        fix = f"Copy {SPARE}, beside it, over it." if spare.is_file() else "Choose another folder."
        manifest = cls._parse(path, fix)
        with suppress(InputError):  # a spare that is missing or damaged says nothing, and the next sweep renews it
            earlier = None if spare.is_file() and spare.read_bytes() == path.read_bytes() else cls._parse(spare, fix)
        if earlier and not manifest.extends(earlier):
            cause = next(manifest.design.differences(earlier.design), "the runs are cut into other blocks")
            raise InputError(
                f"{place(path)}: this file was edited. It differs from its spare copy ({printable(cause)}). {fix}"
            )
        return manifest

    @classmethod
    def _parse(cls, path: Path, fix: str) -> Self:
        damaged = InputError(f"{place(path)}: this file is damaged, or is not fastsim's. {fix}")
        try:
            data: Any = json.loads(read_text(path, limit=_SIZE_LIMIT))
        except (json.JSONDecodeError, RecursionError):
            raise damaged from None
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise damaged
        if data.get("format_version") != VERSION:
            raise InputError(
                f"{place(path.parent)}: these results have format version {quoted(str(data.get('format_version')))}, "
                f"and this fastsim reads {VERSION}. Upgrade fastsim."
            )
        try:
            manifest = cls.model_validate(data).upgrade()
            if not (newer := manifest.design.model.keys() - DECLARED.keys()):
                check_stored(manifest.design)
                manifest._check_slabs()
                return manifest
        except (ValueError, LookupError, TypeError, ArithmeticError):
            raise damaged from None
        raise InputError(f"{place(path)}: this fastsim has no parameter {quoted(min(newer))}. Upgrade fastsim.")
