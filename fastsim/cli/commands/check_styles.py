"""`fastsim check-styles`."""

from typing import Annotated, Any

from fastsim.cli import options as shared
from fastsim.cli.commands.analysis import Arm, Folder, Tables
from fastsim.errors import StoppedError


def check_styles(
    folder: Folder,
    judge: Annotated[Any, shared.spec("The model that names each reply's style.")],
    arm: Arm = "default",
    out: Tables = None,
    concurrency: shared.Concurrency = None,
    cache_dir: shared.CacheDir = None,
    max_calls: shared.MaxCalls = None,
    dry_run: shared.DryRun = False,
) -> None:
    """Have a blind judge name the style of each stored reply, and show the confusion matrix."""
    from fastsim.analysis.export import save_tables
    from fastsim.audits import check_styles as checking
    from fastsim.cli.print_results import show_calls
    from fastsim.cli.terminal import notice, say, show_table, working

    with working() as progress:
        if dry_run:
            return show_calls(checking.plan_check(folder, judge, arm, cache_dir))
        found = checking.check_styles(
            folder,
            judge=judge,
            arm=arm,
            concurrency=concurrency,
            cache_dir=cache_dir,
            max_calls=max_calls,
            progress=progress,
        )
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
    for line in (*found.sources, f"{found.calls:,} model calls were made."):
        notice(line)
    if out is not None:
        notice(f"The tables are in {tables}.")
