"""Small parts that the pages share. Text is always set as text; the only markup is the drawn faces."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from nicegui import ui

from fastsim.practice import review, secret
from fastsim.practice.faces import face
from fastsim.practice.scenario import DATA
from fastsim.practice.session import Player
from fastsim.web.widgets import box, heading, text

State = TypeVar("State")
_LOOK_SECONDS = 0.25
_STYLE, _SCRIPT = ((DATA / name).read_text(encoding="utf-8") for name in ("trainer.css", "trainer.js"))
_HEAD = f"<style>{_STYLE}{review.STYLE}</style><script>{_SCRIPT}</script>"


def button(words: str, action: Callable[[], object], classes: str = "btn", **attributes: str | bool) -> ui.element:
    with box(classes, "button", type="button", **attributes).on("click", action, args=[]) as element:
        if words:
            text(words)
    return element


def portrait(look: str, feeling: str, classes: str = "") -> None:
    ui.html(face(look, feeling), sanitize=False).classes(f"portrait {classes}")


def in_turn(*actions: Callable[[], object]) -> Callable[[], None]:
    """One action made of several."""

    def act() -> None:
        for action in actions:
            action()

    return act


def changing(player: Player, **values: object) -> Callable[[], None]:
    """An action that sets these fields of the player and draws the page again."""
    return in_turn(*(partial(setattr, player, *change) for change in values.items()), player.redraw)


def script_button(words: str, script: str, classes: str = "btn") -> None:
    """A button that needs no server."""
    with box(classes, "button", type="button").on("click", js_handler=f"() => {script}"):
        text(words)


def help_button(words: str, classes: str) -> None:
    script_button(words, "trainer.openHelp('asked')", classes)


def secret_links(player: Player) -> None:
    """The secret shows only when it is asked for, since the next desk can see the screen."""
    if player.is_teacher:
        return
    words = secret.in_words(player.secret)
    with box("reminder", "details"):
        with box("link", "summary"):
            text("Remind me of my secret")
        text(words, "strong")
    back = f"Your games wait for you. To get them back, remember: {words}."
    pass_on = partial(confirm, "Pass it on?", back, "Not yet", {"Hide my games": player.pass_on})
    button("Sharing this device? Let someone else play", pass_on, "link")


def link(words: str, address: str, classes: str = "btn", **attributes: str | bool) -> None:
    with box(classes, "a", href=address, **attributes):
        text(words)


def sheet(classes: str = "") -> ui.element:
    """The part of a screen that scrolls, which a keyboard can scroll too."""
    return box(f"sheet {classes}", tabindex="0")


def confirm(question: str, consequence: str, no: str, actions: Mapping[str, Callable[[], object]]) -> None:
    """Ask before something is erased."""
    # Not inside the button that asks, where a click in the dialog would count as a click on that button.
    with ui.context.client.content, ui.dialog(value=True) as dialog, box("confirm"):
        dialog.props["aria-label"] = question
        heading(question)
        text(consequence)
        with box("actions"):
            button(no, dialog.close, "btn primary", autofocus=True)
            for yes, action in actions.items():
                button(yes, in_turn(dialog.close, action))
    dialog.on("hide", dialog.delete)


def open_page(classes: str = "") -> ui.element:
    """The style and the script of every page of the trainer, and the element that holds its screens."""
    ui.add_head_html(_HEAD)
    return box(f"trainer {classes}", tabindex="-1")


def refocus() -> None:
    """Drawing anew removes the button that had the focus, which would send a keyboard back to the top of the page."""
    ui.run_javascript("trainer.refocus()")


def live(state: Callable[[], State], draw: Callable[[State], object]) -> Callable[[], None]:
    """A box that draws `state` again whenever that is found to have changed. Calling the result looks at once."""
    with box("live") as frame:
        draw(shown := state())

    def look() -> None:
        nonlocal shown
        if not frame.is_deleted and (now := state()) != shown:
            with frame.clear():
                draw(shown := now)
                ui.run_javascript("trainer.refocusIfPressed()")

    ui.timer(_LOOK_SECONDS, look, immediate=False)
    return look
