"""Small parts that the pages share. Text is always set as text; the only markup is the drawn faces."""

from collections.abc import Callable

from nicegui import ui

from fastsim.practice.faces import face
from fastsim.practice.session import Session
from fastsim.web.widgets import box, text


def button(words: str, action: Callable[[], object], classes: str = "btn", **attributes: str | bool) -> ui.element:
    with box(classes, "button", type="button", **attributes).on("click", action, args=[]) as element:
        if words:
            text(words)
    return element


def portrait(look: str, feeling: str, classes: str = "") -> None:
    ui.html(face(look, feeling), sanitize=False).classes(f"portrait {classes}")


def changing(session: Session, **values: object) -> Callable[[], None]:
    """An action that sets these fields of the session and draws the page again."""

    def change() -> None:
        for name, value in values.items():
            setattr(session, name, value)
        session.redraw()

    return change


def help_button(session: Session, words: str, classes: str) -> None:
    def show() -> None:
        session.show_help()
        session.redraw()

    button(words, show, classes)


def refocus() -> None:
    """Drawing anew removes the button that had the focus, which would send a keyboard back to the top of the page."""
    ui.run_javascript(
        "setTimeout(() => { if (document.activeElement !== document.body) return;"
        " const target = ['.next', '.composer input', '.composer', 'main'].map((s) => document.querySelector(s));"
        " target.find(Boolean).focus({preventScroll: true}) }, 50)"
    )
