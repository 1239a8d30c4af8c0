"""TOML as people type it: harmless slips are mended, and the others are named.

tomllib does the parsing. It refuses a typeset minus, True and .5, takes [0,3, 0,5] for four numbers, and explains most
slips as "Invalid value" or "Expected newline", which tells nobody that the cause is a decimal comma or a curly quote.
"""

import re
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fastsim.errors import InputError, location, printable, quoted
from fastsim.files.text import TYPESET_MINUS, read_text, unfenced

SIZE_LIMIT = 1_000_000
NESTING_LIMIT = 32

# An unclosed string runs to the end of its line or of the file, so that no text is scanned twice.
_STRING_OR_COMMENT = re.compile(
    r'''("""(?:[^"\\]|\\[\s\S]?|"(?!""))*+"{0,5}'''
    r"""|'''(?:[^']|'(?!''))*+'{0,5}"""
    r"""|"(?:[^"\\\n]|\\.?)*+"?|'[^'\n]*+'?|#.*)"""
)
_LOOKALIKES = str.maketrans(
    dict.fromkeys(TYPESET_MINUS, "-")
    | dict.fromkeys("\xa0\u2009\u202f\u3000\u200b\ufeff", " ")
    | dict(zip("０１２３４５６７８９．＝", "0123456789.=", strict=True))
)
_BOOLEAN = re.compile(r"(?i)(?<![\w.-])(?:true|false)(?=[ \t]*(?:[,\]}\n]|\Z))")
_BARE_POINT = re.compile(r"(?<=[=\[,])([ \t]*[+-]?)\.(?=\d)")
_WINDOWS_PATH = re.compile(r'"(?:(?:\w+:)?[A-Za-z]:\\\S*|.*\.(?i:csv|tsv|txt|md|toml|jsonl?))"')

_DECIMAL_COMMA = "this looks like a decimal comma. Write 0.5 with a point, and put a space after every comma in a list"
_BACKSLASH = "a backslash between double quotes starts an escape. Write a path with / or between single quotes"
_UNCLOSED = "a quote is not closed. Add the closing one"
# Looked for before parsing: tomllib accepts these, or places them on another line. The first is what `_emptied`
# leaves of "data\new.csv", which holds a newline. Python cannot print an integer of thousands of digits.
_UNNOTICED = {
    r'"\\"': _BACKSLASH,
    r"(?m)(^|[=\[,])[ \t]*+'": _UNCLOSED,
    r"\[(?=[\d\s,+-]*\d,\d)(?=[\d\s,+-]*, +[\d+-])[\d\s,+-]*+\]": _DECIMAL_COMMA,
    r"(?<!\w)\d\w{500}": "this number is too long",
}
# Each is tried on the line that failed, with its strings emptied; the first match names the cause.
_CAUSES = {
    r"[“”„‘’‚«»＂「」]": 'these are curly quotes. Use straight ones: "text"',
    r"^\s*(;|//)": "a comment starts with #",
    r"^\s*[\w.-]+\s*:\s*[^=]*$": "TOML has no colon here. Write name = value, or start a title or note with #",
    r"^\s*[^\W\d][^=\[\]{}]*$": "this line is not name = value. If it is a title or a note, start it with #",
    r"=\s*$": "the value is missing. Write one, or remove the line",
    r"=\s*[+-]?[1-9]\d{0,2}([,' ]\d{3})+\s*$": "write a number without separators, as in 10000 or 1.25",
    r"=\s*[+-]?\d+,\d|\d,0\d|\d,\d+\s*;": _DECIMAL_COMMA,
    r"\d\s*%": "write a share as a fraction, such as 0.5 for 50%",
    r";": "separate the items of a list with commas, and end a line with nothing",
    r"[=\[,]\s*[+-]?0\d": "write a number without leading zeros",
    r"(?i)=\s*(yes|no|on|off)\s*$": "write true or false",
    r"^\s*\w+( +\w+)+\s*=": "a name has no spaces. Join its words with _",
    r"=\s*\[?\s*(?!true|false|inf|nan)[^\W\d]": 'text needs quotes, as in "text"',
}


