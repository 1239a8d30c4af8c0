"""Sweeps on a real Dask cluster of local processes."""

import contextlib
import os
import signal
import socket
import sys
import time

import pytest

import fastsim
from fastsim.execution.cluster import connect
from tests.fakes.model_server import ModelServer

distributed = pytest.importorskip("distributed")


@contextlib.contextmanager
def local_cluster(workers):
    fastsim.run()  # so that the workers find the kernel compiled
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=workers, scheduler_kwargs={"allowed_failures": 1}, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as client:
        yield client


def _die(*_):
    os._exit(1)


def _fail(*_):
    raise ImportError("no fastsim here")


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
    monkeypatch.setattr("fastsim.execution.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as own, pytest.raises(fastsim.StoppedError, match="No Dask scheduler answers"):
        own.bind(("127.0.0.1", 0))
        fastsim.sweep({"seeds": [1]}, dask=f"tcp://127.0.0.1:{own.getsockname()[1]}")


@pytest.fixture
def by_value():
    """Workers cannot import this module."""
    import cloudpickle

    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    yield
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])


@pytest.mark.parametrize(("task", "cause"), [(_die, "killed several Dask workers"), (_fail, "no fastsim here")])
def test_a_task_that_keeps_failing_stops_the_sweep(client, by_value, task, cause, monkeypatch):
    monkeypatch.setattr("fastsim.execution.cluster.work", lambda *arguments: task(*arguments))
    with pytest.raises(fastsim.StoppedError, match=cause):
        fastsim.sweep({"seeds": [1]}, dask=client.scheduler.address)


def test_one_thread_does_the_work_and_losing_it_or_the_scheduler_stops_the_sweep(tmp_path, monkeypatch):
    design, expected = {"seeds": {"count": 600}}, fastsim.sweep({"seeds": {"count": 600}}).runs
    with local_cluster(1) as client:
        options = {"dask": client.scheduler.address, "chunk_size": 500}
        with monkeypatch.context() as here:
            here.setattr("fastsim.execution.workers.Batch", None)
            assert fastsim.sweep(design, **options).runs.equals(expected)
        cluster = client.cluster

        def lose_the_worker(what, done, total):
            if done:
                cluster.scale(0)
                while client.nthreads():
                    time.sleep(0.02)

        with monkeypatch.context() as here, pytest.raises(fastsim.StoppedError, match="no worker"):
            here.setattr("fastsim.execution.cluster.WORKER_SECONDS", 1)
            fastsim.sweep(design, **options, progress=lose_the_worker)
        cluster.scale(1)
        client.wait_for_workers(1)
        monkeypatch.setattr("fastsim.execution.cluster.CONNECT_SECONDS", 4)
        lose = lambda _, done, total: done and cluster.sync(cluster.scheduler.close)  # noqa: E731
        with pytest.raises(fastsim.StoppedError, match="scheduler was lost"):
            fastsim.sweep(design, out=tmp_path, **options, progress=lose)
    assert fastsim.sweep(design, out=tmp_path).runs.equals(expected)


def test_a_result_whose_worker_leaves_before_it_is_fetched_is_not_waited_for_for_ever(monkeypatch):
    monkeypatch.setattr("fastsim.execution.cluster.WORKER_SECONDS", 1)
    with local_cluster(1) as client:
        wait = distributed.wait

        def and_lose_the_worker(*arguments):
            finished = wait(*arguments)
            client.cluster.scale(0)
            while client.nthreads():
                time.sleep(0.02)
            return finished

        monkeypatch.setattr(distributed, "wait", and_lose_the_worker)
        with pytest.raises(fastsim.StoppedError, match="no worker"):
            fastsim.sweep({"seeds": [1]}, dask=client.scheduler.address)


@pytest.fixture
def empty_cluster():
    fastsim.run()
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=0, processes=False, protocol="tcp://", **options) as cluster:
        yield cluster


def test_an_adaptive_cluster_with_no_worker_starts_one(empty_cluster, monkeypatch):
    monkeypatch.setattr("fastsim.execution.cluster.WORKER_SECONDS", 60)
    empty_cluster.adapt(minimum=0, maximum=2, interval="100ms")
    design = {"seeds": {"count": 600}}
    assert fastsim.sweep(design, dask=empty_cluster.scheduler_address).runs.equals(fastsim.sweep(design).runs)


def test_workers_that_join_late_are_all_used_though_no_task_is_slow(empty_cluster, monkeypatch):
    monkeypatch.setattr("fastsim.execution.cluster._EXPECTED_THREADS", 0)
    monkeypatch.setattr("fastsim.execution.cluster._RECOUNT_SECONDS", 0.2)
    monkeypatch.setattr("fastsim.execution.cluster.work", lambda job: distributed.get_worker().address)
    empty_cluster.scale(1)
    empty_cluster.wait_for_workers(1)
    with connect(empty_cluster.scheduler_address) as workers:
        used = set()
        for address in workers.each_result(None, [()] * 2000):
            if not used:
                empty_cluster.scale(4)
            used.add(address)
            if len(used) == workers.count == 4:
                break
    assert len(used) == workers.count == 4
