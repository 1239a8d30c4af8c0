"""The batch jobs whose answers are not yet in the cache. Each has a note there, written before it is sent."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from fastsim_backends.protocol import Request, key_of
from fastsim_backends.settings import BackendSettings
from fastsim_cache import AnswerStore, CacheError
from fastsim_cache.atomic import atomic_write


class Job(BaseModel):
    format: Literal["fastsim-batch"] = "fastsim-batch"
    version: Literal[1] = 1
    name: str
    """Ours, which the provider is told where it takes one."""
    id: str | None = None
    """The provider's, once it is known."""
    created: float
    size: int
    schema_mode: str
    sent_instead: dict[str, str] | None = None
    keys: list[str]
    """Of the requests whose answers have not been taken."""
    caps: dict[str, int] = {}
    """By key, the bound that a limit on cost has set on an answer."""
    not_ids: list[str] = []
    """Of jobs that looked like this one, and held other requests."""

    def path(self, folder: Path) -> Path:
        return folder / f"{self.name}.json"

    def save(self, folder: Path) -> None:
        if not self.keys:
            self.path(folder).unlink(missing_ok=True)
            return
        with atomic_write(self.path(folder), overwrite=True) as file:
            file.write(self.model_dump_json().encode())


def folder_of(settings: BackendSettings, store: AnswerStore) -> Path:
    return store.folder / "batches" / key_of(settings.identity(), Request("", ""))


def open_jobs(folder: Path) -> list[Job]:
    jobs = []
    for path in sorted(folder.glob("*.json")):
        try:
            jobs.append(Job.model_validate_json(path.read_bytes()))
        except FileNotFoundError:  # another process has just finished it
            continue
        except ValueError:
            raise CacheError(
                f"{path}: this note of a batch job is damaged, or from a newer fastsim. Upgrade fastsim, "
                "or delete the file to submit the job's requests again."
            ) from None
    return jobs
