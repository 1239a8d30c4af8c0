"""A page's findings, methods, tables and figures as LaTeX, which compiles whatever letters a name has."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from fastsim.answers.sources import MARKS
from fastsim.findings.blocks import Table

MOST_ROWS = 1_000
_FLOATING_ROWS = 40
"""A longer table may break over pages."""
_LINE_LETTERS, _LONG_CELL = 135, 60
_MOST_LETTERS = 200
"""In a line of the smallest print."""
_SIGNS = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    # Braces keep a row's first letter from being read as an option of the `\\` before it.
    **{sign: f"{{{sign}}}" for sign in "[]*`"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", '"': "''"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", "−": "$-$", "±": r"$\pm$", "×": r"$\times$", "ρ": r"$\rho$"},
    **{
        "≈": r"$\approx$",
        "≠": r"$\neq$",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        "†": r"\dag{}",
        "·": r"$\cdot$",
        "…": r"\dots{}",
        "–": "{--}",
        "—": "{---}",
    },
    **{"“": "``", "”": "''", "‘": "{`}", "’": "'", "ß": r"\ss{}", "ı": r"\i{}"},
    **{
        letter: f"\\{name}{{}}"
        for letter, name in zip("øØłŁæÆœŒ", ("o", "O", "l", "L", "ae", "AE", "oe", "OE"), strict=True)
    },
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def _letter(letter: str) -> str:
    if letter in _SIGNS or letter.isascii():
        return _SIGNS.get(letter, letter)
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    # pdflatex would stop at a letter that its fonts lack. Other engines get the letter itself.
    return f"{{\\ifdefined\\pdftexversion[U+{ord(letter):04X}]\\else {letter}\\fi}}"


def escaped(text: str) -> str:
    """One line that TeX prints as it is."""
    line = "".join(letter if letter.isprintable() else " " for letter in unicodedata.normalize("NFC", text))
    line = re.sub(r'(?<![^ (])"(?=\S)', "“", line)
    return "".join(map(_letter, re.sub(r"-(?=-)", "-\0", line))).replace("\0", "{}")


def table(block: Table, note: str) -> str:
    """A float that shrinks to the line if it is wider, or for many rows a `longtable`. `note` ends the caption."""
    rows = block.rows(MOST_ROWS)
    letters = [max(map(len, column)) for column in zip(block.header, *rows, strict=True)]
    kinds = [
        r"p{0.4\linewidth}" if count > _LONG_CELL else "r" if numeric else "l"
        for count, numeric in zip(letters, block.numeric, strict=True)
    ]
    header, *body = (" & ".join(map(escaped, row)) + r" \\" for row in (block.header, *rows))
    caption = block.caption.strip().removesuffix(".") + "."
    if len(rows) < block.view.height:
        caption += f" These are the first {len(rows):,} of {block.view.height:,} rows."
    titled = rf"\caption{{{escaped(f'{caption} {note}')}}}\label{{tab:{re.sub('[^A-Za-z0-9]+', '-', block.name)}}}"
    head, columns = [r"\toprule", header, r"\midrule"], f"{{{''.join(kinds)}}}"
    if len(rows) > _FLOATING_ROWS:
        points = min(9, max(4, 6 * _LINE_LETTERS // (sum(letters) + 2 * len(letters))))
        lines = [rf"\begingroup\fontsize{{{points}}}{{{points + 2}}}\selectfont\setlength{{\tabcolsep}}{{3pt}}"]
        lines += [rf"\begin{{longtable}}{columns}", titled + r" \\", *head, r"\endfirsthead", *head, r"\endhead"]
        lines += [*body, r"\bottomrule", r"\end{longtable}", r"\endgroup"]
    else:
        lines = [r"\begin{table}[htbp]", r"\centering\small", titled, r"\smallskip"]
        lines += [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%", rf"\begin{{tabular}}{columns}"]
        lines += [*head, *body, r"\bottomrule", r"\end{tabular}}", r"\end{table}"]
    return "\n".join(["% Needs \\usepackage{booktabs,graphicx,longtable}", *lines, ""])


def _narrow_parts(block: Table) -> Iterator[Table]:
    """A long table cannot shrink to the line, so if it is too wide, its figures are dealt out over several."""
    view, rows = block.view, block.rows(MOST_ROWS)
    widths = (2 + max(map(len, column)) for column in zip(block.header, *rows, strict=True))
    letters = dict(zip(view.columns, widths, strict=True))
    figures = [name for name, kind in view.schema.items() if kind.is_float()]
    keys = [name for name in view.columns if name not in figures]
    room = _LINE_LETTERS - sum(letters[name] for name in keys)
    if len(rows) <= _FLOATING_ROWS or sum(letters.values()) <= _MOST_LETTERS or not figures:
        yield block
        return
    size = max(1, room // max(letters[name] for name in figures))
    for part, first in enumerate(range(0, len(figures), size), start=1):
        shown = view.select(*keys, *figures[first : first + size])
        yield block._replace(name=f"{block.name} {part}", caption=f"Part {part}. {block.caption}", shown=shown)


def _figure(file: str, caption: str) -> str:
    size = r"width=\ifdim\csname Gin@nat@width\endcsname>\linewidth\linewidth\else\csname Gin@nat@width\endcsname\fi"
    picture = rf"\includegraphics[{size},height=0.8\textheight,keepaspectratio]{{{file}}}"
    lines = [r"\begin{figure}[htbp]", r"\centering", picture, rf"\caption{{{escaped(caption)}}}", r"\end{figure}"]
    return "\n".join([*lines, ""])


def files(
    tables: Sequence[Table],
    methods: str,
    sources: Sequence[str],
    *,
    findings: Sequence[str] = (),
    warnings: Sequence[str] = (),
    figures: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """A file for the findings, the methods and each table, to `\\input`, and `all.tex`, a document of them all.

    `warnings` bear on the whole result. `figures` has the caption of each picture file that `all.tex` shows.
    """
    # As a figure's small print does, this keeps made-up answers marked wherever the table is pasted.
    note = " ".join(mark for mark in MARKS if any(mark in source for source in sources))
    note = " ".join([*(f"Warning: {text.partition('. ')[0].removesuffix('.')}." for text in warnings), note]).strip()
    methods = methods and " ".join([methods, *(f"Warning: {text}" for text in warnings)])
    paragraphs = {"findings.tex": findings, "methods.tex": [methods] * bool(methods)}
    parts = {name: "".join(f"{escaped(text)}\n\n" for text in each) for name, each in paragraphs.items() if each}
    for block in (block for block in tables if block.view.width):
        parts[f"{block.name}.tex"] = "".join(table(part, note) for part in _narrow_parts(block))
    start = [
        r"\documentclass{article}",
        r"\usepackage[margin=2cm]{geometry}",
        r"\usepackage{booktabs,graphicx,longtable}",
    ]
    start += [r"\begin{document}", escaped(" ".join(sources)), ""]
    # A long table and floats that wait for a place would overprint each other.
    pages = [f"\\clearpage\n{text}\\clearpage" if "\\endhead" in text else text for text in parts.values()]
    pages += [_figure(file, f"{caption} {note}") for file, caption in (figures or {}).items()]
    pages = [f"{text}\\clearpage" if at % 12 == 11 else text for at, text in enumerate(pages)]
    return parts | {"all.tex": "\n".join([*start, *pages, r"\end{document}", ""])}
