"""A learner's screens around the scene: from the welcome to the review, the help, the pause and the class's vote."""

from collections.abc import Callable
from functools import partial

from nicegui import ui

from fastsim.errors import InputError
from fastsim.practice import review, rules, secret, story
from fastsim.practice.game import Game
from fastsim.practice.help_text import with_links
from fastsim.practice.pages import chat
from fastsim.practice.pages.widgets import (
    button,
    changing,
    confirm,
    in_turn,
    link,
    portrait,
    refocus,
    script_button,
    secret_links,
    sheet,
)
from fastsim.practice.rules import GUIDES
from fastsim.practice.scenario import PARTS, Scenario
from fastsim.practice.session import STAGE_NAMES, Player, Stage
from fastsim.practice.store import NOT_KEPT
from fastsim.practice.vote import LETTERS, Vote
from fastsim.web.widgets import box, heading, text

WHAT_THE_TEACHER_SEES = (
    "Your teacher sees only counts: how far the class is, which moves it picks, and how many people asked for help or "
    "typed something worrying. Never who, or what they wrote."
)


def welcome(player: Player, *, links_to_teacher: bool) -> None:
    model = player.trainer.model
    with sheet("welcome"):
        with box("trio"):
            for look, feeling in (("spiky", "smug"), ("glasses", "sad"), ("cap", "amused")):
                portrait(look, feeling)
        heading("Someone's getting picked on. What do you do?", "h1")
        text("Learn six moves, try them in a group chat, and rewind as often as you like.", "lead")
        button("Start", changing(player, stage="learn"), "btn primary next")
        button("I know the moves", changing(player, stage="pick"), "btn quiet")
        if any(other is not player for other in player.trainer.begun_on(player.phone)):
            button("Find my game on this device", player.pass_on, "link")
        text("Everyone in these chats is made up. You can stop at any time.", "fine")
        text(WHAT_THE_TEACHER_SEES, "fine")
        if model and model.is_mock:
            text("This is a demo: no AI reads what you type, and its scores and replies are made up.", "fine strong")
        elif model:
            where = "an AI service outside this computer" if model.is_remote else "an AI on your teacher's computer"
            text(f"What you type is read by {where}. Leave out real names.", "fine")
        if links_to_teacher:
            link("Teachers: run a lesson", "/teacher", "link")


def own_secret(player: Player) -> None:
    animal, food = player.secret
    with sheet("welcome secret"):
        heading("This is your secret", "h1")
        text(secret.ANIMALS[animal] + secret.FOODS[food], "pictures").props("aria-hidden=true")
        heading(secret.in_words(player.secret))
        text("Picture it, and tell nobody. If the tab closes or you share this device, it brings your game back.")
        button("I'll remember it", changing(player, knows_secret=True), "btn primary next")


def welcome_back(player: Player) -> None:
    """It shows nothing of any game, since the device may have changed hands."""
    frame = box("live")

    def ask_who(problem: str = "") -> None:
        with frame.clear(), sheet("welcome"):
            portrait("curly", "friendly", "alone")
            heading("Welcome back", "h1")
            text("Have you played on this device in this lesson?", "lead")
            if problem:
                text(problem, "verdict wrong").props("role=alert")
            button("Yes, carry on", ask_animal, "btn primary next")
            start = in_turn(player.claim_phone, changing(player, stage="welcome"))
            button("No, I'm someone else", start, "btn quiet")
            refocus()

    def ask(question: str, pictures: dict[str, str], then: Callable[[str], None]) -> None:
        with frame.clear(), sheet("wide"):
            with box("spread"):
                heading(question)
                button("‹ Back", ask_who)
            with box("picture-grid"):
                for name, picture in pictures.items():
                    with button("", partial(then, name), "card", aria_label=name):
                        text(picture, "picture")
                        text(name)
            refocus()

    def ask_animal() -> None:
        ask("Your secret: which animal?", secret.ANIMALS, ask_food)

    def ask_food(animal: str) -> None:
        ask(f"What does the {animal} eat?", secret.FOODS, partial(guess, animal))

    def guess(animal: str, food: str) -> None:
        try:
            own = player.find_own((animal, food))
        except InputError as error:
            return ask_who(str(error))
        if player.view:
            player.view.take(own)

    ask_who()


def displaced(play_here: Callable[[], None]) -> None:
    with sheet("welcome"):
        heading("The game is open in another tab", "h1")
        button("Play here instead", play_here, "btn primary next")


def paused() -> None:
    with sheet("welcome").props("role=status"):
        portrait("scarf", "friendly", "alone")
        heading("Paused", "h1")
        text("Your teacher has paused the game. You'll go on from the same place.", "lead")


