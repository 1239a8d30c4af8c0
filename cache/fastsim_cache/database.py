"""diskcache, held to plain text and to keeping everything. Imported only when a store is first used."""

import errno
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import diskcache

from fastsim_cache.atomic import atomic_write
from fastsim_cache.records import CacheError, DamagedError

VERSION = 1
VERSION_FILE = "fastsim-cache-version"
DATABASE_FILE: str = diskcache.core.DBNAME
_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
_OUT_OF_REACH = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM, sqlite3.SQLITE_READONLY)
_RAW = diskcache.core.MODE_RAW
# Here and in TextDisk, whatever is not plain text comes back empty, and so fails its checksum.
_SELECT = f"SELECT key, ifnull(CASE mode WHEN {_RAW} THEN CAST(value AS BLOB) END, x'') FROM Cache"


class TextDisk(diskcache.Disk):  # type: ignore[misc]
    """diskcache's own Disk unpickles what it reads, so a shared cache could run code (CVE-2025-69872)."""

    def store(self, value: str, read: bool, key: Any = None) -> tuple[int, int, None, str]:
        return 0, _RAW, None, value

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> str:
        return value if mode == _RAW and isinstance(value, str) else ""


class Database:
    """Lines under keys. The first line written under a key stays."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with self._as_cache_errors():
            if not (folder / VERSION_FILE).exists():
                self._create()
            self._check_version()
            # SQLite would start afresh without a word, and every answer would be paid for again.
            if not (file := folder / DATABASE_FILE).exists() or file.stat().st_size < 512:
                raise DamagedError(folder, f"the cache is damaged ({DATABASE_FILE} is missing or emptied)")
            try:
                self._cache = self._connect()
            except (TypeError, ValueError, LookupError, AttributeError, AssertionError):
                raise DamagedError(folder, "the cache is damaged (its settings cannot be read)") from None

    def get(self, key: str) -> bytes | None:
        with self._as_cache_errors():
            line = self._cache.get(key)
        return None if line is None else line.encode("utf-8")

    def get_many(self, keys: Iterable[str]) -> list[tuple[str, bytes]]:
        """The rows are found first, and then read in the order in which they lie in the file."""
        found = "SELECT rowid FROM Cache WHERE raw = 1 AND key IN (SELECT value FROM json_each(?))"
        with self._reading() as connection:
            return connection.execute(f"{_SELECT} WHERE rowid IN ({found})", [json.dumps(list(keys))]).fetchall()

    def items(self) -> Iterator[tuple[str, bytes]]:
        """Every row in the order of the keys. A damaged index would skip some, so the whole file is checked first."""
        with self._reading() as connection:
            if connection.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
                raise DamagedError(self._folder, f"the cache is damaged ({DATABASE_FILE} fails SQLite's check)")
            yield from connection.execute(f"{_SELECT} WHERE raw = 1 ORDER BY key")

    def starting_with(self, prefix: str) -> list[tuple[str, bytes]]:
        with self._reading() as connection:
            return connection.execute(
                f"{_SELECT} WHERE raw = 1 AND key BETWEEN ? AND ?", [prefix, f"{prefix}~"]
            ).fetchall()

    def delete(self, key: str) -> None:
        with self._as_cache_errors():
            self._cache.delete(key)

    def add(self, key: str, line: bytes) -> bool:
        with self._as_cache_errors():
            return bool(self._cache.add(key, line.decode("utf-8")))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._as_cache_errors(), self._cache.transact():
            yield

    def size(self) -> int:
        with self._as_cache_errors():
            return int(self._cache.volume())

    def close(self) -> None:
        self._cache.close()

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        """diskcache has no bulk read. Key by key it takes four times as long, and a warm sweep reads thousands."""
        with self._as_cache_errors(), closing(sqlite3.connect(self._folder / DATABASE_FILE, timeout=60)) as connection:
            yield connection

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
            (self._folder / DATABASE_FILE).touch(mode=0o600)
            self._connect().close()
            with atomic_write(self._folder / VERSION_FILE, overwrite=True) as file:
                file.write(b"%d\n" % VERSION)

    def _check_version(self) -> None:
        version = (self._folder / VERSION_FILE).read_text(encoding="ascii", errors="replace").strip()
        if version != str(VERSION):
            raise CacheError(
                f"{self._folder}: the cache has format version {version[:20]!r}, and this fastsim reads {VERSION}. "
                "Upgrade fastsim, or choose another folder with --cache-dir."
            )

    @contextmanager
    def _as_cache_errors(self) -> Iterator[None]:
        try:
            yield
        except diskcache.Timeout:
            raise CacheError(
                f"{self._folder}: the cache is read-only, or another process has kept it locked for a minute. "
                "Try again, or choose another folder with --cache-dir."
            ) from None
        except (OSError, sqlite3.DatabaseError, UnicodeDecodeError) as error:
            raise self._cache_error(error) from None

    def _cache_error(self, error: Exception) -> CacheError:
        if isinstance(error.__context__, CacheError):  # the rollback after that error failed as well
            return error.__context__
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in _FULL or getattr(error, "errno", None) == errno.ENOSPC:
            return CacheError(
                f"{self._folder}: the disk is full or failing ({error}). The answers in the cache are kept. "
                "Free some space, and run the same command again."
            )
        if code in _OUT_OF_REACH or isinstance(error, OSError):
            return CacheError(
                f"{self._folder}: cannot be used as a cache ({error}). "
                "Choose a writable folder on a local disk with free space, with --cache-dir."
            )
        return DamagedError(self._folder, f"the cache is damaged ({ascii(str(error)[:100])[1:-1]})")
