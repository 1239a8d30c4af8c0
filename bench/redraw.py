"""How long the page takes to redraw 7 × 500 classrooms on the surrogate after a slider moves.

The clock runs in Chromium, from a key press on the threshold slider to the frame after the new figure is decoded.
Every press gives a threshold that has not been run before. Server and browser share this machine.
"""

import statistics
import tempfile
from pathlib import Path

from bench.tables import markdown
from tests.fakes.browser import chromium, served, visit

_TIME_NEXT_PRESS = """(label) => {
    window.redrawn = new Promise((resolve) => document.addEventListener("keydown", async (press) => {
        const frame = () => new Promise(requestAnimationFrame);
        const shown = () => [...document.querySelectorAll(".phrase")].some((phrase) => phrase.textContent === label);
        while (!shown()) await frame();
        await document.querySelector("img.figure").decode();
        await frame();
        resolve((performance.now() - press.timeStamp) / 1000);
    }, {once: true, capture: true}));
}"""


def measure(moves: int) -> list[float]:
    with (
        tempfile.TemporaryDirectory() as folder,
        chromium() as browser,
        served(["app", "--backend", "surrogate"], Path(folder)) as server,
        visit(browser, server.url) as page,
    ):
        page.get_by_role("tab", name="Many classrooms").click()
        page.get_by_role("button", name="Run many classrooms").click()
        page.get_by_text("500 classrooms, seeds 1 to 500").wait_for(timeout=300_000)  # the kernel may compile
        page.get_by_role("slider", name="threshold").focus()
        seconds = []
        for move in range(1, moves + 1):
            page.evaluate(_TIME_NEXT_PRESS, f"threshold {(50 - move) / 100:g}")
            page.keyboard.press("ArrowLeft")
            seconds.append(page.evaluate("window.redrawn"))
        return seconds


def table(moves: int = 20) -> str:
    seconds = measure(moves)
    row = ["7 × 500 classrooms redrawn", f"{statistics.median(seconds):.2f}", f"{max(seconds):.2f}"]
    return markdown([f"{moves} moves of a slider", "median seconds", "most seconds"], [row])
