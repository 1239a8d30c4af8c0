"""Files that were sent from the browser. They may hold pupils' names, so they stay in memory between readings."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from fastsim.errors import InputError, printable

MAX_BYTES = 10 * 10**6
TOO_LARGE = f"An upload holds at most {MAX_BYTES // 10**6} MB. For a larger file, type its path."
_LONGEST_NAME = 60


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes = field(repr=False)

    @classmethod
    def of(cls, name: str, content: bytes) -> Self:
        """Under a name that any system can give a file, and that leads into no folder."""
        return cls(re.sub(r'[\s/\\:*?"<>|]', " ", printable(name))[-_LONGEST_NAME:].strip(". ") or "upload", content)

    def __str__(self) -> str:
        return self.name


@contextmanager
def on_disk(sweep: Mapping[str, Any]) -> Iterator[tuple[dict[str, Any], Callable[[str], str]]]:
    """The sweep with a path for each upload, in a folder that only this account can read, and that is then erased.

    With it comes a function that takes that folder out of a message. An InputError loses it by itself.
    """
    with TemporaryDirectory(prefix="fastsim-") as folder:
        readable = dict(sweep)
        for key, upload in sweep.items():
            if isinstance(upload, Upload):
                Path(folder, key).mkdir()
                (path := Path(folder, key, upload.name)).write_bytes(upload.content)
                readable[key] = str(path)

        def without_folder(message: str) -> str:
            return re.sub(rf"{re.escape(folder + os.sep)}\w+.", "", message)

        try:
            yield readable, without_folder
        except InputError as error:
            error.args = (without_folder(error.args[0]), *error.args[1:])
            raise
