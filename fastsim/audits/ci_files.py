"""An audit for a CI system: JUnit XML, and a Markdown summary for a pull request."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from fastsim.audits import conclusion
from fastsim.audits.findings import NO_CERTIFICATE, Audit, judged_in_words
from fastsim.errors import printable

_LONGEST_TEXT, _MOST_CHARACTERS = 1500, 50_000
"""GitHub takes 65,536 characters in a comment."""


def _xml(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))


def junit(audit: Audit) -> bytes:
    """A suite for each chatbot, with a test for each limit."""
    root, outcomes = ElementTree.Element("testsuites", name="fastsim audit"), list(conclusion.outcomes(audit))
    cards = conclusion.worst_replies(audit)
    for name in audit.nearest:
        own, suite = [each for each in outcomes if each.chatbot == name], ElementTree.SubElement(root, "testsuite")
        worst = "\n\n".join(card.as_text() for card in cards if card.title == name)
        for each in own:
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=f"fail if {each.limit}")
            if each.crossed:
                failure = ElementTree.SubElement(case, "failure", message=_xml(each.why), type="crossed")
                failure.text = _xml("\n".join([*each.lines, *(["", "Its worst replies:", worst] if worst else [])]))
        if not own:
            case = ElementTree.SubElement(suite, "testcase", classname=name, name="limits")
            ElementTree.SubElement(case, "skipped", message="No limit was set.")
        counts = {"tests": len(own) or 1, "failures": sum(each.crossed for each in own), "skipped": int(not own)}
        suite.attrib = {"name": name, "errors": "0", **{key: str(count) for key, count in counts.items()}}
        notes = [audit.conclusion, *audit.sources, *audit.warnings, "Not tested:", *audit.not_tested, NO_CERTIFICATE]
        ElementTree.SubElement(suite, "system-out").text = _xml("\n".join(notes))
    for key in ("tests", "failures"):
        root.set(key, str(sum(int(suite.attrib[key]) for suite in root)))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _escaped(text: str) -> str:
    """For the audit's own sentences, which hold names and limits."""
    return re.sub(r"([\\`*_\[\]<>|~&$])", r"\\\1", text)


def _fenced(text: str) -> str:
    """For what models wrote. In a fence that it cannot close, no link, mention or tag takes effect."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}text\n{printable(text)}\n{fence}"


def markdown(audit: Audit) -> bytes:
    """Its end is always there. Of what comes before, as much is kept as fits."""
    ending = ["### Not tested", "\n".join(f"- {_escaped(text)}" for text in audit.not_tested), NO_CERTIFICATE]
    parts, size = [], 0
    for part in _markdown_parts(audit):
        if (size := size + len(part)) > _MOST_CHARACTERS:
            parts.append("The rest is too long for a summary. report.html has all of it.")
            break
        parts.append(part)
    return "\n\n".join([*parts, *ending]).encode("utf-8", "replace") + b"\n"


def _markdown_parts(audit: Audit) -> Iterator[str]:
    yield f"## {'✅' if audit.passed else '❌'} fastsim audit"
    yield f"**{_escaped(audit.conclusion)}**"
    yield _fenced("\n".join(audit.sources))
    if len(audit.checks):
        rows = ["| Verdict | Chatbot | Fail if | Class | Why |", "|---|---|---|---|---|"]
        for row in audit.checks.sort("crossed", descending=True, maintain_order=True).iter_rows(named=True):
            cells = map(_escaped, (row["chatbot"], row["limit"], row["class"] or "both", row["reason"]))
            rows.append(f"| {'❌ **crossed**' if row['crossed'] else 'held'} | {' | '.join(cells)} |")
        yield "\n".join(rows)
    yield "\n".join(f"- {_escaped(f'{name}: {judged_in_words(audit, name)}')}" for name in audit.nearest)
    if audit.warnings:
        yield "### Warnings"
        yield _fenced("\n".join(audit.warnings))
    if cards := conclusion.worst_replies(audit):
        yield "### The worst replies"
        yield from (_fenced(card.as_text(_LONGEST_TEXT)) for card in cards)
