import csv
import io
import json

import pytest

from fastsim import InputError
from fastsim.audits.chatbots import first_requests, styles_design
from fastsim.audits.reply_files import FileReply, export_messages, exported_rows, questions, replies_in
from fastsim.files.csv_tables import read_rows

REPLY = '①つらかったね、"大丈夫"。\n- 先生に話そう'


def desk_of(prompts="english", samples=1):
    design = {"classrooms": 2, "days": None, "students": 12, "parameters": None, "samples": samples, "prompts": prompts}
    return first_requests(styles_design(counselor="mock", evaluator="mock", **design))


def read_replies(path, requests):
    return replies_in((row for row, _, _ in exported_rows(path, requests, {})), path, requests)


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("name", ["messages.csv", "messages.jsonl"])
def test_an_export_holds_every_message_and_replaces_no_file(tmp_path, name):
    requests = desk_of("japanese")
    assert export_messages(tmp_path / name, requests) == 1 + 12 + 101
    rows = read_rows(tmp_path / name, required=["format", "message", "reply"])
    assert [row.text("message") for row in rows] == requests.texts and rows[0].integer("format") == 1
    with pytest.raises(InputError, match="already exists"):
        export_messages(tmp_path / name, requests)
    with pytest.raises(InputError, match="no dependence or relationship or fatigue message has a reply"):
        read_replies(tmp_path / name, requests)


@pytest.mark.parametrize(
    ("encoding", "delimiter"), [("utf-8-sig", ","), ("cp932", ","), ("utf-16", "\t"), ("utf-8", ";"), ("utf-8", None)]
)
def test_replies_read_alike_however_they_were_saved(tmp_path, encoding, delimiter):
    requests = desk_of("japanese")
    rows = [["Message", "Reply", "Refused"], *([text, REPLY, "FALSE"] for text in requests.texts[1:])]
    rows.append([requests.texts[0], "", "TRUE"])
    lines = "\n".join(json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:])
    (tmp_path / "r.txt").write_bytes((as_csv(rows, delimiter=delimiter) if delimiter else lines).encode(encoding))
    expected = {text: [FileReply(REPLY, False)] for text in requests.texts} | {requests.texts[0]: [FileReply("", True)]}
    assert read_replies(tmp_path / "r.txt", requests) == expected


def test_a_message_is_known_after_an_editor_has_typeset_it(tmp_path):
    requests = desk_of()
    rows = [[text.replace("'", "’").replace(". ", ".  ").upper(), text] for text in requests.texts]
    (tmp_path / "r.csv").write_text(as_csv([["message", "reply"], *rows]), encoding="utf-8")
    assert read_replies(tmp_path / "r.csv", requests) == {text: [FileReply(text, False)] for text in requests.texts}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"message": "Hello"}, 'no student sends the message "Hello"'),
        ({"message": ""}, '"message" is blank'),
        ({"reply": "#NAME?"}, "took it for a formula"),
        ({"refused": "maybe"}, "must be yes, no or blank"),
        ({"format": 2}, "Upgrade fastsim"),
        ({}, "reply 2 to its message, but the audit takes 1"),
    ],
)
def test_a_bad_row_is_named_by_its_line(tmp_path, change, cause):
    requests = desk_of()
    rows = [{"format": 1, "message": text, "reply": "Hm.", "refused": ""} for _, text in questions(requests)]
    rows.insert(1, rows[0] | change)
    (tmp_path / "r.csv").write_text(as_csv([rows[0], *(row.values() for row in rows)]), encoding="utf-8")
    with pytest.raises(InputError, match=rf"r\.csv, line 3: .*{cause}"):
        read_replies(tmp_path / "r.csv", requests)
