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
from fastsim.rules import teacher
from tests.fakes.browser import PATIENCE_SECONDS, chromium, served, visit
from tests.fakes.commands import command
from tests.fakes.model_server import KEY, ModelServer, made_up
from tests.fakes.page_checks import PROJECTOR, by_keyboard, check_screen, serious_findings, tab_to

pytestmark = pytest.mark.slow
NARROW = {"width": 1024, "height": 768}
MARKUP = '<img src="x" onerror="document.title=1"> <b>{{ 1 + 1 }}</b>\n**second line** &amp;'
EVERYTHING = [part for table in ("days", "students", "events", "consultations") for part in ("--record", table)]
PUPILS = ["Ada McQuill", "Bo", "<b>Zoë</b> & Co", "花子"]
CLASS = "student,name,happiness\n1,Ada McQuill,1\n2,Bo,1\n3,<b>Zoë</b> & Co,1\n4,花子,0\n"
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
    model_server.fault_for, model_server.hold, model_server.respond = None, None, respond
    model_server.requests.clear()
    return model_server


@pytest.fixture(scope="module")
def server(tmp_path_factory, model_server):
    folder = tmp_path_factory.mktemp("app")
    fastsim.run(days=1)  # compiles the kernel here, where nothing times out
    arguments = ["app", "--backend", "surrogate", "--cache-dir", str(folder / "answers")]
    with served(arguments, folder, model_server.environment()) as running:
        yield running
    assert KEY not in running.log


@pytest.fixture(scope="module")
def ruled_server(tmp_path_factory, model_server):
    arguments = ["app", "--rule", "fastsim.rules:teacher", "--samples", "1", "--max-cost", "1", "--concurrency", "1"]
    with served(arguments, tmp_path_factory.mktemp("ruled"), model_server.environment()) as running:
        yield running


@pytest.fixture
def ruled_page(browser, ruled_server):
    with visit(browser, ruled_server.url, PROJECTOR) as opened:
        yield opened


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
    """Waits for it, since the view that it replaces may have controls of the same names."""
    page.get_by_role("tab", name=name).click()
    expect(page.locator(".view")).to_have_attribute("aria-label", f"View: {name}")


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


def upload(page, label, name, content):
    with page.expect_file_chooser() as pending:
        press(page, f"Upload the {label}")
    pending.value.set_files({"name": name, "mimeType": "text/csv", "buffer": content.encode()})


def run_many(page, count):
    view(page, "Many classrooms")
    fill(page, "Classrooms", count)
    press(page, "Run many classrooms")
    labelled(page, f"{count} classrooms, seeds 1 to {count}")


def use_model(page, name):
    pick(page, "Backend", "OpenAI-compatible")
    fill(page, "Model", name)


def set_small_run(page, model, days=2, threshold=0.3):
    """Of a few dozen calls, in the view that draws no figure."""
    view(page, "Timeline")
    fill(page, "Threshold", threshold)
    fill(page, "Days", days)
    use_model(page, model)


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
    unfold(page, "initial")
    fill(page, "initial.stress low", 0.01)
    fill(page, "initial.stress high", 0.02)
    press(page, "Run one classroom")
    labelled(page, "initial.stress [0.01, 0.02]")
    preset(page, "Long-term")
    expect(page.get_by_label("initial.stress high")).to_have_value(str(DECLARED["initial.stress"].default[1]))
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
    view(page, "Overview")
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
    press(page, "Add 95% intervals")
    expect(page.get_by_text("One source gave all the scores")).to_be_visible()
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
    before, table = (
        page.locator("img.figure").get_attribute("src"),
        page.get_by_role("region", name="Means", exact=True),
    )
    means = table.text_content()
    pick(page, "Arm and grid point", "arm default, days 20")
    expect(table).not_to_have_text(means)  # the figure is no sign of the redraw: it also changes to fit its width
    expect(page.locator("img.figure")).not_to_have_attribute("src", before)
    expect(page.get_by_role("combobox", name="Arm and grid point")).to_be_focused()
    assert_differences_match(page, printed[printed.index("days = 20") :])
    expect(page.get_by_text("classrooms and the table's means")).to_be_visible()
    assert_fits(page)
    fill(page, "Result folder", tmp_path)
    press(page, "Open")
    expect(page.locator(".problem")).to_contain_text("leads outside the folder")
    zipfile.ZipFile(server.folder / "study.zip", "w").close()
    fill(page, "Result folder", "study.zip")
    press(page, "Open")
    expect(page.locator(".problem")).to_contain_text("Unzip it")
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
    assert [row[0] for row in rows(page, "All students")] == ["1", "2", "花子"]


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
    set_small_run(page, "slow")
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
    expect(page.locator(".problem")).to_contain_text("A slider never makes a paid call")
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
        expect(page.locator(".busy:visible")).to_contain_text(re.compile(r"Simulating: [1-9]\d* calls? sent"))
        press(page, "Cancel")
        expect(page.locator(".problem")).to_contain_text("Cancelled")
    finally:
        model.hold = None
    expect(page.locator(".provenance")).to_contain_text("No language model was asked")
    assert rows(page, "Headline figures") == headlines


