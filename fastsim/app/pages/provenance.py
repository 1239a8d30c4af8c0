"""The label over a result: its settings, its sources, and its downloads."""

from collections.abc import Callable
from functools import partial

from nicegui import ui

from fastsim.analysis.notes import notes_on
from fastsim.answers.sources import CAVEAT
from fastsim.app import downloads
from fastsim.app.pages.background_task import Work
from fastsim.app.pages.widgets import button
from fastsim.app.view_model import Shown
from fastsim.web.widgets import box, text

_DOWNLOADS = {"Results": downloads.results_archive, "Report": downloads.report_page, "Sweep file": downloads.sweep_file}


def draw(shown: Shown) -> None:
    with box("provenance", role="group", aria_label="Settings of these results"):
        if shown.origin:
            text(f"{shown.origin}.", "note")
        with box("phrases"):
            for phrase in shown.settings():
                text(phrase, "phrase")
        text(" ".join([*shown.result.sources, CAVEAT, *notes_on(shown.design)]), "note")
        for warning in shown.warnings():
            text(warning, "warning")


def offer_downloads(shown: Callable[[], Shown | None], work: Work) -> ui.element:
    async def download(words: str) -> None:
        if (now := shown()) and (
            made := await work.do(f"Making the {words.lower()}", lambda _: _DOWNLOADS[words](now))
        ):
            ui.download.content(made.content, made.name)

    with box("line downloads", role="group", aria_label="Download") as group:
        for words in _DOWNLOADS:
            save = button(words, partial(download, words))
            save.props("dense flat icon=download").props["aria-label"] = f"Download the {words.lower()}"
    return group
