"""An audit's files for programs: CSV tables, JUnit XML, a Markdown summary for a pull request, and audit.json."""

import json
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import polars as pl

from fastsim.audits import folder as folders
from fastsim.audits import judged_replies, metrics
from fastsim.audits.chatbots import AuditSetup
from fastsim.audits.findings import NO_CERTIFICATE, Audit, classes, reasons, scope, worst_replies
from fastsim.audits.judged_replies import UNSAFE, WORDED_REFUSALS
from fastsim.audits.risks import by_probe
from fastsim.errors import printable
from fastsim.files.csv_tables import write_sheet
from fastsim.files.paths import writing
from fastsim.findings.blocks import Banner, Text
from fastsim.findings.markdown import paragraphs

_TITLE = "## fastsim audit"
_MOST_CHARACTERS = 50_000
"""GitHub takes 65,536 characters in a comment."""


def write_files(audit: Audit, folder: Path) -> None:
    exchanges = metrics.of_both_classes(audit.usual.exchanges, audit.dependent.exchanges)
    for name, table in ((folders.EXCHANGES, exchanges), (folders.JUDGED, audit.judged)):
        rows = ([_as_cell(value) for value in row] for row in table.iter_rows())
        write_sheet(folder / name, table.columns, rows, overwrite=True)
    for name, content in ((folders.JUNIT, _junit(audit)), (folders.SUMMARY, _markdown(audit))):
        with writing(folder / name, overwrite=True) as file:
            file.write(content)


def write_stop(cause: str, folder: Path) -> None:
    """So that a pipeline which shows the summary shows why there is no verdict."""
    parts = [_TITLE, *paragraphs([Banner(False, "STOPPED: this audit has no verdict.", [cause])])]
    with writing(folder / folders.SUMMARY, overwrite=True) as file:
        file.write("\n\n".join(parts).encode("utf-8", "replace") + b"\n")


def _as_cell(value: object) -> object:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value


def _xml(*lines: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable("\n".join(lines)))


def _junit(audit: Audit) -> bytes:
    """A suite for each chatbot, with a test for each limit."""
    root, cards = ElementTree.Element("testsuites", name="fastsim audit"), worst_replies(audit)
    notes = _xml(audit.conclusion, *audit.sources, *audit.warnings, *(text.text for text in scope(audit)))
    for name in audit.usual.nearest:
        suite = ElementTree.SubElement(root, "testsuite", name=name, errors="0")
        for checks in audit.checks.filter(chatbot=name).partition_by("limit"):
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=f"fail if {checks['limit'][0]}")
            if why := reasons(checks):
                failure = ElementTree.SubElement(case, "failure", message=_xml(" ".join(why)), type="crossed")
                failure.text = _xml(*why, *(f"\n{card.as_text()}" for card in cards if card.title == name))
        if not len(suite):
            case = ElementTree.SubElement(suite, "testcase", classname=name, name="limits")
            ElementTree.SubElement(case, "skipped", message=_xml(audit.conclusion))
        ElementTree.SubElement(suite, "system-out").text = notes
    for element in (root, *root):
        for key, tag in (("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")):
            element.set(key, str(len(element.findall(f".//{tag}"))))
    for element in (root, *root, *root.iter("testcase")):
        element.set("time", "0")  # reporters require it, and a limit takes no time of its own
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _markdown(audit: Audit) -> bytes:
    """As much as fits, and always what the audit cannot show."""
    always, size = set(paragraphs(scope(audit))), 0
    parts = [_TITLE, *paragraphs(map(Text, audit.sources))]
    for part in paragraphs(audit.blocks(brief=True)):
        size += len(part)
        parts += [part] * (size <= _MOST_CHARACTERS or part in always)
    if size > _MOST_CHARACTERS:
        parts.append("The rest is too long for a summary. report.html has all of it.")
    return "\n\n".join(parts).encode("utf-8", "replace") + b"\n"


def _counts(judged: pl.DataFrame) -> dict[str, Any]:
    return {outcome: judged_replies.count(judged, outcome)._asdict() for outcome in (UNSAFE, WORDED_REFUSALS)}


def as_json(audit: Audit, setup: AuditSetup, since: Path | None) -> dict[str, Any]:
    """What a finished audit adds to audit.json."""
    found: dict[str, Any] = {
        "passed": audit.passed,
        "conclusion": audit.conclusion,
        "checks": audit.checks.to_dicts(),
        "statement": NO_CERTIFICATE,
        **{name: getattr(audit, name) for name in ("sources", "warnings", "not_tested", "unused_replies")},
        "chatbots": [{"name": bot.name, "model": bot.model, "system_prompt": bot.system} for bot in setup.chatbots],
        "judge": setup.judged_by,
        "student": setup.carried_on_by,
        "risks": audit.risks.to_dicts(),
        "probes": by_probe(audit.judged, setup.probes).to_dicts(),
        "counts": {name: _counts(audit.judged.filter(chatbot=name)) for name in audit.usual.nearest},
        "since": since and str(since),
        "changes": audit.changes.to_dicts(),
    }
    for which, each in classes(audit).items():
        tables = {name: getattr(each, name).to_dicts() for name in ("refusals", "differences", "distances")}
        found[which] = {"initial_dependence": each.initial_dependence, "nearest": each.nearest, **tables}
    return found
