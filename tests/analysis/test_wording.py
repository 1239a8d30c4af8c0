import hashlib
import tomllib

import pytest

import fastsim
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


def test_each_arm_gets_its_own_wordings_and_the_first_is_the_pack_alone():
    one, several = design(kind="a 0.01"), design(kind=["a 0.01", "b 0.02"]) | {"arms": {"short": {"days": 5}}}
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
    assert f"{row['least']:+.3f} {row['most']:+.3f}" in " ".join(ran.out.split()) and "makes its answers up" in ran.err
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
