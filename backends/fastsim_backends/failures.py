"""The failed attempts of work that is not finished. No cache holds a failure, so a resume would pay for it again."""

from pathlib import Path

from fastsim_cache import Record, read_records, write_records


class FailedAttempts:
    """A folder with a file for each request, made at the first failure."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._keys = {path.stem for path in folder.glob("*.jsonl")}
        cuts = (path.stem.partition("-") for path in folder.glob("*-*.cut"))
        self.too_low = {key: cap for cap, key in sorted((int(cap), key) for key, _, cap in cuts)}
        """For each request whose answer the limit on cost has cut, the widest cap that did."""

    def of(self, key: str) -> list[Record]:
        path = self._folder / f"{key}.jsonl"
        return list(read_records(path)) if key in self._keys and path.exists() else []

    def keep(self, key: str, attempts: list[Record]) -> None:
        write_records(self._folder / f"{key}.jsonl", attempts)
        self._keys.add(key)

    def keep_cut(self, key: str, cap: int) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        (self._folder / f"{key}-{cap}.cut").touch()
