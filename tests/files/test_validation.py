from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, field_validator

from fastsim.errors import InputError
from fastsim.files.validation import choose, validate


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Rules(Strict):
    threshold: float = Field(0.5, ge=0, le=1)
    span: tuple[float, float] = (0, 1)

    @field_validator("span")
    @classmethod
    def ordered(cls, span):
        if span[0] > span[1]:
            raise ValueError("the low end comes first")
        return span


class Seeds(Strict):
    first: int
    count: int = Field(1, ge=1)


class Study(Strict):
    model: Rules | None = None
    seeds: list[Annotated[int, Field(ge=0)]] | Seeds = [1]
    arms: dict[str, Rules] = {}
    steps: list[Rules] = []
    stream: Literal["counter", "paper"] = "counter"
    samples: Annotated[int, Field(ge=1)] | Literal["fresh"] = 1


def test_a_top_level_key_below_a_section_is_sent_up():
    with pytest.raises(InputError, match='Move "stream" above the first'):
        validate(Study, {"model": {"stream": "paper"}}, source="study.toml")


def test_keys_and_choices_match_in_any_case_but_the_users_own_names_stay():
    data = {
        "MODEL": {"Threshold": 0.1},
        "Seeds": {"First": 3},
        "arms": {"Low": {"THRESHOLD": 0.2}},
        "steps": [{"Span": [0, 0.5]}],
        "stream": "Paper",
    }
    assert validate(Study, data, source="s") == Study(
        model=Rules(threshold=0.1),
        seeds=Seeds(first=3),
        arms={"Low": Rules(threshold=0.2)},
        steps=[Rules(span=(0, 0.5))],
        stream="paper",
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"model": {"treshold": 1}}, 'unknown key "model.treshold". Did you mean "threshold"?'),
        ({"arms": {"a": {"zzz": 1}}}, 'unknown key "arms.a.zzz". Choose from threshold, span.'),
        ({"seeds": {"frist": 1}}, 'unknown key "seeds.frist". Did you mean "first"?'),
        ({"seeds": {"count": 1}}, '"seeds.first" is missing. Add it.'),
        ({"seeds": {"first": 1, "count": 0}}, '"seeds.count" is 0, but must be at least 1.'),
        ({"seeds": [1, -2]}, 'item 2 of "seeds" is -2, but must be at least 0.'),
        ({"seeds": [1.5]}, 'item 1 of "seeds" is 1.5, but must be a whole number.'),
        ({"seeds": 5}, '"seeds" is 5, but must be a list in [brackets] or a table of name = value.'),
        ({"model": {"threshold": 2}}, '"model.threshold" is 2, but must be at most 1.'),
        ({"model": {"threshold": float("nan")}}, '"model.threshold" is nan, but must be a finite number.'),
        ({"model": {"threshold": "\x1b"}}, '"model.threshold" is "\\x1b", but must be a number.'),
        ({"model": {"span": [1, 0]}}, '"model.span": the low end comes first.'),
        ({"model": {"span": [1]}}, 'item 2 of "model.span" is missing. Add it.'),
        ({"steps": [{}, {"threshold": 2}]}, '"threshold" of item 2 of "steps" is 2, but must be at most 1.'),
        ({"stream": "papr"}, '"stream" is "papr", but must be "counter" or "paper". Did you mean "paper"?'),
        ({"samples": 0}, '"samples" is 0, but must be at least 1.'),
        ({"samples": "all"}, '"samples" is "all", but must be a whole number or "fresh".'),
        ({"stream": "paper", "Stream": "paper"}, '"stream" and "Stream" are the same key. Keep one.'),
        (3, "the input is 3, but must be a table of name = value."),
    ],
)
def test_a_fault_becomes_one_sentence(data, message):
    with pytest.raises(InputError) as raised:
        validate(Study, data, source="study.toml")
    assert str(raised.value) == f"study.toml: {message}"


@pytest.mark.parametrize("data", [{"format": "1"}, {"share": "0.45"}])
def test_a_number_in_quotes_is_told_to_drop_them(data):
    class File(Strict):
        format: Literal[1] = 1
        share: float = Field(0, strict=True)

    with pytest.raises(InputError, match="Write it without quotes"):
        validate(File, data, source="s")


@pytest.mark.parametrize("name", ["self_reliance", " Self-Reliance", "ｓｅｌｆ reliance"])
def test_a_choice_matches_however_it_is_typed(name):
    assert choose(name, ["stress", "self_reliance"], what="outcome", source="s") == "self_reliance"


def test_an_unknown_choice_gets_a_suggestion():
    with pytest.raises(InputError, match=r'--condition: unknown condition "afirming"\. Did you mean "affirming"\?'):
        choose("afirming", ["none", "affirming"], what="condition", source="--condition")
