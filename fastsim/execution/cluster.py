"""Working on chunks in a Dask cluster, through Dask's own futures."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from itertools import islice
from typing import Any

from fastsim.errors import InputError, StoppedError, printable
from fastsim.execution.workers import TASKS_FOR_EACH_WORKER, Done, Job, Task, work

CONNECT_SECONDS = 15
WORKER_SECONDS = 600
"""How long a cluster may have no worker: its jobs may still be in a queue."""
_GO_ON = "Every finished run is kept, and the same command goes on from here."


def _itself(job: Job) -> Job:
    return job


class Cluster:
    """As `Threads`, but nothing is simulated in this process."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self.count = self._wait_for_threads()

    def _lost(self) -> StoppedError:
        return StoppedError(f"The connection to the Dask scheduler was lost. {_GO_ON}")

    def _wait_for_threads(self) -> int:
        deadline = time.monotonic() + WORKER_SECONDS
        while True:
            try:
                if self.client.status != "running":
                    raise self._lost()
                if threads := sum(self.client.nthreads(callback_timeout=CONNECT_SECONDS).values()):
                    return int(threads)
            except (OSError, CancelledError):
                raise self._lost() from None
            if time.monotonic() > deadline:
                raise StoppedError(f"The Dask cluster has had no worker for {WORKER_SECONDS} seconds. {_GO_ON}")
            time.sleep(0.2)

    def each_result(self, job: Job, tasks: Sequence[Task]) -> Iterator[Done]:
        from distributed import KilledWorker, wait

        # A task, unlike scattered data, is made again if the workers that hold it die.
        shared, left, running = self.client.submit(_itself, job, pure=False), iter(tasks), set[Any]()
        while True:
            room = max(0, TASKS_FOR_EACH_WORKER * self.count - len(running))
            try:
                running |= {self.client.submit(work, shared, *task, pure=False) for task in islice(left, room)}
                if not running:
                    return
                with self.client.as_current():
                    done, running = wait(running, 1, "FIRST_COMPLETED")  # type: ignore[no-untyped-call]
                results = [future.result() for future in done]
            except TimeoutError:
                self.count = self._wait_for_threads()
                continue
            except KilledWorker:
                raise StoppedError(
                    "One task killed several Dask workers in turn, most often for lack of memory. "
                    f"Give them more, or lower --chunk-size. {_GO_ON}"
                ) from None
            except Exception as error:
                if isinstance(error, CancelledError) or self.client.status != "running":
                    raise self._lost() from None
                raise StoppedError(
                    f"A Dask worker failed with {printable(repr(error)):.300}. Each needs this version of fastsim. "
                    f"{_GO_ON}"
                ) from None
            yield from results


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--dask needs the "dask" extra. In a clone of fastsim, run: pip install ".[dask]"') from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except ValueError as error:
        raise InputError(f"--dask: {printable(str(error))}. Write an address like tcp://HOST:8786.") from None
    except (OSError, RuntimeError):
        raise StoppedError(
            f"No Dask scheduler answers at {printable(address)}. Start it, then run the same command."
        ) from None
    with client:
        yield Cluster(client)
