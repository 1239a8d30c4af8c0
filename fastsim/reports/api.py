"""From a result to its report: the page, its figures and tables, and how they are saved."""

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeGuard

import polars as pl
from matplotlib.figure import Figure

from fastsim.analysis.arguments import Source, opened
from fastsim.analysis.compare import Comparison
from fastsim.analysis.export import flat
from fastsim.answers.sources import CAVEAT, MARKS, ModelSource
from fastsim.design.mixes import BASELINE
from fastsim.errors import InputError, location
from fastsim.files.csv_tables import write_sheet
from fastsim.files.paths import check_suffix, naming_write_faults, user_path, writing
from fastsim.files.validation import choose
from fastsim.findings import Findings, html
from fastsim.findings.blocks import Banner, Block, Blocks, Bullets, Cards, Chart, Heading, Table, Text
from fastsim.reports import comparison, figure_files, latex, theme
from fastsim.reports.data import ReportData, Subject
from fastsim.reports.sections import consultations, findings, groups, methods, outcomes, parameters, provenance, term
from fastsim.results.result import Result, internals


class _Sheet(NamedTuple):
    columns: Sequence[str]
    rows: Iterable[Sequence[object]]


_FORMATS = (*figure_files.FORMATS, "csv")
_MARK = b'<meta name="generator" content="fastsim report">'
TITLE = "What a chatbot's counseling style does to a classroom"
SECTIONS: Mapping[str, Callable[[ReportData], Blocks]] = {
    "Findings": findings.findings,
    "Paired differences": outcomes.differences,
    "Robustness": findings.robustness,
    "Users and non-users": outcomes.spillover,
    "Groups of students": groups.groups,
    "Wording": outcomes.paraphrases,
    "Arms": outcomes.arms,
    "Across the parameters": parameters.grid,
    "Sensitivity": parameters.sensitivity,
    "The last day": outcomes.last_day,
    "Over the term": term.courses,
    "Events": term.events,
    "Nominal and applied self-reliance": term.self_reliance,
    "Consultations": consultations.deltas,
    "Sample exchanges": consultations.exchanges,
    "Conversations": consultations.conversations,
    "Failures": consultations.failures,
    "Methods": methods.methods,
    "Provenance": provenance.provenance,
    "Limits of the model": provenance.limits,
}
_OF_EVERY_ARM = ("Users and non-users", "Wording", "Arms", "Failures")
_OF_EVERY_POINT = ("Across the parameters", "Sensitivity", "Sample exchanges", "Conversations", "Failures")


def _where(data: ReportData | Subject, heading: str) -> str:
    """The arm and the grid point that a section shows, as far as there are others."""
    if isinstance(data, Subject):
        return ""
    if heading == "Sample exchanges" and not isinstance(data.design.arms[data.arm].source, ModelSource):
        return ""
    if heading == "Findings":
        return data.where_found
    arm = f"arm {data.arm}" * (len(data.design.arms) > 1)
    point = data.where.removeprefix(arm).removeprefix(", ")
    parts = (arm * (heading not in _OF_EVERY_ARM), point * (heading not in _OF_EVERY_POINT))
    return ", ".join(filter(None, parts))


def _shown_for(where: str) -> str:
    return f"Shown for {where}." * bool(where)


def _captioned(block: Chart | Table, where: str) -> str:
    return f"{block.caption.strip().removesuffix('.')}. {_shown_for(where)}".strip()


def _sheet(frame: pl.DataFrame, where: str, saved: Sequence[Sequence[object]] | None = None) -> _Sheet:
    """A table that has no column of arms or points gets one that names them."""
    added = [where] * bool(where and not {"arm", "point"} & set(frame.columns))
    rows = flat(frame).iter_rows() if saved is None else saved
    return _Sheet([*frame.columns, *["shown_for"] * len(added)], ((*row, *added) for row in rows))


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


def _is_warning(block: Block) -> TypeGuard[Text]:
    return isinstance(block, Text) and block.warning


def _sentences(blocks: Iterable[Block]) -> Iterator[str]:
    """What the blocks say in words, but for their warnings."""
    for block in blocks:
        if isinstance(block, Banner):
            yield from (block.text, *block.reasons)
        elif isinstance(block, Bullets):
            yield from block.lines
        elif isinstance(block, Text) and not block.warning:
            yield block.text


