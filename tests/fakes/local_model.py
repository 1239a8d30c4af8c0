"""A real small model behind llama.cpp. docs/backends.md has the recipe."""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress

import httpx
import pytest

from fastsim_backends import BackendSettings

SERVERS = {"llama.cpp": "FASTSIM_TEST_LLAMA_SERVER", "llama-cpp-python": "FASTSIM_TEST_LLAMA_PYTHON"}
"""The variables that name llama-server, and a Python that has llama-cpp-python."""


@contextmanager
def local_model(server="llama.cpp", *, name="smollm2", max_output_tokens=400):
    """Start a server and yield the BackendSettings that reach it. Skips the test if it is not set up."""
    program, weights = os.environ.get(SERVERS[server]), os.environ.get("FASTSIM_TEST_GGUF")
    if not (program and weights):
        pytest.skip(f"set {SERVERS[server]} and FASTSIM_TEST_GGUF to test with a real model")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    # One thread, since threads spin while they wait for each other, which is slow on a busy machine.
    if server == "llama.cpp":
        options = f"--alias {name} --ctx-size 2048 --threads 1"
    else:
        options = f"--model_alias {name} --n_ctx 2048 --n_threads 1 --n_threads_batch 1 --logits_all false"
    command = [program, *(["-m", "llama_cpp.server"] * (server != "llama.cpp")), "--model", weights]
    command += [*options.split(), "--host", "127.0.0.1", "--port", str(port)]
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            _wait_until_ready(process, url, log)
            yield BackendSettings(
                spec=f"openai:{name}",
                base_url=f"{url}/v1",
                revision=name,  # keeps the changing port out of the model's identity
                max_output_tokens=max_output_tokens,
                concurrency=1,  # llama-server has hung on two requests at once
                timeout=300,
            )
        finally:
            process.kill()


def _wait_until_ready(server, url, log):
    deadline = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            answered = httpx.get(f"{url}/health", trust_env=False)
            if answered.status_code != 503:  # llama-cpp-python has no such path, but listens only once it is ready
                return
        time.sleep(0.2)
    log.seek(0)
    pytest.fail(f"the server did not start:\n{log.read().decode('utf-8', 'replace')[-2000:]}")
