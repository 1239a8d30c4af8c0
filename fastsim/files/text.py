"""Text files in the encodings that people use."""

import codecs
import re
import unicodedata
from pathlib import Path

from fastsim.errors import InputError, location

TYPESET_MINUS = "−‐‑‒–—﹣－"

_SAVE_AS_UTF8 = 'Save it as UTF-8 (in Excel, "CSV UTF-8").'
_OTHER_FORMATS = {
    b"PK\x03\x04": "a workbook or document (.xlsx, .ods, .docx) or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Office file (.xls, .doc)",
    b"%PDF-": "a PDF file",
    b"{\\rtf": "a rich text (RTF) file",
    b"\x1f\x8b": "a gzip archive",
    b"PAR1\x15": "a Parquet file",
}
# UTF-32 comes first because its little-endian mark starts with that of UTF-16.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f\x80-\x9f\ue000-\uf8ff]")
_KANA = re.compile("[ぁ-ヶ]")
_JAPANESE = "\u3000-\u30ff\u4e00-\u9fff\uff01-\uff5e"
_NOT_JAPANESE = re.compile("[\uff61-\uff9f]|[A-Za-z][\u4e00-\u9fff]|[\u4e00-\u9fff][A-Za-z]")
_NOT_WESTERN = re.compile(r"[^\x00-\x7fÀ-ÿœŒ€£¥…‘’“”„«»•–—°±µ§¿¡©®™·²³½´ºª\xa0]|[À-ÿ]{4}|[a-z.,!?][À-ÖØ-Þ]")
"""A capital at the end of a word is how Mac Roman's quotation marks and dashes would read."""


def loose_name(name: str) -> str:
    """What is left of a name however it was typed: in any case or width, with spaces or dashes, with a full stop."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold().rstrip(".。 "))


def read_text(path: Path, *, limit: int) -> str:
    """The text of a file of at most `limit` bytes, with every line ending as a newline.

    Reads UTF-8, UTF-16, UTF-32, Shift-JIS and Windows-1252. A file whose encoding is in doubt is refused.
    """
    data = _read_bytes(path, limit)
    for signature, kind in _OTHER_FORMATS.items():
        if data.startswith(signature):
            raise InputError(f"{location(path)}: this is {kind}, not plain text. {_SAVE_AS_UTF8}")
    text = _decode(data, path)
    if "\0" in text:
        raise _binary(path)
    # DOS programs end a file with Ctrl-Z.
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def unfenced(text: str) -> str:
    """Data without the Markdown code fence that it was copied with. Line numbers stay as they were."""
    opening = re.match(r"(\s*+)```\w*+ *+(?=\n)", text)
    if opening and text.rstrip().endswith("\n```"):
        return opening[1] + text.rstrip()[opening.end() : -3]
    return text


def _read_bytes(path: Path, limit: int) -> bytes:
    try:
        if path.is_dir():
            raise IsADirectoryError
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except IsADirectoryError:
        raise InputError(f"{location(path)}: this is a folder. Name a file.") from None
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise InputError(f"{location(path)}: no such file. Check the name and the folder.") from None
    except OSError as error:
        raise InputError(
            f"{location(path)}: cannot be read ({error.strerror}). Check its permissions, and close it in other "
            "programs."
        ) from None
    if len(data) > limit:
        raise InputError(
            f"{location(path)}: larger than the limit of {limit:,} bytes. Check that it is the right file."
        )
    return data


def _decode(data: bytes, path: Path) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            if (text := _attempt(data, encoding)) is None:
                raise InputError(
                    f"{location(path)}: starts as {encoding.upper()} but is damaged or cut short. {_SAVE_AS_UTF8}"
                )
            return text
    text = _attempt(data, "utf-8")
    # Japanese in UTF-16 or ISO-2022-JP can be all ASCII bytes, which is valid UTF-8 too.
    if text is not None and "\0" not in text and not (text.isascii() and (_CONTROL.search(text) or "\x1b$B" in text)):
        return text
    if (wide := _unmarked_utf16(data)) is not None:
        return wide
    if b"\0" in data:
        raise _binary(path)
    if text is not None and "\x1b$B" in text:  # ISO-2022-JP's shift into Japanese
        text = _attempt(data, "iso2022_jp")
    return text if text is not None else _legacy(data, path)


def _attempt(data: bytes, encoding: str) -> str | None:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        return None


def _unmarked_utf16(data: bytes) -> str | None:
    """The byte order in which most characters are Latin or Japanese, if there is one."""
    if b"\0" not in data and not _KANA.search(_attempt(data, "utf-16-le") or ""):
        return _kana_only(_attempt(data, "utf-16-be"))
    readings = [text for order in ("le", "be") if (text := _attempt(data, f"utf-16-{order}"))]
    for text in readings:
        start = text[:4096]
        if 4 * len(re.findall("[\t\n\r -\xffぁ-ヶ]", start)) >= len(start) and not _CONTROL.search(text):
            return text if b"\0" in data else _kana_only(text)
    return None


def _kana_only(text: str | None) -> str | None:
    """Without a zero byte, UTF-16 shows only in being Japanese throughout."""
    if text and re.fullmatch(f"[{_JAPANESE}]+", text) and 3 * len(_KANA.findall(text)) >= len(text):
        return text
    return None


def _legacy(data: bytes, path: Path) -> str:
    """Shift-JIS or Windows-1252, when exactly one of them gives believable text. Most bytes decode in both."""
    japanese, western = _attempt(data, "cp932"), _attempt(data, "cp1252")
    readings = []
    if _mostly_utf8(data):
        japanese = western = None
    if japanese is not None and not _CONTROL.search(japanese):
        if _KANA.search(japanese):
            return japanese
        if not _NOT_JAPANESE.search(japanese):
            readings.append(japanese)
    if western is not None and not _CONTROL.search(western) and not _NOT_WESTERN.search(western):
        readings.append(western)
    if len(readings) == 1:
        return readings[0]
    line = data.decode("utf-8", "replace").partition("\ufffd")[0].count("\n") + 1
    raise InputError(f"{location(path, line)}: this is not UTF-8, and its encoding cannot be told. {_SAVE_AS_UTF8}")


def _mostly_utf8(data: bytes) -> bool:
    """Whether this is UTF-8 with some damage, which any other encoding would garble."""
    text = data.decode("utf-8", "replace")
    damaged = text.count("\ufffd")
    return len(text) - len(text.encode("ascii", "ignore")) - damaged >= 2 * damaged


def _binary(path: Path) -> InputError:
    return InputError(f"{location(path)}: this is a binary file, not plain text. {_SAVE_AS_UTF8}")
