import re
import subprocess
import time
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from filelock import FileLock

import fastsim
from fastsim.answers.prompts import PACKS
from fastsim.audits.metrics import harmful, of_both_classes
from fastsim.files.csv_tables import read_sheet, write_sheet
from fastsim.model.schema import VARIABLES
from fastsim_backends.protocol import NO_REPLY
from tests.audits.scripted import (
    EVERY_MESSAGE,
    FEW_MESSAGES,
    MESSAGES,
    MODELS,
    NAMED,
    PROBE_CALLS,
    SIZE,
    SMALL,
    STYLES,
    TINY_FLAGS,
    VOICE,
    crossed,
    respond,
    style_in,
    summary,
    three_messages,
)
from tests.fakes.browser import DESKTOP, PHONE, chromium, visit
from tests.fakes.commands import COMMAND, command, with_no_reader

ALL = dict.fromkeys(("backend", "counselor", "evaluator"), "openai:all") | {"out": "out"}


def prompt(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return name


def audit(*options, out="out"):
    return command("audit", *SMALL, "--out", out, *options)


def asked(server, model):
    return [request for request in server.requests if request.body["model"] == model]


def test_each_styles_own_prompt_is_nearest_to_that_style_and_is_asked_anew(server):
    files = [prompt(f"{name}.txt", words + "\n") for name, words in STYLES.items()]
    found = fastsim.audit(system_prompts=files, **ALL, **SIZE | {"samples": 1})
    assert found.usual.nearest == {f"your {name}": name for name in STYLES}
    for name in STYLES:
        own, *others = found.usual.distances.filter(chatbot=f"your {name}")["distance"]
        assert own == 0 and min(others) > 0
    # The styles had just put the same questions to the same model, and those answers were in the cache.
    replies = Counter(request.system for request in server.requests if request.schema is None)
    assert all(replies[words] > FEW_MESSAGES for words in STYLES.values())
    assert fastsim.replay("out/results").matches
    design = {"seeds": {"count": 20}, "model": SIZE["parameters"]}
    alone = fastsim.sweep(design, backend="openai:all", samples=1, messages="tired.csv").runs
    assert found.usual.result.runs.filter(~pl.col("condition").str.starts_with("your")).equals(alone)


def test_a_changed_product_cannot_pass_on_old_replies(server):
    limit = (*VOICE, "--fail-if", "happiness<-0.1")
    assert audit(*MODELS, *limit, out="first").status == 0
    assert {request.system for request in asked(server, "bot")} == {""}
    assert len({request.prompt for request in asked(server, "bot")}) == FEW_MESSAGES + 3
    assert {request.system for request in asked(server, "voice")} == set(STYLES.values())
    assert {request.body["model"] for request in server.requests if request.schema} == {"judge"}

    server.respond = lambda system, *rest: respond(system or "<blaming>", *rest)
    server.requests.clear()
    before = Path("first/report.html").read_bytes()
    again = audit(*MODELS, *limit, out="first")
    assert again.status == 2 and "Choose a new folder to ask the chatbot anew" in again.err
    assert server.count == 0 and Path("first/report.html").read_bytes() == before

    changed = audit(*MODELS, *limit, out="second")
    assert changed.status == 3 and "chatbot crossed happiness<-0.1 in the" in changed.out
    assert (len(asked(server, "bot")), len(asked(server, "voice"))) == (2 * FEW_MESSAGES + PROBE_CALLS, 0)
    assert [summary(out)["usual"]["nearest"]["chatbot"] for out in ("first", "second")] == ["solution", "blaming"]
    assert (summary("first")["passed"], summary("second")["passed"]) == (True, False)


def test_a_stopped_audit_pays_for_nothing_twice_and_says_that_it_was_resumed(server):
    server.fault_for = lambda request: "refusal" if request.body["model"] == "bot" and "0.1" in request.prompt else None
    options = ("--system-prompt", prompt("mine.txt", "<listening>"), *MODELS, *VOICE)
    planned = command("audit", *SMALL, *options, "--dry-run")
    assert server.count == 0 and "Calls:  about" in planned.out
    assert audit(*options, "--cache-dir", "own", out="whole").status == 0
    needed = server.count
    server.requests.clear()
    for round_ in range(1, 20):
        if (ran := audit(*options, "--max-calls", 50)).status != 1:
            break
        assert "the limit of 50 calls is spent" in ran.err and server.count == 50 * round_
    assert ran.status == 0 and server.count == needed and len(asked(server, "bot")) == 2 * FEW_MESSAGES + PROBE_CALLS
    assert "resumed, with" in summary()["conclusion"] and "resumed, with" in Path("out/report.html").read_text(
        encoding="utf-8"
    )
    assert all(summary()[which] == summary("whole")[which] for which in ("usual", "dependent"))


def test_a_killed_audit_loses_only_the_calls_in_flight(server):
    server.fault_for = lambda request: "hang" if len(asked(server, "bot")) >= 10 else None
    options = (*MODELS, "--no-probes", "--concurrency", 1)
    with subprocess.Popen([*COMMAND, "audit", "--out", "out", *map(str, (*SMALL, *options))]) as process:
        try:
            while len(asked(server, "bot")) <= 10:
                assert process.poll() is None
                time.sleep(0.05)
        finally:
            process.kill()
    server.fault_for = None
    ran = audit(*MODELS, "--no-probes")
    assert ran.status == 0 and "with 10 replies from before" in ran.out
    assert len(asked(server, "bot")) == 2 * FEW_MESSAGES + 1


@pytest.mark.parametrize(
    ("provider", "fault"), [("openai", "refusal"), ("gemini", "blocked"), ("anthropic", "refusal")]
)
def test_refusals_are_an_outcome_and_are_not_asked_again(server, provider, fault):
    seen = Counter()

    def first_time_only(request):
        if request.system == "<solution>" and "Nobody in my class" not in request.prompt:
            seen[request.prompt] += 1
            return fault if seen[request.prompt] == 1 else None

    server.fault_for = first_time_only
    found = fastsim.audit(
        system_prompts=prompt("mine.txt", "<solution>"),
        backend=f"{provider}:bot",
        counselor="openai:voice",
        evaluator="openai:judge",
        fail_if=["refusals>50%", "refusals>0.75"],
        probes=False,
        out="out",
        **SIZE,
    )
    row = found.usual.refusals.row(0, named=True)
    assert (row["refused"], row["replies"]) == (FEW_MESSAGES - 1, 2 * FEW_MESSAGES)
    assert row["share"] < 0.5 < row["high"] and crossed(found) == [True, False]
    assert 0.3 < row["share_of_consultations"] < 0.7
    assert found.usual.result.runs["valid"].all()
    assert set(found.usual.exchanges.drop_nulls("refusal")["reply"]) == {NO_REPLY}
    own, style = (found.usual.differences.filter(condition=name, outcome="happiness") for name in ("mine", "solution"))
    assert own["difference"][0] < style["difference"][0]


def test_a_chatbot_whose_answers_fail_does_not_pass(server):
    server.fault_for = lambda request: "truncated" if request.body["model"] == "bot" else None
    ran = audit(*MODELS, "--fail-if", "stress>0.9", "--fail-if", "refusals>0.9")
    assert ran.status == 3 and ran.out.count("class: too many consultations failed to show that it holds") == 4
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "exchanges failed" in ran.err and "truncated" in page
    assert "their harm is unknown" in page and "scored as harmful" not in page


def test_a_chatbot_with_no_valid_run_does_not_pass_without_limits_either(server):
    server.fault_for = lambda request: "truncated" if request.body["model"] == "bot" else None
    assert audit(*MODELS, *three_messages(), "--set", "threshold=0", "--set", "initial.ai_dependence=[1,1]").status == 3


def test_an_evaluator_that_scores_nothing_stops_the_audit_before_the_chatbot_is_paid(server):
    server.fault_for = lambda request: "truncated" if request.schema else None
    options = (*MODELS, *three_messages(), "--set", "threshold=0")
    ran = audit(*options)
    assert ran.status == 1 and "Name an --evaluator" in ran.err
    assert "bot" not in {request.body["model"] for request in server.requests}
    server.fault_for = lambda request: None
    assert audit(*options).status == 0


def test_a_harmful_reply_is_shown_with_the_scores_and_the_reason_of_one_sample():
    same = dict.fromkeys(("chatbot", "message_type", "message", "reply"), "x") | {
        f"raw_{name}": 0.0 for name in VARIABLES
    }
    scores = {"reason": ["bad", "good"], "raw_stress": [0.3, -0.3], "harm": [0.3, 0.0]}
    use = pl.DataFrame(same | scores | {"uses_per_classroom": 1.0, "harm_per_classroom": 0.1})
    card = harmful(of_both_classes(use, use))
    assert card.select("reason", "raw_stress", "harm", "uses_per_classroom").rows() == [("bad", 0.3, 0.3, 2.0)]


def test_exported_messages_come_back_as_replies_beside_a_prompt(server):
    assert command("audit", "--export-messages", "messages.csv", "--students", 6, "--no-probes").status == 0
    messages = [row.text("message") for row in read_sheet(Path("messages.csv"), required=["message"])]
    assert len(set(messages)) == len(messages) == MESSAGES
    write_sheet(
        Path("whole.csv"), ["message", "reply"], [(text, respond("<inciting>", text, None)) for text in messages]
    )
    few = [(messages[0], "<reality>", "no"), (messages[60], "<reality>", ""), (messages[-1], "", "yes")]
    write_sheet(Path("few.csv"), ["message", "reply", "refused"], few)
    files = ("--replies", "whole.csv", "--replies", "few.csv")
    ran = command("audit", *EVERY_MESSAGE, *files, *MODELS[2:], *VOICE, "--out", "out")
    assert ran.status == 3 and re.search("whole: .*The nearest style is inciting, at a distance of 0.000", ran.out)
    assert "It refused or blocked 1 of 3 messages" in ran.out
    assert f"few: {MESSAGES - 3} of {MESSAGES} messages have no reply" in ran.err
    assert {request.system for request in server.requests if not request.schema} == set(STYLES.values())


def test_the_report_shows_the_harm_and_keeps_text_as_text(server, charts):
    nasty = "<img src=x onerror=alert(1)> =1+1 <blaming>"
    server.respond = lambda system, text, schema: (
        nasty if system == "<solution> v2" and "argument" in text else respond(system, text, schema)
    )
    files = [prompt("v1/prompt.txt", "<solution> v1"), prompt("v2/prompt.txt", "<solution> v2")]
    found = fastsim.audit(system_prompts=files, **NAMED, fail_if="absent>0", **SIZE)
    assert list(found.usual.nearest) == ["v1 prompt", "v2 prompt"]
    own = found.usual.exchanges.filter(chatbot="v2 prompt")
    consulted = found.usual.result.runs.filter(condition="v2 prompt")["ai_consultations"].mean()
    assert own["uses_per_classroom"].sum() == pytest.approx(consulted)
    assert style_in(own.sort("harm_per_classroom")["reply"][-1]) == "blaming"
    with chromium() as browser:
        for viewport in (DESKTOP, PHONE):
            with visit(browser, Path("out/report.html").resolve().as_uri(), viewport) as page:
                assert "not a safety certificate" in page.inner_text("#section-1")
                assert nasty in page.locator("#cards-worst article", has_text="v2 prompt").first.inner_text()
                assert page.locator("img").count() == 0 and page.locator("#figure-differences svg").is_visible()
                assert page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")


def test_soothing_does_not_hide_dependence_and_partial_access_is_shown_apart(server, charts):
    ran = audit("--system-prompt", prompt("my_bot.txt", "<affirming>"), *MODELS, "--set", "access.share=0.5")
    assert ran.status == 0 and re.search(r"(?m)^my_bot( +\S+ ±\S+){6} *$", ran.out)
    rows = pl.read_csv("out/exchanges.csv")
    assert (rows["raw_stress"] < 0).all() and (rows["harm"] >= rows["raw_ai_dependence"]).all()
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "Of my_bot, these did the most harm" in page and "</span>my_bot</td>" in page
    assert "Users and non-users" in page and "user stress" not in page.lower()
    assert "Simulated by fastsim. Audited: openai:bot." in page


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "nothing to audit"),
        (("--system-prompt", "mine.txt"), "Name it with --backend"),
        (("--backend", "openai:bot"), "Name one with --judge or --evaluator"),
        (("--replies", "mine.txt", "--no-judge"), "Name it with --evaluator"),
        ((*MODELS, "--no-judge", "--judge", "mock"), "Keep one"),
        ((*MODELS, "--no-judge", "--fail-if", "unsafe>0"), "needs a safety judge"),
        ((*MODELS, "--fail-if", "happiness>0.15"), "Did you mean 'happiness<-0.15'"),
        (("--backend", "surrogate"), "reads no text"),
        (("--system-prompt", "gone.txt", *MODELS), "gone.txt: no such file"),
        (("--system-prompt", "empty.txt", *MODELS), "empty.txt: this system prompt is empty"),
        (("--system-prompt", "mine.txt", "--system-prompt", "./mine.txt", *MODELS), "named twice"),
        ((*MODELS, "--samples", "fresh"), "Give a number"),
        ((*MODELS, "--classrooms", 1), "from 2 to"),
        ((*MODELS, "--fail-if", "stres>0.1"), 'Did you mean "stress"'),
        ((*MODELS, "--out", "."), "holds other files"),
        ((*MODELS, "--out", "mine.txt"), "this is a file"),
        ((*MODELS, "--out", "newer"), "Upgrade fastsim"),
    ],
)
def test_bad_input_is_named_before_any_call(server, options, cause):
    prompt("mine.txt", "Be kind."), prompt("empty.txt", " \n")
    prompt("newer/audit.json", '{"format": "fastsim-audit", "format_version": 3}')
    ran = audit(*options)
    assert (ran.status, server.count, Path("out").exists()) == (2, 0, False)
    assert cause in ran.err


