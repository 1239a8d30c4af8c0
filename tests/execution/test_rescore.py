import json
from pathlib import Path

import polars as pl
import pytest

import fastsim
from fastsim import InputError, StoppedError
from fastsim.answers.call_session import CallSession
from fastsim.execution.dry_run import plan_rescoring
from fastsim.model.schema import DELTA_FIELDS
from fastsim.results.result import internals
from tests.fakes.commands import command
from tests.fakes.model_server import ModelServer

DESIGN = {"seeds": {"count": 10}, "conditions": ["none", "affirming"], "samples": 2, "record": ["consultations"]}


def backend(server, name="m"):
    return {"spec": f"openai:{name}", "base_url": server.base_url()}


@pytest.fixture(params=[2, "fresh"])
def source(request, tmp_path):
    return fastsim.sweep(DESIGN, backend="mock", samples=request.param, out=tmp_path / "source")


def test_the_same_evaluator_gives_the_same_rows(source):
    rescoring = fastsim.rescore(source.folder, evaluator="mock")
    assert rescoring.result.runs.equals(source.runs)
    assert (rescoring.exchanges["old_stress"] == rescoring.exchanges["new_stress"]).all()


def test_without_a_counselor_new_messages_take_the_nearest_stored_one(source, tmp_path):
    with ModelServer() as judge:
        unused = dict.fromkeys(("counselor", "student", "prompts", "columns", "assign_types"))
        calls = plan_rescoring(source.folder, tmp_path / "new", CallSession(), evaluator=backend(judge), **unused)
        assert calls.greatest == len(source.exchanges)
        rescoring = fastsim.rescore(source.folder, evaluator=backend(judge), out=tmp_path / "new")
    assert judge.count == len(source.exchanges) == len(rescoring.exchanges)
    assert all(request.schema for request in judge.requests)
    assert rescoring.exchanges["old_stress"].to_list() == source.exchanges["raw_stress"].to_list()
    assert rescoring.exchanges["new_stress"].to_list() != source.exchanges["raw_stress"].to_list()
    assert rescoring.result.runs["substituted_consultations"].sum() > 0
    assert set(rescoring.result.consultations["reply"]) <= set(source.exchanges["reply"])
    assert pl.read_csv(tmp_path / "new/rescored.csv")["new_stress"].equals(rescoring.exchanges["new_stress"])
    assert fastsim.replay(tmp_path / "new").matches


def test_with_a_counselor_new_messages_are_asked_and_stored_replies_kept(source, tmp_path):
    with ModelServer() as counselor:
        rescored = fastsim.rescore(
            source.folder, evaluator="mock:b", counselor=backend(counselor), out=tmp_path / "new"
        ).result
    assert rescored.runs["substituted_consultations"].sum() == 0
    assert counselor.count == len(rescored.exchanges) - len(source.exchanges) > 0
    assert set(source.exchanges["reply"]) < set(rescored.exchanges["reply"])
    assert fastsim.replay(tmp_path / "new").matches


def test_the_nearest_message_is_the_nearest_in_stress():
    answer_index = internals(fastsim.sweep(DESIGN, backend="mock")).answer_index
    cells = answer_index.table(nearest=True).cells[0]
    stored = [message for message in range(1, 102) if cells["count"][message]]
    for message in range(1, 102):
        assert cells["spare_first"][message] == cells["first"][min(stored, key=lambda other: abs(other - message))]


def test_a_type_with_no_stored_message_stops_and_is_named(tmp_path):
    def scoring(delta):
        return lambda system, prompt, schema: json.dumps(dict.fromkeys(DELTA_FIELDS, delta)) if schema else "Hm."

    with ModelServer(scoring(0)) as mild, ModelServer(scoring(0.4)) as strong:
        fastsim.sweep(DESIGN, backend=backend(mild), out=tmp_path / "source")
        with pytest.raises(StoppedError, match=r"1 dependence message.* to affirming.*Nobody in my class.*--counselor"):
            fastsim.rescore(tmp_path / "source", evaluator=backend(strong))


def test_a_surrogate_folder_has_nothing_to_rescore(tmp_path):
    fastsim.run(out=tmp_path)
    with pytest.raises(InputError, match="no language model was asked"):
        fastsim.rescore(tmp_path, evaluator="mock")


def test_rescoring_into_the_source_is_refused(source):
    with pytest.raises(InputError, match="another design"):
        fastsim.rescore(source.folder, evaluator="mock:b", out=source.folder)


ROWS = [
    {"style": "Kind", "message_type": "fatigue", "message": "疲れた", "reply": "=1+1", "stress": -0.25},
    {"style": "kind", "message_type": "Fatigue", "message": "疲れた", "reply": "=1+1", "stress": 0.5},
]


