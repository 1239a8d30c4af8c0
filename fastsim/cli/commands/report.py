"""`fastsim report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fastsim.cli.commands.analysis import Baseline, Folder


def report(
    folder: Folder,
    out: Annotated[Path | None, Option(metavar="FILE", help="Where to write. Default: DIR/report.html.")] = None,
    export: Annotated[
        Path | None, Option(metavar="DIR", help="Also save each figure as SVG, PDF and PNG, and each table as CSV.")
    ] = None,
    baseline: Baseline = "none",
    arm: Annotated[str | None, Option(metavar="NAME", help="The arm to show in detail. Default: the first.")] = None,
    point: Annotated[
        int | None,
        Option(metavar="N", help="The grid point to show in detail. Default: the nearest to the model's values."),
    ] = None,
) -> None:
    """Write a folder's findings, figures and tables as one offline HTML file."""
    from fastsim import reports
    from fastsim.cli.terminal import notice, say, working

    out = out or folder / "report.html"
    with working():
        made = reports.report(folder, out=out, baseline=baseline, arm=arm, point=point)
        exported = [] if export is None else made.export(export)  # before printing, which a closed pipe ends
    for finding in made.findings:
        say(finding)
    for line in (*made.sources, *(f"Warning: {warning}" for warning in made.warnings)):
        notice(line)
    notice(f"The report is in {out}.")
    if export is not None:
        notice(f"{len(exported)} figure and table files are in {export}.")
