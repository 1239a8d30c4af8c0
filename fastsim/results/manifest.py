"""`manifest.json`: what a result folder holds, and what made it."""

import json
import math
import platform
from contextlib import suppress
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Self
from zipfile import is_zipfile

from pydantic import BaseModel, ConfigDict, Field

from fastsim.answers.sources import ModelSource
from fastsim.design.checks import check_stored
from fastsim.design.design import Design
from fastsim.design.partition import RunBox, added_run_boxes
from fastsim.errors import InputError, location, printable, quoted
from fastsim.files.text import read_text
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

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    format: str = FORMAT
    format_version: int = VERSION
    versions: dict[str, str]
    sources: list[str]
    prompt_hashes: dict[str, str]
    design: Design
    run_boxes: Annotated[list[RunBox], Field(alias="slabs")]
    stamps: dict[str, str] = Field(default={}, exclude_if=lambda stamps: not stamps)
    """By a run box's hash, the one that its parts carry, if their design had a model's whole path."""
    provisional: bool = Field(default=False, exclude_if=lambda provisional: not provisional)
    """Whether a sweep with a `precision` was stopped here. Going on with that sweep replaces these runs."""

    @classmethod
    def of(cls, design: Design, run_boxes: list[RunBox] | None = None) -> Self:
        sources = {name: arm.source for name, arm in design.arms.items()}
        hashes = {name: source.prompts.digest() for name, source in sources.items() if isinstance(source, ModelSource)}
        boxes = run_boxes or [RunBox.cut(design)]
        return cls(versions=versions(), sources=design.sources, prompt_hashes=hashes, design=design, run_boxes=boxes)

    def extended(self, design: Design, folder: Path) -> Self:
        """This manifest with the runs that `design` adds. Any other design is refused.

        The added runs follow the rules and the samples that began the folder, so that all its rows are comparable.
        """
        design = design.with_samples_of(self.design)
        design = design.changed(rules_version=min(design.rules_version, self.design.rules_version))
        differences = list(design.differences(self.design))
        added = [] if differences else added_run_boxes(self.design, design)
        repeats = (len(design.conditions), len(design.realizations))
        if design.record == ("summary",) and repeats != (len(self.design.conditions), len(self.design.realizations)):
            differences.append("a summary keeps no rows to pair new conditions or realizations with")
        if design.record == ("summary",) and outcomes_of(design) != outcomes_of(self.design):
            differences.append("a summary keeps no rows from which to tell users and non-users apart")
        if differences:
            more = f"; and {len(differences) - 3} more" if len(differences) > 3 else ""
            raise InputError(
                f"{location(folder)}: this folder holds another design "
                f"({printable('; '.join(differences[:3]))}{more}). It is untouched. To go on with it, repeat the file "
                "and the flags that made it. Or choose a new folder."
            )
        design = design.with_labels_of(self.design)
        is_same = not added and design.labels == self.design.labels
        return (
            self if is_same else self.of(design, [*self.run_boxes, *added]).model_copy(update={"stamps": self.stamps})
        )

    @cached_property
    def design_hashes(self) -> list[str]:
        return [self.stamps.get(own := run_box.design_hash(self.design), own) for run_box in self.run_boxes]

    def hide_paths(self) -> None:
        """A model's path may hold a token, so none gets from a stored design into anything new."""
        from fastsim_cache.addresses import public_identity

        data = json.loads(self.design.model_dump_json(), object_hook=public_identity)
        stored, self.design = self.design, self.design.changed(arms=Design.model_validate(data).arms)
        hashes = ((run_box.design_hash(self.design), run_box.design_hash(stored)) for run_box in self.run_boxes)
        self.stamps |= {own: stamp for own, stamp in hashes if own != stamp}

    def extends(self, earlier: "Manifest") -> bool:
        """Whether it has all the runs of `earlier`, with or without more."""
        return self.design_hashes[: len(earlier.run_boxes)] == earlier.design_hashes

    def check_run_boxes(self) -> None:
        design = self.design
        for run_box in self.run_boxes:
            strays = run_box.seeds.without(design.seeds).root + run_box.realizations.without(design.realizations).root
            named = set(run_box.arms) <= set(design.arms) and set(run_box.conditions) <= set(design.conditions)
            if strays or not named or run_box.points != design.points or 0 in run_box.extent:
                raise ValueError("a run box is not of the design")
        if sum(math.prod(run_box.extent) for run_box in self.run_boxes) != design.runs:
            raise ValueError("the run boxes do not add up to the design")

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / NAME
        if not path.is_file():
            cause = f"it has no {NAME}" if folder.is_dir() else "there is no such folder"
            fix = " Name the folder above it." * (folder.is_dir() and (folder.absolute().parent / NAME).is_file())
            if folder.is_file():
                cause, fix = "it is a file", " Unzip it, and name the folder that it gives." * is_zipfile(folder)
            elif (folder / "results" / NAME).is_file():  # as in the page's download
                fix = f" Name the one inside it, {location(folder / 'results')}."
            raise InputError(f"{location(folder)}: this is not a result folder, for {cause}.{fix}")
        spare, earlier = folder / SPARE, None
        fix = f"Copy {SPARE}, beside it, over it." if spare.is_file() else "Choose another folder."
        manifest = cls._parse(path, fix)
        with suppress(InputError):  # a spare that is missing or damaged says nothing, and the next sweep renews it
            earlier = None if spare.is_file() and spare.read_bytes() == path.read_bytes() else cls._parse(spare, fix)
        if earlier and not manifest.extends(earlier):
            cause = next(manifest.design.differences(earlier.design), "the runs are cut into other blocks")
            raise InputError(
                f"{location(path)}: this file was edited. It differs from its spare copy ({printable(cause)}). {fix}"
            )
        return manifest

    @classmethod
    def _parse(cls, path: Path, fix: str) -> Self:
        damaged = InputError(f"{location(path)}: this file is damaged, or is not fastsim's. {fix}")
        try:
            data: Any = json.loads(text := read_text(path, limit=_SIZE_LIMIT))
        except (json.JSONDecodeError, RecursionError):
            raise damaged from None
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise damaged
        if data.get("format_version") != VERSION:
            raise InputError(
                f"{location(path.parent)}: these results have format version "
                f"{quoted(str(data.get('format_version')))}, and this fastsim reads {VERSION}. Upgrade fastsim."
            )
        try:
            manifest = cls.model_validate(data)
            # A parameter that is newer than the stored design takes its default, which changes no row.
            defaults = {name: field.default for name, field in manifest.design.declared.items()}
            manifest.design = manifest.design.changed(parameters=defaults | manifest.design.parameters)
            if not (newer := manifest.design.parameters.keys() - defaults.keys()):
                check_stored(manifest.design)
                manifest.check_run_boxes()
                if '"base_url"' in text:
                    manifest.hide_paths()
                return manifest
        except (InputError, ValueError, LookupError, TypeError, ArithmeticError):
            raise damaged from None
        raise InputError(f"{location(path)}: this fastsim has no parameter {quoted(min(newer))}. Upgrade fastsim.")
