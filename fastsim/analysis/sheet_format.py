"""The `format` column of the sheets that fastsim writes and reads again. A sheet without it is of format 1."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from fastsim.errors import InputError
from fastsim.files.sheet import Row, read_sheet
from fastsim.files.text import quoted

FORMAT = 1


def read_versioned(
    path: Path,
    *,
    required: Sequence[str],
    optional: Sequence[str],
    unused: Sequence[str] = (),
    read: Callable[..., list[Row]] = read_sheet,
) -> list[Row]:
    """The rows of a sheet. A newer format is refused as such, even if it has other columns."""
    try:
        rows = read(path, required=required, optional=(*optional, "format"), unused=unused)
    except InputError:
        rows = []
        with suppress(InputError):
            rows = read(path, required=("format",), unused=None)
        _check(rows)
        raise
    _check(rows)
    return rows


def _check(rows: Sequence[Row]) -> None:
    for row in rows:
        if row.has("format") and row.number("format") != FORMAT:
            raise row.error(
                f'"format" is {quoted(row.text("format"))}, and this fastsim reads {FORMAT}. Upgrade fastsim.'
            )
