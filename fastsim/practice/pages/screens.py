"""The screens around the scene: the welcome, the lessons, the choice of a chat, the review, the help and the editor."""

from functools import partial
from typing import Any, get_args

from nicegui import ui

from fastsim.errors import InputError
from fastsim.files.validation import validate
from fastsim.practice import review, rules, story
from fastsim.practice.game import Game, Turn
from fastsim.practice.helplines import with_links
from fastsim.practice.moves import GUIDES
from fastsim.practice.pages.widgets import button, changing, portrait
from fastsim.practice.scenario import PARTS, Look, Scenario, to_toml
from fastsim.practice.session import Session, Stage
from fastsim.web.widgets import box, heading, text


def welcome(session: Session) -> None:
    model = session.trainer.model
    with box("sheet welcome"):
        with box("trio"):
            for look, feeling in (("spiky", "smug"), ("glasses", "sad"), ("cap", "amused")):
                portrait(look, feeling)
        heading("Someone's getting picked on. What do you do?", "h1")
        text("Learn six moves, try them in a group chat, and rewind as often as you like.", "lead")
        button("Start", changing(session, stage="learn"), "btn primary next")
        button("I know the moves", changing(session, stage="pick"), "btn quiet")
        text("Everyone in these chats is made up. You can stop at any time.", "fine")
        if model and model.is_mock:
            text("This is a demo: no AI reads what you type, and its scores and replies are made up.", "fine strong")
        elif model:
            where = "an AI service outside this computer" if model.is_remote else "an AI on your teacher's computer"
            text(f"What you type is read by {where}. Leave out real names.", "fine")


def lesson(session: Session) -> None:
    deck = story.lessons()
    card = deck[session.lesson]
    answer = None if session.answer is None else card.answers[session.answer]
    _stage_bar(session)
    with box("sheet lesson"):
        with box("progress", role="img", aria_label=f"Move {session.lesson + 1} of {len(deck)}"):
            for index in range(len(deck)):
                box("done" if index <= session.lesson else "")
        heading(GUIDES[card.move].name, "h1")
        text(card.idea, "lead")
        with box("sketch"):
            with box("msg"):
                portrait("bun", "uneasy" if answer and answer.good else "smug")
                text(card.scene, "bubble")
            feeling = "sad" if answer is None else "relieved" if answer.good else "crushed"
            with box("target"):
                portrait("spiky", feeling)
                text(f"Ben feels {feeling}")
        heading("What helps Ben?")
        for index, option in enumerate(card.answers):
            mark = "" if option is not answer else "right" if option.good else "wrong"
            button(option.say, changing(session, answer=index), f"option {mark}")
        if answer:
            verdict = "Yes! " if answer.good else "Not quite. "
            text(verdict + answer.why, f"verdict {'right' if answer.good else 'wrong'}").props("role=status")
        if answer and answer.good:
            if session.lesson + 1 < len(deck):
                button("Next move", changing(session, lesson=session.lesson + 1, answer=None), "btn primary next")
            else:
                button("Try it in a chat", changing(session, stage="pick", lesson=0, answer=None), "btn primary next")


def pick(session: Session, *, is_teacher: bool) -> None:
    scenario = session.trainer.scenarios[session.picked]

    def enter(game: Game | None = None) -> None:
        session.enter(game)
        session.redraw()

    _stage_bar(session)
    with box("sheet wide"):
        heading("Pick a chat", "h1")
        with box("cards"):
            for index, other in enumerate(session.trainer.scenarios):
                with button("", changing(session, picked=index), "card", aria_pressed=other is scenario):
                    best = session.best.get(other.title)
                    portrait(other.cast.victim.look, "happy" if best and best >= 8 else "sad")
                    with box():
                        text(other.title, "strong")
                        text(other.fill(other.summary), "fine")
                        if best is not None:
                            text(f"Your best: 💎 {best} of {rules.MOST_GEMS}", "fine strong")
        _briefing(scenario)
        heading("Who are you?")
        with box("cards"):
            for role, (name, edge) in story.ROLES.items():
                with button("", changing(session, role=role), "card", aria_pressed=role is session.role), box():
                    text(scenario.fill(name), "strong")
                    text(scenario.fill(edge), "fine")
        if is_teacher:
            button("Teachers: change names and story", changing(session, stage="edit"), "link")
        with box("actions pinned"):
            if session.begun:
                button("Start again", lambda: enter())
                button("Back to your chat", lambda: enter(session.begun), "btn primary")
            else:
                button(f"Join the chat · {scenario.fill(story.ROLES[session.role][0])}", lambda: enter(), "btn primary")


