"""The page in a real browser, held to the command line. One browser, server and fake model serve all tests."""

import json
import re
import statistics
import threading
import tomllib
import zipfile

import httpx
import polars as pl
import pytest
from playwright.sync_api import expect

import fastsim
from fastsim.answers.prompts import read_prompts
from fastsim.answers.sources import CAVEAT
from fastsim.app.pages.controls import MEANINGS
from fastsim.app.settings import MIX_EXAMPLE, PRESETS
from fastsim.model.parameters import DECLARED
from fastsim.model.schema import VARIABLES
from tests.fakes.browser import PATIENCE_SECONDS, chromium, served, visit
from tests.fakes.commands import command
from tests.fakes.model_server import KEY, ModelServer, made_up
from tests.fakes.page_checks import PROJECTOR, by_keyboard, check_screen, serious_findings, tab_to

NARROW = {"width": 1024, "height": 768}
MARKUP = '<img src="x" onerror="document.title=1"> <b>{{ 1 + 1 }}</b>\n**second line** &amp;'
EVERYTHING = [part for table in ("days", "students", "events", "consultations") for part in ("--record", table)]
STALE = "The controls have changed"


def respond(system, prompt, schema):
    answer = made_up(system, prompt, schema)
    return json.dumps(json.loads(answer) | {"reason": f"Since {MARKUP}"}) if schema else MARKUP


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def model_server():
    with ModelServer(respond) as running:
        yield running


@pytest.fixture
def model(model_server):
    model_server.fault_for = None
    model_server.requests.clear()
    return model_server


@pytest.fixture(scope="module")
def server(tmp_path_factory, model_server):
    folder = tmp_path_factory.mktemp("app")
    fastsim.run(days=1)  # compiles the kernel here, where nothing times out
    with served(["app", "--cache-dir", str(folder / "answers")], folder, model_server.environment()) as running:
        yield running
    assert KEY not in running.log


@pytest.fixture
def page(browser, server):
    with visit(browser, server.url, NARROW) as opened:
        yield opened


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def fill(page, label, value):
    page.get_by_label(label, exact=True).fill(str(value))


def unfold(page, *sections):
    """Sections slide as others open, so a click by position can land on a neighbour. This one goes to the header."""
    for section in sections:
        header = page.locator(".controls [aria-expanded]").filter(has=page.get_by_text(section, exact=True))
        expect(header).to_be_visible()
        header.dispatch_event("click")
        expect(header).to_have_attribute("aria-expanded", "true")


def pick(page, label, option):
    page.get_by_role("combobox", name=label, exact=True).click()
    page.get_by_role("option", name=option, exact=True).click()
    expect(page.get_by_role("listbox")).to_have_count(0)


def preset(page, name):
    """Waits for its values, which would otherwise land on whatever is typed next."""
    press(page, name)
    expect(page.get_by_label("Days", exact=True)).to_have_value(str(PRESETS[name]["days"]))


def view(page, name):
    page.get_by_role("tab", name=name).click()


def labelled(page, *phrases):
    for phrase in phrases:
        expect(page.locator(".provenance").get_by_text(phrase, exact=True)).to_be_visible()


def rows(page, name):
    table = page.get_by_role("region", name=name, exact=True)
    expect(table).to_be_visible()
    cells = table.evaluate("t => [...t.querySelectorAll('tbody tr')].map(r => [...r.cells].map(c => c.textContent))")
    return [[re.sub(r"\s", " ", cell).replace("−", "-") for cell in row] for row in cells]


def fixed(values):
    return [f"{value:.3f}" for value in values]


def assert_headlines_match(page, *arguments):
    ran = command("run", "--json", *arguments)
    runs = json.loads(ran.out)["runs"]
    shown = [[cell.split()[0] for cell in row] for row in rows(page, "Headline figures")]
    counts = ("absent", "isolated", "ai_consultations")
    assert shown == [[r["condition"], *fixed(r[v] for v in VARIABLES), *(str(r[c]) for c in counts)] for r in runs]


