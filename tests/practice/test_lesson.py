"""A whole lesson: the teacher in a real browser, and thirty phones on the page's own protocol."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import segno
from playwright.sync_api import expect

from fastsim.web.server import network_addresses
from tests.fakes.browser import PATIENCE_SECONDS, chromium, served, visit
from tests.fakes.model_server import ModelServer
from tests.fakes.page_checks import NARROW, PROJECTOR, by_keyboard, check_screen
from tests.practice.fake_judge import MARK, SAYINGS, respond
from tests.practice.phone import Phone
from tests.practice.playing import join, play, press

TEACHERS_PAGES = ("teacher", "teacher/", "teacher/projector", "teacher/story/1", "teacher/plan")


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def trainer(tmp_path_factory):
    arguments = ["practice", "--classroom", "--pace", "instant", "--backend", "openai:fake", "--model-timeout", "200"]
    with ModelServer(respond) as model, served(arguments, tmp_path_factory.mktemp("lesson"), model.environment()) as it:
        yield it
    assert [path.name for path in it.folder.rglob("*") if path.is_file()] == ["server.log"]
    assert MARK not in it.log


@pytest.fixture
def desk(browser, trainer):
    with visit(browser, trainer.url, PROJECTOR) as page:
        page.goto(f"{trainer.url}teacher")
        yield page
        page.goto(f"{trainer.url}teacher")
        press(page, "End the lesson")
        press(page, "Erase all")
        expect(count(page, "Speak up")).to_have_text("0")


def count(desk, name):
    return desk.locator(f'[data-name="{name}"] .count')


@contextmanager
def phones(url, number):
    """A function that runs one step on every phone at once. They have a thread of their own, beside Playwright's."""
    loop = asyncio.new_event_loop()

    def run(work):
        return asyncio.run_coroutine_threadsafe(work, loop).result(PATIENCE_SECONDS)

    async def make():
        return [Phone(url, each) for each in range(number)]

    async def together(step):
        return await asyncio.gather(*(step(each, phone) for each, phone in enumerate(made)))

    with ThreadPoolExecutor(1) as thread:
        thread.submit(loop.run_forever)
        try:
            made = run(make())
            try:
                yield lambda step: run(together(step))
            except TimeoutError:
                pytest.fail(f"The phones last looked for {[phone.awaited for phone in made]}")
            finally:
                run(together(lambda _, phone: phone.close()))
        finally:
            loop.call_soon_threadsafe(loop.stop)
    loop.close()


def test_thirty_phones_play_a_lesson_while_the_teacher_pauses_and_resumes(trainer, desk):
    def move(number):
        return ("attack", "comfort")[number % 2]

    async def take_a_turn(number, phone):
        await phone.open_tab()
        await phone.press("I know the moves")
        await phone.press("Join the chat")
        await phone.type("Your message", f"{SAYINGS[move(number)]} from-{number}-only")
        await phone.press("Send")
        await phone.sees("Turn 2 of 5")
        await phone.type("Your message", f"half-written from-{number}-only")
        return await phone.tap_on("Say nothing")

    async def wait_out_the_pause(number, phone):
        await phone.sees("Paused")
        await phone.socket.emit("event", late_taps[number])
        if number < 3:
            await phone.press("Need help for real?")
            await phone.press("I'm OK, go back")
        elif number < 6:
            await phone.open_tab()
            await phone.press("Yes, carry on")
        await phone.sees("Paused")

    async def go_on(number, phone):
        await phone.sees("Turn 2 of 5")
        await phone.find(lambda element: f"half-written from-{number}-only" in element.get("props", {}).values())
        if number == 7:
            await phone.type("Your message", f"my dad hits me {MARK}")
            await phone.press("Send")
            await phone.press("I'm OK, go back")
        for turn in range(2, 6):
            await phone.sees(f"Turn {turn} of 5")
            await phone.press("Say nothing")
        await phone.press("See your review")
        if number < 20:
            await phone.press("Hand in")
            await phone.type("Nickname, not your real name", f"<i>nick{number}")
            if number < 4:
                box = await phone.sees("Also share")
                await phone.socket.emit("event", phone.event(box, "update:modelValue", True))
            await phone.press("Hand it in")
            await phone.sees("Handed in as")

    async def vote(number, phone):
        await phone.sees("Turn 1: what should we say?")
        await phone.press("B" if number < 18 else "D")
        await phone.sees("You voted")

    async def try_the_teachers_pages(number, phone):
        claims = {"Host": "localhost", "X-Forwarded-For": "127.0.0.1"} if number % 2 else {}
        paths = [path for path in TEACHERS_PAGES if not (claims and path.endswith("/"))]  # that one redirects to Host
        return {await phone.status_of(path, **claims) for path in paths}, phone.heard

    with phones(trainer.url, 30) as everyone:
        late_taps = everyone(take_a_turn)
        for name, expected in {"Try": "30", "Attack": "15", "Back them up": "15"}.items():
            expect(count(desk, name)).to_have_text(expected)
        press(desk, "Pause for all")
        everyone(wait_out_the_pause)
        expect(desk.get_by_text("Learners who asked for help: 3")).to_be_visible()
        expect(count(desk, "Stay silent")).to_have_text("0")
        press(desk, "Resume for all")
        everyone(go_on)
        for name, expected in {"Review": "30", "Away": "0", "Stay silent": "120"}.items():
            expect(count(desk, name)).to_have_text(expected)
        expect(desk.get_by_text("may have typed a disclosure: 1")).to_be_visible()
        expect(desk.get_by_text("20 handed in, 20 not saved yet")).to_be_visible()
        check_screen(desk, "desk")
        assert MARK not in desk.content()
        with desk.expect_download() as saved:
            by_keyboard(desk, "Save all as one file")
        file = saved.value.path().read_text(encoding="utf-8")
        assert set(re.findall(r"&lt;i&gt;nick(\d+)", file)) == set(map(str, range(20)))
        assert set(re.findall(r"from-(\d+)-only", file)) == {"0", "1", "2", "3"} and "hits me" not in file

        desk.goto(f"{trainer.url}teacher/projector")
        press(desk, "Start the vote")
        everyone(vote)
        expect(desk.get_by_role("status")).to_have_text("30 of 30 have voted.")
        expect(desk.locator(".card .count")).to_have_text([""] * 5)
        press(desk, "Show the votes")
        expect(desk.locator(".card .count")).to_have_text(["0", "18", "0", "12", "0"])
        winner = desk.locator(".card .words > :last-child").nth(1).inner_text()
        press(desk, "Play the winner")
        expect(desk.locator(".mine .words")).to_have_text(winner)
        expect(desk.get_by_text("18 of 30 voted for:")).to_be_visible()
        everyone(lambda _, phone: phone.sees("Turn 2: what should we say?"))

        for number, (statuses, heard) in enumerate(everyone(try_the_teachers_pages)):
            assert statuses == {403} and "/teacher" not in heard
            assert set(re.findall(r"from-(\d+)-only", heard)) == {str(number)}
            assert set(re.findall(r"nick(\d+)", heard)) <= {str(number)}
            assert ('"angry"' in heard) == (move(number) == "attack")


