"""Text files in the encodings that people use."""

import re
import unicodedata
from pathlib import Path

import chardet

from fastsim.errors import InputError, location

TYPESET_MINUS = "−‐‑‒–—﹣－"

_SAVE_AS_UTF8 = 'Save it as UTF-8 (in Excel, "CSV UTF-8").'
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# What Excel saves in most countries. With every encoding allowed, chardet misreads most short files.
_REGIONAL = ("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp932", "iso2022_jp_2", "cp949", "cp950", "gb18030")
# Even a single name gets more than this in its own encoding. Greek that is taken for Russian gets less.
_LEAST_CONFIDENCE = 0.005
# A guess stands only if each rival that gives other letters has less than a share of its confidence. The share is lower
# where chardet errs most: it takes Turkish for Icelandic, Spanish for Polish, and Chinese for Korean.
_CLOSE, _OFTEN_CONFUSED = 0.8, {("cp1252", "cp1254"): 0.0, ("cp1250", "cp1252"): 0.38, ("cp949", "gb18030"): 0.45}


def loose_name(name: str) -> str:
    """What is left of a name however it was typed: in any case or width, with spaces or dashes, with a full stop."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().casefold().rstrip(".。 "))


def read_text(path: Path, *, limit: int) -> str:
    """The text of a file of at most `limit` bytes, with every line ending as a newline."""
    data = read_bytes(path, limit).removesuffix(b"\x1a")  # DOS programs end a file with Ctrl-Z
    found, *others = chardet.detect_all(
        data,
        ignore_threshold=True,
        max_bytes=len(data) + 1,
        include_encodings=_UNICODE + _REGIONAL,
        no_match_encoding="cp932",  # which chardet rules out for text that is nearly all hiragana
        compat_names=False,
    )
    unreadable = InputError(
        f"{location(path)}: this text is damaged, cut short or in an unknown encoding. {_SAVE_AS_UTF8}"
    )
    try:
        text = data.decode(found["encoding"]) if found["encoding"] else None
    except UnicodeDecodeError:
        raise unreadable from None
    if text is None or "\0" in text:
        raise InputError(
            f"{location(path)}: this is a binary file, such as .xls, .ods or .docx, or text with control characters "
            f"such as NUL or a terminal's colour codes. {_SAVE_AS_UTF8}"
        )
    if found["confidence"] < _LEAST_CONFIDENCE:
        raise unreadable
    for rival in others if found["encoding"] in _REGIONAL else ():
        share = _OFTEN_CONFUSED.get((str(found["encoding"]), str(rival["encoding"])), _CLOSE)
        if rival["confidence"] > share * found["confidence"] and data.decode(str(rival["encoding"]), "replace") != text:
            raise InputError(f"{location(path)}: this text fits several encodings, with other letters. {_SAVE_AS_UTF8}")
    if text.startswith("{\\rtf"):  # what TextEdit saves, unless told otherwise
        raise InputError(f"{location(path)}: this is a rich text (RTF) file, not plain text. {_SAVE_AS_UTF8}")
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def whole_characters(text: str) -> str:
    """Half of a surrogate pair is valid in JSON or a workbook, but could not be stored or sent as UTF-8."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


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