def assert_differences_match(page, printed):
    """`printed` is the output of `fastsim sweep`."""
    lines = [line.split() for line in printed.splitlines()]
    shown = rows(page, "Paired differences") + rows(page, "Means")
    assert len(shown) == 13
    for row in shown:
        assert " ".join(row[:-1]).split() in lines


def assert_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= NARROW["width"]
    assert page.evaluate(
        "[...document.querySelectorAll('.q-table__container')].every(t => t.scrollWidth <= t.clientWidth)"
    )


def download(page, name, folder):
    with page.expect_download() as pending:
        press(page, f"Download the {name}")
    pending.value.save_as(path := folder / pending.value.suggested_filename)
    return path


def unzipped(file):
    zipfile.ZipFile(file).extractall(folder := file.with_suffix(""))
    return folder


def use_model(page, name):
    pick(page, "Backend", "OpenAI-compatible")
    fill(page, "Model", name)


def test_every_view_of_one_classroom_shows_the_command_lines_numbers(page, tmp_path):
    command("run", "--out", tmp_path / "out", *EVERYTHING)
    stored = fastsim.load(tmp_path / "out")
    press(page, "Run one classroom")
    assert_headlines_match(page)
    expect(page.locator(".provenance")).to_contain_text(f"{stored.sources[0]} {CAVEAT}")
    stress = stored.days.filter(condition="affirming")["stress"]
    assert rows(page, "Headline figures")[1][1].split()[1] == f"{stress[50] - stress[0]:+.3f}"
    for at, (day, condition) in enumerate([(0, "none"), (50, "none"), (50, "affirming")]):
        values = stored.students.filter(day=day, condition=condition)["stress"].to_list()
        spread = (statistics.fmean(values), statistics.stdev(values), min(values), max(values))
        assert rows(page, "Spread over students")[at][2:] == fixed(spread)
    expect(page.locator("img.figure")).to_have_count(2)
    page.wait_for_function("() => [...document.images].every(image => image.naturalWidth > 0)")
    assert_fits(page)

    view(page, "Students")
    pick(page, "Condition", "inciting")
    pick(page, "Student", "Student 3")
    expect(page.get_by_role("heading", name="Student 3, day by day")).to_be_visible()
    students = stored.students.filter(condition="inciting")
    for name, where in (("Student record", {"student": 3}), ("All students", {"day": 50})):
        assert [row[1:6] for row in rows(page, name)] == list(map(fixed, students.filter(**where)[VARIABLES].rows()))
    assert_fits(page)

    view(page, "Network")
    parting = stored.consultations.filter(condition="inciting")["day"].min()
    press(page, f"They part on day {parting}")
    expect(page.get_by_text("A student with no friends can come out happiest")).to_be_visible()
    today = stored.consultations.filter(condition="inciting", day=parting)["student"]
    side = page.get_by_role("group", name=f"inciting on day {parting}")
    expect(side.locator(".student.today text")).to_have_text(list(map(str, today)))
    assert_fits(page)

    view(page, "Timeline")
    events = stored.events.filter(condition="inciting", day=parting)
    expect(page.locator(".event .sentence")).to_have_text([re.compile(f"^Student {i} ") for i in events["student"]])
    assert_fits(page)
    press(page, "Next day with a consultation")
    following = stored.consultations.filter(pl.col("day") > parting, condition="inciting")["day"].min()
    expect(page.get_by_text(f"Day {following} of 50")).to_be_visible()

    view(page, "Network")
    page.get_by_role("button", name="They part").wait_for()
    page.get_by_role("slider", name="Day").focus()
    page.keyboard.press("End")
    for row in stored.runs.filter(pl.col("condition").is_in(["none", "inciting"])).iter_rows(named=True):
        side = page.get_by_role("group", name=f"{row['condition']} on day 50")
        expect(side).to_contain_text(f"Mean closeness {row['closeness']:.3f}")
        expect(side.locator("line.discord")).to_have_count(row["discord_pairs"])
        expect(side.locator(".student.absent")).to_have_count(row["absent"])