def read_toml(path: Path) -> dict[str, Any]:
    """The contents of a TOML file."""
    text = unfenced(read_text(path, limit=SIZE_LIMIT))
    if not text.strip():
        raise InputError(f"{location(path)}: the file is empty. Write its settings as name = value, and save it.")
    if text.lstrip().startswith("{"):
        raise InputError(f"{location(path)}: this looks like JSON. Write TOML, with one name = value on each line.")
    lines = text.split("\n")
    return _parse(text, lambda line, cause: f"{location(path, line)}: {quoted(lines[line - 1].strip())}: {cause}.")


def parse_value(text: str, *, source: str) -> object:
    """One TOML value, such as the VALUE of `--set NAME=VALUE`. `source` starts the error message."""
    start = f"{location(source)}: cannot read {quoted(text)}"
    table = _parse(f"value = {text.strip()}", lambda _, cause: f"{start}: {cause}.")
    if len(table) > 1:
        raise InputError(f"{start}: give one value, such as 0.3, true or [0, 1].")
    return table["value"]


def _parse(text: str, message: Callable[[int, str], str]) -> dict[str, Any]:
    pieces = _STRING_OR_COMMENT.split(text)
    pieces[::2] = map(_mend, pieces[::2])
    syntax = "".join(_emptied(piece) if index % 2 else piece for index, piece in enumerate(pieces))
    if fault := next(_early_faults(syntax), None):
        raise InputError(message(syntax.count("\n", 0, fault[0]) + 1, fault[1]))
    try:
        return tomllib.loads("".join(pieces))
    except tomllib.TOMLDecodeError as error:
        raise InputError(message(*_diagnose(str(error), syntax))) from None


def _mend(syntax: str) -> str:
    """Mend what lies between strings and comments."""
    syntax = _BOOLEAN.sub(lambda match: match[0].lower(), syntax.translate(_LOOKALIKES))
    return _BARE_POINT.sub(r"\g<1>0.", syntax)


def _emptied(piece: str) -> str:
    """A comment as nothing, and a string as its quotes, its line breaks and any sign of a fault."""
    if piece[0] == "#":
        return ""
    if piece[0] == "'" and not piece[1:].endswith("'"):
        return "'"
    if re.search(r'\\[^"u]', piece.replace("\\\\", "")) and _WINDOWS_PATH.fullmatch(piece):
        return r'"\"'
    return '""' + "\n" * piece.count("\n")


def _early_faults(syntax: str) -> Iterator[tuple[int, str]]:
    """Each fault's position and cause. tomllib recurses on brackets, and is quadratic in the dots of a key."""
    depth = dots = 0
    for mark in re.finditer(r"[\[\]{}.,=\n]", syntax):
        depth += (mark[0] in "[{") - (mark[0] in "]}")
        dots = dots + 1 if mark[0] == "." else 0
        if max(depth, dots) > NESTING_LIMIT:
            yield mark.start(), f"nested deeper than {NESTING_LIMIT} levels. Check the brackets"
    for pattern, cause in _UNNOTICED.items():
        if found := re.search(pattern, syntax):
            yield found.start(), cause


def _diagnose(complaint: str, syntax: str) -> tuple[int, str]:
    """The line of the parser's complaint, and its likely cause."""
    complaint, _, position = complaint.rpartition(" (at ")
    numbered = re.match(r"line (\d+)", position)
    line = int(numbered[1]) if numbered else syntax.rstrip().count("\n") + 1
    if re.search("overwrite|twice|Duplicate|redefine|immutable", complaint):
        return line, "this name is set twice. Keep one"
    if re.search("Unescaped|hex value|Escaped", complaint):
        return line, _BACKSLASH
    if re.search(r"""Unterminated|character '\\n'|Expected "'""", complaint):
        return line, _UNCLOSED
    for pattern, cause in _CAUSES.items():
        if re.search(pattern, syntax.split("\n")[line - 1][:500]):
            return line, cause
    if "Unclosed" in complaint:
        return line, "a comma or a closing bracket is missing here or just above"
    return line, f"this is not valid TOML ({printable(complaint[:100])}). Write name = value, or start a note with #"
