"""One writer to a folder, or one to each of its shards. The system frees a lock when its process dies."""

from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def manifest_lock(temporary: Path) -> Iterator[None]:
    """Writers come in one at a time: only here may they take a lock or change the manifest."""
    try:
        with FileLock(temporary / "door.lock", timeout=_PATIENCE):
            yield
    except Timeout:
        raise busy(temporary.parent) from None


def writer_name(shard: Shard) -> str:
    return f"shard-{shard.number}-of-{shard.of}"


def take_lock(temporary: Path, shard: Shard) -> tuple[FileLock, bool]:
    """At the door, lock a shard. Returns the lock, and whether other shards of the same split are at work."""
    own = temporary / f"{writer_name(shard)}.lock"
    held = [path for path in temporary.glob("shard-*.lock") if _is_held(path)]
    if any(path == own or not path.stem.endswith(f"-of-{shard.of}") for path in held):
        raise busy(temporary.parent)
    lock = FileLock(own, thread_local=False)
    lock.acquire()
    return lock, bool(held)