def test_play_walks_to_the_last_day_and_stops(page):
    fill(page, "Days", 3)
    view(page, "Network")
    press(page, "Run one classroom")
    press(page, "Play")
    expect(page.get_by_role("group", name="none on day 3")).to_be_visible()
    expect(page.get_by_role("button", name="Play", exact=True)).to_be_visible()


def test_every_parameter_has_a_control_and_presets_restore_the_studys(page):
    preset(page, "Low threshold")
    fill(page, "Students", 12)
    fill(page, "Isolation threshold", "0,35")
    fill(page, "Seed", 7)
    page.get_by_role("checkbox", name="blaming").click()
    unfold(page, "Advanced", "bottle")
    fill(page, "bottle.self_reliance", 0)
    press(page, "Run one classroom")
    labelled(page, "seed 7", "students 12", "days 15", "threshold 0.3", "bottle.self_reliance 0")
    conditions = [
        f"--condition={name}" for name in ("none", "affirming", "listening", "solution", "reality", "inciting")
    ]
    changed = [f"--set={value}" for value in ("threshold=0.3", "isolation_threshold=0.35", "bottle.self_reliance=0")]
    assert_headlines_match(page, "--seed=7", "--students=12", "--days=15", *changed, *conditions)
    labels = page.locator(".controls :is(.q-field__label, .q-checkbox__label)").all_text_contents()
    assert set(DECLARED) <= {label.removesuffix(" low").lower().replace(" ", "_") for label in labels}
    preset(page, "Long-term")
    press(page, "Run one classroom")
    labelled(page, "students 20", "days 50", "threshold 0.5")
    assert_headlines_match(page, "--seed=7", *conditions)


def test_a_mix_and_partial_access_show_in_the_views(page):
    unfold(page, "Mixed conditions", "Advanced", "access")
    fill(page, "One mix on each line", MIX_EXAMPLE)
    fill(page, "access.share", 0.5)
    view(page, "Students")
    press(page, "Run one classroom")
    labelled(page, "withdrawn: inciting; from day 26, none", "access.share 0.5")
    assert [row[6] for row in rows(page, "All students")].count("no access") == 10
    view(page, "Timeline")
    pick(page, "Condition", "withdrawn")
    press(page, "Next day with a consultation")
    expect(page.locator(".words.style").first).to_have_text("inciting")
    view(page, "Overview")
    runs = fastsim.sweep(tomllib.loads(f"seeds = [42]\nmodel.access.share = 0.5\n[mixes]\n{MIX_EXAMPLE}")).runs
    assert [row[1].split()[0] for row in rows(page, "Headline figures")] == fixed(runs["stress"])


def test_changing_a_control_never_relabels_a_result(page, tmp_path):
    fill(page, "Days", 9)
    press(page, "Run one classroom")
    labelled(page, "days 9")
    label, headlines = page.locator(".provenance").inner_text(), rows(page, "Headline figures")
    file = download(page, "sweep file", tmp_path).read_bytes()
    expect(page.get_by_text(STALE)).to_have_count(0)
    preset(page, "Low threshold")
    fill(page, "Seed", 1)
    page.get_by_role("checkbox", name="affirming").click()
    pick(page, "Backend", "Mock (made-up text)")
    expect(page.get_by_text(STALE)).to_be_visible()
    view(page, "Network")
    expect(page.get_by_text("Day 1 of 9")).to_be_visible()
    assert page.locator(".provenance").inner_text() == label
    fill(page, "Students", "many")
    press(page, "Run one classroom")
    expect(page.locator(".problem")).to_contain_text("students")
    page.reload()
    expect(page.get_by_label("Seed", exact=True)).to_have_value("1")
    expect(page.get_by_text(STALE)).to_be_visible()
    assert (page.locator(".provenance").inner_text(), rows(page, "Headline figures")) == (label, headlines)
    assert download(page, "sweep file", tmp_path).read_bytes() == file


