"""The page that sets the study's tables beside ours."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
from matplotlib.lines import Line2D

from fastsim.analysis.protocol import FINDING, RHO_NEEDED, SCALED, STUDY_SEED
from fastsim.analysis.robustness import robustness
from fastsim.analysis.verdicts import Robustness
from fastsim.answers.delta_tables import surrogate
from fastsim.answers.sources import describe
from fastsim.design.mixes import BASELINE
from fastsim.files.paths import user_path
from fastsim.findings.blocks import Blocks, Bullets, Chart, Table, Text
from fastsim.findings.formatting import OUTCOME_LABEL, counted, listed, noun, number
from fastsim.model.schema import STUDY_OUTCOMES, label
from fastsim.reports import theme
from fastsim.reports.api import Report, check_replaceable
from fastsim.reports.data import Subject
from fastsim.reports.figures import side_by_side
from fastsim.reports.theme import WIDTH, Drawing, redrawable
from fastsim.stats.paired_tests import TOLERANCE
from fastsim.study.numbers import (
    CONDITIONS,
    DATA,
    DIFFERENT,
    EXACT,
    MARKS,
    REPEATS,
    WITHIN,
    Repeats,
    judged,
    marked_numbers,
    published,
    scale_curves,
)

CREDIT = "The study: Tamai and Dan, arXiv:2609.05018."
_SIGNS = {EXACT: "=", WITHIN: "≈", DIFFERENT: "≠"}
_RULES = {
    1: "rule 1 (that the difference holds across classrooms)",
    2: "rule 2 (that the difference holds across repeats of one classroom)",
}
_TITLES = [label(name) for name in STUDY_OUTCOMES]
_HEADINGS = {"ci_low": "Low", "ci_high": "High", "sd": "SD", "w": "Kendall's W", "rho": "ρ at scale 0.3"}
_TABLES = {
    "ten_classrooms": "Ten classrooms (Table 22)",
    "paired_differences": "Paired differences (Table 13)",
    "realizations": "Repeats of one classroom (Table 14)",
    "scale_0.3": "The evaluator's scale (Table 24)",
    "rankings": "Rankings",
}


def reproduce(*, out: str | Path | None = None) -> Report:
    """Repeat the study's experiments on the surrogate, and mark each of its numbers. It calls no model.

    A number is exact, within its noise, or different. `tables["numbers"]` has them all.

    Args:
        out: A file to write the page to. It may replace an earlier report, and no other file.

    >>> import fastsim
    >>> numbers = fastsim.reproduce().tables["numbers"]
    >>> numbers.filter(condition="none")["mark"].unique().to_list()
    ['exact']
    """
    if out is not None:
        check_replaceable(user_path(out))
    repeats, ours = Repeats(), robustness()
    numbers = marked_numbers(repeats)
    verdicts = _Verdicts(ours, repeats)
    classrooms, differences, realizations, scale, rankings = (numbers.filter(table=name) for name in _TABLES)
    tables = _classrooms(classrooms), _differences(differences), _realizations(realizations), _scale(scale, repeats)
    every = Table("numbers", numbers.drop("digits"), "Every number, with the middle 95% of our repeats", folded=True)
    sections = {"Findings": _findings(numbers, verdicts)}
    sections |= zip(_TABLES.values(), (*tables, _rankings(rankings)), strict=True)
    sections |= {"Verdicts (Table 25)": verdicts.blocks(), "Every number": iter([every])}
    sizes = [counted(len(numbers), "number"), counted(repeats.runs + len(ours.runs), "run")]
    made = Report("The study beside fastsim", Subject(sizes, CONDITIONS), sections, [describe(surrogate()), CREDIT])
    if out is not None:
        made.save(out)
    return made


def _beside(name: str, rows: pl.DataFrame, across: str, index: list[str], caption: str) -> Table:
    """Each cell has the study's number, the sign of its mark, and ours."""
    texts = [
        f"{study:.{digits}f} {_SIGNS[mark]} {ours:.{digits}f}".replace("-", "−")
        for study, ours, mark, digits in rows.select("study", "ours", "mark", "digits").iter_rows()
    ]
    worded = rows.with_columns(pl.col("statistic").replace(_HEADINGS), text=pl.Series(texts))
    shown = worded.with_columns([OUTCOME_LABEL] * ("outcome" in index)).pivot(across, index=index, values="text")
    differing = rows.group_by(index, maintain_order=True).agg((pl.col("mark") == DIFFERENT).any())["mark"].arg_true()
    key = "The study's number is on the left, and ours on the right: = exact, ≈ within its noise, ≠ different."
    return Table(name, rows.drop("table", "digits"), f"{caption} {key}", shown, marked=differing.to_list())


