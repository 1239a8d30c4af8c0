"""Reading the cache through, for work that has more requests than could be looked up one by one."""

from collections.abc import Container
from contextlib import closing
from pathlib import Path

from fastsim.answers.sources import Identity
from fastsim.errors import StoppedError
from fastsim_cache import AnswerStore, CacheError, Record


class _ListedStore(AnswerStore):
    def answers_of(self, models: Container[Identity]) -> dict[str, Record]:
        return {record.key: record for record in self._records() if record.model in models}


def cached_answers_of(models: Container[Identity], cache_dir: Path | None) -> dict[str, Record]:
    """Every answer of these models that the cache holds, by its key."""
    try:
        with closing(_ListedStore(cache_dir)) as cache:
            return cache.answers_of(models)
    except CacheError as error:
        raise StoppedError(str(error)) from None