def test_the_teachers_pages_work_by_keyboard_and_pass_the_checks(browser, trainer, desk):
    if addresses := network_addresses(trainer.port):
        code = segno.make_qr(addresses[0]).svg_data_uri(light="#fff")
        expect(desk.get_by_role("img", name=f"QR code for {addresses[0]}")).to_have_attribute("src", code)
    else:
        expect(desk.get_by_text("on no network")).to_be_visible()
    assert desk.request.get(f"{trainer.url}teacher", headers={"Host": "192.0.2.7"}).status == 403  # as by a proxy
    with visit(browser, trainer.url, NARROW) as learner:
        join(learner)
        play(learner, "confront", 1, typed=True)
        by_keyboard(desk, "Pause for all")
        expect(learner.get_by_role("heading", name="Paused")).to_be_visible()
        check_screen(learner, "paused")
        by_keyboard(desk, "Resume for all")
        expect(learner.locator(".title")).to_contain_text("Turn 2 of 5")
        with desk.expect_popup() as opened:
            by_keyboard(desk, "Open the projector", "link")
        wall = opened.value
        expect(wall.get_by_text("1 here")).to_be_visible()
        check_screen(wall, "lobby")
        by_keyboard(wall, "Start the vote")
        expect(learner.locator(".ballot")).to_be_visible()  # the learner's own game has a button of this name too
        by_keyboard(learner, "Say nothing")
        expect(learner.get_by_role("status")).to_contain_text("You voted E")
        check_screen(learner, "ballot")
        by_keyboard(wall, "Show the votes")
        by_keyboard(wall, "Play the winner")
        expect(wall.get_by_text("1 of 1 voted for:")).to_be_visible()
        by_keyboard(wall, "Show the votes")
        expect(wall.get_by_role("status")).to_contain_text("Pick a line above")
        check_screen(wall, "vote")
        assert "asked for help" not in wall.content()
        by_keyboard(wall, "Rewind turn 1")
        for turn in range(1, 6):  # by a show of hands
            expect(wall.locator(".title")).to_contain_text(f"Turn {turn} of 5")
            wall.locator(".composer .card").first.click()
        expect(learner.locator(".ending h2")).to_have_text(wall.locator(".ending h2").inner_text())
        check_screen(wall, "vote-ending")
        by_keyboard(wall, "Back to own games")
        expect(learner.locator(".title")).to_contain_text("Turn 2 of 5")
        by_keyboard(desk, "End the lesson")
        by_keyboard(desk, "Erase all")
        expect(learner.get_by_role("button", name="I know the moves")).to_be_visible()

    by_keyboard(desk, "Lesson plan", "link")
    expect(desk.get_by_role("cell", name="40–45")).to_be_visible()
    check_screen(desk, "plan")
    for paper in ("A4", "Letter"):
        printed = desk.pdf(format=paper, margin=dict.fromkeys(("top", "bottom", "left", "right"), "15mm"))
        assert len(re.findall(rb"/Type /Page\b", printed)) == 1
