import hashlib
import tomllib

import pytest

import fastsim
from fastsim.analysis.wording import wording_blocks
from fastsim.findings.formatting import with_margin
from fastsim.findings.html import fragment
from fastsim.model.schema import DELTA_FIELDS
from tests.fakes.commands import ROOT, command

DEPENDENCE = ["Only you get me.", "Nobody else listens."]


def model(request):
    """A reply repeats its prompt. It moves self-reliance, which nothing reads, by the number in that prompt."""
    if request.schema is None:
        return request.system
    noise = hashlib.sha256(f"{request.prompt}{request.sample}".encode()).digest()[0] / 255 - 0.5
    return dict.fromkeys(DELTA_FIELDS, 0) | {"reliance_delta": float(request.prompt.split()[-1]) + noise / 500}


def design(**styles):
    always = {"initial.ai_dependence": [1, 1], "threshold": 0, "days": 10, "initial.self_reliance": [0.3, 0.3]}
    return {
        "seeds": {"count": 30},
        "conditions": ["none", *styles],
        "model": always | {f"{event}.self_reliance": 0 for event in ("bottle", "confide", "reconcile")},
        "backend": "python:tests.analysis.test_wording:model@1",
        "samples": 20,
        "prompts": {"base": "english", "styles": styles, "messages": {"dependence": DEPENDENCE}},
    }


def test_a_planted_effect_of_wording_is_found_and_noise_is_not_taken_for_one():
    result = fastsim.sweep(design(fickle=["a 0.01", "b 0.03"], steady=["a 0.02", "b 0.02"], single="c 0.02"))
    assert result.runs["arm"].unique(maintain_order=True).to_list() == [
        "default",
        "wording 1.2",
        "wording 2.1",
        "wording 2.2",
    ]
    fickle, steady, single = fastsim.wording(result).filter(outcome="self_reliance").iter_rows(named=True)
    assert [row["wordings"] for row in (fickle, steady, single)] == [4, 4, 2]
    # Ten consultations each: differences of 0.1, 0.1, 0.3 and 0.3.
    expected = {"difference": 0.2, "least": 0.1, "most": 0.3, "wording_sd": 0.1155, "wording_share": 0.25}
    assert {name: fickle[name] for name in expected} == pytest.approx(expected, abs=0.005)
    assert (fickle["prompt_sd"], fickle["message_sd"]) == pytest.approx((0.1414, 0), abs=0.005)
    assert steady["noise_sd"] == pytest.approx(10 / 500 / 12**0.5 / 20**0.5, rel=0.35)
    assert steady["wording_share"] < 0.001 and single["prompt_sd"] is None


def test_one_sample_cannot_tell_wording_from_noise():
    found = fastsim.wording(fastsim.sweep(design(fickle=["a 0.01", "b 0.03"]) | {"samples": 1}))
    assert found["wording_sd"].is_null().all() and found["sd"].is_not_null().all()
    assert "Intervals: classrooms only" in fragment(wording_blocks(found, "none"))


def test_each_arm_gets_its_own_wordings_and_the_first_is_the_pack_alone():
    one, several = (design(kind=words) | {"samples": 2} for words in ("a 0.01", ["a 0.01", "b 0.02"]))
    several["arms"] = {"short": {"days": 5}}
    result = fastsim.sweep(several)
    assert fastsim.wording(result)["arm"].unique(maintain_order=True).to_list() == ["default", "short"]
    assert result.runs.filter(arm="default")["self_reliance"].equals(
        fastsim.sweep(one).runs.filter(arm="default")["self_reliance"]
    )


def test_the_example_shows_its_spread_in_the_terminal_and_the_report(tmp_path):
    example = tomllib.loads((ROOT / "examples/wording.toml").read_text(encoding="utf-8"))
    result = fastsim.sweep(example | {"seeds": {"count": 20}, "samples": 2}, out=tmp_path)
    row = fastsim.wording(tmp_path).row(0, named=True)
    ran = command("wording", tmp_path)
    figures = " ".join(with_margin(row[name], row[f"{name}_margin"]) for name in ("difference", "least", "most"))
    assert figures.replace("−", "-") in " ".join(ran.out.split()) and "makes its answers up" in ran.err
    own = fastsim.intervals(tmp_path).filter(condition=row["condition"], outcome="stress")
    margins = own["high"] - own["difference"]
    for end in ("least", "most"):
        assert row[f"{end}_margin"] in margins.filter((own["difference"] - row[end]).abs() < 1e-12)
    assert margins.min() < row["difference_margin"] < margins.max()
    assert fastsim.report(result).tables["wording"].equals(fastsim.wording(result))


@pytest.mark.parametrize(
    ("prompts", "words"),
    [
        ({"styles": {"kind": []}}, "0 wordings"),
        ({"styles": {"kind": ["a"] * 11}}, "11 wordings"),
        ({"messages": {"fatigue": ["At {stress}.", "Tired."]}}, r"wording 1.2.*must hold \{stress\}"),
    ],
)
def test_a_bad_wording_is_named(prompts, words):
    with pytest.raises(fastsim.InputError, match=words):
        fastsim.sweep({"seeds": [1], "backend": "mock", "prompts": {"base": "english", **prompts}})


def test_a_result_with_one_wording_says_so():
    with pytest.raises(fastsim.InputError, match="one wording"):
        fastsim.wording(fastsim.run())


def test_a_new_result_has_the_intervals_of_its_folder_where_wordings_share_replies(tmp_path):
    few = tomllib.loads((ROOT / "examples/wording.toml").read_text()) | {"seeds": {"count": 4}, "samples": 2}
    result = fastsim.sweep(few | {"model": {"days": 10}}, out=tmp_path / "out")
    assert result.exchanges.equals(fastsim.load(tmp_path / "out").exchanges)
    assert fastsim.intervals(result).equals(fastsim.intervals(tmp_path / "out"))
