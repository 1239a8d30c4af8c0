"""Python's numbers, for a compiled rule.

Numba fixes the type of each variable, wraps whole numbers around, and gives NaN where Python raises. So in a rule every
value is a `Number`, which says what it is, and each operation below gives Python's result or a fault. Where the kinds
are known, as they mostly are, LLVM keeps only the one branch. The CUDA simulator runs these functions as plain Python,
so those that a GPU may use check before they compute.
"""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from numba import types

from fastsim.kernel import jit
from fastsim.kernel.simd.llvm_types import I32, opaque, splat
from fastsim.kernel.simd.operations import divided, product

FLOAT, INT, RAISES, TOO_WIDE = range(4)
"""The last two are faults: Python raises an exception, or its result is complex or needs more than 64 bits."""
LARGEST_INT = 2.0**63 - 2.0**13
"""With room for the rounding of a float that estimates an int."""
EXACT = 2.0**53
"""Every int below this is a float."""
_POWERS_OF_TEN = tuple(float(10**n) for n in range(23))


class Number(NamedTuple):
    value: float
    """As `float` gives it."""
    whole: int
    """The exact value of an INT. A bool is one."""
    kind: int


_ERROR, _TOO_WIDE = Number(0.0, 0, RAISES), Number(0.0, 0, TOO_WIDE)


def _named(name: str, function: jit.Function) -> jit.Function:
    function.__qualname__ = f"python_{name}"  # kernels that are loaded together share their symbols
    return jit.rule(function)


@jit.rule
def of_float(value: float) -> Number:
    return Number(value, 0, FLOAT)


@jit.rule
def of_int(whole: int) -> Number:
    return Number(float(whole), whole + 0, INT)  # the sum has 64 bits, whatever `whole` has


@jit.rule
def of_bool(truth: bool) -> Number:
    return of_int(1 if truth else 0)


@jit.rule
def is_true(a: Number) -> bool:
    return a.value != 0.0


@jit.rule
def _ints(a: Number, b: Number) -> bool:
    return (a.kind == INT) & (b.kind == INT)


# Operators


@jit.rule
def _add(a: Number, b: Number) -> Number:
    if not _ints(a, b):
        return of_float(a.value + b.value)
    return of_int(a.whole + b.whole) if abs(a.value + b.value) < LARGEST_INT else _TOO_WIDE


@jit.rule
def _negative(a: Number) -> Number:
    return Number(0.0 - a.value, -a.whole, INT) if a.kind == INT else of_float(-a.value)


@jit.rule
def _subtract(a: Number, b: Number) -> Number:
    return _add(a, _negative(b)) if _ints(a, b) else of_float(a.value - b.value)


@jit.rule
def _multiply(a: Number, b: Number) -> Number:
    value = product(a.value, b.value)
    if not _ints(a, b):
        return of_float(value)
    return of_int(a.whole * b.whole) if abs(value) < LARGEST_INT else _TOO_WIDE


@jit.rule
def _divide(a: Number, b: Number) -> Number:
    if b.value == 0.0:
        return _ERROR
    if _ints(a, b) and (int(a.value) != a.whole or int(b.value) != b.whole):
        return _TOO_WIDE  # Python divides the exact values
    return of_float(divided(a.value, b.value))


def _fmod(a: float, b: float) -> float:
    """Exact, which a GPU's own `%` is not. Numba has no `math.fmod` for the CPU."""
    return math.nan if math.isinf(a) else math.fmod(a, b)


jit.specialise(_fmod, lambda *_: lambda a, b: math.copysign(abs(a) % abs(b), a))


@jit.rule
def _divmod(a: float, b: float) -> tuple[float, float]:
    """The remainder has the sign of `b`. The quotient is whole but for a rounding, so it goes to the nearest."""
    rest = _fmod(a, b)
    quotient = (a - rest) / b
    if rest != 0.0 and (rest < 0.0) != (b < 0.0):
        quotient, rest = quotient - 1.0, rest + b
    if abs(quotient) < EXACT:
        below = float(math.floor(quotient))
        quotient = below + 1.0 if quotient - below > 0.5 else below
    return math.copysign(quotient, a / b), math.copysign(rest, b)


