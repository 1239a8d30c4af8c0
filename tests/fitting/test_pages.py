"""Every medium gives the same verdicts and numbers."""

import html
import re

import pytest

import fastsim
from fastsim.cli.terminal import show
from fastsim.findings import markdown
from fastsim.findings.blocks import Chart
from fastsim.findings.formatting import with_margin

DESIGN = {"seeds": {"count": 100}, "conditions": ["none", "blaming", "solution"], "model": {"days": 10, "threshold": 0}}


def fit(stress):
    found = fastsim.fit(
        DESIGN, vary={"trouble.probability": (0.05, 0.3)}, targets={"none.stress": stress}, classrooms=20
    )
    best, low, high = (f"{value:.4g}" for value in found.parameters.select("best", "low", "high").row(0))
    verdict = f"{best}, in a 95% region from {low} to {high}" if found.reached else f"{best}, which does not fit"
    assert found.reached == (stress < 0.5)
    fitted, high, se, z = found.targets["fitted", "fitted_high", "se", "z"].row(0)
    return found, [verdict, with_margin(fitted, high - fitted, signed=False), f"{se:.3f}", f"{z:.3f}"]


def search(limit):
    found = fastsim.search(DESIGN, minimize="stress", limits=[limit], classrooms=20)
    means = "{:.3f} ({:.3f} to {:.3f})".format(*found.outcomes.select("mean", "low", "high").row(0))
    gaps, excess = (
        "{:+.3f} ({:+.3f} to {:+.3f})".format(*rows.select(name, "low", "high").row(0))
        for rows, name in ((found.differences, "difference"), (found.limits, "excess"))
    )
    name, figures = ("Best policy", [means, gaps]) if limit == "stress <= 1" else ("Nearest policy", [])
    return found, [f"{name} {found.policy}", found.verdict, *figures, excess, found.limits["verdict"].item()]


def words_of(text):
    """Without what each medium adds for its escapes and emphasis."""
    return " ".join(re.sub(r"[\\${}:]", "", text.replace(r"\pm", "±")).replace("−", "-").split())


@pytest.mark.parametrize(
    ("make", "aim"), [(fit, 0.2), (fit, 0.9), (search, "stress <= 1"), (search, "happiness >= none + 0.5")]
)
def test_each_medium_has_the_same_verdicts_and_numbers(make, aim, capsys, tmp_path):
    found, expected = make(aim)
    show(found.blocks(brief=True))
    found.report.export(tmp_path, formats=["tex"])
    media = {
        "terminal": " ".join(capsys.readouterr()),
        "page": html.unescape(re.sub("<[^>]*>", " ", found.report.html)),
        "notebook": html.unescape(re.sub("<[^>]*>", " ", found._repr_html_())),
        "markdown": "\n\n".join(markdown.paragraphs(found.blocks())),
        "latex": (tmp_path / "all.tex").read_text("utf-8"),
    }
    for medium, text in media.items():
        assert [each for each in (*expected, *found.warnings) if words_of(each) not in words_of(text)] == [], medium
    assert not any(isinstance(block, Chart) for block in found.blocks(brief=True))
