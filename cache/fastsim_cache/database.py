"""diskcache, held to plain text and to keeping everything. Imported only when a store is first used."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import diskcache

from fastsim_cache.records import CacheError

VERSION = 1
VERSION_FILE = "fastsim-cache-version"
_RAW = diskcache.core.MODE_RAW
_KEYS_PER_QUERY = 900  # old builds of SQLite allow 999 parameters
# Whatever is not plain text comes back empty, and so fails its checksum.
_SELECT = f"SELECT key, ifnull(CASE mode WHEN {_RAW} THEN CAST(value AS BLOB) END, x'') FROM Cache WHERE raw = 1"


class TextDisk(diskcache.Disk):  # type: ignore[misc]
    """diskcache's own Disk unpickles what it reads, so a shared cache could run code (CVE-2025-69872)."""

    def get(self, key: Any, raw: bool) -> str:
        return _plain_text(key, raw)

    def store(self, value: Any, read: bool, key: Any = None) -> tuple[int, int, None, str]:
        return 0, _RAW, None, _plain_text(value, not read)

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> str:
        return _plain_text(value, mode == _RAW)


def _plain_text(value: Any, raw: bool) -> str:
    if not raw or not isinstance(value, str):
        raise CacheError("The cache holds JSON text only, and never reads or writes a pickle.")
    return value


class Database:
    """Lines under keys. The first line written under a key stays."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with self._explained():
            if not (folder / VERSION_FILE).exists():
                self._create()
            self._check_version()
            self._cache = self._connect()

    def read(self, keys: Sequence[str]) -> list[tuple[str, bytes]]:
        # diskcache has no bulk read, and a query for each key would be most of a warm sweep's work.
        rows = []
        with self._explained():
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                some = keys[start : start + _KEYS_PER_QUERY]
                rows += self._cache._sql(f"{_SELECT} AND key IN ({','.join('?' * len(some))})", some).fetchall()
        return rows

    def read_all(self) -> Iterator[tuple[str, bytes]]:
        with self._explained():
            yield from self._cache._sql(f"{_SELECT} ORDER BY key")

    def add(self, key: str, line: bytes) -> bool:
        with self._explained():
            return bool(self._cache.add(key, line.decode("utf-8")))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._explained(), self._cache.transact():
            yield

    def size(self) -> int:
        with self._explained():
            return int(self._cache.volume())

    def close(self) -> None:
        self._cache.close()

    def _connect(self) -> Any:
        return diskcache.Cache(self._folder, disk=TextDisk, eviction_policy="none", cull_limit=0)

    def _create(self) -> None:
        from filelock import FileLock

        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(self._folder.iterdir()):  # a folder with other files in it is the user's to manage
            with suppress(OSError):
                self._folder.chmod(0o700)
        with FileLock(self._folder / "creation.lock"):  # processes that create the tables at once can collide
            if (self._folder / VERSION_FILE).exists():
                return
            (self._folder / diskcache.core.DBNAME).touch(mode=0o600)
            self._connect().close()
            draft = self._folder / f"{VERSION_FILE}.tmp"
            draft.write_text(f"{VERSION}\n", encoding="ascii")
            draft.replace(self._folder / VERSION_FILE)

    def _check_version(self) -> None:
        version = (self._folder / VERSION_FILE).read_text(encoding="ascii", errors="replace").strip()
        if version != str(VERSION):
            raise CacheError(
                f"{self._folder}: the cache has format version {version[:20]!r}, and this fastsim reads {VERSION}. "
                "Upgrade fastsim, or choose another folder with --cache-dir."
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except diskcache.Timeout:
            raise CacheError(
                f"{self._folder}: the cache is read-only, or another process has kept it locked for a minute. "
                "Try again, or choose another folder with --cache-dir."
            ) from None
        except (OSError, sqlite3.OperationalError) as error:
            raise CacheError(
                f"{self._folder}: cannot be used as a cache ({error}). "
                "Choose a writable folder on a local disk with free space, with --cache-dir."
            ) from None
        except sqlite3.DatabaseError as error:
            raise CacheError(
                f"{self._folder}: the cache is damaged ({error}). Move the folder away, and refill a new cache with "
                "`fastsim cache import` from your exports or result folders."
            ) from None