def test_a_reload_finds_the_run_its_fault_and_its_cancel_or_else_its_result(page, model):
    set_small_run(page, "unwell")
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
        use_model(page, "well")
        press(page, "Run one classroom")
        press(page, "Call the model")
        expect(page.locator(".busy:visible")).to_contain_text("Simulating")
        page.reload()
        expect(page.locator(".busy:visible")).to_contain_text("Simulating")
    finally:
        model.hold = None
    labelled(page, "days 2")
    expect(page.locator(".notices > :visible")).to_have_count(0)


def test_each_pack_keeps_its_edits_and_each_style_is_explained(page):
    conditions, prompt = page.get_by_role("group", name="Conditions"), page.get_by_label("System prompt")
    expect(conditions.locator(".note")).to_have_text(list(MEANINGS.values())[:7])
    pick(page, "Backend", "Mock (made-up text)")
    unfold(page, "Edit a style's prompt")
    prompt.fill("Agree.")
    expect(conditions).to_contain_text("Your prompt: “Agree.”")
    pick(page, "Prompts", "Japanese")
    expect(prompt).to_have_value(read_prompts("japanese").styles["affirming"])
    expect(page.get_by_text("Your edits to another pack are kept")).to_be_visible()
    pick(page, "Prompts", "English")
    expect(prompt).to_have_value("Agree.")
    pick(page, "Style", "reality")
    expect(prompt).to_have_value(read_prompts("english").styles["reality"])
    pick(page, "Style", "affirming")
    press(page, "Restore this prompt")
    expect(prompt).to_have_value(read_prompts("english").styles["affirming"])
    unfold(page, "Mixed conditions", "Advanced", "bottle")
    use_model(page, "unasked")
    expect(page.get_by_label("bottle.stress")).to_be_visible()
    assert serious_findings(page) == []
    page.set_viewport_size(PROJECTOR)
    press(page, "Run one classroom")
    expect(page.get_by_role("button", name="Do not call")).to_be_focused()
    check_screen(page, "app-cost", scrolling=".q-select")


def test_rules_a_network_and_conversations_in_every_view_by_keyboard_at_both_widths(browser, ruled_server, tmp_path):
    (ruled_server.folder / "friends.csv").write_text("from,to\nAda,Bo\nBo,Cy\nCy,Ada\nCy,<b>Di\n", encoding="utf-8")
    with visit(browser, ruled_server.url, PROJECTOR) as page:

        def open_view(name, ready):
            tab_to(page.get_by_role("tab", selected=True))
            while not page.get_by_role("tab", name=name).evaluate("tab => tab === document.activeElement"):
                page.keyboard.press("ArrowRight")
            page.keyboard.press("Enter")
            expect(ready).to_be_visible()

        def check(name):
            check_screen(page, f"app-{name}", scrolling=".q-table__container, .q-select", whole=True)

        pick(page, "Backend", "Mock (made-up text)")
        unfold(page, "Your own class", "Messages and conversations")
        for label, value in {"Days": 3, "Threshold": 0, "File of ties": "friends.csv", "Turns": 2}.items():
            fill(page, label, value)
        pick(page, "Messages", "A varied bank (model-written)")
        page.get_by_role("slider", name="Slider of teacher.probability").press("End")
        expect(page.get_by_label("teacher.probability", exact=True)).to_have_value("0.5")
        fill(page, "teacher.below", 1)
        press(page, "Run one classroom")
        expect(page.locator(".problem")).to_contain_text("does a tie go both ways?")
        press(page, "mutual, if so")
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
        page.get_by_role("option", name=["<b>Di", "Ada", "Bo", "Cy"][noticed]).click()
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
        open_view("Network", page.locator("svg .name").get_by_text("<b>Di").first)
        check("network")
        open_view("Many classrooms", page.get_by_label("Classrooms", exact=True))
        fill(page, "Classrooms", 3)
        expect(page.get_by_role("slider", name="teacher.below", exact=True)).to_be_visible()
        press(page, "Run many classrooms")
        labelled(page, "3 classrooms, seeds 1 to 3")
        check("many")
        open_view("Open a folder", page.get_by_label("Result folder", exact=True))
        check("folder")


