"""The review: every try side by side, and each message with its scores. One page that prints, with no script."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from fastsim.errors import InputError
from fastsim.practice import rules, story
from fastsim.practice.faces import face
from fastsim.practice.game import Game, Turn
from fastsim.practice.llm import one_line
from fastsim.practice.rules import CONSTRUCTIVE
from fastsim.practice.scenario import DATA
from fastsim.practice.word_lists import unfit_word

STYLE = (DATA / "review.css").read_text(encoding="utf-8")
LONGEST_NICKNAME = 24
_TEMPLATES = Environment(loader=FileSystemLoader(DATA), autoescape=True, undefined=StrictUndefined, trim_blocks=True)


def _other_tries(game: Game) -> Iterator[tuple[int, list[Turn]]]:
    """Each other try's number, with its turns that have not been shown yet."""
    shown = set(game.reviewed.path)
    for number, last in enumerate(game.branches, start=1):
        if turns := [turn for turn in last.path if turn not in shown]:
            shown.update(turns)
            yield number, turns


def body(game: Game, *, nickname: str = "", with_typed: bool = True) -> Markup:
    """The review as markup, in which all that a learner, a teacher or a model wrote is escaped.

    Without `with_typed`, a typed turn keeps only its moves and scores, since what a model wrote may quote it.
    """
    scenario = game.scenario

    def portrait(turn: Turn) -> Markup:
        return Markup(face(scenario.cast.victim.look, rules.emotions(turn.state)["victim"]))

    page = _TEMPLATES.get_template("review.html").render(
        game=game,
        scenario=scenario,
        nickname=nickname,
        with_typed=with_typed,
        role=scenario.fill(story.ROLES[game.role][0]),
        other_tries=list(_other_tries(game)),
        portrait=portrait,
        told=partial(story.told, game),
        emotions=rules.emotions,
        most_gems=rules.MOST_GEMS,
        helpful=CONSTRUCTIVE,
        questions=story.QUESTIONS,
    )
    return Markup(page)


def _file(title: str, content: Markup) -> str:
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<style>body{{max-width:46rem;margin:1rem auto;padding:0 1rem}}{STYLE}</style><main>{content}</main></html>"
    )


def document(game: Game) -> str:
    """The review as a file that stands alone."""
    return _file("My bystander review", body(game))


@dataclass(frozen=True, eq=False)
class HandedIn:
    nickname: str
    scenario: str
    ending: str
    body: Markup


@dataclass(eq=False)
class HandIn:
    """A review that the teacher has."""

    review: HandedIn
    with_typed: bool
    saved: bool = False


def handed_in(game: Game, nickname: str, *, with_typed: bool, taken: Iterable[str] = ()) -> HandedIn:
    """A nickname that other learners have `taken` gets a number."""
    nickname = one_line(nickname)
    if not 0 < len(nickname) <= LONGEST_NICKNAME:
        raise InputError(f"Make up a nickname of up to {LONGEST_NICKNAME} letters.")
    if unfit_word(nickname):
        raise InputError("That nickname can't be used. Pick another.")
    others = {name.casefold() for name in taken}
    names = (f"{nickname} ({number})" if number > 1 else nickname for number in count(1))
    nickname = next(name for name in names if name.casefold() not in others)
    ending = story.told(game, game.reviewed).title
    return HandedIn(nickname, game.scenario.title, ending, body(game, nickname=nickname, with_typed=with_typed))


def in_order(reviews: Iterable[HandedIn]) -> list[HandedIn]:
    """By nickname, since the order in which they came would tell who is who."""
    return sorted(reviews, key=lambda review: (review.nickname.casefold(), review.scenario, review.body))


def class_document(reviews: Iterable[HandedIn]) -> str:
    """All that were handed in, as one file with a list of contents."""
    content = _TEMPLATES.get_template("class-reviews.html").render(reviews=in_order(reviews))
    return _file("The class's reviews", Markup(content))
