"""What a fit and a search have in common: their counts, their methods and their page."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from typing import Any, ClassVar, Literal

from matplotlib.lines import Line2D

from fastsim.answers.sources import CAVEAT
from fastsim.design.design import Design
from fastsim.findings import Findings
from fastsim.findings.blocks import Block, Blocks, Heading, Text
from fastsim.findings.formatting import counted, listed
from fastsim.fitting.populations import Seeds
from fastsim.reports.api import Report
from fastsim.reports.data import Subject
from fastsim.reports.sections import methods

CLOUD = "#6b6fa8"
"""The colour of the values that were tried."""


def mark(shape: str, ink: str, size: float = 5, line: Literal["", "-"] = "") -> Line2D:
    """For a legend."""
    return Line2D([], [], color=ink, marker=shape, markersize=size, linestyle=line)


def significant(value: float) -> str:
    return f"{value:.4g}".replace("-", "−")


@dataclass(frozen=True, kw_only=True)
class Found(Findings):
    best: dict[str, Any]
    """Each parameter's value."""
    warnings: list[str]
    """What weakens the result."""
    sources: list[str]
    """Where the numbers came from."""
    runs: int
    """How many runs were simulated."""
    calls: int
    """How many model calls were made."""
    _design: Design = field(repr=False)
    _seeds: Seeds = field(repr=False)
    _TITLE: ClassVar[str]

    def _sections(self, brief: bool) -> dict[str, Iterable[Block]]:
        raise NotImplementedError

    def blocks(self, *, brief: bool = False) -> Blocks:
        """Its findings and warnings. `brief` leaves out the figures and the methods."""
        for heading, section in self._sections(brief).items():
            yield from section if brief else (Heading(heading), *section)

    @cached_property
    def report(self) -> Report:
        """All this as a page, whose figures and tables can be exported."""
        subject = Subject([counted(len(self.best), "parameter"), counted(self.runs, "run")], self._design.conditions)
        return Report(self._TITLE, subject, self._sections(False), self._design.sources)

    def _methods(self, aim: str, after: str) -> Blocks:
        design, (search, check) = self._design, self._seeds
        how = (
            f"We varied {listed(list(self.best))} by differential evolution (SciPy {version('scipy')}), {aim}. Every "
            f"candidate ran in the same {len(search):,} classrooms (seeds from {search.start}), and the result was "
            f"checked in {len(check):,} others (from {check.start})."
        )
        model = methods.model(design.changed(grid={name: [] for name in self.best}), version("fastsim-classroom"))
        yield Text(" ".join([*model, *methods.answers(design), how, after, CAVEAT]))