def test_pupils_have_the_names_of_their_roster_in_every_view_and_in_no_download(page, server, tmp_path):
    (server.folder / "named.csv").write_text(CLASS, encoding="utf-8")
    unfold(page, "Your own class")
    fill(page, "Roster file", "named.csv")
    unfold(page, "Advanced", "general")
    fill(page, "absence_threshold", 0.2)
    view(page, "Students")
    press(page, "Run one classroom")
    assert [row[0] for row in rows(page, "All students")] == PUPILS
    pick(page, "Student", "<b>Zoë</b> & Co")
    expect(page.get_by_role("heading", name="<b>Zoë</b> & Co, day by day")).to_be_visible()
    record = " ".join(row[-1] for row in rows(page, "Student record"))
    assert "chats with Ada McQuill" in record and not re.search(r"[Ss]tudent \d|closeness back", record)
    pick(page, "Student", "花子")
    expect(page.get_by_role("region", name="Student record")).to_contain_text("stops attending: happiness has fallen")
    view(page, "Timeline")
    expect(mornings := page.locator(".event.morning .sentence")).to_have_count(4)
    assert set(mornings.all_text_contents()) == {f"{name} comes to school" for name in PUPILS}
    view(page, "Network")
    expect(page.locator(".side").first.locator(".student title")).to_have_text(PUPILS)
    expect(page.locator(".side").first).to_contain_text("Absent: 花子")
    assert page.locator(".view b").count() == 0
    with zipfile.ZipFile(download(page, "results", tmp_path)) as archive:
        assert not [name for name in archive.namelist() if b"McQuill" in archive.read(name)]


def test_an_uploaded_class_runs_outlasts_a_reload_and_is_left_on_no_disk(page, server):
    unfold(page, "Your own class")
    upload(page, "roster file", "large.csv", "x" * (10**7 + 1))
    expect(page.get_by_text("An upload holds at most 10 MB")).to_be_visible()
    upload(page, "roster file", "7B.csv", "name,stress\nUlla,2\n")
    expect(page.get_by_label("Roster file", exact=True)).to_have_value("7B.csv")
    press(page, "Run one classroom")
    expect(page.locator(".problem")).to_contain_text(re.compile('^7B.csv, line 2: "stress" is 2'))
    upload(page, "roster file", "7B.csv", "name,stress\nUlla,0.2\nVal de Wit,0.4\n")
    upload(page, "file of ties", "friends.txt", "Ulla,Val de Wit\nVal de Wit,Ulla\n")
    expect(page.get_by_text("Uploaded.")).to_have_count(2)
    expect(page.get_by_label("Students", exact=True)).to_be_hidden()
    expect(page.get_by_label("Class size")).to_have_value("From your files")
    page.reload()
    view(page, "Students")
    press(page, "Run one classroom")
    labelled(page, "class from 7B.csv and friends.txt")
    assert [row[0] for row in rows(page, "All students")] == ["Ulla", "Val de Wit"]
    expect(page.locator(".of-downloads")).to_contain_text('Sweep file hold each pupil\'s name or id, such as "Ulla"')
    assert str(server.folder) not in page.locator(".provenance").inner_text()
    assert not [file for file in server.folder.rglob("*") if file.is_file() and b"de Wit" in file.read_bytes()]


