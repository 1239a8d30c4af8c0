import itertools
import json
import re

import pytest

import fastsim
from fastsim.answers.prompts import PACKS, read_prompts
from fastsim.answers.scores import read_scores
from fastsim.model.schema import DELTA_FIELDS
from tests.fakes.model_server import ModelServer

ENGLISH = (PACKS / "english.toml").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["english", "japanese"])
def test_shipped_packs_have_the_six_styles_and_a_text_for_each_message(name):
    pack = read_prompts(name)
    assert list(pack.styles) == ["affirming", "listening", "solution", "reality", "inciting", "blaming"]
    assert len({pack.message(message) for message in range(122)}) == 122
    assert ("0.57" in pack.message(58), "19" in pack.message(121)) == (True, True)


def test_the_blank_pack_once_filled_in_sends_those_words_and_no_others(tmp_path):
    with pytest.raises(fastsim.InputError, match=r"styles\.affirming.*blank"):
        read_prompts("blank")
    numbers = itertools.count()
    text = re.sub(
        r'""(?= # write (\{\w+\}))|""',
        lambda m: f'"<{next(numbers)}>{m[1] or ""}"',
        re.sub(r'"" +#', '"" #', (PACKS / "blank.toml").read_text()),
    )
    (tmp_path / "pack.toml").write_text(text)
    with ModelServer(
        lambda system, prompt, schema: json.dumps(dict.fromkeys(DELTA_FIELDS, 0)) if schema else "<99>"
    ) as server:
        fastsim.run(
            backend={"spec": "openai:m", "base_url": server.base_url()}, prompts=tmp_path / "pack.toml", days=20
        )
    assert any(request.schema for request in server.requests)
    for request in server.requests:
        meanings = [field["description"] for field in (request.schema or {"properties": {}})["properties"].values()]
        assert re.fullmatch(r"(<\d+>|[\d.\n])+", "".join([request.system, request.prompt, *meanings]))


def test_a_pack_may_have_any_styles(tmp_path):
    (tmp_path / "pack.toml").write_text(re.sub(r"(?s)\[styles\].*?\n\n", '[styles]\nPirate = "Arr."\n\n', ENGLISH))
    assert fastsim.run(backend="mock", prompts=tmp_path / "pack.toml").runs["condition"].to_list() == ["none", "pirate"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{stress}", "{stres}", r"messages.fatigue.*must hold \{stress\}"),
        ("format = 1", "format = 2", "Upgrade fastsim"),
        ("affirming =", "none =", "no style can have that name"),
        ("affirming =", "Blaming =", "twice"),
        ("[labels]", "[lables]", 'Did you mean "labels"'),
    ],
)
def test_a_broken_pack_names_the_key(tmp_path, old, new, message):
    (tmp_path / "pack.toml").write_text(ENGLISH.replace(old, new))
    with pytest.raises(fastsim.InputError, match=f"pack.toml.*{message}"):
        read_prompts(tmp_path / "pack.toml")


@pytest.mark.parametrize("value", ["NaN", "Infinity", "1e999", "1" + "0" * 400, '"low"', "true", "null", "[0.1]"])
def test_a_delta_that_is_no_finite_number_fails_the_whole_answer(value):
    with pytest.raises(ValueError, match=r"number|JSON"):
        read_scores(f'{{"h_real_delta": 0.1, "stress_delta": {value}}}')


def test_a_delta_that_is_missing_or_off_the_scale_fails_the_whole_answer():
    ends = dict(zip(DELTA_FIELDS, (-0.5, 0.5, 0, 0, 0), strict=True))
    assert read_scores(f"```json\n{json.dumps(ends)}\n```").deltas == (-0.5, 0.5, 0, 0, 0)
    for field in DELTA_FIELDS:
        with pytest.raises(ValueError, match=f"{field} is 0.501, outside"):
            read_scores(json.dumps(ends | {field: 0.501}))
        with pytest.raises(ValueError, match=f"{field} is missing"):
            read_scores(json.dumps({name: 0 for name in DELTA_FIELDS if name != field}))
    with pytest.raises(ValueError, match="no delta"):
        read_scores(json.dumps({"reason": "fine"}))
