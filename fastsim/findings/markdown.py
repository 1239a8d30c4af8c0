"""Blocks as Markdown, in which no text can become a link, a mention or a tag."""

import re
from collections.abc import Iterable, Iterator

from fastsim.errors import printable
from fastsim.findings.blocks import MOST_ROWS, Banner, Block, Bullets, Cards, Heading, Table, Text

_LONGEST_TEXT = 1500


def _escaped(text: str) -> str:
    """On one line. A joiner after `@`, `:` and `.` before a letter keeps a host from linking a name or an address."""
    text = re.sub(r"([\\`*_\[\]<>|~&$#!])", r"\\\1", " ".join(printable(text).split()))
    return re.sub(r"(@|:(?=//)|(?<=www)\.)", "\\1\u2060", text, flags=re.IGNORECASE)


def _fenced(text: str) -> str:
    """For what models wrote, in a fence that it cannot close."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}text\n{printable(text)}\n{fence}"


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def paragraphs(blocks: Iterable[Block]) -> Iterator[str]:
    """Join them with blank lines."""
    for block in blocks:
        match block:
            case Heading(text):
                yield f"### {_escaped(text)}"
            case Text(text, warning):
                yield _fenced(f"Warning: {text}") if warning else _escaped(text)
            case Banner(passed, text, reasons):
                yield f"{'✅' if passed else '❌'} **{_escaped(text)}**"
                yield from paragraphs([Bullets([("", reason) for reason in reasons])])
            case Bullets() if block.items:
                yield "\n".join(f"- {_escaped(line)}" for line in block.lines)
            case Table(caption=caption):
                yield _escaped(caption)
                yield "\n".join([_row(block.header), "|---" * block.view.width + "|", *map(_row, block.rows())])
                if block.view.height > MOST_ROWS:
                    yield f"These are the first {MOST_ROWS} of {block.view.height:,} rows."
            case Cards(cards=cards):
                yield from (_fenced(card.as_text(_LONGEST_TEXT)) for card in cards)
