"""A learner's screens around the scene: from the welcome to the review, the help, the pause and the class's vote."""

from collections.abc import Callable
from functools import partial

from nicegui import ui

from fastsim.errors import InputError
from fastsim.practice import review, rules, story
from fastsim.practice.disclosure import with_links
from fastsim.practice.game import Game
from fastsim.practice.pages import chat
from fastsim.practice.pages.widgets import button, changing, confirm, in_turn, link, portrait, sheet
from fastsim.practice.rules import GUIDES
from fastsim.practice.scenario import PARTS, Scenario
from fastsim.practice.session import LETTERS, STAGE_NAMES, Session, Stage, Vote
from fastsim.web.widgets import box, heading, text

WHAT_THE_TEACHER_SEES = (
    "Your teacher sees only counts: how far the class is, which moves it picks, and how many people asked for help or "
    "typed something worrying. Never who, or what they wrote."
)


def welcome(session: Session, *, is_teacher: bool) -> None:
    model = session.trainer.model
    with sheet("welcome"):
        with box("trio"):
            for look, feeling in (("spiky", "smug"), ("glasses", "sad"), ("cap", "amused")):
                portrait(look, feeling)
        heading("Someone's getting picked on. What do you do?", "h1")
        text("Learn six moves, try them in a group chat, and rewind as often as you like.", "lead")
        button("Start", changing(session, stage="learn"), "btn primary next")
        button("I know the moves", changing(session, stage="pick"), "btn quiet")
        text("Everyone in these chats is made up. You can stop at any time.", "fine")
        text(WHAT_THE_TEACHER_SEES, "fine")
        if model and model.is_mock:
            text("This is a demo: no AI reads what you type, and its scores and replies are made up.", "fine strong")
        elif model:
            where = "an AI service outside this computer" if model.is_remote else "an AI on your teacher's computer"
            text(f"What you type is read by {where}. Leave out real names.", "fine")
        if is_teacher:
            link("Teachers: run a lesson", "/teacher", "link")


def welcome_back(carry_on: Callable[[], None], start_fresh: Callable[[], None]) -> None:
    """It shows nothing of the game, since the device may have changed hands."""
    with sheet("welcome"):
        portrait("curly", "friendly", "alone")
        heading("Welcome back", "h1")
        text("A game was begun on this device. Is it yours?", "lead")
        button("Yes, carry on", carry_on, "btn primary next")
        button("No, I'm someone else", start_fresh, "btn quiet")


def displaced(play_here: Callable[[], None]) -> None:
    with sheet("welcome"):
        heading("Your game is open in another tab", "h1")
        button("Play here instead", play_here, "btn primary next")


def paused() -> None:
    with sheet("welcome").props("role=status"):
        portrait("scarf", "friendly", "alone")
        heading("Paused", "h1")
        text("Your teacher has paused the game. You'll go on from the same place.", "lead")


def ballot(session: Session, vote: Vote) -> None:
    game = vote.game
    with sheet("ballot"):
        heading("The class plays together", "h1")
        with box("log"):
            for line in game.current.replies:
                chat.message(game, game.current, line)
        if game.over:
            chat.ending(game)
            return
        heading(f"Turn {game.current.state.turn + 1}: what should we say?")
        mine = vote.ballots.get(session.key)
        for index, option in enumerate(vote.options):
            cast = in_turn(partial(vote.cast, session.key, option), session.redraw)
            with button("", cast, "card", aria_pressed=index == mine):
                text(LETTERS[index], "letter")
                with box():
                    chat.option_words(game, option)
        voted = "" if mine is None else f"You voted {LETTERS[mine]}, and can still change it. "
        text(f"{voted}Nobody sees who voted for what.", "fine").props("role=status")


def lesson(session: Session) -> None:
    deck = story.lessons()
    card = deck[session.lesson]
    answer = None if session.answer is None else card.answers[session.answer]
    _stage_bar(session)
    with sheet("lesson"):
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
    _stage_bar(session)
    with sheet("wide"):
        heading("Pick a chat", "h1")
        with box("cards"):
            for index, other in enumerate(session.trainer.scenarios):
                with button("", changing(session, picked=index), "card", aria_pressed=index == session.picked):
                    best = session.best.get(index)
                    portrait(other.cast.victim.look, "happy" if best and best >= 8 else "sad")
                    with box():
                        text(other.title, "strong")
                        text(other.fill(other.summary), "fine")
                        if best is not None:
                            text(f"Your best: 💎 {best} of {rules.MOST_GEMS}", "fine strong")
        _briefing(scenario)
        if is_teacher:
            link("Teachers: change names and story", f"/teacher/story/{session.picked + 1}", "link")
        _erase_link(session)
    with box("footer"):
        heading("Who are you?")
        with box("roles", role="group", aria_label="Who are you?"):
            for role, (name, _) in story.ROLES.items():
                button(scenario.fill(name), changing(session, role=role), "card", aria_pressed=role is session.role)
        text(scenario.fill(story.ROLES[session.role][1]), "fine")
        with box("actions"):
            _ways_in(session, scenario)


