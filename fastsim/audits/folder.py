"""An audit's folder. A stopped audit is resumed, and a finished one is never used again."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fastsim.answers.client import cached_answers_of
from fastsim.audits.chatbots import DEPENDENT, USUAL, Chatbot
from fastsim.errors import InputError, StoppedError, location, quoted
from fastsim.files.paths import writing
from fastsim.files.text import read_text
from fastsim.results.storage import SYSTEM_FILES, busy
from fastsim_cache import Record
from fastsim_cache.addresses import public_identity

FORMAT, VERSION = "fastsim-audit", 2
STATE, REPORT, EXCHANGES = "audit.json", "report.html", "exchanges.csv"
JUDGED, JUNIT, SUMMARY = "judged.csv", "junit.xml", "summary.md"
RESULTS = {USUAL: "results", DEPENDENT: "results-dependent"}
_WORK = "tmp"
_SIZE_LIMIT = 64_000_000


def journal_of(folder: Path) -> Path:
    """Where the audited chatbot's answers wait until the audit is finished."""
    return folder / _WORK / "replies"


def replies_so_far(folder: Path, bot: Chatbot) -> list[Record]:
    """What this chatbot had replied, in any turn, when the audit stopped."""
    held = cached_answers_of([bot.model], journal_of(folder)) if bot.settings and journal_of(folder).exists() else {}
    return [record for record in held.values() if record.system == bot.system]


def trials_of(folder: Path) -> Path:
    """Where the answers to the trials of the judges and the evaluator do."""
    return folder / _WORK / "trials"


def started(folder: Path) -> str | None:
    """When the unfinished audit in this folder began, or None for a new folder. Any other is refused."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{location(folder)}: this is a file. Name a new folder for the audit.")
    if not (folder / STATE).exists():
        for entry in folder.iterdir() if folder.exists() else ():
            only_a_lock = entry.name == _WORK and entry.is_dir() and all(p.name == "lock" for p in entry.iterdir())
            if entry.name not in SYSTEM_FILES and not only_a_lock:
                raise InputError(
                    f"{location(folder)}: this folder holds other files, such as {location(entry.name)}. "
                    "It is untouched. Choose a new or an empty folder."
                )
        return None
    state = _read_state(folder / STATE)
    if state.get("finished"):
        raise InputError(
            f"{location(folder)}: this audit was finished at {location(str(state['finished']))}, and the chatbot may "
            "have changed since. It is untouched. Choose a new folder to ask the chatbot anew."
        )
    return str(state["started"])


def finished(folder: Path) -> dict[str, Any]:
    """What the finished audit in this folder found. Any other folder is refused."""
    if not (folder / STATE).is_file():
        cause = f"it has no {STATE}" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{location(folder)}: this is no audit, for {cause}. Name the --out of an earlier audit.")
    if not (state := _read_state(folder / STATE)).get("finished"):
        raise InputError(f"{location(folder)}: this audit is not finished. Run its command again, or name another.")
    return state


def _read_state(path: Path) -> dict[str, Any]:
    try:
        state = json.loads(read_text(path, limit=_SIZE_LIMIT), object_hook=public_identity)
    except (json.JSONDecodeError, RecursionError):
        state = None
    ours = isinstance(state, dict) and state.get("format") == FORMAT
    if ours and state.get("format_version") not in range(1, VERSION + 1):
        raise InputError(
            f"{location(path)}: this audit has format version {quoted(str(state.get('format_version')))}, "
            f"and this fastsim reads up to {VERSION}. Upgrade fastsim."
        )
    if not ours or "started" not in state:
        raise InputError(f"{location(path)}: this file is damaged, or is not fastsim's. Choose a new folder.")
    return dict(state)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _write_state(folder: Path, state: Mapping[str, Any]) -> None:
    with writing(folder / STATE, temporary_folder=folder / _WORK, overwrite=True) as file:
        file.write(json.dumps({"format": FORMAT, "format_version": VERSION, **state}, indent=1).encode())


@contextmanager
def holding(folder: Path) -> Iterator[dict[str, Any]]:
    """Make or resume the folder, and yield its state. If the block ends well, that is stored as finished."""
    try:
        started(folder)
        (folder / _WORK).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"{location(folder)}: the audit cannot be written here ({error.strerror}). Choose another folder."
        ) from None
    try:
        with FileLock(folder / _WORK / "lock", blocking=False):
            state: dict[str, Any] = {"started": started(folder) or _now(), "finished": None}
            _write_state(folder, state)
            # Options may have changed since a stop. Every answer in there is in the journal or the cache too.
            for name in RESULTS.values():
                shutil.rmtree(folder / name, ignore_errors=True)
            yield state
            _write_state(folder, state | {"finished": _now()})
    except Timeout:
        raise busy(folder) from None
    except OSError as error:
        raise StoppedError(
            f"{location(folder)}: writing failed ({error.strerror or error}). Every answer so far is kept. "
            "Mend that, and the same command goes on from here."
        ) from None
    shutil.rmtree(folder / _WORK, ignore_errors=True)
