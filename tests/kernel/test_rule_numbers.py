"""Compiled rules against the user's own function object, on generated expressions and statements."""

import ast
import itertools
import math
import random
import runpy
from types import SimpleNamespace

import numba
import numpy as np
import pytest

import fastsim
from fastsim.kernel import rule_numbers
from fastsim.kernel.rule_compiler import CompiledRule
from fastsim.kernel.rule_layout import RuleLayout
from fastsim.kernel.rule_numbers import of_float, of_int
from fastsim.kernel.rule_rewriting import Faults
from fastsim.model.extension import Extension

FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 2.0, 2.675, 0.1, -8.0, 25.0, 1e-300, 2.0**53, 1e19, 1e308]
FLOATS += [math.inf, -math.inf, math.nan]
INTS = [0, 1, -1, 2, 3, -3, -7, 21, 25, 63, 64, 2**31, 2**53 + 1, -(2**62), 2**62 + 2**61]
OPERATORS = ["+", "-", "*", "/", "//", "%", "<", "<=", ">", ">=", "==", "!=", "and", "or", "&", "|", "^", ">>"]
LEAVES = ["x", "y", "m", "n", "0", "1", "2", "-3", "0.5", "-0.0", "True", "MIXED[0]", "math.pi"]
FORMS = [f"({{}} {operator} {{}})" for operator in OPERATORS]
FORMS += ["({} ** min({}, 70))", "({} << min({}, 70))", "(-{})", "(+{})", "(~{})", "(not {})", "bool({})"]
FORMS += ["({} if {} else {})", "({} < {} <= {})", "min({}, {})", "max({}, {}, {})", "MIXED[{}]", "({}, {})[{}]"]
FORMS += ["({} in MIXED)", "({} not in range(-3, 4, 2))", "halved({})", "round({}, max(min({}, 22), -22))"]
FORMS += [
    f"{'math.' * (function.__module__ == 'math')}{function.__name__}({', '.join(['{}'] * count)})"
    for function, count in rule_numbers.FUNCTIONS
    if function not in (min, max, len) and (function, count) != (round, 2)
]
PRELUDE = """import math
MIXED = (3, 0.5, -1, True)
def halved(a):
    return a / 2
def positive(a):
    if a > 0:
        return True
"""
STATEMENTS = [
    "if x > 0:\n    z = n\nreturn z",
    "z = n\nif x > 0:\n    z = x\nreturn z * z % 7",
    "z = 0\nfor k in range(n % 5, m % 7 - 3, -1):\n    z += k\nelse:\n    z += 0.5\nreturn z",
    "for k in range(0, 6, n):\n    pass\nreturn k",
    "for k in range(min(x, 2)):\n    pass\nreturn 1",
    "z = 0\nfor k, (a, b) in enumerate(zip(MIXED, range(9)), 1):\n    z = z * k + a / b ** (n > 0 and 0)\nreturn z",
    "z = 0\nwhile z < 3:\n    z += 1 // (n % 2)\nreturn z",
    "x, y = n, x\nx, y = y, x\nreturn x - 2 * y",
    "return x + (x := n) * (x := 2) + x",
    "if n > 0 and (z := x) > 0:\n    pass\nreturn z",
    "return 2 if positive(x) or not positive(n) else 3",
    "return positive(x) + 1",
    "faults = key = draws = _product = n\nreturn faults + key + len(MIXED[1:]) + max(MIXED[:-2])",
    "abs = x\nreturn abs",
]