def _briefing(scenario: Scenario) -> None:
    feelings = rules.emotions(scenario.start.state())
    with box("briefing"):
        text(scenario.fill(scenario.background))
        with box("cards"):
            for who in PARTS:
                character = scenario.character(who)
                with box("person"):
                    portrait(character.look, feelings[who])
                    with box():
                        text(f"{character.name} · {story.PART_NAMES[who]}", "strong")
                        text(scenario.fill(character.traits), "fine")


def review_page(session: Session, game: Game) -> None:
    def show(turn: Turn) -> None:
        game.go_to(turn)
        session.redraw()

    def save() -> None:
        ui.download.content(review.document(game), "bystander-review.html", "text/html")

    if game.current not in game.branches:
        game.go_to(game.branches[-1])
    _stage_bar(session)
    with box("sheet wide"):
        if len(game.branches) > 1:
            with box("tools"):
                for number, last in enumerate(game.branches, start=1):
                    button(f"Try {number}", partial(show, last), "chip", aria_pressed=last is game.current)
        ui.html(review.body(game), sanitize=False)
        with box("actions pinned"):
            button("‹ Back", changing(session, stage="scene"))
            button("Save", save)
            button("Print", lambda: ui.run_javascript("window.print()"))
            button("New chat", changing(session, stage="pick"), "btn primary")


def help_page(session: Session) -> None:
    with box("sheet help", role="alert"):
        portrait("scarf", "friendly")
        heading("Let's pause the game", "h1")
        for paragraph in session.trainer.help_text.splitlines():
            with box("lead"):
                for words, address in with_links(paragraph):
                    with box(tag="a", href=address) if address else box(tag="span"):
                        text(words)
        text("This game can't tell anyone for you, and nobody has been alerted. Please talk to a person.", "strong")
        button("I'm OK, go back", changing(session, stage=session.before_help))


def _stage_bar(session: Session) -> None:
    """The bar that shows the three stages and the learner's gems."""
    game = session.game
    steps: list[tuple[str, Stage, bool]] = [
        ("Learn", "learn", True),
        ("Try", "scene" if game and not game.over else "pick", True),
        ("Review", "review", bool(game and game.branches)),
    ]
    with box("stages", "nav"):
        for number, (name, stage, reachable) in enumerate(steps, start=1):
            here = session.stage == stage or (name == "Try" and session.stage == "pick")
            step = button(f"{number} {name}", changing(session, stage=stage), "stage", aria_current=here)
            step.props["disabled"] = not reachable
        text(f"💎 {sum(session.best.values())}", "gems")


class Editor:
    """The teacher's screen: another title, story and cast for a scenario."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.data = session.edited = session.edited or session.trainer.scenarios[session.picked].model_dump()
        with box("sheet wide editor"):
            heading("Change names and story", "h1")
            text("Don't use the names of real pupils. Games that have begun keep their old cast.", "fine")
            _field(self.data, "title", "Title")
            _field(self.data, "chat", "Name of the chat")
            _field(self.data, "adult", "The adult who can help")
            _field(self.data, "background", "Background", long=True)
            text("{bully}, {reinforcer}, {victim} and {adult} stand for the names.", "fine")
            with box("cards"):
                for who in PARTS:
                    _character(self.data["cast"][who], who)
            self.problem = box(role="alert")
            with box("actions pinned"):
                button("Cancel", changing(session, stage="pick", edited=None))
                button("Save as a file", self._download)
                button("Use for the class", self._use, "btn primary")

    def _checked(self) -> Scenario | None:
        try:
            self.problem.clear()
            return validate(Scenario, self.data, source="Not saved")
        except InputError as error:
            with self.problem:
                text(str(error), "verdict wrong")
                ui.run_javascript("setTimeout(() => document.querySelector('.sheet').scrollTo(0, 1e5), 50)")
            return None

    def _download(self) -> None:
        if scenario := self._checked():
            ui.download.content(to_toml(scenario), "scenario.toml", "application/toml")

    def _use(self) -> None:
        if scenario := self._checked():
            self.session.trainer.scenarios[self.session.picked] = scenario
            changing(self.session, stage="pick", edited=None)()


def _field(table: dict[str, Any], key: str, label: str, *, long: bool = False) -> None:
    field = (ui.textarea if long else ui.input)(label, value=table[key]).props("outlined dense" + " autogrow" * long)
    field.on_value_change(lambda event: table.update({key: event.value or ""}))


def _character(table: dict[str, Any], who: str) -> None:
    def dress(look: str) -> None:
        table["look"] = look
        with picture.clear():
            portrait(look, "friendly")

    with box("briefing"):
        with box("person"):
            picture = box()
            text(story.PART_NAMES[who], "strong")
        dress(table["look"])
        _field(table, "name", f"Name of the {who}")
        looks = ui.select(list(get_args(Look)), label="Look", value=table["look"]).props("outlined dense")
        looks.on_value_change(lambda event: dress(event.value))
        _field(table, "traits", f"Traits of the {who}", long=True)
