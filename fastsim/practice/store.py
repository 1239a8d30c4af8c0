"""The lesson on the teacher's disk: one SQLite file of JSON records, and the form that a game has in them."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_state_path
from pydantic import TypeAdapter

from fastsim.errors import InputError, location
from fastsim.practice.game import Game, Turn
from fastsim.practice.rules import Judgement, Role
from fastsim.practice.scenario import Scenario

FORMAT = 1
KEPT_SECONDS = 7 * 24 * 3600
NOT_KEPT = "(What you typed here was private, so it wasn't saved.)"
_TURN, _JUDGEMENT = TypeAdapter(Turn), TypeAdapter(Judgement)

Record = dict[str, Any]


def _is_stale(path: Path) -> bool:
    return path.exists() and time.time() - path.stat().st_mtime > KEPT_SECONDS


def lesson_file(port: int) -> Path:
    """Each --port has a lesson of its own. Any lesson that was left for a week is erased on the way."""
    folder = user_state_path("fastsim", appauthor=False) / "lessons"
    for path in filter(_is_stale, folder.glob("*.sqlite*")):
        path.unlink()
    return folder / f"port-{port}.sqlite"


class Store:
    """Records by kind and name. With no `path`, nothing is kept. The file exists only while it holds a lesson."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.fault = ""
        """Why the last commit failed, if it did. The lesson goes on, and the next commit tries again."""
        self._texts: dict[tuple[str, str], str] = {}
        self._changed: set[tuple[str, str]] = set()
        if path is None:
            return
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = FileLock(path.with_suffix(".lock"), timeout=0, mode=0o600, thread_local=False)
            self._lock.acquire()
            if path.exists():
                with self._opened(path) as database:
                    rows = database.execute("SELECT kind, name, record FROM records")
                    self._texts = {(kind, name): text for kind, name, text in rows}
        except Timeout:
            raise InputError("Another trainer is running with the same --port. Stop it, or give another.") from None
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"{location(path)}: the lesson cannot be opened ({error}). Mend that, or delete the file to start anew."
            ) from None

    @staticmethod
    @contextmanager
    def _opened(path: Path) -> Iterator[sqlite3.Connection]:
        if not path.exists():
            path.touch(mode=0o600)
        with closing(sqlite3.connect(path)) as database, database:
            (found,) = database.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise InputError(
                    f"{location(path)}: this lesson has format {found}, and this fastsim reads {FORMAT}. "
                    "Upgrade fastsim."
                )
            database.execute("PRAGMA secure_delete = ON")  # or a review that was taken back would stay in the file
            if not found:
                database.execute("CREATE TABLE IF NOT EXISTS records (kind, name, record, PRIMARY KEY (kind, name))")
                database.execute(f"PRAGMA user_version = {FORMAT}")
            yield database

    @property
    def holds_a_lesson(self) -> bool:
        return bool(self._texts)

    @property
    def is_stale(self) -> bool:
        return self.path is not None and _is_stale(self.path)

    def read(self, kind: str) -> dict[str, Record]:
        return {name: json.loads(text) for (its_kind, name), text in self._texts.items() if its_kind == kind}

    def put(self, kind: str, name: str, record: Record | None) -> None:
        """None removes the record. Nothing reaches the disk before `commit`."""
        key, text = (kind, name), record and json.dumps(record)
        if self._texts.pop(key, None) != text:
            self._changed.add(key)
        if text:
            self._texts[key] = text

    def clear(self) -> None:
        self._changed.update(self._texts)
        self._texts.clear()

    def commit(self) -> None:
        """All that was put, or none of it."""
        if self.path is None or not self._changed:
            return
        try:
            with self._opened(self.path) as database:
                database.executemany("DELETE FROM records WHERE kind = ? AND name = ?", self._changed)
                rows = [(*key, self._texts[key]) for key in self._changed if key in self._texts]
                database.executemany("INSERT INTO records VALUES (?, ?, ?)", rows)
            if not self._texts:
                self.path.unlink()
        except (OSError, sqlite3.Error) as error:
            self.fault = str(error)
        else:
            self.fault, self._changed = "", set()


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def dump_scenario(scenario: Scenario) -> str:
    return scenario.model_dump_json(exclude_defaults=True)


def story_key(number: int, scenario: Scenario) -> str:
    return f"{number} {digest(dump_scenario(scenario))}"


@lru_cache
def load_scenario(text: str) -> Scenario:
    """Cached, since a class's games share a few scenarios, and checking their words is slow."""
    return Scenario.model_validate_json(text)


def turns_of(game: Game) -> list[Turn]:
    """Every turn once, each after its parent. A record names a turn by its place in this list."""
    return list(dict.fromkeys(turn for last in (*game.branches, game.current) for turn in last.path))


def dump_game(game: Game, shared: Collection[Turn] = ()) -> Record:
    """A typed turn that is not `shared` keeps only its moves and scores, since what a model wrote may quote it."""
    turns = turns_of(game)

    def dump(turn: Turn) -> Record:
        parent = turn.parent and turns.index(turn.parent)
        record: Record = _TURN.dump_python(turn, mode="json", exclude={"parent"})
        if turn.typed and turn not in shared:
            scores = {name: record["judgement"][name] for name in ("moves", "constructive", "aggressive")}
            return {"parent": parent, "state": record["state"], "scores": scores}
        return record | {"parent": parent}

    return {
        "scenario": dump_scenario(game.scenario),
        "role": game.role,
        "seed": game.seed,
        "turns": list(map(dump, turns)),
        "branches": list(map(turns.index, game.branches)),
        "current": turns.index(game.current),
    }


def load_game(record: Record) -> Game:
    game = Game(load_scenario(record["scenario"]), Role(record["role"]), record["seed"])
    turns: list[Turn] = []
    for fields in record["turns"]:
        parent = None if fields["parent"] is None else turns[fields["parent"]]
        if parent and "scores" in fields:
            game.go_to(parent)
            written = game.draft(NOT_KEPT, _JUDGEMENT.validate_python(fields["scores"]))
            fields = vars(written) | {"state": fields["state"], "typed": True}
        turns.append(_TURN.validate_python(fields | {"parent": parent}))
    game.root, game.current = turns[0], turns[record["current"]]
    game.branches = [turns[index] for index in record["branches"]]
    return game
