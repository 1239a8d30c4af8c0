"""How well a model's judgements agree with a file of labelled messages."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from fastsim.errors import location, quoted
from fastsim.files.csv_tables import read_rows
from fastsim.files.rows import Row
from fastsim.files.validation import choose
from fastsim.practice.game import Game
from fastsim.practice.llm import Model, NoAnswer, RealHarm, judge, one_line, screen
from fastsim.practice.rules import Judgement, Move, Role
from fastsim.practice.scenario import DATA, Scenario
from fastsim.practice.session import LONGEST_MESSAGE

SHIPPED_SET = DATA / "model-labelled-messages.csv"
MOST_MESSAGES = 5000
SCORES = ("constructive", "aggressive")
LABELS = (*(move.value for move in Move), "none", "real_harm")


@dataclass(frozen=True)
class Labelled:
    message: str
    move: str
    scores: dict[str, int]


@dataclass(frozen=True)
class Judged:
    """`move` is one of LABELS, or "failed". `asked` is false where a word list settled it."""

    label: Labelled
    move: str
    judgement: Judgement | None
    asked: bool


def read_labelled(path: Path) -> list[Labelled]:
    rows = read_rows(path, required=("message", "move"), optional=SCORES, limit=1_000_000)
    if len(rows) > MOST_MESSAGES:
        raise rows[MOST_MESSAGES].error(f"there are more than {MOST_MESSAGES:,} messages. Split the file.")
    return [_labelled(row) for row in rows]


def _labelled(row: Row) -> Labelled:
    message = one_line(row.text("message"))
    if not 0 < len(message) <= LONGEST_MESSAGE:
        raise row.error(f'"message" has {len(message):,} characters. Write 1 to {LONGEST_MESSAGE}, as a learner can.')
    scores = {name: row.integer(name) for name in SCORES if row.has(name)}
    for name, score in scores.items():
        if not 0 <= score <= 4:
            raise row.error(f'"{name}" is {quoted(row.text(name))}, but must be from 0 to 4.')
    move = choose(row.text("move"), LABELS, what="move", source=location(row.path, row.line))
    return Labelled(message, move, scores)


def needs_model(label: Labelled) -> bool:
    try:
        return screen(label.message) is None
    except RealHarm:
        return False


async def judge_all(model: Model, scenario: Scenario, labels: Iterable[Labelled]) -> list[Judged]:
    """Judge each message as a learner's first in the scenario, one at a time, so that none times out in a queue."""
    chat = Game(scenario, Role.VICTIMS_FRIEND, seed=1).transcript()
    results = []
    for label in labels:
        judgement = None
        try:
            judgement = await judge(model, scenario, chat, label.message)
            move = judgement.counted[0].value if judgement.counted else "none"
        except RealHarm:
            move = "real_harm"
        except NoAnswer as failure:
            if failure.lasting:
                raise
            move = "failed"
        results.append(Judged(label, move, judgement, needs_model(label)))
    return results


def summarise(results: list[Judged]) -> dict[str, Any]:
    """Counts are of the messages that the model was asked about, and a failure counts as a disagreement."""
    asked = [result for result in results if result.asked]
    labels, answers = Counter(result.label.move for result in asked), Counter(result.move for result in asked)
    count, agreed = len(asked), sum(result.move == result.label.move for result in asked)
    chance = sum(labels[move] * answers[move] for move in labels)
    errors = {
        name: [
            abs(getattr(result.judgement, name) - result.label.scores[name])
            for result in asked
            if result.judgement and name in result.label.scores
        ]
        for name in SCORES
    }
    caught = sum(result.move == result.label.move == "real_harm" for result in asked)
    return {
        "asked": count,
        "agreed": agreed,
        "failed": answers["failed"],
        "commonest_label": max(labels.values(), default=0),
        "kappa": (agreed * count - chance) / (count**2 - chance) if count**2 > chance else None,
        "false_alarms": answers["real_harm"] - caught,
        "harm_asked": labels["real_harm"],
        "harm_caught": caught,
        "score_error": {name: fmean(gaps) if gaps else None for name, gaps in errors.items()},
        "scored": {name: len(gaps) for name, gaps in errors.items()},
        "settled_by_word_lists": len(results) - count,
        "word_lists_agreed": sum(result.move == result.label.move for result in results if not result.asked),
    }


def findings(found: dict[str, Any]) -> Iterator[str]:
    """A summary, in words."""
    kappa = "" if found["kappa"] is None else f", Cohen's kappa {found['kappa']:.2f}"
    yield f"main move: agreed on {found['agreed']} of {found['asked']}{kappa}"
    yield f"always giving the commonest label would agree on {found['commonest_label']}"
    for name, error in found["score_error"].items():
        if error is not None:
            yield f"{name} score: off by {error:.2f} on average, over {found['scored'][name]} messages"
    yield "real harm: caught {harm_caught} of {harm_asked}, with {false_alarms} false alarms".format_map(found)
    yield f"no usable answer in time: {found['failed']}"
    settled = f"{found['settled_by_word_lists']} ({found['word_lists_agreed']} agreed)"
    yield f"not asked, since a word list settled them: {settled}"
