"""A real Chromium and a real server process, for tests of pages.

with chromium() as browser, served(["practice"], folder) as server, visit(browser, server.url, PHONE) as page:
    ...
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

PHONE = {"width": 375, "height": 740}
DESKTOP = {"width": 1280, "height": 800}
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")  # the first is the quickest
PATIENCE_SECONDS = 300  # a server's first run may compile the kernel
FASTSIM = [sys.executable, "-m", "fastsim"]


@contextmanager
def chromium():
    """Skips the test where there is no browser, except in CI, where that is a failure."""
    from playwright.sync_api import expect, sync_playwright

    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium on PATH")
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def visit(browser, url, viewport=DESKTOP):
    """A page in a fresh profile. On leaving, it must have had no script error and asked no other server."""
    context = browser.new_context(viewport=viewport, reduced_motion="reduce")
    context.set_default_timeout(PATIENCE_SECONDS * 1000)
    faults = []
    page = context.new_page()
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda request: request.url.startswith((url, "data:", "blob:")) or faults.append(request.url))
    try:
        page.goto(url)
        yield page
        assert faults == []
    finally:
        context.close()


@dataclass
class Served:
    """`folder` is the server's working, home, cache and temporary folder, and holds its log."""

    port: int
    folder: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/"

    @property
    def log(self):
        return (self.folder / "server.log").read_text(encoding="utf-8")


@contextmanager
def served(arguments, folder, environment=None):
    """Runs `fastsim ARGUMENTS` on a free port. On leaving, it must have logged no traceback."""
    positions = ("HOME", "USERPROFILE", "XDG_CACHE_HOME", "LOCALAPPDATA", "TMPDIR", "TEMP")
    # NiceGUI behaves differently when it sees pytest's variables.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    variables = inherited | dict.fromkeys(positions, str(folder)) | {"PYTHONUTF8": "1"} | (environment or {})
    command = [*FASTSIM, *arguments, "--port", "0", "--no-browser"]
    server = Served(0, folder)
    with (folder / "server.log").open("wb") as log:
        process = subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := re.search(r"is at http://127\.0\.0\.1:(\d+)/", server.log)):
            assert process.poll() is None and time.monotonic() < deadline, server.log
            time.sleep(0.05)
        server.port = int(found[1])
        yield server
        assert "Traceback" not in server.log, server.log
    finally:
        process.send_signal(signal.SIGTERM)
        try:
            process.wait(15)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
