"""What a result can be taken away as."""

import io
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import fastsim
from fastsim.answers.sources import CAVEAT
from fastsim.app.sweep_export import SWEEP_FILE, sweep_of, sweep_text
from fastsim.app.view_model import Shown
from fastsim.design.rosters import ROSTER_FILE, TIE_COLUMNS, TIES_FILE
from fastsim.errors import InputError
from fastsim.files.csv_tables import write_sheet
from fastsim.model.schema import VARIABLES
from fastsim.results import manifest
from fastsim.results.parquet import to_parquet
from fastsim.results.result import internals
from fastsim.results.storage import FolderStorage

MAX_FOLDER_BYTES = 500 * 10**6
_MOST_CSV_RUNS = 100_000


class Download(NamedTuple):
    name: str
    content: bytes


def _sweep_files(shown: Shown) -> dict[str, bytes]:
    """The sweep file, and the roster's files that it names."""
    files = {SWEEP_FILE: sweep_text(shown.sweep or sweep_of(shown.design)).encode("utf-8")}
    if roster := shown.design.roster:
        ids = roster.students
        sheets: dict[str, tuple[Sequence[str], Sequence[Sequence[object]]]] = {
            ROSTER_FILE: (
                ("student", *VARIABLES[: len(roster.values[0])]),
                [(who, *row) for who, row in zip(ids, roster.values, strict=True)],
            ),
            TIES_FILE: (TIE_COLUMNS, [(ids[i], ids[j], closeness) for i, j, closeness in roster.ties]),
        }
        with tempfile.TemporaryDirectory(prefix="fastsim-") as temporary:
            for name, (columns, rows) in sheets.items():
                if rows:
                    write_sheet(path := Path(temporary) / name, columns, rows)
                    files[name] = path.read_bytes()
    return files


def sweep_file(shown: Shown) -> Download:
    files, buffer = _sweep_files(shown), io.BytesIO()
    if len(files) == 1:
        return Download(SWEEP_FILE, files[SWEEP_FILE])
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return Download("sweep.zip", buffer.getvalue())


@contextmanager
def _copy(shown: Shown) -> Iterator[Path]:
    """A temporary result folder with these very rows and answers. Nothing is simulated or asked again."""
    store = internals(shown.result).store
    with tempfile.TemporaryDirectory(prefix="fastsim-") as temporary:
        path = Path(temporary) / "results"
        if store.path is None:
            with FolderStorage.to_write(path, store.design) as folder:
                if records := store.records():
                    folder.keep(records)
                for part in store.parts():
                    stamp = folder.design_hashes[part.run_box]
                    folder.write(
                        part, {name: to_parquet(store.read(name, part), stamp) for name in shown.result.tables}
                    )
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


def results_archive(shown: Shown) -> Download:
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
            for name, content in _sweep_files(shown).items():
                archive.writestr(name, content)
    return Download("fastsim-results.zip", buffer.getvalue())


def report_page(shown: Shown) -> Download:
    return Download("report.html", fastsim.report(shown.result).html.encode("utf-8", "replace"))
