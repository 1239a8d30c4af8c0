"""A result words its findings once, as blocks. Each medium has one renderer, which escapes the text in its own way."""

from fastsim.answers.sources import CAVEAT
from fastsim.findings.blocks import Blocks, Text


class Findings:
    """A result that says what it found. It displays itself in a notebook."""

    def blocks(self, *, brief: bool = False) -> Blocks:
        """Its findings and warnings. `brief` is what a terminal shows, and draws no chart."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        from fastsim.findings.html import fragment

        # A terminal and a page each have their own place for where the numbers came from. A notebook has none.
        sources = [*getattr(self, "sources", ()), CAVEAT]
        return fragment([*self.blocks(brief=True), Text(" ".join(sources))])