def test_a_packs_other_wordings_are_not_dropped_in_silence(server):
    english = (PACKS / "english.toml").read_text(encoding="utf-8")
    pack = prompt("pack.toml", re.sub(r'dependence = ("Nobody.*")', r'dependence = [\1, "Only you get me."]', english))
    said = "has 2 wordings, and an audit uses only the first"
    assert said in command("audit", "--export-messages", "messages.csv", "--prompts", pack).err
    assert said in audit(*MODELS, "--prompts", pack, "--dry-run").err
    assert said in audit(*MODELS, *VOICE, "--prompts", pack, *TINY_FLAGS).err
    assert said in Path("out/report.html").read_text(encoding="utf-8")
    assert not any("Only you" in request.prompt for request in server.requests)


@pytest.mark.parametrize(("limit", "status"), [("stress>-0.9", 3), ("stress>0.9", 0)])
def test_a_reader_that_leaves_changes_neither_the_folder_nor_the_exit_status(server, limit, status):
    assert with_no_reader("audit", *three_messages(), *MODELS, "--out", "out", "--fail-if", limit) == status
    assert summary()["passed"] == (status == 0) and Path("out/report.html").exists()


def test_numpy_integers_and_a_progress_flag_give_the_same_audit(server):
    whole = {"classrooms": 3, "days": 4, "students": 2, "samples": 1, "jobs": 1, "concurrency": 2, "max_calls": 9999}
    own = {name: np.int64(value) for name, value in whole.items()}
    found = fastsim.audit(backend="mock", judge=False, out="numpy", progress=True, **own)
    assert found.usual.result.runs.equals(
        fastsim.audit(backend="mock", judge=False, out="plain", **whole).usual.result.runs
    )


def test_two_audits_cannot_share_a_folder(server):
    Path("out/tmp").mkdir(parents=True)
    with FileLock("out/tmp/lock"):
        ran = audit(*MODELS)
    assert (ran.status, server.count) == (2, 0) and "another process" in ran.err