def _ways_in(session: Session, scenario: Scenario) -> None:
    enter, resume = in_turn(session.enter, session.redraw), in_turn(session.resume, session.redraw)
    if not (begun := session.begun):
        button("Join the chat", enter, "btn primary")
        return
    tries = "Your try" if len(begun.branches) == 1 else f"All {len(begun.branches)} of your tries"
    lost = f"{tries} in this chat will be erased. To try something else and compare, go back and use Rewind."
    again = partial(confirm, "Start again?", lost, "Keep my tries", "Erase and start again", enter)
    if begun.scenario == scenario:
        button("Start again", again)
        button("Back to your chat", resume, "btn primary")
    else:
        button("Your old chat", resume)
        button("Play the new story", again, "btn primary")


def _erase_link(session: Session) -> None:
    if session.games:
        lost = "The next person on this device starts fresh. A review that you handed in stays with your teacher."
        erase = partial(confirm, "Erase your games?", lost, "Keep them", "Erase them", session.erase)
        button("Sharing this device? Erase my games", erase, "link")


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
    def save() -> None:
        ui.download.content(review.document(game), "bystander-review.html", "text/html")

    _stage_bar(session)
    with sheet("wide"):
        if len(game.branches) > 1:
            with box("tools"):
                for number, last in enumerate(game.branches, start=1):
                    show = in_turn(partial(game.go_to, last), session.redraw)
                    button(f"Try {number}", show, "chip", aria_pressed=last is game.reviewed)
        ui.html(str(review.body(game)), sanitize=False)
        _erase_link(session)
    with box("footer"), box("actions"):
        button("‹ Back", changing(session, stage="scene"))
        button("Save", save)
        button("Print", lambda: ui.run_javascript("window.print()"))
        button("Handed in ✓" if session.has_handed_in(game) else "Hand in", changing(session, stage="hand_in"))
        button("New chat", changing(session, stage="pick"), "btn primary")


def hand_in(session: Session, game: Game) -> None:
    def send() -> None:
        try:
            session.hand_in(game, with_typed=bool(with_typed.value))
        except InputError as error:
            with problem.clear():
                text(str(error), "verdict wrong")
        else:
            session.redraw()

    def take_back(seed: int) -> None:
        session.take_back(seed)
        session.redraw()

    _stage_bar(session)
    with sheet("form"):
        heading("Hand in your review", "h1")
        others, done = session.reviews, session.has_handed_in(game)
        if earlier := others.pop(game.seed, None):
            if done:
                text(f"Handed in as {earlier.nickname}.", "verdict right").props("role=status")
            else:
                text("Your teacher doesn't have your newest moves. Hand it in again to add them.", "verdict wrong")
            button("Take it back", partial(take_back, game.seed))
            text("That removes it from your teacher's list, but not from a file that they have saved.", "fine")
        else:
            text("Only if you want to. Your teacher gets your tries, moves and scores, under a nickname.", "lead")
        field = ui.input("Nickname, not your real name", value=session.nickname)
        field.props(f"outlined maxlength={review.LONGEST_NICKNAME} autocomplete=off").on("keydown.enter", send, args=[])
        field.on_value_change(lambda event: setattr(session, "nickname", event.value or ""))
        with_typed = ui.checkbox("Also share the messages that I typed")
        with_typed.visible = any(turn.typed for last in game.branches for turn in last.path)
        problem = box(role="alert")
        button("Hand it in again" if earlier else "Hand it in", send, "btn" if done else "btn primary")
        button("Back to your review", changing(session, stage="review"), "btn primary next" if done else "btn quiet")
        if others:
            text("Your teacher also has these reviews of yours:", "fine")
        for seed, other in others.items():
            button(f"Take back: {other.nickname} · {other.scenario} · {other.ending}", partial(take_back, seed), "link")


def help_page(session: Session) -> None:
    with sheet("help").props("role=alert"):
        portrait("scarf", "friendly", "alone")
        heading("Let's pause the game", "h1")
        for paragraph in session.trainer.help_text.splitlines():
            with box("lead"):
                for words, address in with_links(paragraph):
                    with box(tag="a", href=address) if address else box(tag="span"):
                        text(words)
        text("This game can't tell anyone for you. Please talk to a person.", "strong")
        text("Your teacher sees how many people opened this page, but never who, or what they wrote.", "fine")
        button("I'm OK, go back", changing(session, stage=session.before_help))


def _stage_bar(session: Session) -> None:
    """The bar that shows the three stages and the learner's gems."""
    game = session.game
    steps: list[tuple[str, Stage, bool]] = [
        ("Learn", "learn", True),
        ("Try", "scene" if game and not game.over else "pick", True),
        ("Review", "review", bool(game and game.branches)),
    ]
    with box("stages", "nav", aria_label="Stages"):
        for number, (name, stage, reachable) in enumerate(steps, start=1):
            here = STAGE_NAMES.get(session.stage) == name
            with button("", changing(session, stage=stage), "stage", aria_current=here) as step:
                text(str(number), "number")
                text(name)
            step.props["disabled"] = not reachable
        text(f"💎 {sum(session.best.values())}", "gems")