def ballot(player: Player, vote: Vote) -> None:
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
        mine = vote.ballots.get(player.phone)
        voted = "" if mine is None else f"You voted {LETTERS[mine]}. "
        state = "The vote is closed." if vote.closed else "You can still change it." if voted else ""
        text(f"{voted}{state} Nobody sees who voted for what.".lstrip(), "fine").props("role=status")
        for index, option in enumerate(vote.options):
            cast = in_turn(partial(vote.cast, player.phone, option), partial(player.trainer.announce, player.phone))
            with button("", cast, "card", aria_pressed=index == mine) as card:
                text(LETTERS[index], "letter")
                with box():
                    chat.option_words(game, option)
            card.props["disabled"] = vote.closed


def lesson(player: Player) -> None:
    deck = story.lessons()
    card = deck[player.lesson]
    answer = None if player.answer is None else card.answers[player.answer]
    _stage_bar(player)
    with sheet("lesson"):
        with box("progress", role="img", aria_label=f"Move {player.lesson + 1} of {len(deck)}"):
            for index in range(len(deck)):
                box("done" if index <= player.lesson else "")
        heading(GUIDES[card.move].name, "h1")
        text(card.idea, "lead")
        with box("sketch"):
            with box("msg"):
                portrait("bun", "uneasy" if answer and answer.good else "smug")
                text(card.scene, "bubble")
            feeling = "sad" if answer is None else "relieved" if answer.good else "crushed"
            with box("target"):
                portrait("glasses", feeling)
                text(f"Ben feels {feeling}")
        heading("What helps Ben?")
        for index, option in enumerate(card.answers):
            mark = "" if option is not answer else "right" if option.good else "wrong"
            button(option.say, changing(player, answer=index), f"option {mark}")
        if answer:
            verdict = "Yes! " if answer.good else "Not quite. "
            text(verdict + answer.why, f"verdict {'right' if answer.good else 'wrong'}").props("role=status")
        if answer and answer.good:
            if player.lesson + 1 < len(deck):
                button("Next move", changing(player, lesson=player.lesson + 1, answer=None), "btn primary next")
            else:
                button("Try it in a chat", changing(player, stage="pick", lesson=0, answer=None), "btn primary next")


def pick(player: Player, *, links_to_teacher: bool) -> None:
    scenario = player.trainer.scenarios[player.picked]
    _stage_bar(player)
    with sheet("wide"):
        heading("Pick a chat", "h1")
        with box("cards"):
            best_gems = player.best_gems
            for index, other in enumerate(player.trainer.scenarios):
                action = in_turn(partial(player.pick, index), player.redraw)
                with button("", action, "card", aria_pressed=index == player.picked):
                    best = best_gems.get(index)
                    portrait(other.cast.victim.look, "happy" if best and best >= 8 else "sad")
                    with box():
                        text(other.title, "strong")
                        text(other.fill(other.summary), "fine")
                        if best is not None:
                            text(f"Your best: 💎 {best} of {rules.MOST_GEMS}", "fine strong")
        _briefing(scenario)
        if links_to_teacher:
            link("Teachers: change names and story", f"/teacher/story/{player.picked + 1}", "link")
        _sharing_links(player)
    with box("footer casting"):
        heading("Who are you?")
        chat.roles(scenario, player.role, lambda role: changing(player, role=role)(), "Who are you?")
        text(scenario.fill(story.ROLES[player.role][1]), "fine")
        with box("actions"):
            _ways_in(player, scenario)


def _ways_in(player: Player, scenario: Scenario) -> None:
    enter, resume = in_turn(player.enter, player.redraw), in_turn(player.resume, player.redraw)
    if not (begun := player.begun):
        button("Join the chat", enter, "btn primary")
        return
    count = len(begun.branches)
    tries = {1: "Your try", 2: "Both of your tries"}.get(count, f"All {count} of your tries")
    lost = f"{tries} in this chat will be erased. To try something else and compare, go back and use Rewind."
    again = partial(confirm, "Start again?", lost, "Keep my tries", {"Erase and start again": enter})
    if begun.scenario != scenario:
        button("Your old chat", resume)
        button("Play the new story", again, "btn primary")
    elif begun.role is not player.role:
        button(f"Go on as {scenario.fill(story.ROLES[begun.role][0].replace('The ', 'the '))}", resume)
        button("Start in this role", again, "btn primary")
    else:
        button("Start again", again)
        button("Back to your chat", resume, "btn primary")


def _sharing_links(player: Player) -> None:
    secret_links(player)
    if player.games:
        lost, ways = "You can't get them back.", {"Erase them": player.erase}
        if taken_back := [partial(player.take_back, seed) for seed in player.hand_ins]:
            lost += " If you leave a review with your teacher, you can't take it back later."
            ways = {
                "Erase my reviews too": in_turn(*taken_back, player.erase),
                "Erase only my games": player.erase,
            }
        erase = partial(confirm, "Erase your games?", lost, "Keep them", ways)
        button("Erase my games", erase, "link")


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


