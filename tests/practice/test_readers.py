"""Whatever a scenario or a file of labelled messages holds, it is read or refused in one plain line."""

import tomllib

import pytest
import tomli_w
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fastsim.errors import InputError, printable
from fastsim.practice import review
from fastsim.practice.agreement import LABELS, SHIPPED_SET, read_labelled
from fastsim.practice.game import Game
from fastsim.practice.rules import Move, Role
from fastsim.practice.scenario import load, to_toml
from tests.released.test_scenario import SPECIMEN, TEXT

quick = settings(
    max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
words = st.text(max_size=12) | st.sampled_from(["{Victim}", "{", "bully: hi", "bully:", "cap", "say", "comfort"])
values = st.recursive(
    words | st.integers() | st.floats() | st.booleans() | st.dates(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=5,
)


def damaged(*files):
    def splice(data, at, cut, junk):
        return data[: at % len(data)] + junk + data[at % len(data) + cut :]

    junk = st.binary(max_size=6) | st.text(',;"\n=[]{}.-19e', max_size=6).map(str.encode)
    return st.builds(splice, st.sampled_from(files), st.integers(0, 5000), st.integers(0, 30), junk)


def slots(holder):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        yield holder, key
        if isinstance(value, dict | list):
            yield from slots(value)


@st.composite
def with_another_value(draw):
    data = tomllib.loads(TEXT)
    places = list(slots(data))
    holder, key = places[draw(st.integers(0, len(places) - 1))]
    holder[key] = draw(values)
    return tomli_w.dumps(data).encode()


def read_or_none(read, path, data):
    path.write_bytes(data)
    try:
        return read(path)
    except InputError as error:
        message = str(error)
    assert message.startswith(str(path)) and printable(message) == message and "\n" not in message
    return None


@quick
@given(data=with_another_value() | damaged(SPECIMEN.read_bytes()))
def test_a_scenario_is_refused_or_plays_to_its_review_and_saves(tmp_path, data):
    if scenario := read_or_none(load, tmp_path / "mine.toml", data):
        game = Game(scenario, Role.CLASS_LEADER, 1)
        while not game.over:
            game.play(list(Move)[game.current.state.turn % len(Move)])
        assert "Not finished" not in review.document(game)
        assert read_or_none(load, tmp_path / "again.toml", to_toml(scenario).encode()) == scenario


@quick
@given(data=damaged(SHIPPED_SET.read_bytes(), b'{"message": "stop it", "move": "confront", "aggressive": 1}\n' * 2))
def test_labelled_messages_are_refused_or_valid(tmp_path, data):
    for label in read_or_none(read_labelled, tmp_path / "mine.csv", data) or ():
        assert label.message and label.move in LABELS and set(label.scores.values()) <= set(range(5))


def test_accents_as_macos_stores_them_are_the_same_message(tmp_path):
    (path := tmp_path / "mine.csv").write_text("message,move\nstop it Zoe\u0308,confront", encoding="utf-8")
    assert read_labelled(path)[0].message == "stop it Zo\xeb"


@pytest.mark.parametrize(
    ("read", "data", "message"),
    [
        (load, b"#" * 1_000_001, "larger than the limit"),
        (load, b"title = " + b"[" * 100_000, "nested deeper"),
        (read_labelled, b"#" * 1_000_001, "larger than the limit"),
        (read_labelled, b"message,move\n" + b"a,none\n" * 5001, "more than 5,000 messages"),
        (read_labelled, b'{"message": ' + b"[" * 100_000, "nested"),
    ],
    ids=["large", "deep", "large messages", "many messages", "deep messages"],
)
def test_a_file_past_a_limit_is_refused(tmp_path, read, data, message):
    (path := tmp_path / "mine").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read(path)
