"""A finished report: its page, figures and tables, and how they are saved."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

import jinja2
import polars as pl
from matplotlib.figure import Figure

from fastsim.analysis.export import naming_write_faults
from fastsim.answers.sources import CAVEAT
from fastsim.errors import InputError, location
from fastsim.files.atomic import writing
from fastsim.files.csv_tables import write_sheet
from fastsim.files.paths import check_suffix, user_path
from fastsim.files.validation import choose
from fastsim.model.schema import SCORED, label
from fastsim.reports import figures, formatting
from fastsim.reports.data import ReportData
from fastsim.reports.elements import MOST_ROWS, Bullets, Chart, Exchanges, HtmlTable, Section, Text

_FORMATS = (*figures.FORMATS, "csv")
_MARK = b'<meta name="generator" content="fastsim report">'


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fastsim.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(svg=figures.to_svg, label=label)
    environment.filters.update(excerpt=formatting.excerpt, delta=functools.partial(formatting.number, signed=True))
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.globals.update(caveat=CAVEAT, variables=SCORED, most_rows=MOST_ROWS)
    return environment.get_template("page.html")


def check_replaceable(path: Path) -> None:
    check_suffix(path, "HTML", ".html", ".htm")
    with naming_write_faults(path):
        if path.is_file():
            with path.open("rb") as file:
                if _MARK in file.read(400):
                    return
        if os.path.lexists(path):
            what = "a folder" if path.is_dir() else "not a fastsim report"
            raise InputError(f"{location(path)}: this is {what}. It is untouched. Name another file with --out.")


def _small_print(sources: Sequence[str]) -> str:
    """Where a figure's numbers came from. A long line keeps its ends, so a mock's warning goes last."""
    return f"Simulated by fastsim. {' '.join(sorted(sources, key=lambda source: 'mock' in source))}"


class Report:
    """A result's report: the page, and its figures and tables."""

    findings: list[str]
    """The opening sentences."""
    warnings: list[str]
    """What the page warns of, such as invalid runs and the fields that an evaluator left out."""
    figures: dict[str, Figure]
    """The matplotlib figures, by name."""
    tables: dict[str, pl.DataFrame]
    """The tables, by name."""
    sources: list[str]
    """Where the numbers came from."""

    def __init__(self, title: str, data: ReportData, sections: Sequence[Section], sources: list[str]) -> None:
        self._title, self._sections, self._design = title, sections, data.design
        self._where = data.where
        blocks = [block for section in sections for block in section.blocks]
        self.sources = sources
        self.warnings = [block.text for block in blocks if isinstance(block, Text) and block.warning]
        self.figures = {block.name: block.figure for block in blocks if isinstance(block, Chart)}
        self.tables = {block.name: block.frame for block in blocks if isinstance(block, HtmlTable | Exchanges)}
        self.tables["sources"] = pl.DataFrame({"source": [*self.sources, CAVEAT]})
        for figure in self.figures.values():
            figures.stamp(figure, _small_print(self.sources))
        opening = [block for section in sections[:1] for block in section.blocks if isinstance(block, Bullets)]
        where = f" (in {data.where})" if data.where else ""
        self.findings = [f"{lead}{where}: {text}" for block in opening for lead, text in block.items]

    def __repr__(self) -> str:
        return f"<fastsim report with {len(self.figures)} figures and {len(self.tables)} tables>"

    @functools.cached_property
    def html(self) -> str:
        """The whole page. It holds no script, and loads nothing."""
        design, counted = self._design, formatting.counted
        sizes = [
            counted(design.runs, "run"),
            counted(len(design.seeds), "classroom"),
            counted(len(design.conditions), "condition"),
            *(
                counted(count, name)
                for count, name in (
                    (len(design.realizations), "realization"),
                    (len(design.arms), "arm"),
                    (design.points, "parameter point"),
                )
                if count > 1
            ),
        ]
        return _template().render(
            title=self._title,
            sections=self._sections,
            sizes=sizes,
            sources=self.sources,
            where=self._where,
            colours=figures.colours(design.conditions),
        )

    def save(self, path: str | Path) -> None:
        """Write the page. It may replace an earlier report, and no other file."""
        path, content = user_path(path), self.html.encode("utf-8", "replace")
        check_replaceable(path)
        with naming_write_faults(path), writing(path, overwrite=path.is_file()) as file:
            file.write(content)

    def export(self, folder: str | Path, *, formats: Sequence[str] = _FORMATS, overwrite: bool = False) -> list[Path]:
        """Save each figure as SVG, PDF and PNG and each table as CSV, or in some of these. Returns the files."""
        folder = user_path(folder)
        formats = [formats] if isinstance(formats, str) else formats
        kinds = [choose(kind, _FORMATS, what="format", source="formats") for kind in formats]
        names = [(name, kind) for kind in kinds for name in (self.tables if kind == "csv" else self.figures)]
        files = {folder / f"{name}.{kind}": (name, kind) for name, kind in names}
        if not overwrite and (taken := [path for path in files if os.path.lexists(path)]):
            raise InputError(f"{location(taken[0])}: this file already exists, so none was saved. Choose a new folder.")
        with naming_write_faults(folder):
            folder.mkdir(parents=True, exist_ok=True)
            for path, (name, kind) in files.items():
                if kind == "csv":
                    write_sheet(path, self.tables[name].columns, self.tables[name].iter_rows(), overwrite=overwrite)
                else:
                    with writing(path, overwrite=overwrite) as file:
                        file.write(figures.to_bytes(self.figures[name], kind))
        return list(files)
