"""Numba types for several runs at once: a vector of floats, a mask of lanes, and memory that holds either.

These wrap LLVM's own vector types, which LLVM lowers for any CPU. `operations.py` has the operations that rules use.
"""

import functools
import operator
import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model

from fastsim.kernel.jit import declare

AVX_512 = "+avx512f" in (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)
BIT_MASKS = os.environ.get("FASTSIM_MASKS", "bits" if AVX_512 else "words") == "bits"  # tests run both on any CPU
"""With AVX-512 a mask has a bit for each lane. Elsewhere it has a word, which blends without conversion."""

CHECKS_BOUNDS = bool(config.BOUNDSCHECK)
"""Numba's own check under NUMBA_BOUNDSCHECK=1 cannot see into a grid, so a grid then keeps its size and checks it."""

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
F64 = ir.DoubleType()


def lanes_dtype(width: int) -> np.dtype[Any]:
    """An array of this type is seen as vectors. One of `uint8` beside it is seen as masks."""
    return np.dtype([("lanes", "f8", (width,))])


class Wide(types.Type):  # type: ignore[misc]
    """Something for each of `width` lanes, at most eight."""

    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"{type(self).__name__}{width}")


class Vector(Wide):
    pass


class Mask(Wide):
    pass


def width_of(kinds: Iterable[Any]) -> int:
    """That of the first vector or mask, or 0 if there is none."""
    return next((kind.width for kind in kinds if isinstance(kind, Wide)), 0)


class Grid(types.Type):  # type: ignore[misc]
    """A pointer and a row length: an array with no bounds, no negative indices and no owner."""

    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"Grid({item})")


class LaneRecord(types.Record):  # type: ignore[misc]
    """A record in which each 8-byte field takes a word for each lane. Floats are vectors; integers are lane 0's."""

    @classmethod
    def like(cls, record: Any, width: int) -> Any:
        def widened(field: Any) -> Any:
            if isinstance(field, types.NestedArray):
                return types.UniTuple(Vector(width), field.nitems)
            if isinstance(field, types.Record):
                return cls.like(field, width)
            return Vector(width) if field == types.float64 else field

        fields = [(name, {"type": widened(f.type), "offset": f.offset * width}) for name, f in record.fields.items()]
        return cls(fields, record.size * width, aligned=False)

    @property
    def dtype(self) -> Any:
        return np.dtype(("V", self.size))


_MASK_ITEM = I1 if BIT_MASKS else I64
register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(F64, kind.width)))
register_model(Mask)(lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(_MASK_ITEM, kind.width)))
register_model(LaneRecord)(models.RecordModel)
_GRID_MEMBERS = [("data", types.voidptr), ("row", types.intp), *([("size", types.intp)] if CHECKS_BOUNDS else [])]
register_model(Grid)(lambda manager, kind: models.StructModel(manager, kind, _GRID_MEMBERS))


# Conversions, as LLVM instructions


def as_many(item: Any, like: Any) -> Any:
    """The type of a vector of `item` with the width of the value `like`."""
    return ir.VectorType(item, like.type.count)


def splat(builder: Any, value: Any, width: int) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(value.type, width), None), value, I32(0))
    return builder.shuffle_vector(one, one, ir.Constant(ir.VectorType(I32, width), None))


def opaque(builder: Any, floats: Any) -> Any:
    """The same vector, whose origin LLVM can no longer see. It costs no instruction."""
    kind = ir.FunctionType(floats.type, [floats.type])
    fence = cgutils.get_or_insert_function(builder.module, kind, f"llvm.arithmetic.fence.v{floats.type.count}f64")
    return builder.call(fence, [floats])


def from_flags(builder: Any, flags: Any) -> Any:
    if BIT_MASKS:
        return flags
    # Or LLVM would narrow the mask to flags again, and pack and unpack them at every branch.
    words = builder.sext(flags, as_many(I64, flags))
    return builder.bitcast(opaque(builder, builder.bitcast(words, as_many(F64, flags))), words.type)


def to_flags(builder: Any, lanes: Any) -> Any:
    return lanes if BIT_MASKS else builder.icmp_signed("<", lanes, ir.Constant(lanes.type, None))


@functools.cache
def _every_mask(width: int) -> Any:
    words = ir.VectorType(I64, width)
    rows = [ir.Constant(words, [-(bits >> lane & 1) for lane in range(width)]) for bits in range(2**width)]
    return ir.Constant(ir.ArrayType(words, len(rows)), rows)


def from_bits(builder: Any, number: Any, width: int) -> Any:
    bits = builder.trunc(number, ir.IntType(width))
    if BIT_MASKS:
        return builder.bitcast(bits, ir.VectorType(I1, width))
    # From a table: two loads, where spreading the bits takes five instructions and two registers.
    if (table := builder.module.globals.get(f"masks{width}")) is None:
        table = cgutils.global_constant(builder.module, f"masks{width}", _every_mask(width), "linkonce_odr")
        table.align = 64
    return builder.load(builder.gep(table, [I64(0), builder.zext(bits, I64)], inbounds=True), align=8 * width)


def to_bits(builder: Any, lanes: Any) -> Any:
    return builder.zext(builder.bitcast(to_flags(builder, lanes), ir.IntType(lanes.type.count)), I8)


