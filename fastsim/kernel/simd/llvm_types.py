"""Numba types for eight runs at once: a vector of floats, a mask of lanes, and memory that holds either.

These wrap LLVM's own vector types, which LLVM lowers for any CPU. `operations.py` has the operations that rules use.
"""

import functools
import operator
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

WIDTH = 8
LANES = np.dtype([("lanes", "f8", WIDTH)])
"""An array of this type is seen as vectors. One of `uint8` is seen as masks."""


AVX_512 = "+avx512f" in (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)
BIT_MASKS = os.environ.get("FASTSIM_MASKS", "bits" if AVX_512 else "words") == "bits"  # tests run both on any CPU
"""With AVX-512 a mask is eight bits. Elsewhere it is eight full words, which compare and blend without conversion."""

CHECKS_BOUNDS = bool(config.BOUNDSCHECK)
"""Numba's own check under NUMBA_BOUNDSCHECK=1 cannot see into a grid, so a grid then keeps its size and checks it."""

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
FLOATS, FLAGS, WORDS = (ir.VectorType(item, WIDTH) for item in (ir.DoubleType(), I1, I64))


class Vector(types.Type):  # type: ignore[misc]
    pass


class Mask(types.Type):  # type: ignore[misc]
    pass


class Grid(types.Type):  # type: ignore[misc]
    """A pointer and a row length: an array with no bounds, no negative indices and no owner."""

    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"Grid({item})")


class LaneRecord(types.Record):  # type: ignore[misc]
    """A record in which each 8-byte field takes `WIDTH` words. Floats are vectors; integers are read from lane 0."""

    @classmethod
    def like(cls, record: Any) -> Any:
        def widened(field: Any) -> Any:
            if isinstance(field, types.NestedArray):
                return types.UniTuple(vector, field.nitems)
            return cls.like(field) if isinstance(field, types.Record) else vector if field == types.float64 else field

        fields = [(name, {"type": widened(f.type), "offset": f.offset * WIDTH}) for name, f in record.fields.items()]
        return cls(fields, record.size * WIDTH, aligned=False)

    @property
    def dtype(self) -> Any:
        return np.dtype(("V", self.size))


vector, mask = Vector("Vector"), Mask("Mask")
register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))
register_model(Mask)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLAGS if BIT_MASKS else WORDS))
register_model(LaneRecord)(models.RecordModel)
_GRID_MEMBERS = [("data", types.voidptr), ("row", types.intp), *([("size", types.intp)] if CHECKS_BOUNDS else [])]
register_model(Grid)(lambda manager, kind: models.StructModel(manager, kind, _GRID_MEMBERS))


# Conversions, as LLVM instructions


def splat(builder: Any, value: Any) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(value.type, WIDTH), None), value, I32(0))
    return builder.shuffle_vector(one, one, ir.Constant(ir.VectorType(I32, WIDTH), None))


def opaque(builder: Any, floats: Any) -> Any:
    """The same vector, whose origin LLVM can no longer see. It costs no instruction."""
    kind = ir.FunctionType(floats.type, [floats.type])
    fence = cgutils.get_or_insert_function(builder.module, kind, f"llvm.arithmetic.fence.v{floats.type.count}f64")
    return builder.call(fence, [floats])


def from_flags(builder: Any, flags: Any) -> Any:
    if BIT_MASKS:
        return flags
    # Or LLVM would narrow the mask to flags again, and pack and unpack them at every branch.
    return builder.bitcast(opaque(builder, builder.bitcast(builder.sext(flags, WORDS), FLOATS)), WORDS)


def to_flags(builder: Any, lanes: Any) -> Any:
    return lanes if BIT_MASKS else builder.icmp_signed("<", lanes, ir.Constant(WORDS, None))


@functools.cache
def _every_mask() -> Any:
    rows = [ir.Constant(WORDS, [-(bits >> lane & 1) for lane in range(WIDTH)]) for bits in range(2**WIDTH)]
    return ir.Constant(ir.ArrayType(WORDS, len(rows)), rows)


def from_bits(builder: Any, byte: Any) -> Any:
    if BIT_MASKS:
        return builder.bitcast(byte, FLAGS)
    # From a table: two loads, where spreading the bits takes five instructions and two registers.
    if (table := builder.module.globals.get("masks")) is None:
        table = cgutils.global_constant(builder.module, "masks", _every_mask(), "linkonce_odr")
        table.align = 64
    return builder.load(builder.gep(table, [I64(0), builder.zext(byte, I64)], inbounds=True), align=64)


def to_bits(builder: Any, lanes: Any) -> Any:
    return builder.bitcast(to_flags(builder, lanes), I8)