def test_every_warning_stands_above_the_result_and_in_its_download(ruled_page, model, tmp_path):
    page = ruled_page
    model.respond = lambda system, prompt, schema: respond(*(("", "") if schema else (system, prompt)), schema)
    model.fault_for = lambda _: "server_error" if model.count < 5 else None  # the fifth attempt is warned of
    set_small_run(page, "constant", days=3)
    press(page, "Run one classroom")
    for label in ("Input", "Output"):
        fill(page, label, 0.1)
    press(page, "Call the model")
    warnings = page.locator(".provenance .warning")
    expect(warnings).to_contain_text(["Do not trust these results", "Trying again"])
    about = (unzipped(download(page, "results", tmp_path)) / "about.txt").read_text(encoding="utf-8")
    assert about.startswith("".join(f"Warning: {words}\n" for words in warnings.all_text_contents()))
    assert page.locator(".provenance > :first-child.warning").count() == 1


def test_running_at_once_after_a_cancel_makes_no_call_twice(page, server, model, tmp_path, monkeypatch):
    for name, value in model.environment().items():
        monkeypatch.setenv(name, value)
    set_small_run(page, "cancelled", threshold=0)
    press(page, "Run one classroom")
    model.hold = lambda _: True
    press(page, "Call the model")
    model.wait_for(8)
    press(page, "Cancel")
    expect(page.locator(".problem")).to_contain_text("Cancelled")
    press(page, "Run one classroom")
    expect(page.locator(".busy:visible")).to_contain_text("waiting for the calls that were sent")
    model.hold = None
    press(page, "Call the model")
    labelled(page, "days 2")
    made = model.count
    assert made == fastsim.sweep(download(page, "sweep file", tmp_path)).invocation["calls"]


def test_progress_counts_the_calls_of_the_whole_run_and_one_that_the_cache_answers_asks_no_question(page, model):
    set_small_run(page, "counted", days=3)
    press(page, "Run one classroom")
    expected = re.search(r"about (\d+) expected", page.get_by_role("dialog").inner_text())[1]
    model.hold = lambda _: True
    press(page, "Call the model")
    expect(page.locator(".busy:visible")).to_contain_text(re.compile(rf"\d calls? sent of about {expected} expected"))
    model.hold = None
    labelled(page, "days 3")
    expect(page.locator(".provenance")).to_contain_text(f"This took {model.count} model calls")
    fill(page, "Days", 2)
    made = model.count
    press(page, "Run one classroom")
    labelled(page, "days 2")
    assert model.count == made


def test_a_limit_on_cost_asks_for_the_prices_that_it_needs(ruled_page, model):
    page = ruled_page
    set_small_run(page, "unpriced")
    press(page, "Run one classroom")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("To keep within $1.00, give the prices of openai:unpriced")
    expect(page.get_by_role("button", name="Call the model")).to_be_disabled()
    fill(page, "Input", "0,5")
    fill(page, "Output", 2)
    expect(dialog).to_contain_text(re.compile(r"Cost: about \$0\.\d+ expected.*It stops before the cost can pass"))
    press(page, "Call the model")
    expect(page.locator(".provenance")).to_contain_text(re.compile(r"model calls, which cost about \$0\.0"))


def test_a_classroom_from_many_is_marked_once_the_controls_differ(page):
    run_many(page, 3)
    press(page, "Look inside this classroom")
    labelled(page, "seed 1")
    expect(page.get_by_text(STALE)).to_have_count(0)
    fill(page, "Days", 7)
    expect(page.get_by_text(STALE)).to_be_visible()


def test_a_result_is_marked_once_its_roster_is_edited(page, server):
    (roster := server.folder / "edited.csv").write_text(CLASS, encoding="utf-8")
    view(page, "Timeline")
    unfold(page, "Your own class")
    fill(page, "Roster file", roster.name)
    press(page, "Run one classroom")
    labelled(page, "students 4")
    roster.write_text(CLASS + "5,Eve,\n", encoding="utf-8")
    expect(page.get_by_text("These results are older than the last change to edited.csv")).to_be_visible()