def test_a_slider_redraws_many_classrooms_and_the_downloads_repeat_them(page, tmp_path):
    view(page, "Many classrooms")
    slider = page.get_by_role("slider", name="threshold")
    for _ in range(3):
        slider.press("ArrowLeft")
    labelled(page, "threshold 0.47", "500 classrooms, seeds 1 to 500")
    expect(page.get_by_label("Threshold", exact=True)).to_have_value("0.47")
    expect(page.get_by_role("button", name="Add 95% intervals")).to_be_visible()
    assert "±" not in str(rows(page, "Paired differences"))
    (own := tmp_path / "own.toml").write_text("seeds = {count = 500}\nmodel.threshold = 0.47", encoding="utf-8")
    assert_differences_match(page, command("sweep", own, "--out", tmp_path / "own").out)
    assert_fits(page)
    runs = fastsim.load(tmp_path / "own").runs
    assert fastsim.sweep(download(page, "sweep file", tmp_path)).runs.equals(runs)
    zipfile.ZipFile(download(page, "results", tmp_path)).extractall(tmp_path)
    assert fastsim.load(tmp_path / "results").runs.equals(runs)


def test_a_folder_opens_with_its_own_settings_and_its_report(page, server, tmp_path):
    (file := tmp_path / "study.toml").write_text("seeds = {count = 9}\ngrid.days = [10, 20]", encoding="utf-8")
    printed = command("sweep", file, "--out", server.folder / "study").out
    view(page, "Open a folder")
    press(page, "study")
    labelled(page, "9 classrooms, seeds 1 to 9", "days varies")
    before = page.locator("img.figure").get_attribute("src")
    pick(page, "Arm and grid point", "arm default, days 20")
    expect(page.locator("img.figure")).not_to_have_attribute("src", before)
    expect(page.get_by_role("combobox", name="Arm and grid point")).to_be_focused()
    assert_differences_match(page, printed[printed.index("days = 20") :])
    assert_fits(page)
    press(page, "Add 95% intervals")
    expect(page.get_by_text("which covers classrooms and the table's means")).to_be_visible()
    whole = fastsim.intervals(fastsim.load(server.folder / "study")).filter(days=20, outcome="stress")
    assert [row[1] for row in rows(page, "Paired differences")] == [
        f"{difference:+.3f} ±{high - difference:.3f}" for difference, high in whole["difference", "high"].rows()
    ]
    assert_fits(page)
    fill(page, "Result folder", tmp_path)
    press(page, "Open")
    expect(page.locator(".problem")).to_contain_text("leads outside the folder")
    fill(page, "One of these seeds", 4)
    press(page, "Look inside this classroom")
    labelled(page, "seed 4", "days 20")
    assert_headlines_match(page, "--seed=4", "--days=20")
    report = download(page, "report", tmp_path).read_text(encoding="utf-8")
    assert "<svg" in report and "No language model was asked" in report
    assert not (server.folder / "study" / "report.html").exists()


def test_a_class_from_a_roster_shows_its_ids_and_downloads_with_its_sweep_file(page, server, tmp_path):
    (roster := tmp_path / "class.csv").write_text("student,stress\n2,0.2\n1,0.1\n花子,0.9\n", encoding="utf-8")
    stored = fastsim.sweep({"seeds": [1, 2], "model": {"days": 3}, "roster": roster}, out=server.folder / "3年 B組")
    view(page, "Open a folder")
    press(page, "3年 B組")
    labelled(page, "class from a roster")
    zipfile.ZipFile(download(page, "sweep file", tmp_path)).extractall(tmp_path)
    assert fastsim.sweep(tmp_path / "sweep.toml").runs.equals(stored.runs)
    press(page, "Look inside this classroom")
    labelled(page, "seed 1")
    view(page, "Students")
    assert [row[0] for row in rows(page, "All students")] == ["0 (id 1)", "1 (id 2)", "2 (id 花子)"]


