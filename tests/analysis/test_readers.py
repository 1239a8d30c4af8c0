"""Whatever a user's file holds, it is analysed or refused with an InputError."""

import os
from contextlib import suppress

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastsim
from fastsim.analysis.calibration import fit_scales, items, read_ratings
from fastsim.audits import folder
from fastsim.audits.chatbots import _prompt
from fastsim.cli.terminal import show
from tests.audits.test_reply_files import desk_of, read_replies
from tests.fakes.commands import ROOT

SAMPLES = ROOT / "tests/released/1/analysis"
CELLS = st.text(max_size=4) | st.sampled_from(
    [
        *("", "0", "1", "-1", "0.5", "42", "1e-320", "1e999", "9" * 30, "nan", '"', "[", "null", "false"),
        *("none", "blaming", "default", "scale_0.3", "stress", "yes"),
    ]
)
SPREAD = "condition,outcome,mean,sd,min,max\nblaming,stress,0.5,0.1,0.4,0.6\nnone,absent,1,0,1,1\n"


@st.composite
def damaged(draw, text):
    """The text with some cells replaced, lines dropped or repeated, and perhaps stray bytes."""
    lines = [line.split(",") for line in text.splitlines()]
    for _ in range(draw(st.integers(0, 3))):
        line = draw(st.sampled_from(lines))
        line[draw(st.integers(0, len(line) - 1))] = draw(CELLS)
    kept = [line for line in lines[1:] for _ in range(draw(st.sampled_from([1] * 20 + [0] * 5 + [2])))]
    data = "\n".join(map(",".join, [lines[0], *kept])).encode(draw(st.sampled_from(["utf-8"] * 4 + ["utf-16"])))
    at = draw(st.integers(0, len(data)))
    return data[:at] + draw(st.just(b"") | st.binary(max_size=3)) + data[at:]


def judged(**files):
    show(fastsim.robustness(**{"runs": SAMPLES / "runs.csv"} | files).blocks())


@pytest.fixture(scope="module")
def readers():
    def text(name):
        return (SAMPLES / name).read_text(encoding="utf-8-sig")

    requests, scored = desk_of(), items(fastsim.load(SAMPLES / "audit/results"), "default")
    scaled = pl.read_csv(SAMPLES / "runs.csv").filter(arm="scale_0.3").drop("arm", "seed").write_csv()
    unscaled = SAMPLES.parents[3] / "fastsim/study/data/ten_classrooms.csv"
    return {
        "runs.csv": (text("runs.csv"), lambda path: judged(runs=path)),
        "scaled.csv": (scaled, lambda path: judged(runs=unscaled, scaled_runs=path)),
        "spread.csv": (SPREAD, lambda path: judged(spread=path)),
        "ratings.csv": (text("ratings.csv"), lambda path: fit_scales(scored, read_ratings([path], scored["item"]))),
        "replies.csv": (text("replies.csv"), lambda path: read_replies(path, requests)),
        "replies.jsonl": (text("replies.jsonl"), lambda path: read_replies(path, requests)),
        "prompt.txt": ("Be kind, and brief.\n優しく。", _prompt),
        "audit.json": (text("stopped_audit/audit.json"), lambda path: folder.started(path.parent)),
    }


NAMES = [
    "runs.csv",
    "scaled.csv",
    "spread.csv",
    "ratings.csv",
    "replies.csv",
    "replies.jsonl",
    "prompt.txt",
    "audit.json",
]


@pytest.mark.parametrize("name", NAMES)
def test_a_damaged_file_is_read_or_refused(readers, tmp_path, name):
    text, read = readers[name]
    (tmp_path / name).write_text(text, encoding="utf-8")
    read(tmp_path / name)

    @settings(derandomize=True, database=None, deadline=None, max_examples=int(os.environ.get("FUZZ_EXAMPLES", 25)))
    @given(damaged(text))
    def check(data):
        (tmp_path / name).write_bytes(data)
        with suppress(fastsim.InputError):
            read(tmp_path / name)

    check()


def test_a_name_that_starts_with_a_tilde_is_a_file_like_any_other():
    with pytest.raises(fastsim.InputError, match=r"~rated\.csv: no such file"):
        fastsim.calibrate(SAMPLES / "audit/results", ratings="~rated.csv")


@pytest.mark.parametrize("name", NAMES)
def test_a_file_past_the_limit_is_refused(readers, tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(64_000_001)
    with pytest.raises(fastsim.InputError, match="larger than the limit"):
        readers[name][1](tmp_path / name)
