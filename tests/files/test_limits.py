"""Inputs far past the stated limits are refused by the real commands, within 2 GB of memory."""

import json
import os
import subprocess
import sys

import pytest

from tests.fakes.commands import ROOT
from tests.fakes.model_protocols import Reply
from tests.fakes.model_server import ModelServer

PROGRAM = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
from tests.fakes.commands import command
for line in sys.stdin:
    print(json.dumps(command(*json.loads(line))), flush=True)
"""
HEADER = '{"format": "fastsim-answers", "version": 1}\n'
AXES = ("threshold", "chat.floor", "chat.probability", "quarrel.probability", "trouble.probability")
HUGE_GRID = "seeds = [1]\n[grid]\n" + "".join(f"{name} = {[n / 9999 for n in range(1000)]}\n" for name in AXES)
SWEEP = ["sweep", "FILE", "--dry-run"]
RESCORE = ["rescore", "FILE", "--evaluator", "mock", "--out", "out"]
IMPORT = ["cache", "import", "FILE"]
PROMPTS = ["run", "--backend", "mock", "--prompts", "FILE"]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    (folder / "roster.toml").write_text('seeds = [1]\nroster = "FILE"')
    (folder / "ties.toml").write_text(f'seeds = [1]\nroster = "{ROOT}/examples/roster/roster.csv"\nties = "FILE"')
    return folder


@pytest.fixture(scope="module")
def capped(folder):
    environment = {
        "FASTSIM_RETRY_SCALE": "0",
        "PYTHONPATH": os.pathsep.join(str(ROOT / folder) for folder in ("", "backends", "cache")),
        "FASTSIM_CACHE_DIR": str(folder / "cache"),
        "POLARS_MAX_THREADS": "2",
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], cwd=folder, env=environment, **pipes) as process:

        def capped(arguments):
            print(json.dumps(arguments), file=process.stdin, flush=True)
            status, out, err = json.loads(process.stdout.readline())
            return status, out + err

        yield capped
        process.kill()


@pytest.mark.parametrize(
    "arguments",
    [
        SWEEP,
        PROMPTS,
        RESCORE,
        IMPORT,
        ["run", "--backend", "table:FILE"],
        ["run", "--backend", "recorded:FILE"],
        ["sweep", "roster.toml", "--dry-run"],
        ["sweep", "ties.toml", "--dry-run"],
    ],
    ids=" ".join,
)
def test_a_file_of_a_gigabyte(capped, folder, arguments):
    with (folder / "FILE").open("wb") as file:
        file.truncate(10**9)
    status, said = capped(arguments)
    assert status == 2 and "the limit of" in said


@pytest.mark.parametrize(
    ("arguments", "text", "cause"),
    [
        pytest.param(SWEEP, lambda: HUGE_GRID, "1,000,000,000,000,000 points", id="grid"),
        pytest.param(SWEEP, lambda: "seeds = {count = 100_000_000_000}", "runs, and the limit", id="runs"),
        pytest.param(SWEEP, lambda: "seeds = " + "[" * 900_000, "nested deeper", id="nested lists"),
        pytest.param(SWEEP, lambda: "a." * 400_000 + "a = 1", "nested deeper", id="nested keys"),
        pytest.param(PROMPTS, lambda: "styles = " + "{a=" * 300_000, "nested deeper", id="nested tables"),
        pytest.param(RESCORE, lambda: '{"a":' * 300_000, "nested too deeply", id="nested exchange"),
        pytest.param(RESCORE, lambda: '{"a":[' + "{}," * 20_000_000, "limit of 5,000,000", id="wide exchange"),
        pytest.param(RESCORE, lambda: "message,reply\n" + "a,b\n" * 2_000_000, "1,000,000 lines", id="long table"),
        pytest.param(IMPORT, lambda: "[" * 10**6, "not the header", id="nested header"),
        pytest.param(IMPORT, lambda: HEADER + "[" * 10**6, "line 2", id="nested answer"),
    ],
)
def test_too_much_or_too_deep(capped, folder, arguments, text, cause):
    (folder / "FILE").write_text(text())
    status, said = capped(arguments)
    assert status == 2 and cause in said


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("endless", "over 8 MiB"), (Reply(200, b"[" * 10**5), "does not follow")],
    ids=["endless", "nested"],
)
def test_an_endless_or_deeply_nested_reply(capped, folder, fault, cause):
    (folder / "FILE").write_text("message,reply\nHello,Hi")
    with ModelServer(fault_for=lambda _: fault) as server:
        evaluator = f'{{spec="openai:m", base_url="{server.base_url()}"}}'
        status, said = capped(["rescore", "FILE", "--evaluator", evaluator, "--out", "out"])
    assert status == 1 and cause in said
