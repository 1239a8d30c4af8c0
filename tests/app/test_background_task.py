import pytest

import fastsim
from fastsim.app.pages import background_task
from fastsim.app.pages.background_task import Cancelled, Task
from tests.fakes.browser import PATIENCE_SECONDS
from tests.fakes.model_server import KEY, ModelServer


def started(server, is_seen=lambda: True):
    backend = {"spec": "openai:m", "base_url": server.base_url()}
    return Task("Simulating", lambda task: fastsim.run(backend=backend, concurrency=1, progress=task), is_seen)


def test_cancelled_work_begins_no_new_exchange():
    with ModelServer(hold=lambda _: True) as server:
        task = started(server)
        server.fault_for, server.hold = lambda _: task.cancel() if server.count >= 8 else None, None
        assert isinstance(task.outcome.result(PATIENCE_SECONDS), Cancelled)
        assert 8 <= server.count <= 8 + 4 * 2  # four exchanges were under way, each a reply and its evaluation


@pytest.mark.parametrize("closed", [False, True], ids=["cancel", "closed_page"])
def test_a_fault_is_known_at_its_first_attempt_and_a_stop_ends_its_retries(monkeypatch, closed):
    monkeypatch.setenv("FASTSIM_RETRY_SCALE", "10000")  # a retry that is waited for never comes
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setattr(background_task, "UNSEEN_SECONDS", 0)
    with ModelServer(fault_for=lambda _: "server_error") as server:
        task = started(server)
        task.followers = [lambda: not task.faults if closed else not (task.faults and task.cancel())]
        assert isinstance(task.outcome.result(PATIENCE_SECONDS), Cancelled)
        (fault,) = task.faults
        assert "500" in fault and "(attempt 1)" in fault and KEY not in fault
        assert server.count == 1 and ("page was closed" in task.stopped) == closed


def test_no_call_is_sent_while_no_page_shows_the_work():
    counts = []

    def is_seen():
        """Away for forty looks, after the first call."""
        if server.count and len(counts) < 40:
            counts.append(server.count)
            server.hold = None if len(counts) > 1 else server.hold
            return False
        return True

    with ModelServer(hold=lambda _: True) as server:
        backend = {"spec": "openai:m", "base_url": server.base_url()}
        options = {"days": 2, "parameters": {"threshold": 0}, "conditions": ["solution"], "concurrency": 1}
        task = Task("Simulating", lambda task: fastsim.run(backend=backend, progress=task, **options), is_seen)
        assert task.outcome.result(PATIENCE_SECONDS).runs["valid"].all()
        assert counts == [1] * 40 and server.count > 1
