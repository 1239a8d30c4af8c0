"""The trainer's one way to a model: nothing is stored, nothing is remote without leave, and no wait is long."""

import asyncio
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from fastsim.errors import InputError, printable
from fastsim.files.validation import validate
from fastsim_backends import BackendSettings, Budget, Caller, Halt, Request

T = TypeVar("T")

MINORS = (
    "Some providers, Google's Gemini among them, forbid use by people under 18, and providers may keep what they "
    "are sent. Check the provider's terms and your school's rules."
)


class NoAnswer(Exception):
    """The model gave nothing usable in time. A `lasting` fault, such as a bad key, will not pass by itself."""

    def __init__(self, cause: str, *, lasting: bool = False) -> None:
        super().__init__(cause)
        self.lasting = lasting


class Model:
    """`report` hears of each kind of failure once, in words that hold nothing that a learner wrote."""

    def __init__(
        self,
        backend: str | Mapping[str, Any],
        *,
        allow_remote: bool = False,
        timeout: float = 20,
        max_calls: int | None = None,
        report: Callable[[str], None] = lambda cause: None,
    ) -> None:
        table = {"spec": backend} if isinstance(backend, str) else {key.lower(): backend[key] for key in backend}
        self.settings = validate(BackendSettings, {"max_output_tokens": 1024} | table, source="--backend")
        self.is_mock = self.settings.provider == "mock"
        try:
            self.is_remote = self.settings.is_remote
        except ValueError as error:
            raise InputError(f"--backend: {printable(str(error))}") from None
        if self.is_remote and not allow_remote:
            raise InputError(
                f"--backend {self.settings.spec} could send what learners write to another computer. {MINORS} "
                "Then add --allow-remote, or use a model on this computer."
            )
        self.timeout, self._budget, self._report = timeout, Budget(max_calls), report
        self._reported: set[str] = set()

    async def ask(self, request: Request, read: Callable[[str], T]) -> T:
        """The answer as `read` makes it out. `read` raises ValueError for one that is of no use."""
        try:
            # A caller for each question: giving up then ends its retries, and one learner's halt stops nobody else.
            async with asyncio.timeout(self.timeout), Caller(self.settings, store=None, budget=self._budget) as caller:
                record = await caller.ask(request, check=read)
        except TimeoutError:
            raise self._failure(f"gave no answer within the --model-timeout of {self.timeout:g} s.") from None
        except Halt as halt:
            if self._budget.spent == self._budget.max_calls:
                self._failure("has had all the calls that --max-calls allows.")
                raise NoAnswer(f"{halt} Raise --max-calls.", lasting=True) from None
            # A server's error may quote the request, so the cause goes to the caller and never to the terminal.
            self._failure("cannot be used. To see why, run `fastsim practice judge` with the same --backend.")
            raise NoAnswer(str(halt), lasting=True) from None
        if record.failure is not None:
            raise self._failure("gave an answer that could not be used.")
        return read(record.text)

    def _failure(self, cause: str) -> NoAnswer:
        if cause not in self._reported:
            self._reported.add(cause)
            self._report(f"{self.settings.spec} {cause}")
        return NoAnswer(cause)


def one_line(text: str) -> str:
    """Text from a learner or a model, without line breaks, control characters or changes of writing direction."""
    kept = (c for c in text if c.isspace() or c == "\u200d" or unicodedata.category(c) not in ("Cc", "Cf", "Cs"))
    return unicodedata.normalize("NFC", " ".join("".join(kept).split()))