def test_two_tabs_keep_their_own_settings_and_results(page, server):
    other = page.context.new_page()
    other.goto(server.url)
    for tab, seed in ((page, 1), (other, 2)):
        fill(tab, "Seed", seed)
    for tab in (page, other):
        press(tab, "Run one classroom")
    for tab, seed in ((page, 1), (other, 2)):
        assert_headlines_match(tab, "--seed", seed)
        expect(tab.get_by_label("Seed", exact=True)).to_have_value(str(seed))
        expect(tab.get_by_text(STALE)).to_have_count(0)


def test_a_waiting_run_keeps_the_settings_it_began_with_and_holds_up_no_other_tab(page, server, model):
    asked, answer = threading.Event(), threading.Event()

    def hold(_):
        asked.set()
        answer.wait()

    model.fault_for = hold
    preset(page, "Low threshold")
    fill(page, "Days", 2)
    use_model(page, "slow")
    press(page, "Run one classroom")
    press(page, "Call the model")
    try:
        assert asked.wait(PATIENCE_SECONDS)
        preset(page, "Long-term")
        other = page.context.new_page()
        other.goto(server.url)
        press(other, "Run one classroom")
        assert_headlines_match(other)
        other.close()
        expect(page.locator(".busy")).to_be_visible()
    finally:
        answer.set()
    labelled(page, "days 2", "threshold 0.3")
    expect(page.get_by_text(STALE)).to_be_visible()


def test_a_paid_model_is_called_only_after_a_yes_and_its_text_stays_text(page, server, model, tmp_path, monkeypatch):
    for name, value in model.environment().items():
        monkeypatch.setenv(name, value)
    preset(page, "Low threshold")
    fill(page, "Days", 5)
    use_model(page, "asked")
    page.get_by_text("Edit a style's prompt").click()
    fill(page, "System prompt", "Agree with <everything>.")
    press(page, "Run one classroom")
    asking = page.get_by_role("dialog").inner_text()
    press(page, "Do not call")
    expect(page.get_by_role("dialog")).to_have_count(0)
    view(page, "Many classrooms")
    page.get_by_role("slider", name="evaluator_scale").press("ArrowLeft")
    expect(page.locator(".problem")).to_contain_text("A slider never calls a model")
    view(page, "Overview")
    press(page, "Run one classroom")
    expect(page.get_by_role("dialog")).to_be_visible()
    assert model.count == 0
    press(page, "Call the model")
    expect(page.locator(".provenance")).to_contain_text("english prompts, edited: affirming")
    assert "Agree with <everything>." in {request.system for request in model.requests}
    file, calls = download(page, "sweep file", tmp_path), model.count
    planned = fastsim.plan(file).calls
    assert f"{planned.greatest:,} at most" in asking and 0 < calls <= planned.greatest
    again = fastsim.sweep(file, cache_dir=server.folder / "answers")
    assert model.count == calls
    assert [row[1].split()[0] for row in rows(page, "Headline figures")] == fixed(again.runs["stress"])

    first = again.consultations.filter(condition="affirming").row(0, named=True)
    view(page, "Network")
    press(page, f"They part on day {first['day']}")
    view(page, "Timeline")
    texts = [page.locator(f".words.{name}").first.text_content() for name in ("message", "reply", "reason")]
    assert texts == [first["message"], MARKUP, f"Since {MARKUP}"]
    assert page.locator(".view :is(img, b, strong)").count() == 0
    with zipfile.ZipFile(download(page, "results", tmp_path)) as archive:
        assert not [name for name in archive.namelist() if KEY.encode() in archive.read(name)]


def test_a_failure_or_a_cancel_is_a_message_and_earlier_results_stay(page, model):
    press(page, "Run one classroom")
    headlines = rows(page, "Headline figures")
    use_model(page, "failing")
    model.fault_for = lambda _: "bad_key"
    press(page, "Run one classroom")
    press(page, "Call the model")
    expect(page.locator(".problem")).to_contain_text("OPENAI_API_KEY")
    assert KEY not in page.content()
    assert rows(page, "Headline figures") == headlines

    model.fault_for, model.hold = None, lambda _: model.count > 60
    press(page, "Run one classroom")
    press(page, "Call the model")
    try:
        expect(page.locator(".busy")).to_contain_text(re.compile(r"Simulating: [1-9]\d* of \d+ answers"))
        press(page, "Cancel")
        expect(page.locator(".problem")).to_contain_text("Cancelled")
    finally:
        model.hold = None
    expect(page.locator(".provenance")).to_contain_text("No language model was asked")
    assert rows(page, "Headline figures") == headlines