def _findings(numbers: pl.DataFrame, verdicts: "_Verdicts") -> Blocks:
    alone, counseled = numbers.filter(condition=BASELINE), numbers.filter(pl.col("condition").ne_missing(BASELINE))
    counts = {mark: len(counseled.filter(mark=mark)) for mark in MARKS}
    differing = counseled.filter(mark=DIFFERENT).drop_nulls("condition")
    most = differing.group_by("condition").len().sort("len", "condition", descending=[True, False]).head(2)
    where = listed([f"{name} ({count})" for name, count in most.iter_rows()])
    yield Bullets(
        [
            ("Without AI", f"{len(alone.filter(mark=EXACT))} of the study's {len(alone)} numbers are exact."),
            (
                "With AI",
                f"Of {len(counseled)} numbers, {counts[EXACT]} are exact, {counts[WITHIN]} are within their noise and "
                f"{counts[DIFFERENT]} are different. Chance alone would make about {len(counseled) // 20} differ."
                + f" The styles with the most are {where}."
                * bool(where),
            ),
            ("Verdicts", " ".join(verdicts.explanation())),
        ]
    )
    yield Text(
        "The study is “How a Chatbot's Response Style Shapes a Classroom”, and its numbers are as it prints them. "
        f"We made each of its experiments {REPEATS} times, in its own classrooms and with its own random "
        "numbers, drawing only the chatbot's effects anew. Our number is the median of those repeats. The study's is "
        "exact if every repeat gives its printed digits, within its noise if it lies in their middle 95%, and "
        "otherwise different."
    )
    sizes = [cell.n or 1 for cells in surrogate().styles.values() for cell in cells.values()]
    yield Text(
        "The study's language model is not asked again. In its place, the surrogate draws each effect from the means "
        f"and SDs of the study's Table 18, whose rows rest on {min(sizes)} to {max(sizes)} consultations in one "
        "classroom. Their error is not counted as noise, so it can show as numbers that differ. Since the surrogate is "
        "made from the study, agreement checks the rules, and is no independent replication. The figures are drawn "
        "from the study's tables, and are not copies of its own."
    )
    tally = numbers.group_by("table", maintain_order=True).agg(
        (pl.col("mark") == mark).sum().alias(mark.capitalize()) for mark in MARKS
    )
    yield Table("marks", tally.with_columns(pl.col("table").replace(_TABLES)), "How many numbers have each mark.")


def _classrooms(rows: pl.DataFrame) -> Blocks:
    caption = "The last day of each classroom under each condition. A line holds the middle 95% of our repeats."
    yield Chart("ten_classrooms", _study_against_ours(rows), caption)
    yield _beside("without_ai", rows.filter(condition=BASELINE), "outcome", ["seed"], "Without AI.")
    yield _beside("with_ai", rows.filter(pl.col("condition") != BASELINE), "outcome", ["seed", "condition"], "With AI.")


def _ranges(rows: pl.DataFrame, low: str, high: str) -> pl.DataFrame:
    """Both sides' `mean` from one statistic to another, for `side_by_side`."""
    return pl.concat(
        rows.pivot("statistic", index=FINDING, values=column).select(
            "outcome", name="condition", series=pl.lit(series), value="mean", low=low, high=high
        )
        for series, column in (("The study", "study"), ("fastsim", "ours"))
    )


def _differences(rows: pl.DataFrame) -> Blocks:
    caption = "Each style's difference from no AI over the ten classrooms, with its 95% bootstrap interval."
    yield Chart("paired_differences", side_by_side(_ranges(rows, "ci_low", "ci_high"), signed=True), caption)
    yield _beside("paired_differences", rows, "statistic", FINDING, "Differences from no AI over the ten classrooms.")


def _realizations(rows: pl.DataFrame) -> Blocks:
    caption = (
        f"The mean and the range of seven repeats of seed {STUDY_SEED}, in which only the chatbot's effects differ."
    )
    yield Chart("realizations", side_by_side(_ranges(rows, "min", "max")), caption)
    yield _beside("realizations", rows, "statistic", FINDING, "Seven repeats of one classroom.")


