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
_RECOUNT_SECONDS = 1
_EXPECTED_THREADS = 8
"""Tasks wait for so many more threads than there are, since an adaptive cluster grows only for waiting tasks."""
_GO_ON = "Every finished run is kept, and the same command goes on from here."


def _itself(job: Job) -> Job:
    return job


class Cluster:
    """As `Threads`, but nothing is simulated in this process."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._counted_at = self._staffed_at = time.monotonic()
        self.count = self._threads() or _EXPECTED_THREADS

    def _lost(self) -> StoppedError:
        return StoppedError(f"The connection to the Dask scheduler was lost. {_GO_ON}")

    def _threads(self) -> int:
        try:
            if self.client.status != "running":
                raise self._lost()
            return int(sum(self.client.nthreads(callback_timeout=CONNECT_SECONDS).values()))
        except (OSError, CancelledError):
            raise self._lost() from None

    def _recount(self) -> None:
        """Workers come and go while the tasks run."""
        self._counted_at = time.monotonic()
        if threads := self._threads():
            self.count, self._staffed_at = threads, self._counted_at
        elif self._counted_at - self._staffed_at > WORKER_SECONDS:
            raise StoppedError(f"The Dask cluster has had no worker for {WORKER_SECONDS} seconds. {_GO_ON}")

    def each_result(self, job: Job, tasks: Sequence[Task]) -> Iterator[Done]:
        from distributed import KilledWorker, wait

        # A task, unlike scattered data, is made again if the workers that hold it die.
        shared, left, running = self.client.submit(_itself, job, pure=False), iter(tasks), set[Any]()
        while True:
            if time.monotonic() - self._counted_at >= _RECOUNT_SECONDS:
                self._recount()
            room = max(0, TASKS_FOR_EACH_WORKER * (self.count + _EXPECTED_THREADS) - len(running))
            try:
                running |= {self.client.submit(work, shared, *task, pure=False) for task in islice(left, room)}
                if not running:
                    return
                with self.client.as_current():
                    done = wait(running, _RECOUNT_SECONDS, "FIRST_COMPLETED").done.pop()  # type: ignore[no-untyped-call]
                result = done.result(WORKER_SECONDS)  # its worker may have left since, and it must be made again
            except TimeoutError:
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
            running.remove(done)
            yield result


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
