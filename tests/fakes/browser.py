"""A real Chromium and a real server process, for tests of pages.

with chromium() as browser, served(["practice"], folder) as server, visit(browser, server.url, PHONE) as page:
    ...
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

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


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Served:
    """`folder` is the server's working, home, cache and temporary folder, and holds its log."""

    def __init__(self, command, folder, variables):
        self.command, self.folder, self.variables = command, folder, variables
        self.port = self.process = None
        (folder / "server.log").write_bytes(b"")

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/"

    @property
    def log(self):
        return (self.folder / "server.log").read_text(encoding="utf-8")

    def start(self):
        earlier, deadline = len(self.log), time.monotonic() + PATIENCE_SECONDS
        with (self.folder / "server.log").open("ab") as log:
            self.process = subprocess.Popen(self.command, cwd=self.folder, env=self.variables, stdout=log, stderr=log)
        while not (found := re.search(r"is at http://127\.0\.0\.1:(\d+)/", self.log[earlier:])):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log
            time.sleep(0.05)
        self.port = int(found[1])

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(15)
        except subprocess.TimeoutExpired:
            self.kill()


@contextmanager
def served(arguments, folder, environment=None, port=0):
    """Runs `fastsim ARGUMENTS`, by default on any free port. On leaving, it must have logged no traceback."""
    positions = ("HOME", "USERPROFILE", "XDG_CACHE_HOME", "XDG_STATE_HOME", "LOCALAPPDATA", "TMPDIR", "TEMP")
    # NiceGUI behaves differently when it sees pytest's variables.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    variables = inherited | dict.fromkeys(positions, str(folder)) | {"PYTHONUTF8": "1"} | (environment or {})
    server = Served([*FASTSIM, *arguments, "--port", str(port), "--no-browser"], folder, variables)
    try:
        server.start()
        yield server
        assert "Traceback" not in server.log, server.log
    finally:
        server.stop()
