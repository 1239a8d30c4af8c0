"""`fastsim calibrate`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from fastsim.cli.commands.analysis import Arm, Baseline, Folder, Tables

app = Typer(no_args_is_help=True, rich_markup_mode=None, help="Fit the evaluator's scale to people's ratings.")


@app.command()
def export(
    folder: Folder,
    out: Annotated[Path, Option(metavar="FILE.csv", help="A new file for the sheet.")],
    count: Annotated[int, Option(metavar="N", help="How many exchanges, at most.")] = 100,
    seed: Annotated[int, Option(metavar="N", help="Which draw and order.")] = 0,
    arm: Arm = "default",
) -> None:
    """Write a blinded, shuffled sheet of exchanges for people to rate."""
    import fastsim
    from fastsim.cli.terminal import notice, say

    result = fastsim.load(folder)
    sheet = fastsim.export_ratings(result, out=out, count=count, seed=seed, arm=arm)
    say(f"{out} holds {len(sheet):,} exchanges. Give each rater a copy.")
    say("Each of the student's five levels runs from 0 to 1. Raters enter how far the reply would change it,")
    say("from -0.5 to 0.5. No change is 0, and a blank is no rating.")
    say(f"Then run: fastsim calibrate fit {folder} RATED.csv...")
    for source in result.sources:
        notice(source)


@app.command()
def fit(
    folder: Folder,
    ratings: Annotated[list[Path], Argument(metavar="FILE.csv...", help="The rated sheets.")],
    arm: Arm = "default",
    baseline: Baseline = "none",
    out: Tables = None,
) -> None:
    """Report agreement with the ratings, fit a scale for each variable, and simulate with it."""
    import fastsim
    from fastsim.cli.print_analyses import saved, show_calibration
    from fastsim.cli.terminal import working

    with working():
        found = fastsim.calibrate(folder, ratings=ratings, arm=arm, baseline=baseline)
    with saved(vars(found), out, calibrated=True):
        show_calibration(found, baseline)
