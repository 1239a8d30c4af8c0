"""Where a design's parts and answers are kept: in memory, or in a result folder."""

import re
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import polars as pl
from filelock import FileLock, Timeout
from pydantic_core import to_json

from fastsim.design.design import Design
from fastsim.design.partition import WHOLE, Chunk, RunBox, Shard
from fastsim.errors import InputError, StoppedError, location
from fastsim.files.paths import writing
from fastsim.results import manifest as manifests
from fastsim.results.manifest import Manifest
from fastsim.results.parquet import design_hash_in, is_intact, read_footer, to_parquet
from fastsim.results.tables import MEASURES, parameter_column, widened

if TYPE_CHECKING:
    from fastsim_cache import Record

_PART = re.compile(r"(\d{3,})-(\d{9,})-(\d{9,})\.parquet")
_OWN_TEMPORARY = re.compile(r"door\.lock|shard-\d+-of-\d+(\.lock)?")
_PATIENCE = 600
"""Seconds to wait at the door, behind another shard that may be adding a column to every part."""
SYSTEM_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}


def _damaged(part: Path) -> InputError:
    return InputError(f"{location(part)}: this part is damaged. Delete it, and run the sweep again to redo it.")


def _version_of(path: Path) -> tuple[int, int, int] | None:
    """Differs once a file has been changed, replaced or removed."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _source(path: Path) -> Any:
    """polars takes only names that are valid Unicode. Under a legacy locale others occur, and are read for it."""
    try:
        str(path.absolute()).encode()
    except UnicodeEncodeError:
        return path.read_bytes()
    return path.absolute()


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


def _writer_name(shard: Shard) -> str:
    return f"shard-{shard.number}-of-{shard.of}"


@contextmanager
def _entering(folder: Path, shard: Shard, stay: ExitStack) -> Iterator[bool]:
    """Lock a shard until `stay` closes, and yield whether other shards of the same split are at work.

    The system frees a lock when its process dies. Writers pass through this block one at a time, so only
    here may they change the manifest.
    """
    try:
        with FileLock(folder / "tmp" / "door.lock", timeout=_PATIENCE):
            own = folder / "tmp" / f"{_writer_name(shard)}.lock"
            held = [path for path in own.parent.glob("shard-*.lock") if _is_held(path)]
            if any(path == own or not path.stem.endswith(f"-of-{shard.of}") for path in held):
                raise busy(folder)
            stay.enter_context(FileLock(own, thread_local=False))
            yield bool(held)
    except Timeout:
        raise busy(folder) from None


class MemoryStorage:
    """Results that last as long as this object."""

    path: Path | None = None
    design_hashes: tuple[str, ...] = ()

    def __init__(self, design: Design) -> None:
        self.design, self.run_boxes = design, [RunBox.cut(design)]
        self._parts: dict[Chunk, Mapping[str, pl.DataFrame]] = {}
        self._records: dict[str, Record] = {}

    def parts(self) -> list[Chunk]:
        return sorted(self._parts)

    def read(self, table: str, part: Chunk, columns: list[str] | None = None) -> pl.DataFrame:
        return self._parts[part][table].select(columns or pl.all())

    def scan(self, table: str, parts: Iterable[Chunk]) -> pl.LazyFrame:
        return pl.concat(self._parts[part][table] for part in parts).lazy()

    def write(self, part: Chunk, tables: Mapping[str, Any]) -> None:
        self._parts[part] = tables

    def remove(self, part: Chunk) -> None:
        del self._parts[part]

    def records(self) -> "dict[str, Record]":
        return dict(self._records)

    def keep(self, records: "Mapping[str, Record]") -> None:
        self._records.update(records)

    def log(self, entry: Mapping[str, Any]) -> None:
        pass


class FolderStorage:
    """A result folder. A part counts as finished once it is whole in every table, and `runs` is written last."""

    def __init__(self, path: Path, manifest: Manifest, shard: Shard = WHOLE) -> None:
        self.design, self.run_boxes, self.design_hashes = manifest.design, manifest.run_boxes, manifest.design_hashes
        self._named, self._absolute = path, path.absolute()
        self._manifest, self._manifest_version = manifest, _version_of(path / manifests.NAME)
        self._writer = _writer_name(shard)
        self._temporary = self._absolute / "tmp" / self._writer
        self._sound: dict[str, object] = {}
        """The version of each part's file that was checked, or written just now."""

    @property
    def path(self) -> Path:
        """As it was named, for as long as the working directory stays the same."""
        with suppress(OSError):
            if self._named.absolute() == self._absolute:
                return self._named
        return self._absolute

    def _check_not_replaced(self) -> None:
        if (version := _version_of(self.path / manifests.NAME)) != self._manifest_version:
            if version is None or not Manifest.read(self.path).extends(self._manifest):
                raise InputError(
                    f"{location(self.path)}: this folder was removed or replaced after it was opened. Load it again."
                )
            self._manifest_version = version

    @classmethod
    def manifest_for(cls, path: Path, design: Design) -> tuple[Manifest, bool]:
        """The manifest that this folder would have with `design` in it, and whether that is new. Changes nothing."""
        if path.exists() and not path.is_dir():
            raise InputError(f"{location(path)}: this is a file. Name a new folder for the results.")
        entries = [entry for entry in (path.iterdir() if path.exists() else ()) if entry.name not in SYSTEM_FILES]
        if (path / manifests.NAME).exists():
            stored = Manifest.read(path)
            cls(path, stored).parts()  # refuses a manifest that the parts contradict, before anything is written
            extended = stored.extended(design, path)
            return extended, extended is not stored
        for entry in entries:
            temporary = entry.name == "tmp" and entry.is_dir()
            if not (temporary and all(_OWN_TEMPORARY.fullmatch(inner.name) for inner in entry.iterdir())):
                raise InputError(
                    f"{location(path)}: this folder holds other files, such as {location(entry.name)}. "
                    "It is untouched. Choose a new or an empty folder."
                )
        return Manifest.of(design), True

    @classmethod
    @contextmanager
    def to_write(cls, path: Path, design: Design, shard: Shard = WHOLE) -> Iterator[Self]:
        """Make, resume or extend a folder, and hold it against other writers."""
        try:
            cls.manifest_for(path, design)
            (path / "tmp").mkdir(parents=True, exist_ok=True)
        except (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError) as error:
            raise InputError(
                f"{location(path)}: results cannot be written here ({error.strerror}). Choose another folder."
            ) from None
        with ExitStack() as stack:
            with _entering(path, shard, stack) as others:
                manifest, is_new = cls.manifest_for(path, design)
                if is_new and others:
                    raise busy(path)
                folder = cls(path, manifest, shard)
                folder.design = manifest.design.changed(rules=design.rules, connections=design.connections)
                shutil.rmtree(folder._temporary, ignore_errors=True)
                stack.callback(shutil.rmtree, folder._temporary, ignore_errors=True)
                if is_new:
                    folder._put(manifests.NAME, manifest.model_dump_json(indent=1).encode())
                stored, spare = (path / manifests.NAME).read_bytes(), path / manifests.SPARE
                if not spare.is_file() or spare.read_bytes() != stored:
                    folder._put(manifests.SPARE, stored)
                if not others:
                    folder._add_new_columns()
                folder._remove_strays((shard if others else WHOLE).share(folder.run_boxes))
            yield folder

    @classmethod
    def start_over(cls, path: Path, design: Design, *, provisional: bool) -> None:
        """Make this the folder's design, with no run finished. Its answers stay. A stop at any step leaves it sound."""
        stored = Manifest.read(path).design if (path / manifests.NAME).is_file() else design
        with cls.to_write(path, stored) as folder:
            for part in folder.parts():
                folder.remove(part)
            (path / manifests.SPARE).unlink()
            manifest = Manifest.of(design).model_copy(update={"provisional": provisional})
            folder._put(manifests.NAME, manifest.model_dump_json(indent=1).encode())  # noqa: SLF001

    def _put(self, name: str, content: bytes) -> None:
        (self._absolute / name).parent.mkdir(exist_ok=True)
        with writing(self._absolute / name, temporary_folder=self._temporary, overwrite=True) as file:
            file.write(content)

    @staticmethod
    def _name(table: str, part: Chunk) -> str:
        return f"{table}/{part.run_box:03d}-{part.start:09d}-{part.stop:09d}.parquet"

    def _listed(self, table: str) -> set[Chunk]:
        names = (path.name for path in (self.path / table).glob("*.parquet"))
        return {Chunk(*map(int, match.groups())) for name in names if (match := _PART.fullmatch(name))}

    def _is_whole(self, table: str, part: Chunk) -> bool:
        """A part of another design is an error."""
        path = self.path / self._name(table, part)
        if (footer := read_footer(path)) is None:
            return False
        fits = part.run_box < len(self.run_boxes) and part.stop <= self.run_boxes[part.run_box].blocks
        if fits and design_hash_in(footer) in (None, self.design_hashes[part.run_box]):
            return True
        if not is_intact(path.read_bytes()):
            raise _damaged(path)
        raise InputError(
            f"{location(path)}: this part is not of the design in {manifests.NAME}. Copy together only the shards of "
            f"one design, and leave {manifests.NAME} as fastsim wrote it."
        )

    def parts(self) -> list[Chunk]:
        """The finished parts, in order. Of parts that overlap, as copies of shards can, the first stands."""
        parts: list[Chunk] = []
        for part in sorted(self._listed(self.design.record[0]), key=lambda p: (p.run_box, p.start, -p.stop)):
            apart = not parts or (parts[-1].run_box, parts[-1].stop) <= (part.run_box, part.start)
            if all(self._is_whole(table, part) for table in self.design.record) and apart:
                parts.append(part)
        return parts

    def _remove_strays(self, chunks: list[Chunk]) -> None:
        """Remove what a stop left half done within these chunks, so that other tools never read a row twice."""
        finished = set(self.parts())
        for part in set().union(*map(self._listed, self.design.record)) - finished:
            if any(part.run_box == own.run_box and own.start <= part.start < own.stop for own in chunks):
                self.remove(part)

    def _add_new_columns(self) -> None:
        """A new arm may vary a parameter, or turn on an option, that earlier parts have no column for."""
        if len(self.run_boxes) == 1:
            return
        design = self.design
        cells = pl.int_range(len(design.arms), eager=True).to_numpy() * design.points
        by_arm = pl.DataFrame(
            [pl.Series("arm", list(design.arms)), *(parameter_column(design, name, cells) for name in design.varied)]
        )
        for part in self.parts():
            for table in design.record:
                columns = list(self.scan(table, [part]).collect_schema())
                if set(MEASURES.get(table, ())).union(design.varied) - design.unused_columns - set(columns):
                    new = by_arm.select("arm", *(name for name in design.varied if name not in columns))
                    frame = self.read(table, part).join(new, on="arm", maintain_order="left")
                    keys = [name for name in ("arm", "condition", "seed", "realization", "point") if name in columns]
                    rest = [name for name in columns if name not in (*keys, *design.varied)]
                    frame = widened(frame.select(*keys, *design.varied, *rest), table, design)
                    self._put(self._name(table, part), to_parquet(frame, self.design_hashes[part.run_box]))

    def _checked(self, table: str, part: Chunk) -> Path:
        self._check_not_replaced()
        name = self._name(table, part)
        version = _version_of(path := self.path / name)
        if version is None:
            raise InputError(f"{location(path)}: this part was removed after the folder was opened. Load it again.")
        if self._sound.get(name) != version and not (self._is_whole(table, part) and is_intact(path.read_bytes())):
            raise _damaged(path)
        self._sound[name] = version
        return path

    def read(self, table: str, part: Chunk, columns: list[str] | None = None) -> pl.DataFrame:
        path = self._checked(table, part)
        try:
            return pl.read_parquet(_source(path), columns=columns, glob=False, hive_partitioning=False)
        except pl.exceptions.PolarsError:
            raise _damaged(path) from None

    def scan(self, table: str, parts: Iterable[Chunk]) -> pl.LazyFrame:
        sources = [_source(self._checked(table, part)) for part in parts]
        return pl.scan_parquet(sources, glob=False, hive_partitioning=False)

    def write(self, part: Chunk, tables: Mapping[str, Any]) -> None:
        """`tables` holds the Parquet bytes of each table."""
        for table in reversed(self.design.record):
            self._put(name := self._name(table, part), tables[table])
            self._sound[name] = _version_of(self._absolute / name)

    def remove(self, part: Chunk) -> None:
        for table in self.design.record:
            (self.path / self._name(table, part)).unlink(missing_ok=True)

    def records(self) -> "dict[str, Record]":
        """The stored answers and final failures. An answer outranks a failure, which was then asked again."""
        self._check_not_replaced()
        records: dict[str, Record] = {}
        for path in sorted((self.path / "answers").glob("*.jsonl")):
            from fastsim_cache import CacheError, read_records

            try:
                for record in read_records(path):
                    earlier = records.setdefault(record.key, record)
                    if earlier.failure:
                        records[record.key] = record
                    elif not record.failure and record.text != earlier.text:
                        raise CacheError(
                            f"{path}: holds another answer to a question than an earlier file does. "
                            "Shards must all start from copies of one folder, filled by --fetch-only."
                        )
            except CacheError as error:
                raise StoppedError(str(error)) from None
        return records

    def _new_name(self) -> str:
        return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{self._writer}-{uuid.uuid4().hex[:8]}"

    def keep(self, records: "Mapping[str, Record]") -> None:
        from fastsim_cache import CacheError, write_records

        path = self.path / "answers" / f"{self._new_name()}.jsonl"
        try:
            write_records(path, records.values(), temporary_folder=self._temporary)
        except CacheError as error:
            raise StoppedError(f"{error} Then run the same command again: every answer is in the cache.") from None

    def log(self, entry: Mapping[str, Any]) -> None:
        self._put(f"logs/{self._new_name()}.json", to_json({**entry, "versions": manifests.versions()}, indent=1))

    def last_split(self) -> int | None:
        """Into how many shards the work was last split, by the logs."""
        names = sorted(path.name for path in (self.path / "logs").glob("*.json"))
        counts = [int(match[1]) for name in reversed(names) if (match := re.search(r"-of-(\d+)-", name))]
        return next((count for count in counts if count > 1), None)


ResultStorage = MemoryStorage | FolderStorage