class Report(Findings):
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
    methods: str
    """A paragraph for a paper, on how the numbers were made. It is empty if the page has no such section."""

    def __init__(
        self, title: str, data: ReportData | Subject, sections: Mapping[str, Iterable[Block]], sources: list[str]
    ) -> None:
        self._title, self._subject, self.sources = title, data if isinstance(data, Subject) else data.subject, sources
        self._sections = {heading: blocks for heading, each in sections.items() if (blocks := list(each))}
        blocks = [block for each in self._sections.values() for block in each]
        self.warnings = [block.text for block in blocks if _is_warning(block)]
        self.figures = {block.name: block.figure for block in blocks if isinstance(block, Chart)}
        self.tables = {b.name: b.frame for b in blocks if isinstance(b, Table | Cards) and b.frame is not None}
        self.tables["sources"] = pl.DataFrame({"source": [*self.sources, CAVEAT]})
        # A long line keeps its ends, so the sources that carry a mark go last.
        marked_last = sorted(sources, key=lambda source: any(mark in source for mark in MARKS))
        self._small_print = " ".join(["Simulated by fastsim.", *marked_last])
        placed = [(block, _where(data, heading)) for heading, each in self._sections.items() for block in each]
        self._charts = {block.name: (block, where) for block, where in placed if isinstance(block, Chart)}
        self._tables = {block.name: (block, where) for block, where in placed if isinstance(block, Table)}
        for chart, where in self._charts.values():
            theme.stamp(chart.figure, self._small_print, _shown_for(where))
        self.methods = " ".join(block.text for block in self._sections.get("Methods", ()) if isinstance(block, Text))
        opening = [block for block in self._sections.get("Findings", ()) if isinstance(block, Bullets)]
        where = data.where if isinstance(data, Subject) else data.where_found
        where = f" (in {where})" if where else ""
        self.findings = [f"{lead}{where}: {text}" for block in opening for lead, text in block.items]

    def __repr__(self) -> str:
        return f"<fastsim report with {len(self.figures)} figures and {len(self.tables)} tables>"

    def blocks(self, *, brief: bool = False) -> Blocks:
        if brief:
            yield from (Text(text, warning=True) for text in self.warnings)
            opening = next(iter(self._sections.values()), [])
            yield from (block for block in opening if not isinstance(block, Chart) and not _is_warning(block))
        else:
            for heading, blocks in self._sections.items():
                yield from (Heading(heading), *blocks)

    @functools.cached_property
    def html(self) -> str:
        """The whole page. It holds no script, and loads nothing."""
        return html.page(
            svg=figure_files.to_svg,
            title=self._title,
            sections=self._sections,
            sizes=self._subject.sizes,
            sources=self.sources,
            where=self._subject.where,
            colours=theme.colours(self._subject.conditions),
        )

    def save(self, path: str | Path) -> None:
        """Write the page. It may replace an earlier report, and no other file."""
        path, content = user_path(path), self.html.encode("utf-8", "replace")
        check_replaceable(path)
        with naming_write_faults(path), writing(path, overwrite=path.is_file()) as file:
            file.write(content)

    def export(
        self,
        folder: str | Path,
        *,
        formats: Sequence[str] = _FORMATS,
        width: float | str | None = None,
        overwrite: bool = False,
    ) -> list[Path]:
        """Save figures as "svg", "pdf" and "png", tables and each figure's numbers as "csv", and tables and methods as
        "tex". With a `width` such as "85mm", the figures are drawn anew to fill a column that wide. Returns the files.

        The findings and warnings are always saved: as `findings.csv` or `findings.tex`, or else as `findings.txt`.
        """
        folder, kinds = user_path(folder), chosen_formats(formats)
        inches = None if width is None else figure_files.inches(width)
        contents: dict[str, _Sheet | Callable[[], bytes]] = {}
        at_width = functools.cache(functools.partial(self._at_width, inches))
        opening = self._sections.get("Findings", [])
        findings = [*(f"Warning: {text}" for text in self.warnings), *_sentences(opening)]
        for kind in kinds:
            if kind == "csv":
                contents |= {f"{name}.csv": sheet for name, sheet in self._sheets().items()}
                contents["findings.csv"] = _Sheet(["finding"], [(text,) for text in findings])
            elif kind == "tex":
                picture = next((each for each in ("pdf", "png") if each in kinds), None)
                files = latex.files(
                    [table._replace(caption=_captioned(table, where)) for table, where in self._tables.values()],
                    self.methods,
                    [*self.sources, CAVEAT],
                    findings=findings,
                    warnings=[block.text for block in opening if _is_warning(block)],
                    figures={f"{name}.{picture}": _captioned(*own) for name, own in self._charts.items() if picture},
                )
                contents |= {name: text.encode for name, text in files.items()}
            else:
                contents |= {f"{name}.{kind}": functools.partial(_file, at_width, name, kind) for name in self.figures}
        if not {"csv", "tex"} & set(kinds):
            plain, saved = "\n\n".join([*findings, ""]).encode("utf-8", "replace"), folder / "findings.txt"
            with naming_write_faults(saved):
                if not (saved.is_file() and saved.read_bytes() == plain):  # as after an export in another format
                    contents[saved.name] = lambda: plain
        paths = [folder / name for name in contents]
        if not overwrite and (taken := [path for path in paths if os.path.lexists(path)]):
            raise InputError(f"{location(taken[0])}: this file already exists, so none was saved. Choose a new folder.")
        with naming_write_faults(folder):
            folder.mkdir(parents=True, exist_ok=True)
            for path, content in zip(paths, contents.values(), strict=True):
                if isinstance(content, _Sheet):
                    write_sheet(path, *content, overwrite=overwrite)
                else:
                    with writing(path, overwrite=overwrite) as file:
                        file.write(content())
        return paths

    def _sheets(self) -> dict[str, _Sheet]:
        """Each table, and the numbers of each figure."""
        sheets = {name: _sheet(frame, "") for name, frame in self.tables.items()}
        for name, (table, where) in self._tables.items():
            if name in self.tables:
                sheets[name] = _sheet(self.tables[name], where, table.saved)
        for name, figure in self.figures.items():
            if (drawn := getattr(figure, "data", None)) is not None:
                sheets[f"figure_{name}"] = _sheet(drawn, self._charts[name][1])
        return sheets

    def _at_width(self, inches: float | None, name: str) -> tuple[Figure, float]:
        """A figure, and the scale at which it is that wide."""
        figure = self.figures[name]
        if inches is None:
            return figure, 1
        if isinstance(figure, theme.Drawing) and figure.redraw:
            figure = figure.redraw(width=inches / figure_files.PRINT_SCALE)
            theme.stamp(figure, self._small_print, _shown_for(self._charts[name][1]))
        return figure, inches / figure.get_figwidth()


