"""Text files in the encodings that people use."""

import logging
import re
import unicodedata
from pathlib import Path

import chardet

from fastsim.errors import InputError, location, quoted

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
_CERTAIN = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "iso2022_jp_2")
_GUESSED = {"cp932": "Shift-JIS", "cp1252": "Windows-1252"}


def loose_name(name: str) -> str:
    """What is left of a name however it was typed: in any case or width, with spaces or dashes, with a full stop."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold().rstrip(".。 "))


def read_text(path: Path, *, limit: int) -> str:
    """The text of a file of at most `limit` bytes, with every line ending as a newline.

    Reads UTF-8, UTF-16, UTF-32, ISO-2022-JP, Shift-JIS and Windows-1252. The last two can only be guessed, so a
    warning shows how the first line beyond ASCII was read.
    """
    data = read_bytes(path, limit)
    for signature, kind in _OTHER_FORMATS.items():
        if data.startswith(signature):
            raise InputError(f"{location(path)}: this is {kind}, not plain text. {_SAVE_AS_UTF8}")
    text, encoding = _decode(data.removesuffix(b"\x1a"), path)  # DOS programs end a file with Ctrl-Z
    text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if encoding in _GUESSED and (found := re.search(r"[^\0-\x7f].*", text)):
        *above, start = text[: found.start()].split("\n")
        logging.getLogger("fastsim").warning(
            "%s: this is not UTF-8. Read as %s, it says %s. Is that wrong? %s",
            location(path, len(above) + 1),
            _GUESSED[encoding],
            quoted(start[-20:] + found[0]),
            _SAVE_AS_UTF8,
        )
    return text


def unfenced(text: str) -> str:
    """Data without the Markdown code fence that it was copied with. Line numbers stay as they were."""
    opening = re.match(r"(\s*+)```\w*+ *+(?=\n)", text)
    if opening and text.rstrip().endswith("\n```"):
        return opening[1] + text.rstrip()[opening.end() : -3]
    return text


def read_bytes(path: Path, limit: int) -> bytes:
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


def _decode(data: bytes, path: Path) -> tuple[str, str]:
    # chardet, because it checks UTF-8 over all of `max_bytes` and prefers it, where charset-normalizer garbles some
    # short UTF-8 files. With every encoding allowed it misreads most short Shift-JIS files. It rules out Shift-JIS
    # for text that is nearly all hiragana, which is what `no_match_encoding` brings back.
    encoding = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        include_encodings=[*_CERTAIN, *_GUESSED],
        no_match_encoding="cp932",
        compat_names=False,
    )["encoding"]
    try:
        if encoding and "\0" not in (text := data.decode(encoding)):
            return text, encoding
    except UnicodeDecodeError:
        raise InputError(
            f"{location(path)}: this text is damaged, cut short or in an unknown encoding. {_SAVE_AS_UTF8}"
        ) from None
    raise InputError(
        f"{location(path)}: this is a binary file, or text with control characters such as NUL or a terminal's colour "
        f"codes. Remove any. {_SAVE_AS_UTF8}"
    )
