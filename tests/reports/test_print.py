"""Each exported figure and table can be read on its own."""

import csv
from itertools import combinations

import polars as pl
import pytest
from matplotlib.text import Text

import fastsim
from fastsim.answers.sources import name_models
from fastsim.findings.blocks import Table
from fastsim.reports import figure_files, latex, theme
from fastsim.rules import teacher

ARMS = [f"the class as it was {when} the counselling service opened" for when in ("before", "after")]
MIX = "mostly_affirming_but_sometimes_solution_focused"
POINT = "point 1 (teacher.stress = -0.01, teacher.probability = 0.1)"


@pytest.fixture(scope="module")
def made():
    design = {"seeds": {"count": 3}, "conditions": ["none", "solution", MIX]}
    design |= {"model": {"days": 8, "threshold": 0.3, "access.share": 0.5, "teacher.happiness": -0.123456789}}
    design |= {"mixes": {MIX: {"weights": {"affirming": 3, "solution": 1}}}}
    design |= {"grid": {"teacher.stress": [-0.01, -0.2], "teacher.probability": [0.9, 0.1]}}
    design |= {"arms": {name: {"evaluator_scale": scale} for name, scale in zip(ARMS, (0.5, 2), strict=True)}}
    return fastsim.report(fastsim.sweep(design, rules=[teacher], jobs=1), arm=ARMS[1], point=1)


def sheet(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def texts(figure):
    """Those that are drawn, with their boxes."""
    drawn, draw = [], Text.draw
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", lambda text, renderer: (drawn.append(text), draw(text, renderer)))
        figure.canvas.draw()
    return [(text.get_text(), text.get_window_extent()) for text in drawn if text.get_visible() and text.get_text()]


@pytest.mark.parametrize("width", [None, "85mm"])
def test_no_text_is_clipped_shortened_or_under_another_and_every_figure_has_a_key(made, width):
    faults = []
    for name, figure in made.figures.items():
        if width:
            figure = figure.redraw(width=figure_files.inches(width) / figure_files.PRINT_SCALE)
            theme.stamp(figure, made.sources[0], POINT)
        drawn, page = texts(figure), figure.bbox
        faults += [(name, text) for text, box in drawn if "…" in text or page.count_contains(box.corners()) < 4]
        faults += [(name, a, b) for (a, box), (b, other) in combinations(drawn, 2) if box.padded(-1).overlaps(other)]
        assert figure.legends or figure.axes[-1].get_ylabel() == "Difference", name
    assert not faults, "\n".join(map(str, faults))


def test_a_figure_names_the_arm_and_the_point_that_it_shows(made):
    def named(name):
        words = " ".join(word for text in made.figures[name].texts for word in text.get_text().split())
        return ARMS[1] in words, POINT in words

    assert named("differences") == named("trajectories") == named("users") == (True, True)
    assert named("response_teacher.stress") == (True, False) and named("arms") == (False, True)


def test_a_table_names_the_arm_and_the_point_that_it_shows(made, tmp_path):
    made.export(tmp_path, formats=["csv", "tex"])
    assert f"Shown for arm {ARMS[1]}, {POINT}." in (tmp_path / "event_rates.tex").read_text("utf-8")
    for name in ("event_rates", "figure_trajectories", "parameters"):
        assert {row["shown_for"] for row in sheet(tmp_path / f"{name}.csv")} == {f"arm {ARMS[1]}, {POINT}"}


def test_quotation_marks_open_and_close_in_latex():
    assert latex.escaped('from "source" ("a b")') == "from ``source'' (``a b'')"


def test_a_number_stays_a_number_with_all_its_digits(made, tmp_path):
    paths = made.export(tmp_path, formats="csv")
    rows = {row["parameter"]: (row["value"], row["default"]) for row in sheet(tmp_path / "parameters.csv")}
    assert (rows["teacher.stress"], rows["teacher.happiness"]) == (("-0.01", "-0.08"), ("-0.123456789", "0.08"))
    assert not [cell for path in paths for row in sheet(path) for cell in row.values() if cell.startswith("'")]


@pytest.mark.parametrize(("spec", "marked"), [("mock", True), ("openai:mockingbird", False)])
def test_only_the_mock_backends_tables_are_marked_as_made_up(spec, marked):
    table = Table("t", pl.DataFrame({"stress": [0.5]}), "Stress")
    assert (
        "makes its answers up" in latex.files([table], "", [name_models(Evaluator=[{"spec": spec}])])["t.tex"]
    ) == marked
