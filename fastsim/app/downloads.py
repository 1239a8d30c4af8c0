"""What a result can be taken away as."""

import io
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import fastsim
from fastsim.app.showing import Shown
from fastsim.app.sweeps import sweep_of, sweep_text
from fastsim.counsel.calling import Progress
from fastsim.counsel.voices import CAVEAT
from fastsim.errors import InputError
from fastsim.experiment import manifest
from fastsim.experiment.parquet import to_parquet
from fastsim.experiment.stores import Folder
from fastsim.files.sheet import write_sheet

MAX_FOLDER_BYTES = 500 * 10**6
_MOST_CSV_RUNS = 100_000


def sweep_file(shown: Shown, _: Progress) -> bytes:
    return sweep_text(shown.sweep or sweep_of(shown.design)).encode("utf-8")


@contextmanager
def _copy(shown: Shown) -> Iterator[Path]:
    """A temporary result folder with these very rows and answers. Nothing is simulated or asked again."""
    store = shown.result._store
    with tempfile.TemporaryDirectory(prefix="fastsim-") as temporary:
        path = Path(temporary) / "results"
        if store.path is None:
            with Folder.to_write(path, store.design) as folder:
                if records := store.records():
                    folder.keep(records)
                for part in store.parts():
                    folder.write(part, {table: to_parquet(store.read(table, part)) for table in store.design.record})
                if shown.result.invocation:
                    folder.log(shown.result.invocation)
        else:
            _copy_files(shown, store.path, path)
        yield path


def _copy_files(shown: Shown, source: Path, target: Path) -> None:
    if manifest.Manifest.read(source).design.model_dump() != shown.design.model_dump():
        raise InputError("The folder has changed since it was opened. Open it again.")
    inner = (*shown.design.record, "answers", "logs")
    files = [source / manifest.NAME, *(file for name in inner for file in (source / name).glob("*") if file.is_file())]
    if sum(file.stat().st_size for file in files) > MAX_FOLDER_BYTES:
        raise InputError(f"The folder holds over {MAX_FOLDER_BYTES // 10**6} MB, too much for a download. Copy it.")
    for file in files:
        (copy := target / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def results_archive(shown: Shown, progress: Progress) -> bytes:
    """A result folder, and beside it the runs for a spreadsheet, where they came from, and the sweep file."""
    buffer, result = io.BytesIO(), shown.result
    with _copy(shown) as folder, zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        if "runs" in result.tables and shown.design.runs <= _MOST_CSV_RUNS:
            write_sheet(folder.with_name("runs.csv"), result.runs.columns, result.runs.iter_rows())
        for file in sorted(folder.parent.rglob("*")):
            if file.is_file() and not file.is_relative_to(folder / "tmp"):
                archive.write(file, file.relative_to(folder.parent))
        archive.writestr("about.txt", "\n".join([", ".join(shown.settings()), *result.sources, CAVEAT, ""]))
        with suppress(InputError):
            archive.writestr("sweep.toml", sweep_file(shown, progress))
    return buffer.getvalue()


def report_page(shown: Shown, _: Progress) -> bytes:
    return fastsim.report(shown.result).html.encode("utf-8", "replace")
