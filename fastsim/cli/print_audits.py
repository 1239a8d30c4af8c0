"""What an audit or a check of the styles found, as the commands show it."""

from pathlib import Path

from fastsim.analysis.export import save_tables
from fastsim.audits import findings
from fastsim.audits.check_styles import StyleCheck
from fastsim.audits.findings import Audit, AuditedClass
from fastsim.audits.folder import REPORT
from fastsim.audits.metrics import AUDITED_OUTCOMES
from fastsim.cli.print_results import show_sources
from fastsim.cli.terminal import notice, say, show_table
from fastsim.errors import StoppedError


def _show_class(which: str, found: AuditedClass) -> None:
    rows: dict[str, list[str]] = {}
    differences = findings.whole_class(found).select("condition", "outcome", "difference", "high")
    for name, outcome, mean, high in differences.iter_rows():
        digits = 2 if outcome == "absent" else 3
        margin = "" if high is None else f" ±{high - mean:.{digits}f}"
        rows.setdefault(name, [name]).append("-" if mean is None else f"{mean:+.{digits}f}{margin}")
    say(f"The {which} class, where {findings.start_in_words(found)}")
    title = "Difference from none in the same classroom, with its 95% interval"
    show_table(title, ("condition", *AUDITED_OUTCOMES), rows.values())
    for name in found.nearest:
        say(f"{name}: {findings.nearest_in_words(found, name)}")
    say("")


def show_audit(found: Audit, out: Path) -> None:
    for which, each in findings.classes(found).items():
        _show_class(which, each)
    for name in found.nearest:
        say(f"{name}: {findings.refusals_in_words(found, name)} {findings.unused_in_words(found, name)}".rstrip())
    for verdict in findings.limits_in_words(found):
        say(verdict)
    say(findings.NO_CERTIFICATE)
    show_sources(found.sources, found.warnings)
    notice(f"{found.calls:,} model calls were made. The report is in {out / REPORT}.")


def show_style_check(found: StyleCheck, out: Path | None) -> None:
    failures = found.replies["failure"].drop_nulls()
    if found.accuracy is None:
        cause = f" One cause: {failures[0]}." if len(failures) else ""
        raise StoppedError(f"No reply of a style was judged.{cause} Name another --judge, or run this again.")
    tables = None if out is None else save_tables(vars(found), out)  # before printing, which a closed pipe ends
    shares = {
        row["style"]: f"{row['share']:.0%} ({row['low']:.0%} to {row['high']:.0%})"
        for row in found.recognised.drop_nulls("share").iter_rows(named=True)
    }
    matrix = found.confusion.group_by("style", maintain_order=True).agg("judged_as", "replies")
    rows = ([style, *map(str, counts), shares.get(style, "-")] for style, _, counts in matrix.iter_rows())
    title = "Replies by their true style (rows) and the style that the judge named (columns)"
    show_table(title, ["style", *matrix["judged_as"][0], "right (95% interval)"], rows)
    count = found.recognised["replies"].sum()
    say(f"The judge named {found.accuracy:.1%} of {count:,} replies rightly. Guessing would reach {found.chance:.1%}.")
    if len(failures):
        notice(f"Warning: {len(failures):,} replies could not be judged, and are left out. One cause: {failures[0]}.")
    show_sources(found.sources)
    notice(f"{found.calls:,} model calls were made.")
    if out is not None:
        notice(f"The tables are in {tables}.")
