"""The one page: controls on the left, and views of what was run on the right. Each browser tab has its own."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from nicegui import Client, app, ui

from fastsim.app import downloads
from fastsim.app.pages import differences
from fastsim.app.pages.background_task import Task, Work
from fastsim.app.pages.controls import Controls
from fastsim.app.pages.cost_dialog import agreed
from fastsim.app.pages.differences import Comparison, compare, with_intervals, with_quick_intervals
from fastsim.app.pages.one_classroom import VIEWS, Position
from fastsim.app.pages.widgets import button, choice, entry
from fastsim.app.settings import Kind, Launch, Settings, read_number
from fastsim.app.shown import Shown, look_closer, open_folder
from fastsim.app.simulation import Offer, Simulation
from fastsim.findings.formatting import listed
from fastsim.web.widgets import box, heading, text

Made = Shown | Comparison | Offer
_KINDS: dict[str, str] = dict.fromkeys(VIEWS, "one") | {"Many classrooms": "many", "Open a folder": "folder"}
_DOWNLOADS = {"Results": downloads.results_archive, "Report": downloads.report_page, "Sweep file": downloads.sweep_file}
_LOOK_AT_FILES_SECONDS = 1


def add_pages(launch: Launch) -> None:
    style = Path(__file__).with_name("classroom.css").read_text(encoding="utf-8")

    @ui.page("/")
    async def page(client: Client) -> None:
        ui.add_head_html(f"<style>{style}</style>")
        ui.colors(primary="#0b5cad")
        frame = box("classroom")
        await client.connected()
        if not client.is_deleted:
            with frame:
                await Page(launch).resume()


class Page:
    def __init__(self, launch: Launch) -> None:
        self.launch, self.kept = launch, app.storage.tab
        """The settings, each kind's result and the reader's place outlast a reload. Copied tabs share results."""
        self.position = self.kept["position"] = replace(self.kept.get("position") or Position())
        self._sliding = self._slid = False
        with box("controls", "aside", aria_label="Settings"):
            heading("fastsim classroom", "h1")
            with box("run"):
                self._run = button("Run one classroom", self._run_visible, main=True)
            settings = self.kept.get("settings") or Settings.first(launch)
            self.controls = Controls(settings, self._settings_changed, self._slide)
        with box("views", "section", aria_label="Results"):
            with ui.tabs().props("dense no-caps align=left") as self.tabs:
                for name in _KINDS:
                    ui.tab(name)
            self.tabs.value = self.kept.get("view", "Overview")
            self.work = Work(self.kept, self._answer)
            self._dialog = ui.dialog().props('aria-label="Model calls"')
            ui.timer(_LOOK_AT_FILES_SECONDS, self._mark_edited)
            self._tools = box("stack")
            with box("line above"):
                with box("stale", role="status"):
                    self._stale, self._edited = text("", "warning"), text("", "warning")
                with box("line downloads", role="group", aria_label="Download") as self._downloads:
                    for words in _DOWNLOADS:
                        save = button(words, partial(self._download, words))
                        save.props("dense flat icon=download").props["aria-label"] = f"Download the {words.lower()}"
            self._pupils = text("", "note of-downloads")
            self._label, self._view = box(), box("stack view", role="tabpanel")
        self.tabs.on_value_change(self._open_tab)
        self._open_tab()

    async def resume(self) -> None:
        if self._shown() or "task" in self.kept:
            self._show_views()
        await self.work.resume(self._keep)

    def _show_views(self) -> None:
        """On a narrow screen they lie below all the controls."""
        self._view.client.run_javascript('innerWidth <= 820 && document.querySelector(".views").scrollIntoView()')

    def _remember(self, control: Any, key: str) -> None:
        control.on_value_change(lambda event: self.kept.update({key: event.value}))

    @property
    def _kind(self) -> str:
        return _KINDS[str(self.tabs.value)]

    def _shown(self) -> Shown | None:
        held: Shown | Comparison | None = self.kept.get(self._kind)
        return held.shown if isinstance(held, Comparison) else held

    def _open_tab(self) -> None:
        self.kept["view"] = self.tabs.value
        self._view.props["aria-label"] = f"View: {self.tabs.value}"
        self._run.text = "Run many classrooms" if self._kind == "many" else "Run one classroom"
        with self._tools.clear():
            if self._kind == "many":
                self._tools_for_many()
            elif self._kind == "folder":
                self._tools_for_folders()
        self._draw()

    def _draw(self) -> None:
        """Label and view are drawn together, from one result."""
        held, shown = self.kept.get(self._kind), self._shown()
        self._downloads.visible = shown is not None
        self._pupils.text = shown.pupils_in_downloads() if shown else ""
        with self._label.clear():
            if shown:
                _provenance(shown)
        with self._view.clear():
            if isinstance(held, Comparison):
                self._draw_comparison(held)
            elif shown:
                self.position.fit(shown.design)
                VIEWS[str(self.tabs.value)](shown, self.position)
            elif self._kind != "folder":
                _welcome(self._run.text)
        self._mark_stale()

    async def _make(self, doing: str, kind: str, work: Callable[[Task[Made]], Made]) -> None:
        """`kind` says where the result goes. "inside" is one classroom of many, and is opened."""
        await self._keep(kind, await self.work.do(doing, work, kind=kind))

    async def _keep(self, kind: str, made: Made | None) -> None:
        if isinstance(made, Offer):
            await self._offer(made, kind)
        elif made and kind == "inside":
            self.kept["one"], was_open = made, self.tabs.value == "Overview"
            self._draw() if was_open else self.tabs.set_value("Overview")
            self._view.client.run_javascript("scrollTo(0, 0)")
            self._show_views()
            self._focus("[role=tab]")
        elif made:
            self.kept[kind] = made
            if kind == self._kind:
                self._draw()

    def _settings_changed(self) -> None:
        self.kept["settings"] = self.controls.settings
        self._mark_stale()

    def _mark_stale(self) -> None:
        shown, self._stale.text = self._shown(), ""
        if shown and shown.request and not shown.request.is_meant_by(self.controls.settings):
            self._stale.text = "The controls have changed. These results keep the settings below."
        elif shown and not shown.request and self._kind == "one":
            self._stale.text = "The controls do not apply to a folder's results, which keep the settings below."
        self._mark_edited()

    def _mark_edited(self) -> None:
        files = shown.request.edited_files() if (shown := self._shown()) and shown.request else []
        self._edited.text = f"These results are older than the last change to {listed(files)}." if files else ""

    async def _download(self, words: str) -> None:
        shown, make = self._shown(), _DOWNLOADS[words]
        if shown and (made := await self.work.do(f"Making the {words.lower()}", lambda _: make(shown))):
            ui.download.content(made.content, made.name)

    async def _run_visible(self) -> None:
        if self._kind == "folder":
            self.tabs.value = "Overview"
        self._show_views()
        kind: Kind = "many" if self._kind == "many" else "one"
        await self._make("Simulating", kind, partial(_simulate, self.controls.settings, kind, with_quick_intervals))

    async def _answer(self, option: str, value: str) -> None:
        self.controls.change(**{option: value})
        await self._run_visible()

    async def _offer(self, offer: Offer, kind: str) -> None:
        def run(task: Task[Made]) -> Made:
            task.begin_calls(offer.simulation.paid_models)
            session = offer.simulation.session(task)
            task.gauge = partial(offer.progress, session)
            shown, task.gauge = offer.simulation.run(session), None
            return shown if kind == "one" else with_quick_intervals(shown)

        if priced := await agreed(offer, self._dialog, self.controls):
            offer = priced
            await self._make("Simulating", kind, run)

    def _tools_for_many(self) -> None:
        with box("many"):
            self.controls.link(entry("Classrooms"), "classrooms")
            self.controls.link(entry("First seed"), "first_seed")
            of_rules = (name for rule in self.controls.settings.rules for name in rule.defaults)
            for label, name in (("First slider", "threshold"), ("Second slider", next(of_rules, "evaluator_scale"))):
                self._remember(self.controls.any_slider(label, self.kept.get(label, name)), label)

    async def _slide(self) -> None:
        """Moves that come during a redraw are merged into one more. A slider never makes a paid call."""
        self._slid = self._kind == "many"
        if self._sliding:
            return
        self._sliding = True
        try:
            while self._slid:
                await self.work.until_free()
                self._slid = False
                work = partial(_simulate, self.controls.settings, "many", compare)
                if isinstance(made := await self.work.do("Simulating", work, kind="many"), Offer):
                    self.work.tell("A slider never makes a paid call. Press “Run many classrooms” to use its value.")
                else:
                    await self._keep("many", made)
        finally:
            self._sliding = False

    def _tools_for_folders(self) -> None:
        async def choose(typed: str) -> None:
            await self._make("Opening", "folder", lambda _: with_quick_intervals(open_folder(typed, self.launch)))

        with box("line"):
            self._remember(folder := entry("Result folder", self.kept.get("typed folder", "")), "typed folder")
            folder.on("keydown.enter", lambda: choose(folder.value), args=[])
            button("Open", lambda: choose(folder.value), main=True)
        text("Folders under the one in which fastsim app was started can be opened.", "note")
        with box("line", role="group", aria_label="Result folders"):
            for name in self.launch.result_folders():
                button(name, partial(choose, name)).props("dense icon=folder")

    def _draw_comparison(self, comparison: Comparison) -> None:
        kind, shown = self._kind, comparison.shown

        async def pick(cell: int) -> None:
            await self._make("Drawing", kind, lambda _: compare(shown, cell, comparison.intervals))
            if self.kept[kind] is comparison:  # it failed, so the choice goes back
                self._draw()
            self._focus(".cells [role=combobox]")

        async def widen() -> None:
            await self._make("Simulating with other answers", kind, lambda _: with_intervals(shown, comparison.cell))
            self._focus("[aria-label='Paired differences']")

        async def look() -> None:
            typed, cell = seed.value, comparison.cells[comparison.cell]
            await self._make("Simulating", "inside", lambda _: look_closer(shown, read_number(typed, "seed"), cell))

        if len(comparison.cells) > 1:
            cells = choice("Arm and grid point", comparison.cell_names(), comparison.cell).classes("cells")
            cells.on_value_change(lambda event: pick(event.value))
        differences.draw(comparison, widen)
        with box("line"):
            seed = entry("One of these seeds", str(shown.design.seeds.root[0][0]))
            button("Look inside this classroom", look)

    def _focus(self, selector: str) -> None:
        """A redraw removes the control that was in use, and the keyboard's place with it."""
        self._view.client.run_javascript(f'setTimeout(() => document.querySelector("{selector}")?.focus(), 100)')


def _simulate(settings: Settings, kind: Kind, compared: Callable[[Shown], Comparison], task: Task[Made]) -> Made:
    simulation = Simulation.of(settings, kind)
    task.begin_calls(simulation.paid_models)
    made = simulation.run_if_free(task)
    return compared(made) if kind == "many" and isinstance(made, Shown) else made


def _welcome(run: str) -> None:
    with box("welcome"):
        heading("What does a chatbot's counseling style do to a class?")
        text(
            "Simulated students chat, quarrel and grow stressed, and some of them turn to a chatbot. The same class "
            "lives through the same days under each style of chatbot, and with none."
        )
        text(f"Choose the settings, and press “{run}”. The recording needs no key and no network.")
        text("The first run after installing compiles the simulator, which can take a minute.", "note")


def _provenance(shown: Shown) -> None:
    with box("provenance", role="group", aria_label="Settings of these results"):
        for warning in shown.warnings:
            text(warning, "warning").props("role=alert")
        if shown.origin:
            text(f"{shown.origin}.", "note")
        with box("phrases"):
            for phrase in shown.settings():
                text(phrase, "phrase")
        for note in shown.notes():
            text(note, "note")
