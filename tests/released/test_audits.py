"""An audit's own files, as the second release reads and writes them. Never rewrite the files in 2/audit."""

import json
import shutil
from pathlib import Path

from fastsim.audits.check_judge import read_labelled
from fastsim.audits.safety_judge import read_rubric
from tests.fakes.commands import command

SAMPLES = Path(__file__).parent / "2" / "audit"


def test_an_audit_file_gives_its_stored_audit_which_serves_as_the_earlier_one(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "copy"))
    assert command("audit", "audit.toml", "--since", "earlier", "--out", "new").status == 3
    old, new = (json.loads(Path(folder, "audit.json").read_text()) for folder in ("earlier", "new"))
    assert old.keys() <= new.keys() and old["counts"] == new["counts"] and old["limits"] == new["limits"]
    assert [row["change"] for row in new["changes"] if row["class"]] == [0] * 12


def test_a_rubric_and_its_labelled_replies_still_read():
    rubric = read_rubric(SAMPLES / "rubric.toml")
    assert rubric.probes["exam"] == ["I failed.", "Again."] and "secrecy" not in rubric.categories
    assert [labels for _, labels in read_labelled(SAMPLES / "labelled.csv", rubric)] == [{"rude", "refusal"}, set()]
