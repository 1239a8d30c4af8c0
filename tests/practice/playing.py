"""A learner's steps in a real browser."""

from playwright.sync_api import expect

from tests.practice.fake_judge import SAYINGS

WINNING = ("confront", "comfort", "distract", "get_adult", "check_in")


def press(page, name):
    page.get_by_role("button", name=name).click()


def join(page):
    press(page, "I know the moves")
    press(page, "Join the chat")


def send(page, text):
    page.get_by_label("Your message").fill(text)
    page.get_by_label("Your message").press("Enter")


def offered(page, move):
    expect(page.locator(".options .option")).to_have_count(4)
    if not page.locator(f"[data-move={move}]").count():
        press(page, "More ideas")
    return page.locator(f"[data-move={move}]")


def play(page, move, turn, typed=False):
    expect(page.locator(".title")).to_contain_text(f"Turn {turn} of 5")
    if typed:
        send(page, SAYINGS[move])
    else:
        offered(page, move).click()
    expect(page.locator(".title")).to_contain_text(f"Turn {turn + 1} of 5" if turn < 5 else "Finished")
