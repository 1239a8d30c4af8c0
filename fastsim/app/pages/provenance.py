"""The label over a result: its settings, its sources, and its downloads."""

from collections.abc import Callable
from functools import partial

from nicegui import ui

from fastsim.app import downloads
from fastsim.app.pages.widgets import box, button, text
from fastsim.app.pages.work import Work
from fastsim.app.showing import Shown
from fastsim.counsel.calling import Progress
from fastsim.counsel.voices import CAVEAT

Maker = Callable[[Shown, Progress], bytes]
_DOWNLOADS: dict[str, tuple[str, Maker]] = {
    "Results": ("fastsim-results.zip", downloads.results_archive),
    "Report": ("report.html", downloads.report_page),
    "Sweep file": ("sweep.toml", downloads.sweep_file),
}


def draw(shown: Shown) -> None:
    with box("provenance", role="group", aria_label="Settings of these results"):
        if shown.origin:
            text(f"{shown.origin}.", "note")
        with box("phrases"):
            for phrase in shown.settings():
                text(phrase, "phrase")
        text(" ".join([*shown.result.sources, CAVEAT]), "note")
        for warning in shown.warnings():
            text(warning, "warning")


def offer_downloads(shown: Callable[[], Shown | None], work: Work) -> ui.element:
    async def download(name: str, make: Maker) -> None:
        if (now := shown()) and (made := await work.do(f"Making {name}", partial(make, now))):
            ui.download.content(made, name)

    with box("line downloads", role="group", aria_label="Download") as group:
        for words, (name, make) in _DOWNLOADS.items():
            save = button(words, lambda name=name, make=make: download(name, make))  # type: ignore[misc]
            save.props("dense flat icon=download").props["aria-label"] = f"Download the {words.lower()}"
    return group
