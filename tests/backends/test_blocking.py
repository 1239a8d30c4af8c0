import asyncio
import os
import signal
import subprocess
import sys

import pytest

from fastsim_backends import Halt
from tests.backends.asking import ask


def test_calls_work_twice_inside_a_running_loop_and_errors_come_through(server, provider):
    async def notebook_cell():
        assert ask(server.settings(provider)) == ask(server.settings(provider))
        server.faults.append("bad_key")
        with pytest.raises(Halt):
            ask(server.settings(provider))

    asyncio.run(notebook_cell())
    assert server.count == 3


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("runner", ["asyncio.run", "asyncio.new_event_loop().run_until_complete"])
def test_ctrl_c_inside_a_running_loop_cleans_up_and_is_passed_on(runner):
    program = f"""
import asyncio, signal
from fastsim_backends import run_blocking
signal.signal(signal.SIGINT, signal.default_int_handler)

async def work():
    try:
        print("started", flush=True)
        await asyncio.Event().wait()
    finally:
        await asyncio.to_thread(int)  # cleaning up needs the loop
        print("cleaned")

async def cell():
    run_blocking(work())

try:
    {runner}(cell())
except KeyboardInterrupt:
    print("interrupted")
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.communicate()[0].split() == [b"cleaned", b"interrupted"]
        finally:
            process.kill()