def _division(of_ints: Any, part: int) -> Callable[[Number, Number], Number]:
    """`part` is the result's place in `divmod`."""

    def checked(a: Number, b: Number) -> Number:
        if b.value == 0.0:
            return _ERROR
        return of_int(of_ints(a.whole, b.whole)) if _ints(a, b) else of_float(_divmod(a.value, b.value)[part])

    return _named(of_ints.__name__, checked)


def _hidden(value: float) -> float:
    """From LLVM, which would make `pow(x, 2)` a product and `pow(2, x)` another function, with other last digits."""
    return value


def _hide(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_element(opaque(builder, splat(builder, values[0], 2)), I32(0))


jit.specialise(_hidden, lambda _: jit.Instructions(types.float64, _hide))


@jit.rule
def _float_power(a: Number, b: Number) -> Number:
    value = math.pow(_hidden(a.value), _hidden(b.value))
    return of_float(value) if math.isfinite(value) or not (math.isfinite(a.value) & math.isfinite(b.value)) else _ERROR


@jit.rule
def _power(a: Number, b: Number) -> Number:
    estimate = _float_power(a, b)
    if not _ints(a, b) or b.whole < 0:
        is_complex = estimate.kind == RAISES and a.value < 0.0 and b.value % 1.0 != 0.0
        return _TOO_WIDE if is_complex else estimate
    if estimate.kind == RAISES or abs(estimate.value) >= LARGEST_INT:
        return _TOO_WIDE
    return of_int(a.whole ** min(b.whole, 64 + b.whole % 2))  # past 64, the base is 0, 1 or -1


@jit.rule
def _shift_left(a: Number, b: Number) -> Number:
    if not _ints(a, b) or b.whole < 0:
        return _ERROR
    return _multiply(a, of_int(1 << min(b.whole, 62))) if b.whole < 63 or a.whole == 0 else _TOO_WIDE


@jit.rule
def _shift_right(a: Number, b: Number) -> Number:
    return of_int(a.whole >> min(b.whole, 63)) if _ints(a, b) and b.whole >= 0 else _ERROR


def _bitwise(operation: Any) -> Callable[[Number, Number], Number]:
    def checked(a: Number, b: Number) -> Number:
        if not _ints(a, b):
            return _ERROR
        bits = operation(a.whole, b.whole)
        return of_int(bits) if abs(float(bits)) < LARGEST_INT else _TOO_WIDE

    return _named(operation.__name__, checked)


_xor = _bitwise(operator.xor)


@jit.rule
def _invert(a: Number) -> Number:
    return _xor(a, of_int(-1))


@jit.rule
def _positive(a: Number) -> Number:
    return a


# Comparisons


@jit.rule
def _excess(a: Number) -> int:
    """What `float` drops of a large int. Python compares the exact values."""
    return a.whole - int(a.value) if a.kind == INT else 0


@jit.rule
def _less(a: Number, b: Number) -> bool:
    return (a.value < b.value) | ((a.value == b.value) & (_excess(a) < _excess(b)))


@jit.rule
def equal(a: Number, b: Number) -> bool:
    return (a.value == b.value) & (_excess(a) == _excess(b))


@jit.rule
def _at_most(a: Number, b: Number) -> bool:
    return _less(a, b) | equal(a, b)


@jit.rule
def _greater(a: Number, b: Number) -> bool:
    return _less(b, a)


@jit.rule
def _at_least(a: Number, b: Number) -> bool:
    return _at_most(b, a)


@jit.rule
def among(a: Number, items: tuple[Number, ...]) -> Number:
    for item in items:
        if equal(a, item):
            return of_int(1)
        if math.isnan(a.value) and math.isnan(item.value):
            return _ERROR  # Python asks whether the two are one object
    return of_int(0)


@jit.rule
def in_range(a: Number, wholes: range) -> Number:
    found = False
    for whole in wholes:
        found |= equal(a, of_int(whole))
    return of_bool(found)


# Built-in functions


@jit.rule
def _abs(a: Number) -> Number:
    return Number(abs(a.value), abs(a.whole), a.kind)


@jit.rule
def _int(a: Number) -> Number:
    if a.kind == INT:
        return a
    if not math.isfinite(a.value):
        return _ERROR
    return of_int(int(a.value)) if abs(a.value) < LARGEST_INT else _TOO_WIDE


@jit.rule
def _floor(a: Number) -> Number:
    whole = _int(a)
    return of_int(whole.whole - 1) if whole.kind == INT and whole.value > a.value else whole


@jit.rule
def _ceil(a: Number) -> Number:
    whole = _int(a)
    return of_int(whole.whole + 1) if whole.kind == INT and whole.value < a.value else whole


@jit.rule
def _round(a: Number) -> Number:
    return of_int(round(a.value)) if a.kind == FLOAT and abs(a.value) < EXACT else _int(a)


@jit.rule
def _halves(value: float) -> tuple[float, float]:
    """Of 26 bits each, so that their products are exact."""
    spread = product(value, 2.0**27 + 1.0)
    high = spread - (spread - value)
    return high, value - high


@jit.rule
def _lost_in_product(a: float, b: float) -> float:
    """The exact product less the rounded one, by Dekker's method."""
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    lost = product(a_high, b_high) - product(a, b)
    return float(lost + product(a_high, b_low) + product(a_low, b_high) + product(a_low, b_low))


@jit.rule
def _round_to(a: Number, digits: Number) -> Number:
    """Python rounds the exact value: 2.675 is a little less than it looks, though 100 times it gives 267.5."""
    if digits.kind != INT:
        return _ERROR
    size = abs(a.value)
    if not math.isfinite(size) or (a.kind == INT and digits.whole >= 0):
        return a
    if abs(digits.whole) >= len(_POWERS_OF_TEN) or (digits.whole < 0 and size >= EXACT / 2):
        return _TOO_WIDE
    scale = _POWERS_OF_TEN[abs(digits.whole)]
    if digits.whole < 0:
        scaled, lost = size / scale, product(_fmod(size, scale), 2.0) - scale
    elif product(size, scale) < EXACT:
        scaled, lost = product(size, scale), _lost_in_product(size, scale)
    else:
        return a
    steps = float(int(scaled) + (lost > 0.0)) if scaled % 1.0 == 0.5 and lost != 0.0 else float(round(scaled))
    result = of_float(math.copysign(product(steps, scale) if digits.whole < 0 else steps / scale, a.value))
    return _int(result) if a.kind == INT else result


def _extreme(name: str, beats: Callable[[Number, Number], bool]) -> Callable[..., Number]:
    def best_of(items: tuple[Number, ...]) -> Number:
        best = items[0]
        for item in items:
            best = item if beats(item, best) else best
        return best

    return _named(name, best_of)


@jit.rule
def _len(items: tuple[Any, ...]) -> Number:
    count = 0
    for _ in items:  # Numba would take the `len` of a Number or a classmate too
        count += 1
    return of_int(count)


@jit.rule
def index(a: Number) -> Number:
    return a if a.kind == INT else _ERROR


@jit.rule
def step(a: Number) -> Number:
    """Of a range."""
    return a if a.kind == INT and a.whole != 0 else _ERROR


@jit.rule
def place(items: tuple[Any, ...], a: Number) -> Number:
    """An index into `items`, counted from the start."""
    return of_int(a.whole % len(items)) if a.kind == INT and -len(items) <= a.whole < len(items) else _ERROR


# The math module


@jit.rule
def _sqrt(a: Number) -> Number:
    return _ERROR if a.value < 0.0 else of_float(math.sqrt(a.value))


@jit.rule
def _gcd(a: Number, b: Number) -> Number:
    return of_int(math.gcd(a.whole, b.whole)) if _ints(a, b) else _ERROR


def _from_c(function: Any) -> Callable[[Number], Number]:
    """Python calls the same C function, and raises where a NaN or an infinity comes out that did not go in."""

    def checked(a: Number) -> Number:
        value = function(a.value)
        raises = (math.isnan(value) and not math.isnan(a.value)) or (math.isinf(value) and math.isfinite(a.value))
        return _ERROR if raises else of_float(value)

    return _named(function.__name__, checked)


def _unchecked(function: Any, make: Any) -> Callable[[Number], Number]:
    return _named(function.__name__, lambda a: make(function(a.value)))


def _of_two(function: Any) -> Callable[[Number, Number], Number]:
    return _named(function.__name__, lambda a, b: of_float(function(a.value, b.value)))


_log = _from_c(math.log)


@jit.rule
def _log_to_base(a: Number, base: Number) -> Number:
    above, below = _log(a), _log(base)
    return _divide(above, below) if above.kind == FLOAT and below.kind == FLOAT else _ERROR


# The last digits of `Extension.numba_digits`


def _numba_power(power: Callable[[Number, Number], Number]) -> Callable[[Number, Number], Number]:
    def again(a: Number, b: Number) -> Number:
        result = power(a, b)
        return of_float(a.value**b.whole if b.kind == INT else a.value**b.value) if result.kind == FLOAT else result

    return _named(f"numba{power.__name__}", again)


@jit.rule
def _numba_round_to(a: Number, digits: Number) -> Number:
    rounded = _round_to(a, digits)
    return of_float(round(a.value, digits.whole)) if rounded.kind == FLOAT else rounded


NUMBA_DIGITS: dict[Any, Any] = {_round_to: _numba_round_to, **{f: _numba_power(f) for f in (_power, _float_power)}}
OPERATORS: dict[type, Any] = {
    ast.Add: _add,
    ast.Sub: _subtract,
    ast.Mult: _multiply,
    ast.Div: _divide,
    ast.FloorDiv: _division(operator.floordiv, 0),
    ast.Mod: _division(operator.mod, 1),
    ast.Pow: _power,
    ast.LShift: _shift_left,
    ast.RShift: _shift_right,
    ast.BitAnd: _bitwise(operator.and_),
    ast.BitOr: _bitwise(operator.or_),
    ast.BitXor: _xor,
    ast.Invert: _invert,
    ast.UAdd: _positive,
    ast.USub: _negative,
}
COMPARISONS: dict[type, Any] = {ast.Lt: _less, ast.LtE: _at_most, ast.Gt: _greater, ast.GtE: _at_least, ast.Eq: equal}
_FROM_C = "exp exp2 expm1 log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf erfc"
FUNCTIONS: dict[tuple[Any, int], Any] = {
    (abs, 1): _abs,
    (float, 1): _unchecked(float, of_float),
    (int, 1): _int,
    (round, 1): _round,
    (round, 2): _round_to,
    (min, 1): _extreme("min", _less),
    (max, 1): _extreme("max", _greater),
    (len, 1): _len,
    (math.trunc, 1): _int,
    (math.floor, 1): _floor,
    (math.ceil, 1): _ceil,
    (math.sqrt, 1): _sqrt,
    (math.log, 1): _log,
    (math.log, 2): _log_to_base,
    (math.pow, 2): _float_power,
    **{(f, 2): _of_two(f) for f in (math.copysign, math.atan2)},
    (math.gcd, 2): _gcd,
    **{(f, 1): _from_c(f) for f in (getattr(math, name) for name in _FROM_C.split())},
    **{(f, 1): _unchecked(f, of_float) for f in (math.fabs, math.degrees, math.radians)},
    **{(f, 1): _unchecked(f, of_bool) for f in (math.isnan, math.isinf, math.isfinite)},
}
"""By Python's function and the number of its arguments. Python has its own `hypot` and `gamma`, with other digits."""