def _file(at_width: Callable[[str], tuple[Figure, float]], name: str, kind: str) -> bytes:
    figure, scale = at_width(name)
    return figure_files.to_bytes(figure, kind, scale)


def chosen_formats(formats: Sequence[str]) -> list[str]:
    named = [formats] if isinstance(formats, str) else formats
    return [choose(kind, (*_FORMATS, "tex"), what="format", source="formats") for kind in named]


def groups_report(result: Result, found: pl.DataFrame, by: str, baseline: str) -> Report:
    """The page of a `split` alone."""
    data = ReportData(result, baseline=baseline, by=by)
    blocks = [*internals(result).warning_blocks(), *groups.charts_and_tables(data, found)]
    return Report("Who is affected most", data, {"Groups of students": blocks}, result.sources)


def report(
    result: Source | Comparison,
    *,
    out: str | Path | None = None,
    baseline: str = BASELINE,
    arm: str | None = None,
    point: int | None = None,
    by: str | None = None,
) -> Report:
    """Make a result's report: its findings, figures and tables as one HTML page. It calls no model.

    Args:
        result: A result, or its folder. Or what `compare` returned, to show which findings survive in its folders.
        out: A file to write the page to. It may replace an earlier report, and no other file.
        baseline: The condition that the others are compared with. "none" is the class without AI.
        arm: The arm to show in detail, if the design has several variants of its settings. Default: the first.
        point: The number of the grid point to show in detail. Default: the nearest to the model's own values.
        by: Adds the groups of students and their contrasts, as `split` makes them by this trait or column.

    >>> import fastsim
    >>> result = fastsim.sweep({"seeds": {"count": 10}, "conditions": ["none", "solution"]})
    >>> made = fastsim.report(result, out="report.html")
    >>> "No language model was asked" in made.html
    True
    """
    if out is not None:
        check_replaceable(user_path(out))
    if isinstance(result, Comparison):
        if (baseline, arm, point, by) != (BASELINE, None, None, None):
            raise InputError(
                "A comparison has its baseline, and is shown whole. Leave out baseline, arm, point and by."
            )
        made = Report(comparison.TITLE, *comparison.sections(result), result.sources)
    else:
        data = ReportData(opened(result), baseline=baseline, arm=arm, point=point, by=by)
        made = Report(TITLE, data, {title: build(data) for title, build in SECTIONS.items()}, data.result.sources)
    if out is not None:
        made.save(out)
    return made
