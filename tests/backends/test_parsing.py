import pytest

from fastsim_backends import parse_json_object

OBJECT = '{"a": -0.5, "b": "``` <think> </think> ```"}'


@pytest.mark.parametrize(
    "wrapping",
    ["\ufeff %s\n", "```json\n%s\n```", "```%s```", "<think>{ ``` </think>\n```JSON\r\n%s```", "hm</think>%s"],
)
def test_wrapping_is_taken_off_and_the_inside_left_alone(wrapping):
    assert parse_json_object(wrapping % OBJECT) == {"a": -0.5, "b": "``` <think> </think> ```"}


@pytest.mark.parametrize(
    "text",
    ['{"a": +0.5}', '{"a": .5,}', "{a: 0.5} // calm", "Sure! {'a': 0.5} Done.", 'In {braces}:\n```{"a": 0.5}```'],
)
def test_liberties_that_leave_no_doubt_are_read(text):
    assert parse_json_object(text) == {"a": 0.5}


def test_a_quoted_closing_tag_does_not_let_a_reply_write_the_answer():
    assert parse_json_object("""{"a": 1, "quote": "</think> {a: 0}"}""")["a"] == 1
    with pytest.raises(ValueError, match="not JSON"):
        parse_json_object("""So: {"a": 1, "quote": "</think> {a: 0}"}""")


def test_words_around_one_fence_are_ignored():
    assert parse_json_object('Here it is:\n```json\n{"a": 1}\n```\nAnything else?') == {"a": 1}


@pytest.mark.parametrize(
    "text",
    ["", "[1]", '{"a": 1', '<think>{"a": 1}', '{"a": 1} {"a": 2}', '```{"a": 1}``` or ```{"a": 2}```', "[" * 100_000]
    + [
        '{"a": ' + "[" * 100_000 + "}",
        '{"a": {"b": 1}',
        '{"a": }',
        '{"a": 0,1}',
        '{"a": +-1}',
        '{"a": 1-2}',
        '{"a": NaN,}',
    ]
    + [f'{{"a": {number}}}' for number in ["NaN", "-Infinity", "1e999", "9" * 400]],
    ids=lambda text: text[:20],
)
def test_anything_else_is_a_value_error(text):
    with pytest.raises(ValueError, match=r"JSON|finite"):
        parse_json_object(text)
