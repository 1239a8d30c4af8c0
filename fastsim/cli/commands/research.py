"""`fastsim fit`, `search` and `reproduce`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import fastsim
from fastsim.cli import exports
from fastsim.cli import options as shared
from fastsim.cli.terminal import notice, show, show_estimate, show_sources, working
from fastsim.errors import InputError, quoted
from fastsim.options import Options

if TYPE_CHECKING:
    from fastsim.fitting.pages import Found
    from fastsim.fitting.populations import Populations, Start

Design = Annotated[
    Path, Argument(metavar="FILE.toml|DIR", help="A sweep file, or a result folder, whose stored answers are used.")
]
Vary = Annotated[list[str] | None, Option(metavar="NAME=LOW:HIGH", help="A parameter and its range. May be repeated.")]


def _by_name(flag: str, texts: list[str], between: str, example: str) -> dict[str, Any]:
    """NAME=NUMBER, or two numbers with a match of `between`."""
    from fastsim.files.toml import parse_value

    values: dict[str, Any] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        if name in values:
            raise InputError(f"{flag}: {quoted(name)} is given twice. Keep one.")
        try:
            numbers = [
                parse_value(re.sub(r"^(-?)\.", r"\g<1>0.", part.strip()), source=flag)
                for part in re.split(between, value)
            ]
        except InputError:
            raise InputError(f"{flag} {quoted(text)} cannot be read. Write it like {example}.") from None
        values[name] = numbers if len(numbers) > 1 else numbers[0]
    return values


def _ranges(vary: list[str]) -> dict[str, Any]:
    return _by_name("--vary", vary, ":", "threshold=0.3:0.7")


def _find(
    design: Path,
    prepare: "Callable[[Start], tuple[Populations, Callable[[], Found]]]",
    *,
    out: exports.TablesAndPage = None,
    export: exports.Export = None,
    formats: exports.Formats = None,
    width: exports.Width = None,
    classrooms: Annotated[
        int, Option(metavar="N", help="For each candidate. The check takes five times as many others.")
    ] = 400,
    seed: Annotated[int, Option(metavar="N", help="Which classrooms, and which way the search goes.")] = 0,
    arm: shared.Arm = "default",
    rules: shared.Rules = None,
    jobs: shared.Jobs = None,
    dry_run: shared.DryRun = False,
    **options: Any,
) -> None:
    """A fit or a search. `prepare` checks its own flags, and returns what would be simulated and how to do that."""
    from fastsim.fitting.populations import read_start

    exporter = exports.Exporter(export, formats, width)
    with working(**options) as session:
        start = read_start(design, classrooms, seed, arm, rules or (), jobs, session=session, **options)
        populations, find = prepare(start)
        if dry_run:
            return show_estimate(*populations.plan())
        found = find()
    exports.present(found.blocks(brief=True), vars(found), out, page=found.report.html if out else None)
    calls = f", and {found.calls:,} model calls made" * bool(found.calls)
    notice(f"{found.runs:,} runs were simulated{calls}.")
    if exporter.folder:  # last, so that a folder which is taken loses no result
        exporter.save(found.report)
        exporter.say_where()


@shared.with_flags(Options, also=_find)
def fit(
    design: Design,
    vary: Vary = None,
    target: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUE",
            help="Such as none.stress=0.52, or with a day and a standard error none.stress@25=0.45+-0.01, or a "
            "difference affirming-none.stress=-0.1+-0.02. May be repeated.",
        ),
    ] = None,
    targets: Annotated[
        Path | None,
        Option(metavar="FILE.csv", help="Or a sheet of them: condition, outcome, value, and maybe day and se."),
    ] = None,
    **options: Any,
) -> None:
    """Find the parameter values at which the model matches your numbers, and the region that fits."""
    from fastsim.fitting.fit import fitted
    from fastsim.fitting.least_squares import LeastSquares

    if not vary:
        raise InputError("Name a parameter to fit, as in --vary trouble.probability=0.05:0.3.")
    if bool(target) == bool(targets):
        raise InputError(
            "Give the targets either with --target, as in --target none.stress=0.52, or with --targets FILE.csv."
        )
    aims = targets or _by_name("--target", target or [], r"\+/?-|±", "none.stress=0.52 or none.stress@25=0.45+-0.01")

    def prepare(start: "Start") -> Any:
        steps = LeastSquares(start, _ranges(vary), aims)
        return steps.populations, lambda: fitted(steps)

    _find(design, prepare, **options)


@shared.with_flags(Options, also=_find)
def search(
    design: Design,
    minimize: Annotated[str | None, Option(metavar="OUTCOME", help="The outcome to make as low as possible.")] = None,
    maximize: Annotated[str | None, Option(metavar="OUTCOME", help="Or the one to make as high as possible.")] = None,
    limit: Annotated[
        list[str] | None, Option(metavar="TEXT", help="Such as 'absent<=2' or 'ai_dependence<=none'. May be repeated.")
    ] = None,
    condition: Annotated[
        str | None,
        Option(
            metavar="NAME", help="The one to improve. Default: the design's mix or policy, or a blend of its styles."
        ),
    ] = None,
    vary: Vary = None,
    against: Annotated[
        str | None,
        Option(metavar="OUTCOME", help="The front's other outcome. Default: the first limit's, or ai_dependence."),
    ] = None,
    **options: Any,
) -> None:
    """Find the mix of styles, or other policy, that does best on one outcome within limits on others."""
    from fastsim.fitting.candidates import read_goal
    from fastsim.fitting.search import searched

    ranges = _ranges(vary) if vary else None

    def prepare(start: "Start") -> Any:
        populations, goal = read_goal(start, minimize, maximize, limit or (), condition, ranges, against)
        return populations, lambda: searched(populations, goal)

    _find(design, prepare, **options)


def reproduce(
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the page.")] = Path("reproduction.html"),
    export: exports.Export = None,
    formats: exports.Formats = None,
    width: exports.Width = None,
) -> None:
    """Set the study's tables beside ours in one offline page, and mark each number."""
    exporter = exports.Exporter(export, formats, width)
    with working():
        made = fastsim.reproduce(out=out)
        exporter.save(made)
    show(made.blocks(brief=True))
    show_sources(made.sources)
    notice(f"The page is in {out}.")
    exporter.say_where()
