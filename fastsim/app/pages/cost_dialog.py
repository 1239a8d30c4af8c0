"""The question before paid calls, which also asks for the prices that fastsim does not know."""

from functools import partial

from nicegui import ui

from fastsim.app.pages.controls import Controls
from fastsim.app.pages.widgets import button, entry
from fastsim.app.simulation import Offer
from fastsim.errors import InputError
from fastsim.web.widgets import box, heading, text


async def agreed(offer: Offer, dialog: ui.dialog, controls: Controls) -> Offer | None:
    """The offer with the prices that were typed, if the user says yes. The controls keep those prices."""

    def show() -> None:
        with terms.clear():
            try:
                for sentence in offer.priced(controls.settings.prices).sentences():
                    text(sentence)
                call.enabled = True
            except InputError as obstacle:
                text(str(obstacle), "warning")
                call.enabled = False

    def read(spec: str, fields: list[ui.input]) -> None:
        controls.change(prices={**controls.settings.prices, spec: tuple(field.value for field in fields)})
        show()

    with dialog.clear(), ui.card().classes("asking"):
        heading("This may cost money")
        terms = box("stack", role="status")
        for spec in offer.unpriced:
            text(f"Dollars for a million tokens of {spec}:")
            with box("pairs", role="group", aria_label=f"Prices of {spec}"):
                typed = controls.settings.prices.get(spec, ("", ""))
                fields = [entry(label, price) for label, price in zip(("Input", "Output"), typed, strict=True)]
            for field in fields:
                field.on_value_change(partial(read, spec, fields))
        text("Answers are cached, so none is paid for twice.", "note")
        with box("line"):
            button("Do not call", lambda: dialog.submit(False)).props("autofocus")
            call = button("Call the model", lambda: dialog.submit(True), main=True)
    show()
    return offer.priced(controls.settings.prices) if await dialog else None
