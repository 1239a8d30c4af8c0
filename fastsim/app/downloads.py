"""What a result can be taken away as."""

import io
import shutil
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import fastsim
from fastsim.app.settings import TIE_OPTIONS
from fastsim.app.shown import Shown
from fastsim.design.sweep_export import SWEEP_FILE, write_sweep
from fastsim.errors import InputError
from fastsim.files.csv_tables import write_sheet
from fastsim.results import manifest
from fastsim.results.parquet import to_parquet
from fastsim.results.result import internals
from fastsim.results.storage import FolderStorage

MAX_FOLDER_BYTES = 500 * 10**6
_MOST_CSV_RUNS = 100_000


class Download(NamedTuple):
    name: str
    content: bytes


def _write_sweep(shown: Shown, folder: Path) -> None:
    specs = {rule.name: shown.launch.rule_specs.get(rule.name, "") for rule in shown.design.rules if rule.lines}
    sweep = shown.sweep and {key: value for key, value in shown.sweep.items() if key not in TIE_OPTIONS}
    write_sweep(shown.design, folder, specs, sweep)


def _zipped(folder: Path) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for file in sorted(folder.rglob("*")):
            if file.is_file() and not file.is_relative_to(folder / "results" / "tmp"):
                archive.write(file, file.relative_to(folder))
    return buffer.getvalue()


def sweep_file(shown: Shown) -> Download:
    with TemporaryDirectory(prefix="fastsim-") as temporary:
        _write_sweep(shown, folder := Path(temporary))
        if len(list(folder.iterdir())) > 1:
            return Download("sweep.zip", _zipped(folder))
        return Download(SWEEP_FILE, (folder / SWEEP_FILE).read_bytes())


def _write_results(shown: Shown, target: Path) -> None:
    """A result folder with these very rows and answers. Nothing is simulated or asked again."""
    store = internals(shown.result).store
    if store.path is not None:
        return _copy_files(shown, store.path, target)
    with FolderStorage.to_write(target, store.design) as folder:
        if records := store.records():
            folder.keep(records)
        for part in store.parts():
            stamp = folder.design_hashes[part.run_box]
            folder.write(part, {name: to_parquet(store.read(name, part), stamp) for name in shown.result.tables})
        if shown.result.invocation:
            folder.log(shown.result.invocation)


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
    result = shown.result
    with TemporaryDirectory(prefix="fastsim-") as temporary:
        folder = Path(temporary)
        _write_results(shown, folder / "results")
        if "runs" in result.tables and shown.design.runs <= _MOST_CSV_RUNS:
            write_sheet(folder / "runs.csv", result.runs.columns, result.runs.iter_rows())
        about = [*(f"Warning: {warning}" for warning in shown.warnings), ", ".join(shown.settings()), *shown.notes()]
        try:
            _write_sweep(shown, folder)
        except InputError as lack:
            about.append(str(lack))
        (folder / "about.txt").write_bytes("\n".join([*about, ""]).encode("utf-8"))
        return Download("fastsim-results.zip", _zipped(folder))


def report_page(shown: Shown) -> Download:
    return Download("report.html", fastsim.report(shown.result).html.encode("utf-8", "replace"))
