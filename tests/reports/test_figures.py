from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest

from fastsim.reports import figures
from fastsim.reports.figure_files import to_bytes, to_svg
from fastsim.reports.theme import colours, strokes

NAMES = ["$\\frac{$", "<script>alert(1)</script>", "_寄り添い", 'id="x" url(#y)']


def intervals(names=("affirming", "solution")):
    at = np.arange(len(names), dtype=float)
    return pl.DataFrame({"condition": names, "outcome": "stress", "difference": at, "low": at - 1, "high": at + 2})


def days(names):
    rows = [(name, day, day + run / 10) for name in names for day in range(3) for run in range(11)]
    return pl.DataFrame(rows, schema=["condition", "day", "stress"], orient="row")


def texts(figure):
    return [node.text for node in ElementTree.fromstring(to_svg(figure)).findall(".//{*}text")]


def test_names_stay_text_in_labels_and_legends():
    for figure in (figures.differences(intervals(NAMES)), figures.trajectories(days(NAMES), outcomes=["stress"])):
        assert set(NAMES) <= set(texts(figure))
        assert to_bytes(figure, "png").startswith(b"\x89PNG")
        assert to_bytes(figure, "pdf").startswith(b"%PDF")


def test_differences_are_drawn_where_they_lie_in_their_conditions_colour():
    lines, dots = figures.differences(intervals()).axes[0].collections
    assert [segment.tolist() for segment in lines.get_segments()] == [[[-1, 0], [2, 0]], [[0, 1], [3, 1]]]
    assert dots.get_offsets().tolist() == [[0, 0], [1, 1]]
    assert [matplotlib.colors.to_hex(ink) for ink in dots.get_facecolors()] == ["#e69f00", "#009e73"]


def test_a_trajectory_is_the_mean_in_a_band_of_the_middle_80_percent():
    axes = figures.trajectories(days(["none"]), outcomes=["stress"]).axes[0]
    assert axes.lines[0].get_ydata() == pytest.approx([0.5, 1.5, 2.5])
    corners = axes.collections[0].get_paths()[0].vertices
    assert np.unique(corners[corners[:, 0] == 2, 1]) == pytest.approx([2.1, 2.9])


def test_a_box_holds_the_middle_half_on_the_first_and_the_last_day():
    rows = [("none", 1, day, student, day * student / 8) for day in range(3) for student in range(5)]
    students = pl.DataFrame(rows, schema=["condition", "seed", "day", "student", "stress"], orient="row")
    boxes = figures.box_plots(students).axes[0].patches
    assert [(box.get_x(), box.get_width()) for box in boxes] == [(0, 0), (0.25, 0.5)]


def test_a_heat_map_puts_each_value_in_its_cell_and_leaves_gaps():
    cells = pl.DataFrame({"condition": "a", "days": [50, 15, 15], "on": [True, True, False], "value": [3.0, -1, 2]})
    image = figures.heat_maps(cells, x="days", y="on", title="t").axes[0].images[0]
    assert image.get_array().tolist() == [[2, None], [-1, 3]]
    assert image.get_clim() == (-3, 3)


def test_names_that_would_share_a_colour_take_free_ones():
    assert colours(["friend"])["friend"] == colours(["coach"])["coach"]
    assert len(set(colours(["friend", "coach", "half_and_half", "triage", "fixed"]).values())) == 5


def test_lines_that_share_a_colour_differ_in_their_dashes():
    styles = strokes([f"prompt {number}" for number in range(8)])
    assert len({(style["color"], style["linestyle"]) for style in styles.values()}) == 8


def test_threads_draw_the_same_svg_and_change_no_setting():
    before = dict(dict.items(matplotlib.rcParams))
    with ThreadPoolExecutor(4) as pool:
        drawn = set(pool.map(lambda _: to_svg(figures.differences(intervals())), range(4)))
    assert len(drawn) == 1
    assert dict(dict.items(matplotlib.rcParams)) == before


def test_two_figures_in_one_page_share_no_id():
    svgs = (to_svg(figures.differences(intervals(names))) for names in (["a"], ["a", "b"]))
    first, second = ({node.get("id") for node in ElementTree.fromstring(svg).iter()} for svg in svgs)
    assert first & second == {None}


@pytest.mark.parametrize(("margin", "named"), [(0.5, True), (0.001, False)])
def test_the_legend_names_the_classrooms_interval_only_if_it_can_be_seen(margin, named):
    ends = {"classroom_low": pl.col("difference") - margin, "classroom_high": pl.col("difference") + margin}
    words = texts(figures.differences(intervals().with_columns(**ends)))
    assert ("95% interval over classrooms alone" in words) == named
