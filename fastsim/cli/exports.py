"""How a command saves and shows what it found, and the options that save its figures and tables for a paper."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fastsim.cli.terminal import notice, show, show_sources
from fastsim.errors import InputError

if TYPE_CHECKING:
    from fastsim.findings.blocks import Block
    from fastsim.reports.api import Report

TablesAndPage = Annotated[
    Path | None, Option(metavar="DIR", help="Save the tables there as CSV, and the figures in a page.")
]
Export = Annotated[
    Path | None, Option(metavar="DIR", help="Also save each figure as SVG, PDF and PNG, and each table as CSV.")
]
Formats = Annotated[
    list[str] | None,
    Option(
        "--format", metavar="KIND", help="With --export, save only this: svg, pdf, png, csv or tex. May be repeated."
    ),
]
Width = Annotated[
    str | None, Option(metavar="LENGTH", help="With --export, draw the figures for a column this wide, such as 85mm.")
]


class Exporter:
    """It checks its options before the work begins."""

    def __init__(self, folder: Path | None, formats: list[str] | None, width: str | None) -> None:
        self.folder, self._options, self._files = folder, dict[str, Any](), 0
        if folder is None and (formats or width):
            raise InputError("--format and --width belong to --export. Name a folder with that.")
        if formats or width:
            from fastsim.reports.api import chosen_formats
            from fastsim.reports.figure_files import inches

            self._options = {"width": width and inches(width)} | (
                {"formats": chosen_formats(formats)} if formats else {}
            )

    def save(self, report: "Report") -> None:
        if self.folder is not None:
            self._files = len(report.export(self.folder, **self._options))

    def say_where(self) -> None:
        if self.folder is not None:
            notice(f"{self._files} figure and table files are in {self.folder}.")


def present(
    blocks: "Iterable[Block]", found: Mapping[str, Any], out: Path | None, page: str | None = None, caveat: str = ""
) -> None:
    """Save the frames in `found` if there is a place for them, show the blocks, and name `found["sources"]`."""
    from fastsim.analysis.export import save_tables
    from fastsim.answers.sources import CAVEAT

    folder = None if out is None else save_tables(found, out, page)
    show(blocks)
    show_sources([*found["sources"], caveat or CAVEAT])
    if folder is not None:
        notice(f"The tables are in {folder}.")