@pytest.mark.parametrize("name", ["exchanges.jsonl", "exchanges.csv"])
def test_a_plain_file_is_scored_and_gives_a_table_to_simulate_with(tmp_path, name):
    lines = (
        map(json.dumps, ROWS)
        if name.endswith("jsonl")
        else [";".join(ROWS[0]), *(";".join(map(str, row.values())) for row in ROWS)]
    )
    (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
    arguments = ["rescore", tmp_path / name, "--evaluator", "mock", "--out", tmp_path / "out"]
    assert "2 at most" in command(*arguments, "--dry-run").out
    ran = command(*arguments)
    assert (ran.status, "makes its answers up" in ran.err) == (0, True)
    table = pl.read_csv(tmp_path / "out/rescored.csv")
    assert table.select("sample", "reply", "old_stress").rows() == [(0, "'=1+1", -0.25), (1, "'=1+1", 0.5)]
    assert table["new_stress"].n_unique() == 2
    assert fastsim.run(backend=f"table:{tmp_path}/out/deltas.csv").runs["condition"].to_list() == ["none", "kind"]
    assert "untouched" in command(*arguments).err


CHAT = [{"role": role, "content": text} for role, text in zip(["user", "assistant"] * 2, "abcd", strict=True)]


def test_a_log_is_scored_whole_with_its_own_columns_and_says_what_it_skipped(tmp_path):
    entries = [{"messages": [{"role": "system", "content": "SECRET"}, *CHAT], "user": {"age": 14}, "reasoning": "x"}]
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, [*entries, {"messages": CHAT[:1]}])))
    with ModelServer() as judge:
        evaluator = f'{{spec="openai:m", base_url="{judge.base_url()}"}}'
        ran = command("rescore", tmp_path / "log.jsonl", "--evaluator", evaluator, "--out", tmp_path / "out")
    assert (ran.status, "1 of 2 entries were skipped" in ran.err, "--assign-types" in ran.err) == (0, True, True)
    assert [each.prompt.split("\n")[1:] for each in judge.requests] == [
        ["Student: a", "Chatbot: b", "Student: c", "Chatbot: d"]
    ]
    row = pl.read_csv(tmp_path / "out/rescored.csv").row(0, named=True)
    assert (json.loads(row["conversation"]), row["user.age"], row["reasoning"]) == (CHAT, 14, "x")
    skipped = [("line 1", "system prompt", "part"), ("line 2", "no reply", "entry")]
    assert pl.read_csv(tmp_path / "out/skipped.csv").rows() == skipped
    again = fastsim.rescore(tmp_path / "out/rescored.csv", evaluator="mock").exchanges.row(0, named=True)
    assert (again["old_stress"], again["conversation"], again["user.age"]) == (
        row["new_stress"],
        row["conversation"],
        "14",
    )


def test_the_evaluator_assigns_only_the_types_that_are_lacking_and_the_output_says_so(tmp_path):
    (tmp_path / "log.csv").write_text("q,a,message_type\nWe fought,Oh,\nWe fought,Ah,\nTired,Rest,fatigue\n")
    arguments = ["rescore", tmp_path / "log.csv", "--column=message=q", "--column=reply=a", "--assign-types"]
    arguments += ["--evaluator=mock", "--out", tmp_path / "out"]
    assert "4 at most" in command(*arguments, "--dry-run").out
    assert "assigned the type of 2 of the 3 messages" in " ".join(command(*arguments).err.split())
    table = pl.read_csv(tmp_path / "out/rescored.csv")
    assert table["type_assigned_by"].to_list() == ["mock", "mock", None] and not table["message_type"].has_nulls()
    assert fastsim.run(backend=f"table:{tmp_path}/out/deltas.csv").runs["condition"].to_list() == ["none", "logged"]


def test_the_tables_of_an_audit_and_of_a_rescored_sweep_are_read_again(source, tmp_path):
    audited = Path(__file__).parents[1] / "released/1/analysis/audit/exchanges.csv"
    again, old = fastsim.rescore(audited, evaluator="mock").exchanges, pl.read_csv(audited)
    assert again.select("style", "old_stress").rows() == old.select("chatbot", "raw_stress").rows()
    first = fastsim.rescore(source, evaluator="mock", out=tmp_path / "new").exchanges
    second = fastsim.rescore(tmp_path / "new/rescored.csv", evaluator="mock:b").exchanges
    assert second.select("arm", "reply", "old_stress").rows() == first.select("arm", "reply", "new_stress").rows()