@lower_cast(types.Number, Vector)  # type: ignore[untyped-decorator]
def _number_to_vector(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return splat(builder, context.cast(builder, value, source, types.float64), target.width)


@intrinsic  # type: ignore[untyped-decorator]
def blend(typing_context: Any, flag: Any, yes: Any, no: Any) -> Any:
    """`yes if flag else no` for two floats, with no branch: the choice is made in the first of two lanes."""
    floats, words = ir.VectorType(F64, 2), ir.VectorType(I64, 2)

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
        others = [kind for kind in kinds if not isinstance(kind, operand)]
        if len(others) == len(kinds) or not all(operand is Vector and isinstance(o, types.Number) for o in others):
            return None
        return result if result is types.boolean else result(width_of(kinds))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wanted, given = operand(width_of(signature.args)), zip(values, signature.args, strict=True)
        return emit(builder, *(context.cast(builder, value, kind, wanted) for value, kind in given))

    declare(function, fits)
    lower_builtin(function, *[operand] * arity)(lower)
    if operand is Vector:
        lower_builtin(function, Vector, types.Number)(lower)
        lower_builtin(function, types.Number, Vector)(lower)


def _comparison(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: from_flags(builder, builder.fcmp_ordered(sign, a, b))


for _name, _emit in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    for _form in (_name, f"i{_name}"):
        _operator(getattr(operator, _form), Vector, Vector, getattr(ir.IRBuilder, _emit))
for _name, _sign in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="), ("eq", "==")):
    _operator(getattr(operator, _name), Vector, Mask, _comparison(_sign))
for _name, _emit in (("and_", "and_"), ("iand", "and_"), ("or_", "or_"), ("ior", "or_")):
    _operator(getattr(operator, _name), Mask, Mask, getattr(ir.IRBuilder, _emit))
_operator(operator.invert, Mask, Mask, lambda builder, a: builder.xor(a, ir.Constant(a.type, [-1] * a.type.count)), 1)
_operator(bool, Mask, types.boolean, lambda builder, a: builder.icmp_unsigned("!=", to_bits(builder, a), I8(0)), 1)
_operator(operator.not_, Mask, types.boolean, lambda b, a: b.icmp_unsigned("==", to_bits(b, a), I8(0)), 1)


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
    stored = I8 if isinstance(kind.item, Mask) else context.get_data_type(kind.item)
    return builder.gep(builder.bitcast(data, stored.as_pointer()), [index], inbounds=True)


declare(operator.getitem, lambda grid, index: grid.item if isinstance(grid, Grid) else None)
declare(operator.setitem, lambda grid, index, item: types.none if isinstance(grid, Grid) else None)


@lower_builtin(operator.getitem, Grid, types.Any)  # type: ignore[untyped-decorator]
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, item = _address(context, builder, signature, values), signature.return_type
    if isinstance(item, Mask):
        return from_bits(builder, builder.load(address), item.width)
    return context.unpack_value(builder, item, address, 1)


@lower_builtin(operator.setitem, Grid, types.Any, types.Any)  # type: ignore[untyped-decorator]
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, item = _address(context, builder, signature, values), signature.args[0].item
    value = context.cast(builder, values[2], signature.args[2], item)
    if isinstance(item, Mask):
        builder.store(to_bits(builder, value), address)
    else:
        context.pack_value(builder, item, value, address, 1)
    return context.get_dummy_value()


def store_in_lane(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Of (grid, index, lane, float)."""
    floats = builder.bitcast(_address(context, builder, signature, values), F64.as_pointer())
    builder.store(values[3], builder.gep(floats, [values[2]], inbounds=True))
    return context.get_dummy_value()


def gather(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Of (grid, rows, columns). A load for each lane is as quick as a CPU's own gather, which some CPUs slow down."""
    grid, pair = signature.args[0], types.UniTuple(types.intp, 2)
    places = [context.cast(builder, *each, grid.item) for each in zip(values[1:], signature.args[1:], strict=True)]
    result = ir.Constant(places[0].type, None)
    places = [builder.fptosi(place, as_many(I32, place)) for place in places]
    for lane in map(I32, range(grid.item.width)):
        index = context.make_tuple(builder, pair, [builder.sext(builder.extract_element(p, lane), I64) for p in places])
        address = _address(context, builder, types.none(grid, pair), [values[0], index])
        floats = builder.bitcast(address, F64.as_pointer())
        result = builder.insert_element(result, builder.load(builder.gep(floats, [lane], inbounds=True)), lane)
    return result


def _lanes_in(kind: Any) -> int:
    """The width of an array of `lanes_dtype`, and 0 for anything else."""
    field = getattr(getattr(kind, "dtype", None), "fields", {}).get("lanes")
    return field.type.nitems if field else 0


def _grid_for(kind: Any, width: int) -> Any:
    if not isinstance(kind, types.Array):
        return kind
    return Grid(Vector(width) if _lanes_in(kind) else Mask(width) if kind.dtype == types.uint8 else kind.dtype)


@intrinsic  # type: ignore[untyped-decorator]
def as_grids(typing_context: Any, arrays: Any) -> Any:
    """The same named tuple, with each of its C-ordered arrays of one or two dimensions seen as a grid.

    Row lengths that the tuple's class gives in `row_lengths()` are compiled in.
    """
    width = max(map(_lanes_in, arrays))
    result = types.BaseTuple.from_types([_grid_for(kind, width) for kind in arrays], arrays.instance_class)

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
    """An array of `lanes_dtype` with an item for each word of the record `like`, seen as one record of vectors."""
    result = LaneRecord.like(like, _lanes_in(words))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(
            context.make_array(words)(context, builder, values[0]).data, context.get_value_type(result)
        )

    return result(words, like), lower
