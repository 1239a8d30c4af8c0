"""The operations that the rules are written in.

A `Value` is a float for each lane and a `Lanes` is a truth for each lane. Both have Python's usual operators, and
`if lanes:` asks whether any lane is set. At width 1 they are a plain float and bool, and each function below runs
as it is written; at a greater width the instructions in its decorator run instead.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils

from fastsim.kernel.jit import Function, Instructions, rule, specialise
from fastsim.kernel.simd.llvm_types import (
    AVX_512,
    BIT_MASKS,
    I1,
    I8,
    Mask,
    Vector,
    blend,
    from_bits,
    gather,
    opaque,
    store_in_lane,
    to_bits,
    to_flags,
    width_of,
)

Value: TypeAlias = Any
Lanes: TypeAlias = Any


def _wide(
    result: Any, operands: str, emit: Callable[..., Any], narrow: Callable[..., Any] | None = None
) -> Callable[[Function], Function]:
    """Give a function its form for several lanes. In `operands`, m is a mask, v a vector and i an integer.

    `narrow` replaces it at width 1 on a CPU without mask registers, where LLVM would make a choice a branch.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        width = width_of(signature.args)
        wanted = [{"m": Mask(width), "v": Vector(width), "i": types.int64}[letter] for letter in operands]
        return emit(builder, *map(context.cast, [builder] * len(values), values, signature.args, wanted))

    def choose(*kinds: Any) -> Any:
        if width := width_of(kinds):
            return Instructions(result(width) if result in (Vector, Mask) else result, lower)
        return None if BIT_MASKS else narrow

    return lambda function: specialise(function, choose)


def _where(builder: Any, lanes: Any, yes: Any, no: Any) -> Any:
    chosen = builder.select(to_flags(builder, lanes), yes, no)
    return chosen if BIT_MASKS else opaque(builder, chosen)  # or a store becomes AVX2's masked store, which is slow


@_wide(Vector, "mvv", _where, lambda lanes, yes, no: blend(lanes, yes, no))
def where(lanes: Lanes, yes: Value, no: Value) -> Value:
    return yes if lanes else no


def _only(builder: Any, lanes: Any, value: Any) -> Any:
    if BIT_MASKS:
        return builder.select(lanes, value, ir.Constant(value.type, None))
    return builder.bitcast(builder.and_(lanes, builder.bitcast(value, lanes.type)), value.type)


@_wide(Vector, "mv", _only, lambda lanes, value: blend(lanes, value, 0.0))
def only(lanes: Lanes, value: Value) -> Value:
    """The value in these lanes, and 0 in the others."""
    return value if lanes else 0.0


@_wide(Vector, "mv", lambda builder, like, value: value)
def filled(like: Lanes, value: float) -> Value:
    """One number in every lane, at the width of `like`."""
    return value


def _larger(builder: Any, a: Any, b: Any) -> Any:
    b = opaque(builder, b)  # against a constant 0, LLVM would compare and mask instead of taking the maximum
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_wide(Vector, "vv", _larger)
def larger(a: Value, b: Value) -> Value:
    return a if a > b else b


@_wide(Vector, "vv", lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
def smaller(a: Value, b: Value) -> Value:
    return a if a < b else b


@_wide(types.float64, "vi", lambda builder, value, lane: builder.extract_element(value, lane))
def in_lane(value: Value, lane: int) -> Any:
    return value


@_wide(types.boolean, "mi", lambda builder, lanes, guess: builder.icmp_unsigned("!=", guess, guess.type(0)))
def worth_doing(lanes: Lanes, guess: bool) -> bool:
    """Whether to run code that acts only in these lanes. `guess` must hold wherever one of them is set.

    Several lanes go by the guess: it is known sooner, and acting in no lane costs less than a mispredicted branch.
    """
    return bool(lanes)


@_wide(types.uint8, "m", to_bits)
def bits_of(lanes: Lanes) -> int:
    """An integer with one bit for each lane that is set."""
    return 1 if lanes else 0


@_wide(Mask, "mi", lambda builder, like, bits: from_bits(builder, bits, like.type.count))
def lanes_of(like: Lanes, bits: int) -> Lanes:
    """The lanes whose bits are set, at the width of `like`."""
    return bits != 0


def _first_lane(builder: Any, lanes: Any) -> Any:
    return builder.cttz(to_bits(builder, lanes), I1(1))


@_wide(types.uint8, "m", _first_lane)
def first_lane(lanes: Lanes) -> int:
    """The lowest lane that is set. There must be one."""
    return 0


def _intrinsic(builder: Any, name: str, value: Any, *others: Any) -> Any:
    """Call one of LLVM's functions from a vector to a vector."""
    kind = ir.FunctionType(value.type, [each.type for each in (value, *others)])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{value.type.count}f64")
    return builder.call(function, [value, *others])


def _first_value(builder: Any, lanes: Any, value: Any) -> Any:
    if not (BIT_MASKS and AVX_512):  # LLVM aborts on a compress that the CPU lacks
        return builder.extract_element(value, _first_lane(builder, lanes))
    compress = _intrinsic(builder, "experimental.vector.compress", value, lanes, ir.Constant(value.type, None))
    return builder.extract_element(compress, I8(0))


@_wide(types.float64, "mv", _first_value)
def first_value(lanes: Lanes, value: Value) -> Any:
    """The value in the lowest lane that is set. There must be one."""
    return value


@_wide(Vector, "vv", lambda builder, a, b: builder.fmul(a, b))
def product(a: Value, b: Value) -> Value:
    """`a * b`, for a product that is then added to something: no device may fuse the two into one rounding."""
    return a * b


@rule
def divided(a: Value, b: Value) -> Value:
    """`a / b`, likewise: a GPU would make a division by 4 a product, and fuse that. A CPU drops the factor."""
    return product(a / b, 1.0)


@_wide(Vector, "v", lambda builder, value: _intrinsic(builder, "floor", value))
def whole_part(value: Value) -> Value:
    """Of a value that is not negative."""
    return float(int(value))


def set_in_lane(values: Any, index: Any, lane: int, value: float) -> None:
    values[index] = value


specialise(
    set_in_lane,
    lambda grid, *_: Instructions(types.none, store_in_lane) if isinstance(getattr(grid, "item", 0), Vector) else None,
)


def gathered(values: Any, rows: Value, columns: Value) -> Value:
    """In each lane, the value in that lane's own row and column."""
    return values[int(rows), int(columns)]


specialise(
    gathered, lambda grid, *_: Instructions(grid.item, gather) if isinstance(getattr(grid, "item", 0), Vector) else None
)


def lowest_bit(bits: int) -> int:
    """The position of the lowest bit that is set. There must be one."""
    return int(bits & -bits).bit_length() - 1


specialise(lowest_bit, lambda kind: Instructions(kind, lambda _, builder, __, bits: builder.cttz(*bits, I1(1))))
