import fastsim
from fastsim.app.pages.background_task import _Cancelled, _Task
from fastsim_backends import run_blocking
from tests.fakes.model_server import ModelServer


def test_cancelled_work_begins_no_new_exchange():
    task = _Task()

    def cancel_at_the_ninth_call(_):
        task.cancelled = server.count >= 8

    async def outcome():
        backend = {"spec": "openai:m", "base_url": server.base_url()}
        return await task.start(lambda progress: fastsim.run(backend=backend, concurrency=1, progress=progress))

    with ModelServer(fault_for=cancel_at_the_ninth_call) as server:
        assert isinstance(run_blocking(outcome()), _Cancelled)
        assert 9 <= server.count <= 8 + 4 * 2  # four exchanges were under way, each a reply and its evaluation
