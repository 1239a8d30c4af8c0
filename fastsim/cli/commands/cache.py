"""`fastsim cache`: look at the store of model answers, and move answers in and out of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fastsim.cli.options import CacheDir
from fastsim.cli.terminal import say
from fastsim.errors import InputError
from fastsim.files.paths import check_suffix

if TYPE_CHECKING:
    from fastsim_cache import AnswerStore

app = typer.Typer(help="Look at, export or import the stored answers of language models.", no_args_is_help=True)


@app.command()
def stats(cache_dir: CacheDir = None) -> None:
    """Count the stored answers, by model, and check each against its checksum."""
    with _opened(cache_dir) as store:
        found = store.stats()
    say(f"Folder   {store.folder}")
    say(f"Answers  {found.answers:,} ({found.size_bytes / 1e6:,.1f} MB)")
    say(f"Tokens   {found.input_tokens:,} in, {found.output_tokens:,} out")
    for model, count in found.answers_by_model.items():
        say(f"{count:>10,}  {' '.join(model.split())}")


@app.command()
def export(
    file: Annotated[Path, typer.Argument(help="The JSONL file to create.")],
    cache_dir: CacheDir = None,
    skip_damaged: Annotated[
        bool, typer.Option("--skip-damaged", help="Save the sound answers of a damaged cache.")
    ] = False,
) -> None:
    """Write every stored answer to a new JSONL file."""
    check_suffix(file, "JSON Lines", ".jsonl", ".ndjson")
    with _opened(cache_dir) as store:
        if not store.folder.exists():
            raise InputError(f"{store.folder}: there is no cache here, so nothing to export. Check --cache-dir.")
        answers, damaged = store.export_to(file, skip_damaged=skip_damaged)
    say(f"Wrote {_count(answers, 'answer')} to {file}.")
    if damaged:
        say("The cache is damaged, and those are its sound answers. Your result folders may hold others.")


@app.command("import")
def import_(
    sources: Annotated[list[Path], typer.Argument(help="Exported JSONL files, or result folders.")],
    cache_dir: CacheDir = None,
) -> None:
    """Add answers to the cache. An answer that is there already stays."""
    files = [file for source in sources for file in _answer_files(source)]
    with _opened(cache_dir) as store:
        done = store.import_from(*files)
    say(f"Added {_count(done['added'], 'answer')} to {store.folder}, which had {done['present']:,} already.")
    if done["conflict"]:
        say(f"Kept the cache's own, different answer to {_count(done['conflict'], 'request')}.")
    if done["failure"]:
        say(f"Skipped {_count(done['failure'], 'failure')}, since a failure is never stored as an answer.")


@contextmanager
def _opened(folder: Path | None) -> Iterator["AnswerStore"]:
    from fastsim_cache import AnswerStore, CacheError

    try:
        with AnswerStore(folder) as store:
            yield store
    except CacheError as error:
        raise InputError(str(error)) from None


def _answer_files(source: Path) -> list[Path]:
    files = sorted(source.glob("answers/*.jsonl")) if source.is_dir() else [source]
    if not files:
        raise InputError(f"{source}: has no answers/*.jsonl. Name an exported file, or a result made with a model.")
    return files


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
