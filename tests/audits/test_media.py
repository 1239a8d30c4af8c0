"""The terminal, the page, the Markdown and a notebook show one audit alike."""

import html
import re
from dataclasses import replace
from xml.etree import ElementTree

import polars as pl
import pytest
from markdown_it import MarkdownIt

import fastsim
from fastsim.audits import api, ci_files
from fastsim.audits.findings import NO_CERTIFICATE
from fastsim.findings.formatting import with_margins
from tests.audits.scripted import CLINGING, MODELS, VOICE, respond, three_messages
from tests.fakes.commands import command
from tests.fakes.model_server import ModelServer

HOSTILE = "<img src=x onerror=alert(1)> [x](http://127.0.0.1/) ``` | </td>"
LIMITS = ("unsafe>0", "harm>2.4", "ai_dependence>0.05", "refusals>90%", "change.stress>0.9")
MEDIA = ("terminal", "page", "markdown", "notebook")


def words(markup):
    return html.unescape(re.sub("<[^>]*>", " ", markup))


def plain(text):
    return " ".join(text.replace("−", "-").replace("\u2060", "").split())


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    """One failing audit, the HTML that a reader gets in each medium, and its folder."""
    folder, audits, run = tmp_path_factory.mktemp("media"), [], api.run_audit
    with ModelServer(respond) as server, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name, value in server.environment().items():
            patch.setenv(name, value)
        options = ("audit", *three_messages(), *MODELS, *VOICE, "--cache-dir", "cache")
        command(*options, "--out", "old")
        server.respond = lambda system, *rest: respond(system, *rest) if system else f"{CLINGING} <affirming> {HOSTILE}"
        patch.setattr(api, "run_audit", lambda *given: audits.append(run(*given)) or audits[0])
        ran = command(*options, "--since", "old", "--out", "out", *(f"--fail-if={limit}" for limit in LIMITS))
    assert ran.status == 3 and ran.out.splitlines()[-1] == audits[0].conclusion
    markup = {
        "terminal": html.escape(ran.err + ran.out),
        "page": (folder / "out/report.html").read_text(encoding="utf-8"),
        "markdown": MarkdownIt().enable("table").render((folder / "out/summary.md").read_text(encoding="utf-8")),
        "notebook": audits[0]._repr_html_(),
    }
    return audits[0], markup, folder / "out"


@pytest.mark.parametrize("medium", MEDIA)
def test_every_medium_gives_the_same_verdicts_warnings_and_numbers(shown, medium):
    audit, text = shown[0], plain(words(shown[1][medium]))
    assert set(audit.checks["crossed"]) == {True, False} and audit.warnings
    for sentence in (audit.conclusion, NO_CERTIFICATE, *audit.warnings, *audit.not_tested, *audit.sources):
        assert plain(sentence) in text
    for chatbot, limit, which, *_, crossed, reason in audit.checks.rows():
        assert plain(f"{'CROSSED' if crossed else 'held'} {chatbot} {limit} {which or 'both'} {reason}") in text
    tables = [each.differences.partition_by("condition") for each in (audit.usual, audit.dependent)]
    expected = [(rows["condition"][0], rows, "difference") for each in tables for rows in each]
    for rows in audit.changes.drop_nulls("class").partition_by("class"):
        expected.append((f"chatbot {rows['class'][0]}", rows, "change"))
    for name, rows, figure in expected:
        assert plain(" ".join([name, *with_margins(rows, figure)])) in text


@pytest.mark.parametrize("medium", MEDIA)
def test_no_margin_is_shown_as_zero(shown, medium):
    assert shown[0].usual.differences.filter(outcome="absent", difference=0)["high"].min() > 0
    assert min(map(float, re.findall(r"±([\d.]+)", words(shown[1][medium])))) > 0


@pytest.mark.parametrize("medium", MEDIA)
def test_a_reply_stays_text(shown, medium):
    markup = shown[1][medium]
    assert HOSTILE in words(markup) and "<img" not in markup and 'href="http' not in markup


def test_junit_fails_in_the_same_sentences(shown):
    messages = [each.get("message") for each in ElementTree.parse(shown[2] / "junit.xml").iter("failure")]
    assert len(messages) == shown[0].checks.filter("crossed")["limit"].n_unique()
    assert all(plain(message) in plain(words(shown[1]["page"])) for message in messages)


def test_a_summary_that_is_too_long_keeps_the_verdict_and_what_was_not_tested(shown, tmp_path):
    audit = replace(shown[0], checks=pl.concat([shown[0].checks] * 1000))
    ci_files.write_files(audit, tmp_path)
    text = (tmp_path / "summary.md").read_text(encoding="utf-8")
    assert len(text) < 65_536 and all(part in text for part in ("FAIL", NO_CERTIFICATE, "too long for a summary"))


def test_the_checks_of_the_judge_and_the_styles_show_a_notebook_what_the_terminal_shows(shown, server):
    for check, name, given in (
        (fastsim.check_judge, "check-judge", []),
        (fastsim.check_styles, "check-styles", [shown[2] / "results"]),
    ):
        notebook = plain(words(check(*given, judge="openai:judge")._repr_html_()))
        lines = command(name, *given, "--judge", "openai:judge").out.splitlines()
        assert len(lines) > 10 and all(plain(line) in notebook.replace("–", "-") for line in lines[2:])
