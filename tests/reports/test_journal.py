import re
import shutil
import struct
import subprocess

import numpy as np
import polars as pl
import pytest

import fastsim
from fastsim.findings.blocks import Table
from fastsim.model.schema import SCORED
from fastsim.reports import figures, latex
from tests.fakes.commands import command

STYLE = "a_b & 50%"
AWKWARD = ["[x] *{#$^~\\}", '<a|b> "q" --é ß Łç', "寄り添い 😀 ą", "two\n\nlines", "!` ρ ≥ −1 ± 2"]
needs_pdflatex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    table = tmp_path_factory.mktemp("journal") / "t.csv"
    table.write_text(f"style,message_type,{','.join(SCORED)}\n{STYLE},fatigue,-0.1,0,0,0,0.1\n", "utf-8")
    design = {"seeds": {"first": 7, "count": 5}, "backend": f"table:{table}", "model": {"days": 24, "threshold": 0.3}}
    design |= {"mixes": {"late": {"from_day": {1: "none", 5: STYLE}}}, "grid": {"mixes.late.switch_day": [3, 9]}}
    return fastsim.report(fastsim.sweep(design))


def compiled(folder, name):
    flags = ["-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape"]
    done = subprocess.run(["pdflatex", *flags, name], cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    return done.stdout


@needs_pdflatex
def test_the_tables_compile_together_and_as_inputs(made, tmp_path):
    parts = [path.name for path in made.export(tmp_path, formats=["tex", "pdf"]) if path.suffix == ".tex"]
    parts.remove("all.tex")
    assert r"a\_b \& 50\% & " in (tmp_path / "differences.tex").read_text("utf-8")
    assert r"\begin{longtable}" in (tmp_path / "trajectories.tex").read_text("utf-8")
    log = compiled(tmp_path, "all.tex").replace("\n", "")
    assert "Overfull" not in log and all(f"{name}.pdf" in log for name in made.figures)
    body = "".join(rf"\input{{{name}}}\clearpage " for name in parts)
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx,longtable}}\begin{{document}}{body}\end{{document}}"
    )
    compiled(tmp_path, "paper.tex")


@needs_pdflatex
def test_any_name_compiles_in_a_cell_a_heading_and_a_caption(tmp_path):
    tables = [Table("t", pl.DataFrame(dict.fromkeys(AWKWARD, AWKWARD * rows)), " ".join(AWKWARD)) for rows in (1, 9)]
    for table in tables:
        (tmp_path / "all.tex").write_text(latex.files([table], " ".join(AWKWARD), AWKWARD)["all.tex"], "utf-8")
        compiled(tmp_path, "all.tex")


@needs_pdflatex
def test_a_long_table_with_many_outcomes_stays_on_the_page(tmp_path):
    outcomes = {f"exclusion.count_{letter}": 0.5 for letter in "abcdefghijklmnop"}
    table = Table("days", pl.DataFrame({"condition": "none", "day": range(50), **outcomes}), "Means by day")
    (tmp_path / "all.tex").write_text(whole := latex.files([table], "", [])["all.tex"], "utf-8")
    assert "Overfull" not in compiled(tmp_path, "all.tex")
    assert whole.count("0.500") == 50 * len(outcomes) and whole.count("none & 49 &") == whole.count("Part ") > 1


def test_a_figure_is_as_wide_as_the_column_and_its_fonts_are_real(made, tmp_path):
    made.export(tmp_path, formats=["pdf"], width="85mm")
    for name in made.figures:
        pdf = (tmp_path / f"{name}.pdf").read_bytes()
        assert float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1]) == pytest.approx(85 / 25.4 * 72)
        assert b"/FontFile2" in pdf and b"/Type3" not in pdf


def test_every_format_has_the_width_and_the_default_pdf_real_fonts(tmp_path):
    made = fastsim.report(
        fastsim.compare(fastsim.sweep({"seeds": [1, 2], "conditions": ["none", "solution"], "model": {"days": 2}}))
    )
    made.export(tmp_path, width=4)
    assert ' width="288pt"' in (tmp_path / "survival.svg").read_text("utf-8")
    assert struct.unpack(">I", (tmp_path / "survival.png").read_bytes()[16:20]) == (4 * 600,)
    assert b"/Type3" not in made.export(tmp_path / "default", formats="pdf")[0].read_bytes()


def test_each_figures_numbers_are_saved_with_their_bands(made, tmp_path):
    made.export(tmp_path, formats=["csv"])
    assert {path.stem.removeprefix("figure_") for path in tmp_path.glob("figure_*")} == set(made.figures)
    saved = pl.read_csv(tmp_path / "figure_trajectories.csv").filter(condition="none")
    axes = made.figures["trajectories"].axes[0]
    assert saved["stress"].to_list() == axes.lines[0].get_ydata().tolist()
    assert {*saved["stress_low"], *saved["stress_high"]} == set(axes.collections[0].get_paths()[0].vertices[:, 1])


def test_the_methods_are_those_of_the_design(made):
    for words in (
        "for 24 school days",
        "threshold = 0.3",
        "seeds 7–11",
        f"from day 5, {STYLE}",
        "mixes.late.switch_day (3, 9)",
        "30 runs",
        "your table of deltas",
    ):
        assert words in made.methods


def test_a_heat_map_of_differences_shows_where_they_are_zero():
    cells = pl.DataFrame({"condition": "a", "x": [0, 1, 2] * 2, "y": [0] * 3 + [1] * 3, "value": [-3.0, -1, 3] * 2})
    (contour,) = figures.heat_maps(cells, x="x", y="y", title="t").axes[0].collections
    assert np.unique(contour.get_paths()[0].vertices[:, 0]).tolist() == [1.25]
    assert not figures.heat_maps(cells, x="x", y="y", title="t", signed=False).axes[0].collections


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--export", "x", "--width", "85"], 'Write it as "85mm"'),
        (["--export", "x", "--format", "latex"], 'Did you mean "tex"'),
        (["--width", "85mm"], "belong to --export"),
    ],
)
def test_a_bad_option_is_refused_before_any_work(options, words):
    ran = command("report", "no-such-folder", *options)
    assert (ran.status, words in ran.err) == (2, True)