def test_a_reload_finds_the_run_its_fault_and_its_cancel_or_else_its_result(page, model):
    preset(page, "Low threshold")
    fill(page, "Days", 2)
    use_model(page, "unwell")
    model.fault_for, model.hold = lambda _: "rate_limit", lambda request: request is not model.requests[0]
    try:
        press(page, "Run one classroom")
        press(page, "Call the model")
        expect(page.locator(".fault")).to_contain_text(re.compile(r"A call failed. openai:unwell: .*429.*attempt 1"))
        page.reload()
        expect(page.locator(".fault")).to_contain_text("429")
        check_screen(page, "app-fault")
        by_keyboard(page, "Cancel")
        expect(page.locator(".problem")).to_contain_text("Cancelled")
        model.fault_for, model.hold = None, lambda _: True
        press(page, "Run one classroom")
        press(page, "Call the model")
        expect(page.locator(".busy")).to_contain_text("Simulating")
        page.reload()
        expect(page.locator(".busy")).to_contain_text("Simulating")
    finally:
        model.hold = None
    labelled(page, "days 2")
    expect(page.locator(".notices > :visible")).to_have_count(0)


def test_each_pack_keeps_its_edits_and_each_style_is_explained(page):
    conditions, prompt = page.get_by_role("group", name="Conditions"), page.get_by_label("System prompt")
    expect(conditions.locator(".note")).to_have_text(list(MEANINGS.values()))
    pick(page, "Backend", "Mock (made-up text)")
    unfold(page, "Edit a style's prompt")
    prompt.fill("Agree.")
    expect(conditions).to_contain_text("Your prompt: “Agree.”")
    pick(page, "Prompts", "Japanese")
    expect(prompt).to_have_value(read_prompts("japanese").styles["affirming"])
    expect(page.get_by_text("Your edits to another pack are kept")).to_be_visible()
    pick(page, "Prompts", "English")
    expect(prompt).to_have_value("Agree.")
    unfold(page, "Mixed conditions", "Advanced", "bottle")
    use_model(page, "unasked")
    expect(page.get_by_label("bottle.stress")).to_be_visible()
    assert serious_findings(page) == []
    page.set_viewport_size(PROJECTOR)
    press(page, "Run one classroom")
    expect(page.get_by_role("button", name="Do not call")).to_be_focused()
    check_screen(page, "app-cost", scrolling=".q-select")