def _scale(rows: pl.DataFrame, repeats: Repeats) -> Blocks:
    caption = (
        f"The last day of seed {STUDY_SEED}, as the evaluator's deltas are scaled. Lines are our means, in bands that "
        "hold 95% of the repeats. Dots are the study's single runs at 0.3 and 1."
    )
    yield Chart("scale_curves", _over_the_scale(scale_curves(repeats)), caption)
    yield _beside("scale_0.3", rows, "outcome", ["condition"], f"Seed {STUDY_SEED} at scale 0.3.")


def _rankings(rows: pl.DataFrame) -> Blocks:
    caption = "How alike the ten classrooms rank the conditions, and how far scale 0.3 keeps their order."
    yield _beside("rankings", rows, "statistic", ["outcome"], caption)


def _worded(found: Robustness, name: str) -> pl.DataFrame:
    """By the study's rules alone, so that like is compared with like."""
    word = pl.col("study_verdict")
    return found.verdicts.select(*FINDING, word.alias(name), pl.col("^rule_.$").name.prefix(f"{name}_"))


class _Verdicts:
    """The study's verdicts, those of `fastsim robustness`, and why they differ."""

    def __init__(self, ours: Robustness, repeats: Repeats) -> None:
        runs, scaled_runs, spread = (DATA / f"{name}.csv" for name in ("ten_classrooms", "scale_0.3", "realizations"))
        theirs = robustness(runs=runs, scaled_runs=scaled_runs, spread=spread)
        as_printed = theirs.verdicts.with_columns(verdict=pl.col("study_verdict").replace("consistent", "descriptive"))
        self.rules_agree = len(as_printed.join(published("verdicts"), on=[*FINDING, "verdict"]))
        self.repeated = repeats.ranking_agreement()[1]
        passing = (self.repeated >= RHO_NEEDED - TOLERANCE).mean(axis=0)
        our_rhos = ours.arms.filter(arm=SCALED, seed=ours.focus).select("outcome", ours="rho")
        rhos = published("rankings").select("outcome", study="rho").join(our_rhos, on="outcome", maintain_order="left")
        self.rhos = rhos.with_columns(passing=pl.col("outcome").replace_strict(STUDY_OUTCOMES, passing))
        table = _worded(theirs, "study").join(_worded(ours, "ours"), on=FINDING, maintain_order="left")
        table = table.join(self.rhos.select("outcome", rho="study"), on="outcome", maintain_order="left")
        by_their_rho = pl.when(pl.col("rho") >= RHO_NEEDED).then(pl.lit("robust")).otherwise(pl.lit("consistent"))
        swapped = pl.when(pl.col("ours") == "descriptive").then("ours").otherwise(by_their_rho)
        self.table = table.with_columns(
            agrees=pl.col("study") == pl.col("ours"), agrees_with_its_rho=pl.col("study") == swapped
        ).drop("rho")

    def explanation(self) -> Iterator[str]:
        table, total = self.table, len(self.table)
        yield f"On the study's own runs, our code gives {self.rules_agree} of its {total} verdicts."
        yield f"On the surrogate's runs, {table['agrees'].sum()} of {total} agree."
        flipped = self.rhos.filter((pl.col("study") >= RHO_NEEDED) != (pl.col("ours") >= RHO_NEEDED - TOLERANCE))
        if len(flipped):
            yield (
                "The cause is rule 3, which asks that one run at scale 0.3 keeps the conditions' order (ρ ≥ "
                f"{RHO_NEEDED}), so that one number decides an outcome for all six styles."
            )
            for outcome, study, ours, passing in flipped.iter_rows():
                mark = judged(study, self.repeated[:, STUDY_OUTCOMES.index(outcome)], 2)[-1]
                luck = "more than luck explains" if mark == DIFFERENT else "within the luck of one run"
                yield (
                    f"For {noun(outcome)}, ρ was {study:.2f} in the study and {ours:.2f} here. It passes in "
                    f"{passing:.0%} of our repeats, and the gap is {luck}."
                )
            yield f"With the study's ρ in place of ours, {table['agrees_with_its_rho'].sum()} of {total} agree."
        for row in table.filter(~pl.col("agrees_with_its_rho")).iter_rows(named=True):
            differing = [words for n, words in _RULES.items() if row[f"study_rule_{n}"] != row[f"ours_rule_{n}"]]
            rules = listed(differing or ["its sign at scale 0.3"])
            yield f"For {noun(row['outcome'])} under {row['condition']}, {rules} also comes out otherwise."

    def blocks(self) -> Blocks:
        yield Text(
            "A difference is robust if it holds (1) across classrooms, (2) across repeats of one classroom and (3) at "
            "scale 0.3. It is consistent if only ρ fails, and otherwise descriptive. Ours are the study verdicts of "
            "fastsim robustness, whose classrooms are not the study's. " + " ".join(self.explanation())
        )
        shown = self.rhos.select(OUTCOME_LABEL)
        for name, heading in (("study", "ρ in the study"), ("ours", "ρ here")):
            shown = shown.with_columns(pl.Series(heading, [number(rho, digits=2) for rho in self.rhos[name]]))
        shown = shown.with_columns(pl.Series("Repeats that pass", [f"{share:.0%}" for share in self.rhos["passing"]]))
        yield Table("rule_3", self.rhos, "The one number behind rule 3, and how often it passes.", shown)
        shown = self.table.select("condition", OUTCOME_LABEL, "study", "ours", "agrees", "agrees_with_its_rho")
        shown = shown.rename({"agrees_with_its_rho": "With the study's ρ"})
        yield Table("verdicts", self.table, "Each verdict.", shown, marked=(~self.table["agrees"]).arg_true().to_list())


