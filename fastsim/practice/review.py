"""The review: every try side by side, and each message with its scores. One page that prints, with no script."""

from collections.abc import Iterator

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from fastsim.practice import rules, story
from fastsim.practice.faces import face
from fastsim.practice.game import Game, Turn
from fastsim.practice.moves import CONSTRUCTIVE
from fastsim.practice.scenario import DATA

STYLE = (DATA / "review.css").read_text(encoding="utf-8")
_TEMPLATES = Environment(loader=FileSystemLoader(DATA), autoescape=True, undefined=StrictUndefined, trim_blocks=True)


def _other_tries(game: Game) -> Iterator[tuple[int, list[Turn]]]:
    """Each other try's number, with its turns that have not been shown yet."""
    shown = set(game.current.path)
    for number, last in enumerate(game.branches, start=1):
        if turns := [turn for turn in last.path if turn not in shown]:
            shown.update(turns)
            yield number, turns


def body(game: Game) -> str:
    """The review as markup, in which all that a learner, a teacher or a model wrote is escaped."""
    scenario = game.scenario

    def portrait(turn: Turn) -> Markup:
        return Markup(face(scenario.cast.victim.look, rules.emotions(turn.state)["victim"]))

    def told(turn: Turn) -> list[str]:
        ending = game.ending(turn)
        return [scenario.fill(text) for text in story.ENDINGS[ending]] if ending else ["Not finished", ""]

    return _TEMPLATES.get_template("review.html").render(
        game=game,
        scenario=scenario,
        role=scenario.fill(story.ROLES[game.role][0]),
        other_tries=list(_other_tries(game)),
        portrait=portrait,
        told=told,
        emotions=rules.emotions,
        most_gems=rules.MOST_GEMS,
        helpful=CONSTRUCTIVE,
        questions=story.QUESTIONS,
    )


def document(game: Game) -> str:
    """The review as a file that stands alone."""
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>My bystander review</title>'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<style>body{{max-width:46rem;margin:1rem auto;padding:0 1rem}}{STYLE}</style>{body(game)}</html>"
    )