@pytest.mark.slow
def test_rules_a_network_and_conversations_in_every_view_by_keyboard_at_both_widths(browser, tmp_path):
    (tmp_path / "friends.csv").write_text("from,to\nAda,Bo\nBo,Cy\nCy,Ada\nCy,<b>Di\n", encoding="utf-8")
    arguments = ["app", "--rule", "fastsim.rules:teacher", "--backend", "mock", "--samples", "1"]
    with served(arguments, tmp_path) as server, visit(browser, server.url, PROJECTOR) as page:

        def open_view(name, ready):
            tab_to(page.get_by_role("tab", selected=True))
            while not page.get_by_role("tab", name=name).evaluate("tab => tab === document.activeElement"):
                page.keyboard.press("ArrowRight")
            page.keyboard.press("Enter")
            expect(ready).to_be_visible()

        def check(name):
            check_screen(page, f"app-{name}", scrolling=".q-table__container, .q-select", whole=True)

        unfold(page, "Your own class", "Messages and conversations")
        for label, value in {"Days": 3, "Threshold": 0, "File of ties": "friends.csv", "Turns": 2}.items():
            fill(page, label, value)
        pick(page, "Messages", "A varied bank (model-written)")
        page.get_by_role("slider", name="Slider of teacher.probability").press("End")
        expect(page.get_by_label("teacher.probability", exact=True)).to_have_value("0.5")
        fill(page, "teacher.below", 1)
        press(page, "Run one classroom")
        expect(page.locator(".problem")).to_contain_text("“Direction”: mutual")
        pick(page, "Direction", "mutual")
        press(page, "Run one classroom")
        labelled(page, "students 4", "rule teacher", "teacher.probability 0.5", "class from friends.csv")
        expect(page.locator(".provenance")).to_contain_text("Ties are mutual")
        expect(page.locator("img.figure")).to_have_count(3)
        stored = fastsim.load(unzipped(download(page, "results", tmp_path)) / "results")
        mean = stored.turns.filter(style="affirming", turn=2)["raw_stress"].mean()
        assert rows(page, "Scores by turn")[1][:3] == ["affirming", "2", f"{mean:+.3f}"]
        check("overview")
        open_view("Students", page.get_by_role("region", name="Student record"))
        noticed = stored.events.filter(condition="affirming", event="teacher")["student"][0]
        page.get_by_role("combobox", name="Student", exact=True).click()
        page.get_by_role("option", name=f"Student {noticed}").click()
        expect(page.get_by_role("listbox")).to_have_count(0)
        expect(page.get_by_role("region", name="Student record")).to_contain_text("the rule teacher: stress")
        check("students")
        open_view("Timeline", page.get_by_role("region", name="Events"))
        if not page.locator(".exchange").count():
            by_keyboard(page, "Next day with a consultation")
        first = stored.consultations.filter(condition="affirming").row(0, named=True)
        turns = stored.turns.filter(style="affirming", opening=first["message"], message_type=first["message_type"])
        said = [words for turn in turns.select("message", "reply").rows() for words in turn]
        assert len(said) == 4
        expect(page.locator(".exchange").first.locator(".message, .reply")).to_have_text(said)
        check("timeline")
        open_view("Network", page.get_by_text("student 0 is <b>di, 1 is ada"))
        check("network")
        open_view("Many classrooms", page.get_by_label("Classrooms", exact=True))
        fill(page, "Classrooms", 3)
        expect(page.get_by_role("slider", name="teacher.below", exact=True)).to_be_visible()
        press(page, "Run many classrooms")
        labelled(page, "3 classrooms, seeds 1 to 3")
        check("many")
        open_view("Open a folder", page.get_by_label("Result folder", exact=True))
        check("folder")


def test_the_keyboard_alone_sets_runs_and_explores(page):
    def reach(target, key="Tab"):
        target.wait_for()
        for _ in range(40):
            page.keyboard.press(key)
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"{key} never reaches {target}")

    reach(page.get_by_label("Days", exact=True))
    page.keyboard.type("12")
    reach(page.get_by_role("checkbox", name="affirming"))
    page.keyboard.press("Space")
    reach(page.get_by_role("button", name="Run one classroom"), "Shift+Tab")
    page.keyboard.press("Enter")
    labelled(page, "days 12")
    reach(page.get_by_role("tab", name="Overview"))
    reach(page.get_by_role("tab", name="Network"), "ArrowRight")
    page.keyboard.press("Enter")
    reach(page.get_by_role("combobox", name="Right"))
    page.keyboard.press("Enter")
    page.get_by_role("option", name="solution").wait_for()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.get_by_role("group", name="solution on day 1")).to_be_visible()
    reach(page.get_by_role("slider", name="Day"))
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("group", name="solution on day 2")).to_be_visible()


def test_other_host_names_and_other_sites_are_refused(server):
    with httpx.Client(trust_env=False) as client:
        assert "default-src 'self'" in client.get(server.url).headers["content-security-policy"]
        for path in ("", "_nicegui_ws/socket.io/?EIO=4&transport=polling"):
            for headers in ({"Host": "other.test"}, {"Origin": "http://other.test"}, {"Sec-Fetch-Site": "cross-site"}):
                assert client.get(server.url + path, headers=headers).status_code == 403
