"""The providers' batch APIs: many requests in one job, at half the price, answered within a day.

`rounds.py` gathers the requests and waits, `jobs.py` remembers what was submitted, and each provider has a module with
a class `Api`.
"""

from typing import Any, NamedTuple, Protocol

from fastsim_backends.batches.jobs import Job
from fastsim_backends.protocol import Answer, Halt, Request, TransientError

Outcome = Answer | Halt | TransientError
"""What a line of the results means. It is what the same response to an ordinary call would."""


class Results(NamedTuple):
    answers: dict[str, Outcome]
    """By key. A request that expired may be left out."""
    failure: str | None = None
    """Why the provider turned down the job as a whole."""
    complete: bool = False
    """Whether every request of the job has a line, so that the keys show whose job it is."""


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
