"""Choosing a scenario and a role, with the briefing."""

from fastsim.practice import rules, story
from fastsim.practice.game import Game
from fastsim.practice.pages.widgets import button, changing, portrait, stages
from fastsim.practice.scenario import PARTS, Scenario
from fastsim.practice.session import Session
from fastsim.web.widgets import box, heading, text


def draw(session: Session, *, is_teacher: bool) -> None:
    scenario = session.trainer.scenarios[session.picked]

    def enter(game: Game | None = None) -> None:
        session.enter(game)
        session.redraw()

    stages(session)
    with box("sheet wide"):
        heading("Pick a chat", "h1")
        with box("cards"):
            for index, other in enumerate(session.trainer.scenarios):
                pressed = str(other is scenario).lower()
                with button("", changing(session, picked=index), "card", aria_pressed=pressed):
                    best = session.best.get(other.title)
                    portrait(other.cast.victim.look, "happy" if best and best >= 8 else "sad")
                    with box():
                        text(other.title, "strong")
                        text(other.fill(other.summary), "fine")
                        if best is not None:
                            text(f"Your best: 💎 {best} of {rules.MOST_GEMS}", "fine strong")
        briefing(scenario)
        heading("Who are you?")
        with box("cards"):
            for role, (name, edge) in story.ROLES.items():
                pressed = str(role is session.role).lower()
                with button("", changing(session, role=role), "card", aria_pressed=pressed), box():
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


def briefing(scenario: Scenario) -> None:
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
