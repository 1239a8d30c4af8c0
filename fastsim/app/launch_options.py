"""What the command line gave the page: its folder, and the options that a page may not set for itself."""

import os
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from fastsim.answers.call_options import CallOptions
from fastsim.errors import InputError, printable, quoted
from fastsim.results import manifest

_SEARCH_DEPTH = 3
_MOST_SEARCHED = 5_000


@dataclass(frozen=True)
class Launch:
    root: Path
    """The working folder. The page reads nothing outside it."""
    _: KW_ONLY
    backend: Any = None
    counselor: Any = None
    evaluator: Any = None
    samples: Any = None
    prompts: str | None = None
    call_options: CallOptions = field(default_factory=CallOptions)

    @property
    def models(self) -> dict[str, Any]:
        """The backends that were named, under their keys in a sweep file."""
        named = {"backend": self.backend, "counselor": self.counselor, "evaluator": self.evaluator}
        return {role: backend for role, backend in named.items() if backend is not None}

    def inside(self, typed: str) -> Path:
        """The file or folder that was typed into the page, from the root. Links are followed, in a folder too."""
        typed, root = typed.strip().strip('"'), self.root.resolve()
        if not typed or printable(typed) != typed:
            raise InputError("Type the name of a file or a folder, such as results.")
        outside = InputError(
            f"{quoted(typed)} leads outside the folder in which fastsim app was started. "
            "Copy it there, or start fastsim app in a folder above it."
        )
        # Checked as text first, since on Windows even resolving a network path contacts its server.
        path = Path(os.path.normpath(root / typed))
        try:
            if typed.startswith("~") or not path.is_relative_to(root):
                raise outside
            if not all(entry.resolve().is_relative_to(root) for entry in _with_links(path)):
                raise outside
        except (OSError, RuntimeError):
            raise InputError(f"{quoted(typed)} cannot be read. Check its name, and any links in it.") from None
        relative = path.resolve().relative_to(root)
        return path if str(relative).startswith("~") else relative

    def result_folders(self) -> list[str]:
        """The result folders near the root."""
        found = []
        for _, (folder, inner, files) in zip(range(_MOST_SEARCHED), os.walk(self.root), strict=False):
            relative = Path(folder).relative_to(self.root)
            if manifest.NAME in files and {"runs", "summary"} & set(inner):
                found.append(relative.as_posix())
                inner.clear()
            deeper = len(relative.parts) < _SEARCH_DEPTH
            inner[:] = sorted(name for name in inner if deeper and not name.startswith("."))
        return found


def _with_links(path: Path) -> Iterator[Path]:
    """A path, and the links among whatever a result folder's readers would open under it."""
    yield path
    for pattern in ("*", "*/*"):
        yield from (entry for entry in path.glob(pattern) if entry.is_symlink())
