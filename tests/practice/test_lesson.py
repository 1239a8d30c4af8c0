"""A whole lesson: the teacher's pages in a real browser, and thirty phones on the page's own protocol."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import segno
from playwright.sync_api import expect

from fastsim.practice.scenario import load, to_toml
from fastsim.web.server import network_addresses
from tests.fakes.browser import PATIENCE_SECONDS, chromium, free_port, served, visit
from tests.fakes.model_server import ModelServer
from tests.fakes.page_checks import NARROW, PROJECTOR, by_keyboard, check_screen, tab_to
from tests.practice.fake_judge import MARK, SAYINGS, respond
from tests.practice.phone import Phone
from tests.practice.playing import WINNING, begin, join, new_tab, on_disk, play, press, send
from tests.released.test_scenario import SPECIMEN
from tests.web.test_server import SOCKET, get

pytestmark = pytest.mark.slow
TEACHERS_PAGES = ["teacher", *(f"teacher/{name}" for name in ("", "projector", "story/1", "plan", "play", "reviews"))]
FOOTBALL = "{victim} missed a penalty in the football match."


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def trainer(tmp_path_factory):
    arguments = ["practice", "--classroom", "--pace", "instant", "--backend", "openai:fake", "--model-timeout", "200"]
    folder = tmp_path_factory.mktemp("lesson")
    with ModelServer(respond) as model, served(arguments, folder, model.environment(), free_port()) as server:
        yield server
    assert MARK not in on_disk(server)


@pytest.fixture
def desk(browser, trainer):
    with visit(browser, trainer.url, PROJECTOR) as page:
        page.goto(f"{trainer.url}teacher")
        yield page
        page.goto(f"{trainer.url}teacher")
        press(page, "End the lesson")
        press(page, "Erase all")
        expect(page.locator(".confirm")).to_have_count(0)
        assert list(trainer.folder.rglob("*.sqlite*")) == []


@pytest.fixture
def learner(browser, trainer, desk):
    with visit(browser, trainer.url, NARROW) as page:
        yield page


def count(desk, name):
    return desk.locator(f'[data-name="{name}"] .count')


def edit_story(page, trainer, fields):
    page.goto(f"{trainer.url}teacher/story/1")
    for label, words in fields.items():
        page.get_by_label(label, exact=True).fill(words)


def start_vote(desk, trainer):
    desk.goto(f"{trainer.url}teacher/projector")
    press(desk, "Start the vote")


def vote_for(phone, letter):
    phone.locator(".ballot .card").nth("ABCDE".index(letter)).click()
    expect(phone.get_by_role("status")).to_contain_text(f"You voted {letter}")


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


def test_thirty_phones_play_a_lesson_and_lose_nothing_when_the_server_is_killed(trainer, desk, learner):
    def move(number):
        return ("attack", "comfort")[number % 2]

    async def take_a_turn(number, phone):
        await phone.open_tab()
        await phone.begin()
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
            await phone.ask_for_help()
            await phone.helped.wait()
        elif number < 6:
            await phone.reload()
        await phone.sees("Paused")

    async def say_nothing(phone, turns):
        for turn in turns:
            await phone.sees(f"Turn {turn} of 5")
            await phone.press("Say nothing")
        await phone.sees("Finished" if turn == 5 else f"Turn {turn + 1} of 5")

    async def go_on(number, phone):
        await phone.sees("Turn 2 of 5")
        if number >= 3:
            await phone.find(lambda element: f"half-written from-{number}-only" in element.get("props", {}).values())
        if number == 7:
            await phone.type("Your message", f"my dad hits me {MARK}")
            await phone.press("Send")
            await phone.helped.wait()
            await phone.reload()
        await say_nothing(phone, range(2, 6 if number < 20 else 4))
        if number < 20:
            await phone.press("See your review")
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

    async def reconnect(number, phone):
        await (phone.open_tab() if number % 5 == 0 else phone.reload())
        await phone.sees("You voted " + ("B" if number < 18 else "D"))

    async def finish(number, phone):
        if number % 5 == 0:
            for name in ("Yes, carry on", *phone.secret):
                await phone.press(name)
        if number < 20:
            await phone.sees(f"Handed in as <i>nick{number}")
            await phone.press("Hand it in again")
        else:
            await phone.sees("Attack" if move(number) == "attack" else "Back them up")
            await say_nothing(phone, (4, 5))
            await phone.press("See your review")

    def check_desk(stages):
        desk.goto(f"{trainer.url}teacher")
        for name, expected in (stages | {"Away": "0", "Attack": "15", "Back them up": "15"}).items():
            expect(count(desk, name)).to_have_text(expected)
        for words in ("asked for help: 3", "may have typed a disclosure: 1", "20 handed in, 20 not", "Our own story"):
            expect(desk.get_by_text(words)).to_be_visible()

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
        begin(learner)
        edit_story(desk, trainer, {"Title": "Our own story"})
        press(desk, "Use for the class")
        expect(learner.get_by_role("button", name="Our own story")).to_be_visible()
        press(learner, "Join the chat")
        play(learner, "confront", 1, typed=True)
        check_desk({"Review": "20", "Try": "11", "Stay silent": "100"})
        desk.goto(f"{trainer.url}teacher/projector")
        press(desk, "Start the vote")
        everyone(vote)
        expect(desk.get_by_role("status")).to_have_text("30 of 31 have voted.")

        trainer.kill()
        assert set(re.findall(r"from-(\d+)-only", on_disk(trainer))) == {"0", "1", "2", "3"}
        assert not re.search("hits me|half-written", on_disk(trainer))
        with desk.expect_navigation():
            trainer.start()
        assert "The lesson goes on" in trainer.log
        everyone(reconnect)

        expect(desk.get_by_role("status")).to_have_text("30 of 31 have voted.")
        expect(desk.locator(".card .count")).to_have_text([""] * 5)
        press(desk, "Show the votes")
        expect(desk.locator(".card .count")).to_have_text(["0", "18", "0", "12", "0"])
        winner = desk.locator(".card .words > :last-child").nth(1).inner_text()
        press(desk, "Play the winner")
        expect(desk.locator(".mine .words")).to_have_text(winner)
        expect(desk.get_by_text("18 of 30 voted for:")).to_be_visible()
        everyone(lambda _, phone: phone.sees("Turn 2: what should we say?"))
        press(desk, "Back to own games")
        press(desk.locator(".confirm"), "Stop")
        everyone(finish)
        expect(learner.locator(".coach")).to_contain_text("Speak up")  # with no tap on that phone
        expect(learner.locator(".mine")).to_contain_text("wasn't saved")
        check_desk({"Review": "30", "Try": "1", "Stay silent": "120"})
        check_screen(desk, "desk")
        assert MARK not in desk.content()
        with desk.expect_download() as saved:
            by_keyboard(desk, "Save all as one file")
        file = saved.value.path().read_text(encoding="utf-8")
        assert set(re.findall(r"&lt;i&gt;nick(\d+)", file)) == set(map(str, range(20)))
        assert set(re.findall(r"from-(\d+)-only", file)) == {"0", "1", "2", "3"} and "hits me" not in file

        for number, (statuses, heard) in enumerate(everyone(try_the_teachers_pages)):
            assert statuses == {403} and "/teacher" not in heard
            assert set(re.findall(r"from-(\d+)-only", heard)) == {str(number)}
            assert set(re.findall(r"nick(\d+)", heard)) <= {str(number)}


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
        by_keyboard(wall, "Erase and rewind")
        for turn in range(1, 6):  # by a show of hands
            expect(wall.locator(".title")).to_contain_text(f"Turn {turn} of 5")
            press(wall, "Show the votes")
            wall.locator(".composer .card").first.click()
        expect(learner.locator(".ending h2")).to_have_text(wall.locator(".ending h2").inner_text())
        check_screen(wall, "vote-ending")
        by_keyboard(wall, "Back to own games")
        press(wall.locator(".confirm"), "Stop")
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


def test_a_classroom_may_use_addresses_but_no_strangers_name(trainer):
    assert get(trainer, Host="192.0.2.7:8766").status == 200
    assert get(trainer, Host="other.test").status == 403
    assert get(trainer, SOCKET, Host="192.0.2.7", Origin="http://192.0.2.8").status == 403
    assert {get(trainer, path).status for path in ("/docs", "/openapi.json", "/app", "/server.log")} == {404}


def test_the_same_command_goes_on_with_a_lesson_that_was_stopped(browser, tmp_path):
    with (
        served(["practice", "--pace", "instant"], tmp_path, port=free_port()) as server,
        visit(browser, server.url) as learner,
    ):
        join(learner)
        play(learner, "comfort", 1)
        chat = learner.locator(".log").inner_text()
        server.stop()
        press(learner, "Need help for real?")
        with learner.expect_navigation():
            server.start()
        press(learner, "I'm OK, go back")
        expect(learner.locator(".log")).to_have_text(chat, use_inner_text=True)
        expect(new_tab(learner, f"{server.url}teacher").get_by_text("asked for help: 1")).to_be_visible()


def test_a_restart_says_which_typed_words_it_lost(browser, tmp_path):
    arguments = ["practice", "--pace", "instant", "--backend", "openai:fake"]
    with (
        ModelServer(respond) as model,
        served(arguments, tmp_path, model.environment(), free_port()) as server,
        visit(browser, server.url) as learner,
    ):
        join(learner)
        play(learner, "comfort", 1, typed=True)
        server.kill()
        send(learner, f"my dad hits me {MARK}")
        with learner.expect_navigation():
            server.start()
        expect(learner.locator(".composer").get_by_role("status")).to_contain_text("your last message wasn't sent")
        expect(learner.get_by_role("button", name="Get help")).to_be_visible()
        assert MARK not in learner.evaluate("JSON.stringify([sessionStorage, localStorage])")
        for name in ("Pick another chat", "Review", "Hand in"):
            press(learner, name)
        expect(learner.get_by_text("so it can't be shared")).to_be_visible()
        expect(learner.get_by_role("checkbox", name="Also share")).to_be_hidden()


def test_a_phone_has_one_ballot_however_many_tabs_it_opens(trainer, desk, learner):
    start_vote(desk, trainer)
    vote_for(learner, "A")
    vote_for(new_tab(learner, trainer.url), "B")
    press(desk, "Show the votes")
    expect(desk.locator(".card .count")).to_have_text(["0", "1", "0", "0", "0"])
    expect(desk.get_by_role("status")).to_have_text("1 of 1 have voted. B wins.")


def test_showing_the_votes_closes_the_vote_and_no_single_click_erases_one(trainer, desk, learner):
    start_vote(desk, trainer)
    vote_for(learner, "A")
    expect(desk.locator(".composer .card").last).to_be_disabled()
    press(desk, "Other ideas")
    press(desk, "Keep the votes")
    press(desk, "Show the votes")
    expect(learner.get_by_role("status")).to_contain_text("You voted A. The vote is closed.")
    expect(learner.locator(".ballot .card").last).to_be_disabled()
    press(desk, "Play the winner")
    expect(desk.get_by_text("1 of 1 voted for:")).to_be_visible()


def test_a_vote_lifts_no_pause_and_keeps_the_address_in_sight(trainer, desk, learner):
    press(desk, "Pause for all")
    start_vote(desk, trainer)
    expect(desk.locator(".composer")).to_contain_text("The class is paused")
    expect(learner.get_by_role("heading", name="Paused")).to_be_visible()
    expect(desk.locator(".qr") if network_addresses(0) else desk.get_by_text("on no network")).to_be_in_viewport()
    press(desk, "Resume for all")
    vote_for(learner, "A")


def test_the_desk_counts_what_is_saved_and_shows_each_review(trainer, desk, learner):
    join(learner)
    play(learner, "comfort", 1, typed=True)
    for name in ("Pick another chat", "Review", "Hand in"):
        press(learner, name)
    learner.get_by_label("Nickname").fill("Comet")
    press(learner, "Hand it in")
    expect(desk.get_by_text("1 handed in, 1 not saved yet")).to_be_visible()
    with desk.expect_download():
        press(desk, "Save all as one file")
    desk.reload()
    expect(desk.get_by_text("1 handed in, 0 not saved yet")).to_be_visible()
    with desk.expect_popup() as opened:
        desk.get_by_role("link", name="Comet").click()
    expect(opened.value.locator(":target")).to_contain_text("Back them up")
    press(desk, "End the lesson")
    expect(desk.locator(".confirm")).to_contain_text("1 game and 1 review, 0 not saved yet")
    for name in ("Back to your review", "Erase my games", "Erase my reviews too"):
        press(learner, name)
    expect(opened.value.get_by_text("Comet")).to_have_count(0)


def test_ending_the_lesson_leaves_a_learner_on_the_help_page(desk, learner):
    join(learner)
    press(learner, "Need help for real?")
    expect(desk.get_by_text("asked for help: 1")).to_be_visible()
    press(desk, "End the lesson")
    press(desk, "Erase all")
    expect(learner.locator(".welcome")).to_be_attached()
    press(learner, "I'm OK, go back")
    begin(learner)
    expect(desk.get_by_text("asked for help: 0")).to_be_visible()


def test_a_teacher_who_plays_is_not_counted_and_has_a_way_back(desk):
    desk.get_by_role("link", name="Play as a learner").click()
    for name in ("I know the moves", "Join the chat"):
        press(desk, name)
    play(desk, "comfort", 1, typed=True)
    for name in ("Need help for real?", "I'm OK, go back"):
        press(desk, name)
    desk.get_by_role("link", name="The teacher's view").click()
    expect(desk.locator(".bar .count")).to_have_text(["0"] * 14)
    expect(desk.get_by_text("asked for help: 0")).to_be_visible()


def test_a_teacher_changes_the_story_and_the_class_gets_a_scene_about_it(trainer, desk, learner):
    join(learner)
    for turn, move in enumerate(WINNING, start=1):
        play(learner, move, turn, typed=True)
    press(learner, "Pick another chat")
    expect(learner.get_by_text("Your best")).to_be_visible()

    edit_story(desk, trainer, {})
    preview = desk.get_by_role("region", name="Preview")
    tab_to(desk.get_by_label("The lines, one to a row")).press("ControlOrMeta+End")
    desk.keyboard.insert_text("\nmy nan would have scored")
    desk.get_by_label("Background").fill(FOOTBALL)
    desk.get_by_label("Name of the chat").fill("The team")  # while the server empties this very field
    expect(preview).to_contain_text("A new story · The team")
    expect(desk.get_by_label("Name of the chat")).to_have_value("The team")
    expect(desk.get_by_label("The lines, one to a row")).to_have_value("my nan would have scored")
    expect(desk.get_by_label("Traits of the victim")).to_have_value("")
    desk.get_by_label("Name of the victim").fill("<i>Akshita Yamashita")
    desk.get_by_label("How the chat opens").fill("Jordan: nice penalty {victim}")
    expect(preview).to_contain_text("nice penalty <i>Akshita")
    with desk.expect_download() as saved:
        by_keyboard(desk, "Save as a file")
    assert not re.search("slide|volcano|friday|project", to_toml(load(saved.value.path())), re.IGNORECASE)
    by_keyboard(desk, "Use for the class")
    expect(desk.get_by_role("status")).to_contain_text("The class has this story")
    check_screen(desk, "editor")

    expect(learner.get_by_text("<i>Akshita Yamashita · The target")).to_be_visible()
    expect(learner.get_by_text("Your best")).to_have_count(0)
    for name in ("Play the new story", "Erase and start again", "Say nothing"):
        press(learner, name)
    expect(learner.locator(".msg.bully")).to_contain_text(["nice penalty <i>Akshita", "my nan would have scored"])
    expect(learner.locator(".title")).to_contain_text("Turn 2 of 5")
    check_screen(learner, "long-name")


def test_a_saved_story_opens_and_keeps_its_lines_when_its_background_changes(trainer, desk):
    edit_story(desk, trainer, {})
    for name, content in (("notes.toml", b"title = 3"), ("mine.toml", SPECIMEN.read_bytes())):
        with desk.expect_file_chooser() as chooser:
            press(desk, "Open a saved story")
        chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": content})
        expect(desk.get_by_role("alert").filter(has_text="notes.toml: ")).to_have_count(int(name == "notes.toml"))
    expect(desk.get_by_label("Title")).to_have_value(load(SPECIMEN).title)
    desk.get_by_label("Background").fill(FOOTBALL)
    expect(desk.get_by_role("region", name="Preview")).to_contain_text("missed a penalty")
    with desk.expect_download() as saved:
        press(desk, "Save as a file")
    assert load(saved.value.path()) == load(SPECIMEN).model_copy(update={"background": FOOTBALL})


def test_the_editor_the_wall_and_the_class_agree_on_the_story(trainer, desk, learner):
    begin(learner)
    wall = new_tab(desk, f"{trainer.url}teacher/projector")
    edit_story(desk, trainer, {"Title": "Our own story"})
    for presses, title in ((["Use for the class"], "Our own story"), (["Undo all", "Undo them"], "The group project")):
        for name in presses:
            press(desk, name)
        for page in (wall, learner):
            expect(page.get_by_role("button", name=title)).to_be_visible()
        expect(desk.get_by_label("Title")).to_have_value(title)
        expect(desk.get_by_role("status")).to_have_text("The class has this story.")


def test_a_new_name_reaches_every_line_and_a_fault_is_shown_at_its_field(trainer, desk):
    edit_story(desk, trainer, {"Name of the bully": "Zoë"})
    expect(desk.get_by_role("region", name="Preview")).to_contain_text("Zoë")
    (openings := desk.get_by_label("How the chat opens")).fill("Zoë: hi\nSam: go away zoë")
    expect(desk.get_by_role("region", name="Preview")).to_contain_text("go away")
    desk.get_by_label("Name of the bully").fill("Mia")
    expect(openings).to_have_value("Mia: hi\nSam: go away mia")
    openings.fill("Zoë: hi")
    expect(desk.locator(".q-field--error")).to_contain_text('"Zoë: hi": start this with')
    expect(desk.get_by_role("status")).to_contain_text("How the chat opens: ")
