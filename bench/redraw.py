"""How long the page takes to redraw 7 × 500 classrooms on the surrogate after a slider moves.

From the repository's root: python -m bench.redraw

The clock runs in Chromium, from a key press on the threshold slider to the frame after the new figure is decoded.
Every press gives a threshold that has not been run before. Server and browser share this machine.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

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
        served(["app"], Path(folder)) as server,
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--moves", type=int, default=20, choices=range(1, 51), metavar="1..50")
    seconds = measure(parser.parse_args().moves)
    figures = {
        "median_seconds": statistics.median(seconds),
        "least_seconds": min(seconds),
        "most_seconds": max(seconds),
    }
    print(json.dumps({"moves": len(seconds)} | {name: round(value, 3) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
