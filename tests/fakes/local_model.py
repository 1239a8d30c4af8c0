"""A real small model behind llama.cpp, for tests that are run on request. docs/backends.md has the recipe."""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress

import httpx
import pytest

from fastsim_backends import BackendSettings

SLOTS = 2


@contextmanager
def local_model(*, name="smollm2", max_output_tokens=400):
    """Start llama-server and yield the BackendSettings that reach it. Skips the test if it is not set up."""
    program, weights = os.environ.get("FASTSIM_TEST_LLAMA_SERVER"), os.environ.get("FASTSIM_TEST_GGUF")
    if not (program and weights):
        pytest.skip("set FASTSIM_TEST_LLAMA_SERVER and FASTSIM_TEST_GGUF to test with a real model")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    command = [program, "-m", weights, "--alias", name, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--ctx-size", str(2048 * SLOTS), "--parallel", str(SLOTS)]
    command += ["--threads", "1"]  # its threads spin while they wait for each other, which is slow on a busy machine
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            _wait_until_ready(server, url, log)
            yield BackendSettings(
                spec=f"openai:{name}",
                base_url=f"{url}/v1",
                revision=name,  # keeps the changing port out of the model's identity
                max_output_tokens=max_output_tokens,
                concurrency=SLOTS,
                timeout=600,
            )
        finally:
            server.kill()


def _wait_until_ready(server, url, log):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if httpx.get(f"{url}/health", trust_env=False).is_success:
                return
        time.sleep(0.2)
    log.seek(0)
    pytest.fail(f"llama-server did not start:\n{log.read().decode('utf-8', 'replace')[-2000:]}")
