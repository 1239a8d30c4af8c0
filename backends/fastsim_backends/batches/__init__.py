"""The providers' batch APIs: many requests in one job, at half the price, answered within a day.

`rounds.py` gathers the requests and waits, `jobs.py` remembers what was submitted, and each provider has a module with
a class `Api`.
"""

from typing import Any, NamedTuple, Protocol

from fastsim_backends.batches.jobs import Job
from fastsim_backends.protocol import Answer, Request


class Results(NamedTuple):
    answers: dict[str, Answer | str]
    """By key, the answer, or why there is none. A request that expired may be left out."""
    failure: str | None = None
    """Why the provider turned down the job as a whole."""


class BatchApi(Protocol):
    """Each method makes one attempt, and raises TransientError or Halt like a backend."""

    def line(self, key: str, request: Request) -> dict[str, Any]: ...

    async def submit(self, name: str, lines: list[bytes]) -> str:
        """The new job's id."""

    async def find(self, job: Job) -> str | None:
        """The id of a job that may have been submitted without its id coming back."""

    async def results(self, identifier: str) -> Results | None:
        """None while the job runs."""

    async def aclose(self) -> None: ...
