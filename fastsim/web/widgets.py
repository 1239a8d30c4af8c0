"""The elements from which both sites are built. Text is always set as text."""

from nicegui import ui


def box(classes: str = "", tag: str = "div", **attributes: str | bool) -> ui.element:
    element = ui.element(tag).classes(classes)
    for name, value in attributes.items():
        element.props[name.replace("_", "-")] = str(value).lower() if isinstance(value, bool) else value
    return element


def text(words: str, classes: str = "") -> ui.label:
    return ui.label(words).classes(classes)


def heading(words: str, tag: str = "h2") -> None:
    with box(tag=tag):
        text(words)
