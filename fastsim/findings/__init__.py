"""A result words its findings once, as blocks. Each medium has one renderer, which escapes the text in its own way."""

from fastsim.findings.blocks import Blocks


class Findings:
    """A result that says what it found. It displays itself in a notebook."""

    def blocks(self, *, brief: bool = False) -> Blocks:
        """Its findings and warnings. `brief` is what a terminal shows, and draws no chart."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        from fastsim.findings.html import fragment

        return fragment(self.blocks(brief=True))
