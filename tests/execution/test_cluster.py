"""Sweeps on a real Dask cluster of local processes."""

import os
import signal
import socket

import pytest

import fastsim
from tests.fakes.model_server import ModelServer

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    fastsim.run()  # so that the workers find the kernel compiled
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": 50,
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def test_killing_a_worker_changes_no_row(client, tmp_path):
    design, alive = {"seeds": {"count": 10_000}}, list(client.run(os.getpid).values())

    def kill_one(what, done, total):
        if done > total / 5 and len(alive) == 2:
            os.kill(alive.pop(), getattr(signal, "SIGKILL", signal.SIGTERM))

    result = fastsim.sweep(design, out=tmp_path, dask=client.scheduler.address, chunk_size=2000, progress=kill_one)
    assert len(alive) == 1
    assert result.runs.equals(fastsim.sweep(design).runs)


def test_every_answer_is_fetched_before_a_worker_starts(client, tmp_path):
    design = {"seeds": {"count": 300}, "conditions": ["none", "inciting"], "samples": 1, "record": ["consultations"]}
    with ModelServer() as server:
        design["backend"], calls = {"spec": "openai:m", "base_url": server.base_url()}, set()
        watch = lambda what, done, total: what == "runs" and calls.add(server.count)  # noqa: E731
        result = fastsim.sweep(design, out=tmp_path, dask=client.scheduler.address, progress=watch)
        assert calls == {2 * (1 + 20 + 101)}
        assert result.consultations.equals(fastsim.sweep(design).consultations)


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr("fastsim.execution.workers.CONNECT_SECONDS", 0.2)
    with socket.socket() as own, pytest.raises(fastsim.StoppedError, match="No Dask scheduler answers"):
        own.bind(("127.0.0.1", 0))
        fastsim.sweep({"seeds": [1]}, dask=f"tcp://127.0.0.1:{own.getsockname()[1]}")
