"""A rule's flattened source against the function that it was made from."""

import runpy
import sys
from types import SimpleNamespace

import pytest

import fastsim

OTHER = """import math
RATE = 0.5
def relief(x):
    return RATE * x
def rounded(x):
    return round(x)
def same(x):
    return x + 1
def exam(x):
    return same(x) * math.sqrt(RATE)
"""
HALVED = """import functools
def halved(f):
    @functools.wraps(f)
    def wrapper(x):
        return f(x) / 2
    return wrapper
"""
SCALED = "def scaled(by):\n    def scale(x):\n        return by * x\n    return scale\n"


@pytest.fixture
def function(tmp_path, monkeypatch):
    """Makes the user's function `exam` from a file's text. It may import the module `other`."""
    (tmp_path / "other.py").write_text(OTHER, "utf-8")
    monkeypatch.syspath_prepend(tmp_path)

    def made(text, name="mine.py"):
        (tmp_path / name).write_text(text, "utf-8")
        return runpy.run_path(str(tmp_path / name))["exam"]

    yield made
    sys.modules.pop("other", None)


def setting(expression):
    return f"def exam(student, p):\n    student.stress = {expression}\n"


def value_of(function):
    function(student := SimpleNamespace(), None)
    return student.stress


@pytest.mark.parametrize(
    ("above", "expression", "value"),
    [
        ("from other import relief\nRATE = 0.01", "RATE + relief(1.0)", 0.51),
        ("from other import relief\nRATE = 0.01", "relief(1.0) + RATE", 0.51),
        ("from other import relief as ré\nRATE, RATE_2 = 1, 7", "ré(RATE) + ré(RATE) + RATE_2", 8),
        ("from other import rounded\ndef round(x):\n    return 10", "round(1.6) + rounded(1.6)", 12),
        ("from other import exam as theirs\nmath = 2", "theirs(3) ** math", pytest.approx(8)),
        ("from other import exam\ntheirs = exam\ndef same(x):\n    return x", "theirs(-1) + same(5)", 5),
        (HALVED + "@halved\ndef boost(x):\n    return x", "boost(0.8)", 0.4),
        (HALVED + "@halved\n@halved\ndef boost(x):\n    return x", "boost(0.8)", 0.2),
        (SCALED + "twice, thrice = scaled(2), scaled(3)", "twice(1) + thrice(10)", 32),
        ("T = (3, 0.5)", "T[0] ** 39 % 10", 7),
    ],
)
def test_each_name_stands_for_what_it_does_in_python(function, above, expression, value):
    own = function(f"{above}\n{setting(expression)}")
    rule = fastsim.rule(after="night")(own)
    assert value_of(function(rule.code, "code.py")) == value_of(own) == value
    assert fastsim.rule(after="night")(function(rule.source, "copy.py")).model_dump() == rule.model_dump()


def test_names_that_mean_the_same_are_kept_as_folders_store_them(function):
    above = "import math\nfrom other import relief\nRATE, T, ON = 0.5, [1, 0.5], True\n"
    own = function(above + setting("RATE + relief(T[ON]) * math.e  # why"))
    assert fastsim.rule(after="night")(own).source == (
        "RATE = 0.5\ndef relief(x):\n    return RATE * x\nimport math\nT = (1.0, 0.5)\nON = 1\n"
        "def exam(student, p):\n    student.stress = RATE + relief(T[ON]) * math.e  # why\n"
    )


@pytest.mark.parametrize(
    ("above", "error"),
    [
        ("def f(x):\n    return f(x - 1) if x else 0", "line 2: f calls itself"),
        (HALVED.replace("(x)", "(*x)") + "@halved\ndef f(x):\n    return x", "line 4: f must be a plain def"),
        ("f = lambda x: x", "line 1: <lambda> must be a plain def"),
        ("import fractions\nK = fractions.Fraction(1, 3)\ndef f(x):\n    return K", 'line 4: a rule cannot use "K"'),
    ],
)
def test_what_cannot_stand_alone_is_refused_with_its_line(function, above, error):
    with pytest.raises(fastsim.InputError, match=f"mine.py, {error}"):
        fastsim.rule(after="night")(function(f"{above}\n{setting('f(1)')}"))
