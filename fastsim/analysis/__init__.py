"""Statistics on results, with figures and reports."""

from dataclasses import dataclass, field

from fastsim.findings import Findings
from fastsim.findings.blocks import Blocks, Text


@dataclass(frozen=True, kw_only=True)
class Analysis(Findings):
    baseline: str
    """The condition that the others are compared with."""
    sources: list[str] = field(default_factory=list)
    """Where the numbers came from."""
    warnings: list[str] = field(default_factory=list)
    """What weakens the findings, such as runs that were left out."""

    def blocks(self, *, brief: bool = False) -> Blocks:
        """Its warnings, tables and sentences. `brief` is what its command prints."""
        yield from (Text(text, warning=True) for text in self.warnings)
        yield from self._findings(brief)

    def _findings(self, brief: bool) -> Blocks:
        raise NotImplementedError