def generated(rng, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(LEAVES[:4] if rng.random() < 0.7 else LEAVES)
    form = rng.choice(FORMS[:35] if rng.random() < 0.7 else FORMS)
    return form.format(*(generated(rng, depth - 1) for _ in range(form.count("{}"))))


def both_ways(tmp_path, bodies):
    """The user's function and its compiled rule, as functions of (case, x, y, m, n). One rule holds all the cases."""
    text = PRELUDE
    for k, body in enumerate(bodies):
        text += f"def case_{k}(x, y, m, n):\n    " + body.replace("\n", "\n    ") + "\n"
    text += "def probe(student, p):\n"
    for k in range(len(bodies)):
        text += f"    if p.case == {k}: z = case_{k}(p.x, p.y, student.day, student.number)\n"
    text += "    student.value = z\n    student.sign = math.copysign(1, z)\n"
    text += "    student.rest = z % 1000 if math.isfinite(z) else 0\n    student.is_int = z - z + 2**53 + 1 > 2**53\n"
    (tmp_path / "mine.py").write_text(text, "utf-8")
    own = runpy.run_path(str(tmp_path / "mine.py"))["probe"]
    outputs = ["is_int", "rest", "sign", "value"]
    made = fastsim.rule(after="night", parameters={"case": 0, "x": 0, "y": 0}, state=dict.fromkeys(outputs, 0))(own)
    compiled = CompiledRule(RuleLayout(made, Extension((made,))), "faults")
    function, student_of, p_of = (compiled.names[name] for name in ("own_probe", "Student", "Parameters"))

    @numba.njit(error_model="numpy")
    def call(fault, case, x, y, m, n):
        zero = of_float(0.0)
        student = student_of(None, 0, None, None, of_int(m), None, None, of_int(n), None, None, zero, zero, zero, zero)
        p = p_of(None, of_int(case), of_float(x), of_float(y))
        return function(Faults(fault, 0, 0, 0), None, 0, 0, student, p)

    def in_kernel(*arguments):
        try:
            values = call(fault := np.zeros(1), *arguments)[:-1]
        except UnboundLocalError:
            return "raises"
        return "raises" if fault[0] > 0 else "too wide" if fault[0] < 0 else values

    def in_python(case, x, y, m, n):
        try:
            own(student := SimpleNamespace(day=m, number=n), SimpleNamespace(case=case, x=x, y=y))
            return tuple(float(getattr(student, name)) for name in outputs)
        except (ArithmeticError, IndexError, TypeError, UnboundLocalError, ValueError):
            return "raises"

    return in_kernel, in_python


def check(tmp_path, bodies, rng):
    in_kernel, in_python = both_ways(tmp_path, bodies)
    ordinary = [
        (round(rng.uniform(-9, 9), rng.randrange(9)), rng.uniform(0, 1), rng.randint(1, 9), rng.randint(-4, 4))
        for _ in range(300)
    ]
    corners = [(x, y, rng.choice(INTS), rng.choice(INTS)) for x, y in itertools.product(FLOATS, FLOATS)]
    corners += [(rng.choice(FLOATS), rng.choice(FLOATS), m, n) for m, n in itertools.product(INTS, INTS)]
    wrong, refused = {}, 0
    for (case, body), given in itertools.product(enumerate(bodies), ordinary + corners):
        ours = in_kernel(case, *given)
        theirs = ours if ours == "too wide" else in_python(case, *given)  # 2 ** 2**62 would never end
        if ours == "too wide":
            refused += 1
            agree = given in corners or "**" in body or "<<" in body
        elif "raises" in (ours, theirs):
            agree = ours == theirs
        else:  # the sign of a NaN is the CPU's own
            agree = ours == theirs or (math.isnan(ours[-1]) and math.isnan(theirs[-1]))
        if not agree:
            wrong.setdefault(body, (given, ours, theirs))
    assert wrong == {}
    assert refused < 0.05 * len(bodies) * len(ordinary + corners)


@pytest.mark.slow
def test_each_operation_gives_pythons_value_or_fault(tmp_path):
    # Each operand is an int or a float, as the other inputs decide.
    opening = "a, b = (m if abs(y) == 1 or 0.6 < y < 0.9 else x), (n if m % 3 or x == 2 else y)\nreturn "
    check(tmp_path, [opening + form.format("a", "b", "n") for form in FORMS], random.Random(1))


def test_generated_expressions_give_pythons_value_or_fault(tmp_path):
    rng = random.Random(2)
    constants = ["x ** 2", "x ** 3", "2 ** x", "y ** 0.5", "2 ** -m", "10 ** y", "round(x, 2)", "round(x * 1e4, -2)"]
    expressions = [*constants, *(generated(rng, 3) for _ in range(24))]
    check(tmp_path, [*STATEMENTS, *(f"return {expression}" for expression in expressions)], rng)


@pytest.mark.parametrize("digits", [-22, -3, -1, 0, 1, 2, 5, 15, 22])
def test_rounding_to_digits_is_pythons_at_every_half(digits):
    rng, rounded = random.Random(digits), rule_numbers.FUNCTIONS[round, 2]
    for _ in range(2000):
        half = float(f"{rng.randrange(-(10 ** rng.randint(1, 17)), 10**3)}.5e{-digits}")
        for x in (half, math.nextafter(half, 0), math.nextafter(half, math.inf)):
            ours = rounded(of_float(x), of_int(digits))
            assert ours.value == round(x, digits) or (
                ours.kind == rule_numbers.TOO_WIDE and digits < 0 and abs(x) > 1e15
            )


def test_folders_of_rules_version_1_keep_numbas_last_digits():
    power, round_to = map(
        rule_numbers.NUMBA_DIGITS.get, (rule_numbers.OPERATORS[ast.Pow], rule_numbers.FUNCTIONS[round, 2])
    )
    values = numba.njit(lambda x, y: (power(of_float(x), of_int(3)).value, round_to(of_float(y), of_int(2)).value))
    assert values(0.3, 2.675) == (0.3 * 0.3 * 0.3, 2.68) != (0.3**3, round(2.675, 2))


def test_the_form_of_float_division_for_a_gpu_is_pythons():
    rng = random.Random(4)
    values = [*FLOATS, *(round(rng.uniform(-9, 9), 1) for _ in range(60))]
    for a, b in itertools.product(values, filter(None, values)):
        ours = (rule_numbers.OPERATORS[op](of_float(a), of_float(b)).value for op in (ast.FloorDiv, ast.Mod))
        assert repr(tuple(ours)) == repr(divmod(a, b)), (a, b)
