"""The one page: controls on the left, and views of what was run on the right. Each browser tab has its own."""

from functools import partial
from pathlib import Path
from typing import Any, Literal

from nicegui import Client, app, ui

from fastsim.answers.sources import CAVEAT
from fastsim.app import downloads
from fastsim.app.pages import differences
from fastsim.app.pages.background_task import Work
from fastsim.app.pages.controls import Controls, any_slider
from fastsim.app.pages.differences import Comparison, compare
from fastsim.app.pages.one_classroom import VIEWS, Position
from fastsim.app.pages.widgets import button, choice, entry
from fastsim.app.settings import Launch, Settings, read_number
from fastsim.app.shown import Shown, look_closer, open_folder, paid_calls, simulate
from fastsim.errors import InputError
from fastsim.options import Progress
from fastsim.results.findings import notes_on
from fastsim.web.widgets import box, heading, text

_KINDS: dict[str, str] = dict.fromkeys(VIEWS, "one") | {"Many classrooms": "many", "Open a folder": "folder"}
_DOWNLOADS = {"Results": downloads.results_archive, "Report": downloads.report_page, "Sweep file": downloads.sweep_file}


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
        self.launch, self.position = launch, Position()
        self.kept = app.storage.tab
        """The settings and each kind's result, which outlast a reload. All are frozen, so copied tabs share them."""
        self._sliding = self._slid = False
        with box("controls", "aside", aria_label="Settings"):
            heading("fastsim classroom", "h1")
            with box("run"):
                self._run = button("Run one classroom", self._run_visible, main=True)
            self.controls = Controls(
                self.kept.get("settings") or Settings.first(launch), self._settings_changed, self._slide
            )
        with box("views", "section", aria_label="Results"):
            with ui.tabs().props("dense no-caps align=left") as self.tabs:
                for name in _KINDS:
                    ui.tab(name)
            self.tabs.value = "Many classrooms" if "many" in self.kept.get("task", ()) else "Overview"
            self.work = Work(self.kept)
            self._tools = box("stack")
            with box("line above"):
                self._stale = text("", "warning")
                with box("line downloads", role="group", aria_label="Download") as self._downloads:
                    for words in _DOWNLOADS:
                        save = button(words, partial(self._download, words))
                        save.props("dense flat icon=download").props["aria-label"] = f"Download the {words.lower()}"
            self._label, self._view = box(), box("stack view")
        self.tabs.on_value_change(self._open_tab)
        self._open_tab()

    async def resume(self) -> None:
        await self.work.resume(self._keep)

    @property
    def _kind(self) -> str:
        return _KINDS[str(self.tabs.value)]

    def _shown(self) -> Shown | None:
        held: Shown | Comparison | None = self.kept.get(self._kind)
        return held.shown if isinstance(held, Comparison) else held

    def _open_tab(self) -> None:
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
        with self._label.clear():
            if shown:
                _provenance(shown)
        with self._view.clear():
            if isinstance(held, Comparison):
                self._draw_comparison(held)
            elif shown:
                self.position.fit(shown.design)
                VIEWS[str(self.tabs.value)](shown.result, self.position)
            elif self._kind != "folder":
                _welcome(self._run.text)
        self._mark_stale()

    def _keep(self, kind: str, made: Shown | Comparison | None) -> None:
        if made is not None:
            self.kept[kind] = made
            if kind == self._kind:
                self._draw()

    def _settings_changed(self) -> None:
        self.kept["settings"] = self.controls.settings
        self._mark_stale()

    def _mark_stale(self) -> None:
        shown, stale = self._shown(), False
        if shown and not shown.origin:
            try:
                settings = self.controls.settings
                stale = (getattr(settings, self._kind)(), settings.rules) != (shown.sweep, shown.design.rules)
            except InputError:
                stale = True
        self._stale.text = "The controls have changed. These results keep the settings below." * stale

    async def _download(self, words: str) -> None:
        shown, make = self._shown(), _DOWNLOADS[words]
        if shown and (made := await self.work.do(f"Making the {words.lower()}", lambda _: make(shown))):
            ui.download.content(made.content, made.name)

    async def _run_visible(self) -> None:
        if self._kind == "folder":
            self.tabs.value = "Overview"
        # On a narrow screen the views lie below all the controls.
        self._view.client.run_javascript('innerWidth <= 820 && document.querySelector(".views").scrollIntoView()')
        await self._simulate("many" if self._kind == "many" else "one")

    async def _simulate(self, kind: Literal["one", "many"]) -> None:
        settings = self.controls.settings

        def plan(_: Progress) -> tuple[dict[str, Any], list[str]]:
            sweep = settings.one() if kind == "one" else settings.many()
            return sweep, paid_calls(sweep, self.launch, settings.rules)

        if not (planned := await self.work.do("Checking the settings", plan)):
            return
        sweep, costs = planned
        if costs and not await self.work.agree_to(costs):
            return

        def run(progress: Progress) -> Shown | Comparison:
            shown = simulate(sweep, self.launch, progress, settings.rules)
            return shown if kind == "one" else compare(shown)

        self._keep(kind, await self.work.do("Simulating", run, kind=kind))

    def _tools_for_many(self) -> None:
        settings = self.controls.settings
        with box("many"):
            for label, name in (("Classrooms", "classrooms"), ("First seed", "first_seed")):
                self.controls.link(entry(label, getattr(settings, name)), name)
            of_rules = (name for rule in settings.rules for name in rule.defaults)
            any_slider("First slider", "threshold", self.controls, self._slide)
            any_slider("Second slider", next(of_rules, "evaluator_scale"), self.controls, self._slide)

    async def _slide(self) -> None:
        """Moves that come during a redraw are merged into one more. A slider never calls a model."""
        self._slid = self._kind == "many"
        if self._sliding:
            return
        self._sliding = True
        try:
            while self._slid:
                await self.work.until_free()
                self._slid = False
                if self.controls.settings.reads_text:
                    self.work.tell("A slider never calls a model. Press “Run many classrooms” to use its new value.")
                else:
                    await self._simulate("many")
        finally:
            self._sliding = False

    def _tools_for_folders(self) -> None:
        async def choose(typed: str) -> None:
            self._keep("folder", await self.work.do("Opening", lambda _: compare(open_folder(typed, self.launch))))

        with box("line"):
            folder = entry("Result folder", "")
            folder.on("keydown.enter", lambda: choose(folder.value), args=[])
            button("Open", lambda: choose(folder.value), main=True)
        text("Folders under the one in which fastsim app was started can be opened.", "note")
        with box("line", role="group", aria_label="Result folders"):
            for name in self.launch.result_folders():
                button(name, partial(choose, name)).props("dense icon=folder")

    def _draw_comparison(self, comparison: Comparison) -> None:
        kind, shown = self._kind, comparison.shown

        async def pick(cell: int) -> None:
            picked = await self.work.do("Drawing", lambda _: compare(shown, cell))
            self._keep(kind, picked or self.kept[kind])
            self._focus(".cells [role=combobox]")

        async def widen() -> None:
            widened = await self.work.do("Simulating with other answers", lambda _: differences.widen(comparison))
            self._keep(kind, widened)
            self._focus("[aria-label='Paired differences']")

        async def look() -> None:
            typed, cell = seed.value, comparison.cells[comparison.cell]
            if one := await self.work.do("Simulating", lambda _: look_closer(shown, read_number(typed, "seed"), cell)):
                self.kept["one"], self.tabs.value = one, "Overview"
                self._view.client.run_javascript("scrollTo(0, 0)")
                self._focus("[role=tab]")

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


def _welcome(run: str) -> None:
    with box("welcome"):
        heading("What does a chatbot's counseling style do to a class?")
        text(
            "Simulated students chat, quarrel and grow stressed, and some of them turn to a chatbot. The same class "
            "lives through the same days under each style of chatbot, and with none."
        )
        text(f"Choose the settings, and press “{run}”. The surrogate backend needs no key and no network.")
        text("The first run after installing compiles the simulator, which can take a minute.", "note")


def _provenance(shown: Shown) -> None:
    with box("provenance", role="group", aria_label="Settings of these results"):
        if shown.origin:
            text(f"{shown.origin}.", "note")
        with box("phrases"):
            for phrase in shown.settings():
                text(phrase, "phrase")
        text(" ".join([*shown.result.sources, CAVEAT, *notes_on(shown.design)]), "note")
        for notice in shown.notices:
            text(notice, "note")
        for warning in shown.warnings:
            text(warning, "warning")