def review_page(player: Player, game: Game) -> None:
    def save() -> None:
        ui.download.content(review.document(game), "bystander-review.html", "text/html")

    _stage_bar(player)
    with sheet("wide"):
        if len(game.branches) > 1:
            with box("tools"):
                for number, last in enumerate(game.branches, start=1):
                    show = in_turn(partial(game.go_to, last), player.redraw)
                    button(f"Try {number}", show, "chip", aria_pressed=last is game.reviewed)
        ui.html(str(review.body(game)), sanitize=False)
        _sharing_links(player)
    with box("footer"), box("actions"):
        button("‹ Back", changing(player, stage="scene"))
        button("Save", save)
        script_button("Print", "window.print()")
        if not player.is_teacher:
            button("Handed in ✓" if player.has_handed_in(game) else "Hand in", changing(player, stage="hand_in"))
        button("New chat", changing(player, stage="pick"), "btn primary")


def hand_in(player: Player, game: Game) -> None:
    def send() -> None:
        try:
            player.hand_in(game, with_typed=bool(with_typed.value))
        except InputError as error:
            with problem.clear():
                text(str(error), "verdict wrong")
        else:
            player.redraw()

    def take_back(seed: int) -> None:
        player.take_back(seed)
        player.redraw()

    typed = {turn.said for last in game.branches for turn in last.path if turn.typed}
    has_typed = bool(typed - {NOT_KEPT})
    _stage_bar(player)
    with sheet("form"):
        heading("Hand in your review", "h1")
        others, done = player.hand_ins, player.has_handed_in(game)
        if earlier := others.pop(game.seed, None):
            if done:
                text(f"Handed in as {earlier.review.nickname}.", "verdict right").props("role=status")
            else:
                text("Your teacher doesn't have your newest moves. Hand it in again to add them.", "verdict wrong")
            if has_typed:
                has = "has" if earlier.with_typed else "does not have"
                text(f"Your teacher {has} the messages that you typed.", "strong")
            button("Take it back", partial(take_back, game.seed))
            text("That removes it from your teacher's list, but not from a file that they have saved.", "fine")
        else:
            text("Only if you want to. Your teacher gets your tries, moves and scores, under a nickname.", "lead")
        if earlier and not player.nickname:
            player.nickname = earlier.review.nickname
        field = ui.input("Nickname, not your real name", value=player.nickname)
        field.props(f"outlined maxlength={review.LONGEST_NICKNAME} autocomplete=off").on("keydown.enter", send, args=[])
        field.on_value_change(lambda event: setattr(player, "nickname", event.value or ""))
        with_typed = ui.checkbox("Also share the messages that I typed", value=bool(earlier and earlier.with_typed))
        with_typed.visible = has_typed
        if NOT_KEPT in typed:
            text("What you typed before the game restarted wasn't saved, so it can't be shared.", "fine")
        problem = box(role="alert")
        button("Hand it in again" if earlier else "Hand it in", send, "btn" if done else "btn primary")
        button("Back to your review", changing(player, stage="review"), "btn primary next" if done else "btn quiet")
        if others:
            text("Your teacher also has these reviews of yours:", "fine")
        for seed, other in others.items():
            about = f"{other.review.nickname} · {other.review.scenario} · {other.review.ending}"
            button(f"Take back: {about}{' · with what you typed' * other.with_typed}", partial(take_back, seed), "link")


def help_page(help_text: str) -> None:
    """Part of every page from the start, and opened by the browser alone, so that it works with no network."""
    with box("help", "dialog", aria_label="Help for real"):
        with sheet():
            portrait("scarf", "friendly", "alone")
            heading("Let's pause the game", "h1")
            text("This game can't tell anyone for you. Please talk to a person.", "strong")
            for paragraph in help_text.splitlines():
                with box("lead"):
                    for words, address in with_links(paragraph):
                        with box(tag="a", href=address) if address else box(tag="span"):
                            text(words)
            text("Your teacher sees how many people opened this page, but never who, or what they wrote.", "fine")
        with box("footer"):
            script_button("I'm OK, go back", "trainer.closeHelp()")


def _stage_bar(player: Player) -> None:
    """The bar that shows the three stages and the learner's gems."""
    game = player.game
    steps: list[tuple[str, Stage, bool]] = [
        ("Learn", "learn", True),
        ("Try", "scene" if game and not game.over else "pick", True),
        ("Review", "review", bool(game and game.branches)),
    ]
    with box("stages", "nav", aria_label="Stages"):
        for number, (name, stage, reachable) in enumerate(steps, start=1):
            here = STAGE_NAMES.get(player.stage) == name
            with button("", changing(player, stage=stage), "stage", aria_current=here) as step:
                text(str(number), "number")
                text(name)
            step.props["disabled"] = not reachable
        text(f"💎 {sum(player.best_gems.values())}", "gems")
