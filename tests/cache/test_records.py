from collections import OrderedDict
from copy import deepcopy
from hashlib import sha256

from fastsim_cache import answer_key
from tests.cache.sample_records import MODEL, SCHEMA


def test_keys_never_change():
    assert answer_key(MODEL, "Be kind.", "Hello", None, 0) == "9afb06248059850cb613000e6da5d6c9"
    assert answer_key(MODEL, "優しく", "こんにちは", SCHEMA, 2**63) == "32ace306fcb212f86bbf491b3ac328f8"


def test_a_key_follows_the_documented_recipe():
    context = sha256(b'fastsim-key-1\n{"spec": "mock"}\n["s", null]').hexdigest()[:32]
    assert answer_key({"spec": "mock"}, "s", "p", None, 3) == sha256(f"{context}\n3\np".encode()).hexdigest()[:32]


def test_every_part_of_the_question_counts():
    reordered = {**SCHEMA, "properties": dict(reversed(SCHEMA["properties"].items()))}
    questions = [
        (MODEL, "ab", "c", SCHEMA, 1),
        (MODEL | {"temperature": 1.0}, "ab", "c", SCHEMA, 1),
        (MODEL, "a", "bc", SCHEMA, 1),
        (MODEL, "ab", "1c", SCHEMA, 1),
        (MODEL, "ab", "c", SCHEMA, 11),
        (MODEL, "ab", "c", reordered, 1),
        (MODEL, "ab", "c", {}, 1),
        (MODEL, "ab", "c", None, 1),
    ]
    assert len({answer_key(*question) for question in questions}) == len(questions)


def test_the_order_and_class_of_an_identity_do_not_count():
    assert answer_key(OrderedDict(reversed(MODEL.items())), "s", "p", None, 0) == answer_key(MODEL, "s", "p", None, 0)


def test_a_schema_changed_in_place_gets_a_new_key():
    schema = deepcopy(SCHEMA)
    before = answer_key(MODEL, "s", "p", schema, 0)
    schema["properties"]["stress"]["description"] = "new"
    assert answer_key(MODEL, "s", "p", schema, 0) != before
