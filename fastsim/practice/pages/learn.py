"""The welcome, and the concept stage."""

from fastsim.practice.lessons import lessons
from fastsim.practice.moves import GUIDES
from fastsim.practice.pages.widgets import button, changing, portrait, stages
from fastsim.practice.session import Session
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
    deck = lessons()
    card = deck[session.lesson]
    answer = None if session.answer is None else card.answers[session.answer]
    stages(session)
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
