"""One writer to a folder, or one to each of its shards. The system frees a lock when its process dies."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fastsim.design.partition import Shard
from fastsim.errors import InputError, location

_PATIENCE = 600
"""Seconds to wait at the door, behind another shard that may be adding a column to every part."""


def _is_held(path: Path) -> bool:
    try:
        with FileLock(path, blocking=False):
            return False
    except Timeout:
        return True


def busy(folder: Path) -> InputError:
    return InputError(
        f"{location(folder)}: another process is writing this folder. Wait for it, or choose a new folder."
    )


def writer_name(shard: Shard) -> str:
    return f"shard-{shard.number}-of-{shard.of}"


@contextmanager
def entering(folder: Path, shard: Shard, stay: ExitStack) -> Iterator[bool]:
    """Lock a shard until `stay` closes, and yield whether other shards of the same split are at work.

    Writers pass through this block one at a time, so only here may they change the manifest.
    """
    try:
        with FileLock(folder / "tmp" / "door.lock", timeout=_PATIENCE):
            own = folder / "tmp" / f"{writer_name(shard)}.lock"
            held = [path for path in own.parent.glob("shard-*.lock") if _is_held(path)]
            if any(path == own or not path.stem.endswith(f"-of-{shard.of}") for path in held):
                raise busy(folder)
            stay.enter_context(FileLock(own, thread_local=False))
            yield bool(held)
    except Timeout:
        raise busy(folder) from None