def test_a_rules_counts_are_shown(ruled_page):
    page = ruled_page
    pick(page, "Backend", re.compile("^Surrogate"))
    fill(page, "teacher.below", 1)
    press(page, "Run one classroom")
    runs = fastsim.run(rules=[teacher], parameters={"teacher.below": 1}).runs
    assert rows(page, "Your own outcomes") == [[name, str(n)] for name, n in runs["condition", "teacher.talks"].rows()]
    view(page, "Students")
    assert sum(int(row[6]) for row in rows(page, "All students")) == runs["teacher.talks"][1]
    run_many(page, 3)
    expect(page.get_by_role("columnheader", name="teacher.talks").first).to_be_visible()


def test_the_first_run_has_real_words_and_two_sources_give_verdicts(ruled_page):
    page = ruled_page
    view(page, "Timeline")
    press(page, "Run one classroom")
    press(page, "Next day with a consultation")
    recorded = fastsim.run(backend="recorded", conditions=["affirming"]).exchanges["reply"]
    assert page.locator(".words.reply").first.text_content() in recorded
    expect(page.locator(".provenance")).to_contain_text("model-written and model-labelled")
    pick(page, "Backend", "Recording and surrogate")
    fill(page, "Days", 10)
    run_many(page, 20)
    verdicts = [row for row in rows(page, "Under each source of scores") if row[1] == "verdict"]
    assert len(verdicts) == 6 and {"holds", "direction", "depends", "unclear"} >= set(verdicts[0][2:])


def test_a_preset_leaves_a_rules_parameters_and_the_sweep_file_names_the_rule_as_it_was_named(ruled_page, tmp_path):
    view(ruled_page, "Timeline")
    fill(ruled_page, "teacher.below", 0.9)
    preset(ruled_page, "Basic")
    press(ruled_page, "Run one classroom")
    labelled(ruled_page, "days 15", "teacher.below 0.9")
    written = download(ruled_page, "sweep file", tmp_path).read_text(encoding="utf-8")
    assert "--rule fastsim.rules:teacher\n" in written and "MODULE" not in written


def test_no_slider_moves_the_size_of_a_class_from_a_file(page):
    view(page, "Many classrooms")
    pick(page, "First slider", "students")
    fill(page, "Students", 100)
    expect(page.locator(".sliding .reading").first).to_have_text("100")
    expect(page.get_by_label("Students", exact=True)).to_have_value("100")  # though its slider ends at 60
    unfold(page, "Your own class")
    fill(page, "Roster file", "class.csv")
    expect(page.get_by_role("slider", name="students")).to_have_count(0)


def test_a_reload_keeps_the_view_the_sliders_and_the_place(page):
    run_many(page, 3)
    pick(page, "Second slider", "days")
    expect(page.get_by_role("slider", name="days")).to_be_visible()
    page.reload()
    labelled(page, "3 classrooms, seeds 1 to 3")
    view(page, "Network")
    press(page, "Run one classroom")
    pick(page, "Right", "blaming")
    page.get_by_role("slider", name="Day", exact=True).press("End")
    expect(page.get_by_role("group", name="blaming on day 50")).to_be_visible()
    page.reload()
    expect(page.get_by_role("group", name="blaming on day 50")).to_be_visible()
    view(page, "Many classrooms")
    expect(page.get_by_role("slider", name="days")).to_be_visible()


def test_a_reload_finds_the_intervals_that_were_under_way(page):
    view(page, "Many classrooms")
    page.get_by_role("slider", name="threshold").press("ArrowLeft")
    press(page, "Add 95% intervals")
    expect(page.locator(".busy:visible").or_(page.get_by_text("± gives the 95%"))).to_be_visible()
    page.reload()
    expect(page.get_by_role("region", name="Paired differences")).to_contain_text("±")


def test_a_phone_can_read_the_chart_and_the_record(browser, server):
    with visit(browser, server.url, {"width": 375, "height": 553}) as page:
        fill(page, "Days", 5)
        press(page, "Run one classroom")
        chart = page.locator("img.figure").first
        expect(chart).to_be_visible()
        assert chart.evaluate("image => image.width / image.naturalWidth") > 0.8
        view(page, "Students")
        happened = page.get_by_role("region", name="Student record").get_by_text("comes to school").first
        cell, row = happened.bounding_box(), happened.locator("..").bounding_box()
        assert cell["x"] + cell["width"] <= 375 and cell["y"] + cell["height"] <= row["y"] + row["height"]
        check_screen(page, "app-phone", scrolling=".q-select", whole=True)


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
