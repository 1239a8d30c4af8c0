"""A learner's steps in a real browser."""

import re

from playwright.sync_api import expect

from tests.practice.fake_judge import SAYINGS

WINNING = ("confront", "comfort", "distract", "get_adult", "check_in")


def press(page, name):
    page.get_by_role("button", name=name).click()


def begin(page, by="I know the moves"):
    """Returns the learner's secret."""
    press(page, by)
    secret = re.fullmatch(r"The (\w+) eats (\w+)", page.locator(".secret h2").inner_text()).groups()
    press(page, "I'll remember it")
    return secret


def join(page):
    secret = begin(page)
    press(page, "Join the chat")
    return secret


def carry_on(page, secret):
    press(page, "Yes, carry on")
    for name in secret:
        page.get_by_role("button", name=name, exact=True).click()


def new_tab(page, url):
    (tab := page.context.new_page()).goto(url)
    return tab


def on_disk(server):
    """All that the server has written, its log included."""
    return "".join(path.read_bytes().decode(errors="replace") for path in server.folder.rglob("*") if path.is_file())


def send(page, text):
    page.get_by_label("Your message").fill(text)
    page.get_by_label("Your message").press("Enter")


def offered(page, move, turn):
    expect(page.locator(".title")).to_contain_text(f"Turn {turn} of 5")  # or the options are still another turn's
    expect(page.locator(".options .option")).to_have_count(4)
    if not page.locator(f"[data-move={move}]").count():
        press(page, "More ideas")
    return page.locator(f"[data-move={move}]")


def play(page, move, turn, typed=False):
    if typed:
        expect(page.locator(".title")).to_contain_text(f"Turn {turn} of 5")
        send(page, SAYINGS[move])
    else:
        offered(page, move, turn).click()
    # `expect` looks ever less often, and would double the pause that follows each turn.
    shown = "words => document.querySelector('.title')?.textContent.includes(words)"
    page.wait_for_function(shown, arg=f"Turn {turn + 1} of 5" if turn < 5 else "Finished", polling=50)