@lower_cast(types.Number, vector)  # type: ignore[untyped-decorator]
def _number_to_vector(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return splat(builder, context.cast(builder, value, source, types.float64))


def as_vectors(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    return [context.cast(builder, value, kind, vector) for kind, value in zip(kinds, values, strict=True)]


@intrinsic  # type: ignore[untyped-decorator]
def blend(typing_context: Any, flag: Any, yes: Any, no: Any) -> Any:
    """`yes if flag else no` for two floats, with no branch: the choice is made in the first of two lanes."""
    floats, words = ir.VectorType(ir.DoubleType(), 2), ir.VectorType(I64, 2)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scalars = builder.bitcast(builder.sext(values[0], I64), floats.element), values[1], values[2]
        flag, yes, no = (builder.insert_element(ir.Constant(floats, ir.Undefined), x, I32(0)) for x in scalars)
        signs = builder.icmp_signed("<", builder.bitcast(opaque(builder, flag), words), ir.Constant(words, None))
        return builder.extract_element(opaque(builder, builder.select(signs, yes, no)), I32(0))

    return types.float64(types.boolean, types.float64, types.float64), lower


# Operators


def _operator(
    function: Callable[..., Any], operand: Any, result: Any, emit: Callable[..., Any], arity: int = 2
) -> None:
    """Define an operator on vectors, where a plain number may stand for one, or on masks."""

    def fits(*kinds: Any) -> Any:
        others = [kind for kind in kinds if kind != operand]
        mixes = all(operand == vector and isinstance(kind, types.Number) for kind in others)
        return result if len(others) < len(kinds) and mixes else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(as_vectors(context, builder, signature.args, values) if operand == vector else values))

    type_callable(function)(lambda _: (lambda a: fits(a)) if arity == 1 else (lambda a, b: fits(a, b)))
    lower_builtin(function, *[type(operand)] * arity)(lower)
    if operand == vector:
        lower_builtin(function, Vector, types.Number)(lower)
        lower_builtin(function, types.Number, Vector)(lower)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: from_flags(builder, builder.fcmp_ordered(sign, a, b))


for _name, _emit in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _form in (_name, f"i{_name}"):
        _operator(getattr(operator, _form), vector, vector, getattr(ir.IRBuilder, _emit))
for _name, _sign in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "==")):
    _operator(getattr(operator, _name), vector, mask, _comparison(_sign))
for _name, _emit in (("and_", "and_"), ("iand", "and_"), ("or_", "or_"), ("ior", "or_")):
    _operator(getattr(operator, _name), mask, mask, getattr(ir.IRBuilder, _emit))
_operator(operator.invert, mask, mask, lambda builder, a: builder.xor(a, ir.Constant(a.type, [-1] * WIDTH)), 1)
_operator(bool, mask, types.boolean, lambda builder, a: builder.icmp_unsigned("!=", to_bits(builder, a), I8(0)), 1)
_operator(operator.not_, mask, types.boolean, lambda b, a: b.icmp_unsigned("==", to_bits(b, a), I8(0)), 1)


# Memory


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind, index_kind = signature.args[:2]
    data, row, *size = cgutils.unpack_tuple(builder, values[0])
    if isinstance(index_kind, types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True)
        i, j = (context.cast(builder, part, part_kind, types.intp) for part, part_kind in parts)
        index = builder.add(builder.mul(i, row), j)
        if CHECKS_BOUNDS:
            cgutils.do_boundscheck(context, builder, j, row)
    else:
        index = context.cast(builder, values[1], index_kind, types.intp)
    if CHECKS_BOUNDS:
        cgutils.do_boundscheck(context, builder, index, *size)
    stored = I8 if kind.item == mask else context.get_data_type(kind.item)
    return builder.gep(builder.bitcast(data, stored.as_pointer()), [index], inbounds=True)


type_callable(operator.getitem)(lambda _: lambda grid, index: grid.item if isinstance(grid, Grid) else None)
type_callable(operator.setitem)(lambda _: lambda grid, index, item: types.none if isinstance(grid, Grid) else None)


@lower_builtin(operator.getitem, Grid, types.Any)  # type: ignore[untyped-decorator]
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, item = _address(context, builder, signature, values), signature.return_type
    return (
        from_bits(builder, builder.load(address)) if item == mask else context.unpack_value(builder, item, address, 1)
    )


@lower_builtin(operator.setitem, Grid, types.Any, types.Any)  # type: ignore[untyped-decorator]
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, item = _address(context, builder, signature, values), signature.args[0].item
    value = context.cast(builder, values[2], signature.args[2], item)
    if item == mask:
        builder.store(to_bits(builder, value), address)
    else:
        context.pack_value(builder, item, value, address, 1)
    return context.get_dummy_value()


def store_in_lane(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Of (grid, index, lane, float)."""
    floats = builder.bitcast(_address(context, builder, signature, values), FLOATS.element.as_pointer())
    builder.store(values[3], builder.gep(floats, [values[2]], inbounds=True))
    return context.get_dummy_value()


def _grid_for(kind: Any) -> Any:
    if not isinstance(kind, types.Array):
        return kind
    holds_lanes = isinstance(kind.dtype, types.Record) and "lanes" in kind.dtype.fields
    return Grid(vector if holds_lanes else mask if kind.dtype == types.uint8 else kind.dtype)


@intrinsic  # type: ignore[untyped-decorator]
def as_grids(typing_context: Any, arrays: Any) -> Any:
    """The same named tuple, with each of its C-ordered arrays of one or two dimensions seen as a grid.

    Row lengths that the tuple's class gives in `row_lengths()` are compiled in.
    """
    result = types.BaseTuple.from_types([_grid_for(kind) for kind in arrays], arrays.instance_class)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        members = cgutils.unpack_tuple(builder, values[0], len(arrays))
        for at, kind in enumerate(arrays):
            if isinstance(kind, types.Array):
                array = context.make_array(kind)(context, builder, members[at])
                fixed = getattr(arrays.instance_class, "row_lengths", dict)().get(arrays.fields[at])
                row = I64(fixed) if fixed else builder.extract_value(array.shape, kind.ndim - 1)
                grid = [builder.bitcast(array.data, cgutils.voidptr_t), row, array.nitems]
                members[at] = cgutils.make_anonymous_struct(builder, grid[: len(_GRID_MEMBERS)])
        return context.make_tuple(builder, result, members)

    return result(arrays), lower


@intrinsic  # type: ignore[untyped-decorator]
def as_lane_record(typing_context: Any, words: Any, like: Any) -> Any:
    """An array of `WIDTH` words for each field of the record `like`, seen as one record of vectors."""
    result = LaneRecord.like(like)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(
            context.make_array(words)(context, builder, values[0]).data, context.get_value_type(result)
        )

    return result(words, like), lower