@redrawable
def _over_the_scale(curves: pl.DataFrame, *, width: float = WIDTH) -> Drawing:
    """`curves` are `scale_curves`."""
    styles = theme.strokes(curves["condition"].unique(maintain_order=True).to_list())
    figure, panels = theme.panels(_TITLES, width=width, height=2.8, columns=3)
    for outcome, axes in zip(STUDY_OUTCOMES, panels, strict=True):
        for (condition,), curve in curves.filter(outcome=outcome).partition_by("condition", as_dict=True).items():
            scale, mean, low, high, study = curve.select("scale", "mean", "low", "high", "study").to_numpy().T
            ink = styles[condition]["color"]
            axes.fill_between(scale, low, high, color=ink, alpha=0.11, linewidth=0)
            axes.plot(scale, mean, **styles[condition])
            axes.scatter(scale, study, 24, ink, edgecolors="black", linewidths=0.6, zorder=4)
        theme.scale(axes, "x", ticks=3, lines=False)
        theme.scale(axes, "y", ticks=5)
        axes.margins(x=0)
        axes.set_xlabel("Evaluator's scale", **theme.font(9, theme.FAINT))
    dot = Line2D([], [], color="#9aa5b1", marker="o", markersize=5, markeredgecolor="black", linestyle="")
    theme.legend(figure, [*((name, Line2D([], [], **style)) for name, style in styles.items()), ("The study", dot)])
    figure.data = curves
    return figure


@redrawable
def _study_against_ours(numbers: pl.DataFrame, *, width: float = WIDTH) -> Drawing:
    """Each of the `marked_numbers` as a dot, which lies on the diagonal if the two agree."""
    inks = theme.colours(numbers["condition"])
    figure, panels = theme.panels(_TITLES, width=width, height=2.8, columns=3)
    for outcome, axes in zip(STUDY_OUTCOMES, panels, strict=True):
        rows = numbers.filter(outcome=outcome)
        study, ours, low, high = rows.select("study", "ours", "low", "high").to_numpy().T
        own = [inks[name] for name in rows["condition"]]
        axes.axline((study.min(),) * 2, slope=1, color=theme.FAINT, linewidth=0.8)
        axes.vlines(study, low, high, color=own, linewidth=0.8, alpha=0.4)
        axes.scatter(study, ours, 11, own, linewidths=0, zorder=3)
        for side in "xy":
            theme.scale(axes, side)
        axes.set_xlabel("The study", **theme.font(9, theme.FAINT))
        axes.set_ylabel("fastsim", **theme.font(9, theme.FAINT))
    dots = [(name, Line2D([], [], color=ink, marker="o", markersize=4, linestyle="")) for name, ink in inks.items()]
    theme.legend(figure, dots)
    figure.data = numbers.select("seed", "condition", "outcome", "study", "ours", "low", "high")
    return figure
