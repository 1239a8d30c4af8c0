import html
import re

import polars as pl

import fastsim
from fastsim.findings.formatting import supported_digits
from fastsim.findings.markdown import paragraphs
from fastsim.reports.sections import findings
from tests.fakes.commands import command
from tests.reports.test_api import report

VARIABLES = "stress,happiness,self_reliance,sociability,ai_dependence"
SMALL = {"classrooms": 4, "realizations": 2, "setting": "basic"}


def words(text):
    """Without any medium's markup."""
    text = html.unescape(re.sub("<[^>]+>", " ", text)).replace("$-$", "-").replace("−", "-")
    return " ".join(re.sub(r"[|&\\]", " ", text).split())


def test_every_medium_gives_the_verdict_that_counts_the_answers_error(tmp_path):
    # Two answers with a wide spread: every classroom inherits their mean, which could as well have the other sign.
    header = f"style,message_type,n,{VARIABLES},{VARIABLES.replace(',', '_sd,')}_sd"
    (tmp_path / "t.csv").write_text(f"{header}\nkind,dependence,2,0,0,-0.03,0,0,0,0,0.05,0,0\n", "utf-8")
    backend, out = f"table:{tmp_path / 't.csv'}", tmp_path / "r"
    sets = ("--set", "threshold=0", "--set", "initial.ai_dependence=[0.5, 0.5]")
    ran = command("robustness", "--out", out, "--backend", backend, *sets)
    found = fastsim.robustness(
        out=out, backend=backend, parameters={"threshold": 0, "initial.ai_dependence": [0.5, 0.5]}
    )
    row = found.verdicts.filter(outcome="self_reliance").row(0, named=True)
    assert (row["study_verdict"], row["verdict"], row["low"] < 0 < row["high"]) == ("robust", "descriptive", True)
    interval = fastsim.intervals(out).filter(outcome="self_reliance").select("difference", "low", "high").row(0)
    assert (row["difference"], row["low"], row["high"]) == interval

    made = report(out, sections=[findings.robustness])
    made.export(tmp_path / "paper", formats=["tex", "csv"])
    media = {
        "terminal": ran.out,
        "report": made.html,
        "Markdown": "\n".join(paragraphs(found.blocks())),
        "LaTeX": (tmp_path / "paper/verdicts.tex").read_text("utf-8"),
        "notebook": found._repr_html_(),
    }
    figures = " ".join(f"{value:+.{supported_digits(row['high'] - row['difference'])}f}" for value in interval)
    tests = f"10/10 0.002 {row['p_holm']:.3f} yes yes yes"
    line = f"kind Self-reliance {figures} {tests} robust {row['recurs']}/10 descriptive"
    assert [name for name, text in media.items() if line not in words(text)] == []
    for saved in (out / "robustness/verdicts.csv", tmp_path / "paper/verdicts.csv"):
        assert pl.read_csv(saved)["verdict"].equals(found.verdicts["verdict"])
    assert "protocol alone would count" in ran.out


def test_with_one_answer_to_each_message_nothing_is_robust(tmp_path):
    found = fastsim.robustness(
        **SMALL,
        conditions=["none", "blaming"],
        backend="mock",
        samples=1,
        parameters={"threshold": 0},
        cache_dir=tmp_path,
    )
    passed = found.verdicts.filter(pl.col("study_verdict").is_in(["robust", "consistent"]))
    assert "undecided" in passed["verdict"] and set(passed["verdict"]) <= {"undecided", "descriptive"}
    assert "error is unknown" in found._repr_html_()
