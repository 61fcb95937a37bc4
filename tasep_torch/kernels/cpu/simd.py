"""SIMD vectors for Numba, so that a CPU kernel reads like its Triton twin.

Numba's automatic vectoriser gives up on loops that carry state, and it widens 32-bit integers. A `Vector` is an LLVM
vector of a fixed dtype and width, which LLVM maps to whatever registers the CPU has. Its elements are its *lanes*.

Binary operators, comparisons, `max` and `min` work lane by lane, and a scalar operand takes the dtype of the vector.
There is no unary minus: write `0 - x`. Nothing is fused or reordered unless written so, which makes results the same
on every CPU.

These functions exist only inside kernels. Each is a Numba intrinsic: it is given the *types* of its arguments, and
returns its signature and a function that emits LLVM instructions for their values.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .vector_type import ByKind, LaneIndex, VectorType, broadcast, broadcast_all, common_type

Vector: TypeAlias = Any  # a type checker cannot see inside Numba

_Values: TypeAlias = Sequence[ir.Value]

_CACHE_LINE = 64  # bytes


@intrinsic
def align_stack(_: Any) -> Any:
    """Call this first in a kernel that uses vectors, so that those it spills lie within a cache line.

    Otherwise LLVM spills them wherever the caller's stack happens to be. One that straddles two pages slows a kernel
    by up to a half. LLVM does align the stack for a variable that asks, if something seems to use it.
    """

    def emit(context: Any, builder: Any, _: Any, values: _Values) -> None:
        variable = cgutils.alloca_once(builder, ir.IntType(8))
        variable.align = _CACHE_LINE
        builder.asm(ir.FunctionType(ir.VoidType(), [variable.type]), "", "r", [variable], side_effect=True)

    return types.none(), emit


@intrinsic
def keep_apart(_: Any) -> Any:
    """The function that calls this is never inlined, so that its loop has all the registers to itself."""

    def emit(context: Any, builder: Any, _: Any, values: _Values) -> None:
        builder.function.attributes.add("noinline")

    return types.none(), emit


@intrinsic
def keep_rolled(_: Any) -> Any:
    """The loop that calls this is never unrolled. For one of very few turns, the unrolled form costs more to enter."""

    def emit(context: Any, builder: Any, _: Any, values: _Values) -> None:
        nothing = builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        nothing.attributes.add("convergent")

    return types.none(), emit


@intrinsic(prefer_literal=True)
def full(_: Any, width: Any, value: Any, dtype: Any) -> Any:
    """`value` in each of `width` lanes. The width must be a constant."""
    vector = VectorType(dtype.dtype, width.literal_value)

    def emit(context: Any, builder: Any, _: Any, values: _Values) -> ir.Value:
        return broadcast(context, builder, values[1], value, vector)

    return vector(width, value, dtype), emit


@intrinsic(prefer_literal=True)
def arange(_: Any, width: Any, dtype: Any) -> Any:
    """The number of each lane. The width must be a constant."""
    vector = VectorType(dtype.dtype, width.literal_value)

    def emit(context: Any, builder: Any, _: Any, values: _Values) -> ir.Value:
        return context.get_value_type(vector)(list(range(vector.width)))

    return vector(width, dtype), emit


@intrinsic
def cast(_: Any, source: Any, dtype: Any) -> Any:
    """Convert each lane, as C does."""
    target = VectorType(dtype.dtype, source.width)
    instruction = _conversion(source.dtype, target.dtype)

    def emit(context: Any, builder: Any, _: Any, values: _Values) -> ir.Value:
        return getattr(builder, instruction)(values[0], context.get_value_type(target))

    return target(source, dtype), emit


def _conversion(old: types.Type, new: types.Type) -> str:
    """The name of the LLVM instruction."""
    widens = old == types.boolean or old.bitwidth < new.bitwidth
    if isinstance(old, types.Float):
        return ByKind("fpext" if widens else "fptrunc", "fptosi", "fptoui").name_for(new)
    if isinstance(new, types.Float):
        return ByKind(None, "sitofp", "uitofp").name_for(old)
    return ByKind(None, "sext", "zext").name_for(old) if widens else "trunc"


@intrinsic
def bitcast(_: Any, source: Any, dtype: Any) -> Any:
    """Read the bits of each lane as another dtype of the same size."""
    target = VectorType(dtype.dtype, source.width)

    def emit(context: Any, builder: Any, _: Any, values: _Values) -> ir.Value:
        return builder.bitcast(values[0], context.get_value_type(target))

    return target(source, dtype), emit


@intrinsic
def as_number(_: Any, vector: Any) -> Any:
    """The bits of a short vector as one unsigned scalar. On all of Numba's CPUs the first lane is the lowest."""
    number = types.Integer.from_bitwidth(vector.dtype.bitwidth * vector.width, signed=False)

    def emit(context: Any, builder: Any, _: Any, values: _Values) -> ir.Value:
        return builder.bitcast(values[0], context.get_value_type(number))

    return number(vector), emit


@intrinsic
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where the mask is true, and else `no`. One of the two may be a scalar."""

    def emit(context: Any, builder: Any, _: Any, values: _Values) -> ir.Value:
        return builder.select(values[0], *broadcast_all(context, builder, values[1:], [yes, no]))

    return common_type([yes, no])(mask, yes, no), emit


@intrinsic
def pick(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    """`where` for scalars of one type. LLVM would turn `if` into a branch, and a random one is mispredicted."""

    def emit(context: Any, builder: Any, _: Any, values: _Values) -> ir.Value:
        chosen = builder.select(*values)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return yes(condition, yes, yes), emit


@intrinsic
def fma(_: Any, x: Any, y: Any, z: Any) -> Any:
    """The fused multiply-add: x * y + z, rounded once."""

    def emit(context: Any, builder: Any, _: Any, values: _Values) -> ir.Value:
        return _call_llvm(builder, "fma", broadcast_all(context, builder, values, [x, y, z]))

    return common_type([x, y, z])(x, y, z), emit


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: _Values) -> ir.Value:
        return _call_llvm(builder, "sqrt", values)

    return x(x), emit


def _call_llvm(builder: Any, name: str, operands: _Values) -> ir.Value:
    vector = operands[0].type
    signature = ir.FunctionType(vector, [vector] * len(operands))
    full_name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), operands)


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    """Whether the mask is true in any lane."""
    bits = ir.IntType(mask.width)

    def emit(context: Any, builder: Any, _: Any, values: _Values) -> ir.Value:
        return builder.icmp_unsigned("!=", builder.bitcast(values[0], bits), bits(0))

    return types.boolean(mask), emit


@intrinsic
def first_true(_: Any, mask: Any) -> Any:
    """The number of the first lane in which the mask is true, or the width if there is none."""

    def emit(context: Any, builder: Any, _: Any, values: _Values) -> ir.Value:
        bits = builder.bitcast(values[0], ir.IntType(mask.width))
        return builder.zext(builder.cttz(bits, cgutils.false_bit), ir.IntType(64))

    return types.uint64(mask), emit


@intrinsic
def first_lane(_: Any, vector: Any) -> Any:
    """As a scalar."""

    def emit(context: Any, builder: Any, _: Any, values: _Values) -> ir.Value:
        return builder.extract_element(values[0], LaneIndex(0))

    return vector.dtype(vector), emit


@intrinsic(prefer_literal=True)
def load(_: Any, table: Any, start: Any, width: Any) -> Any:
    """`table.flat[start : start + width]` for a contiguous table and a constant width, with no check of bounds."""
    vector = VectorType(table.dtype, width.literal_value)

    def emit(context: Any, builder: Any, _: Any, values: _Values) -> ir.Value:
        data = context.make_array(table)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), context.get_value_type(vector).as_pointer())
        return builder.load(address, align=1)

    return vector(table, start, width), emit


@intrinsic
def gather(_: Any, table: Any, index: Any) -> Any:
    """`table.flat[index]` for a contiguous table, with no check of bounds."""
    vector = VectorType(table.dtype, index.width)

    def emit(context: Any, builder: Any, _: Any, values: _Values) -> ir.Value:
        data = context.make_array(table)(context, builder, values[0]).data
        return _lane_by_lane(context, builder, vector, values[1], lambda at: builder.load(builder.gep(data, [at])))

    return vector(table, index), emit


@intrinsic
def scatter(_: Any, table: Any, index: Any, vector: Any) -> Any:
    """`table.flat[index] = vector` for a contiguous table of the same dtype, with no check of bounds."""

    def emit(context: Any, builder: Any, _: Any, values: _Values) -> None:
        data = context.make_array(table)(context, builder, values[0]).data
        for lane in map(LaneIndex, range(vector.width)):
            address = builder.gep(data, [builder.extract_element(values[1], lane)])
            builder.store(builder.extract_element(values[2], lane), address)

    return types.none(table, index, vector), emit


@intrinsic
def shuffle(_: Any, vector: Any, index: Any) -> Any:
    """In each lane, the lane of `vector` that `index` names."""

    def emit(context: Any, builder: Any, _: Any, values: _Values) -> ir.Value:
        return _lane_by_lane(context, builder, vector, values[1], lambda at: builder.extract_element(values[0], at))

    return vector(vector, index), emit


def _lane_by_lane(
    context: Any, builder: Any, vector: VectorType, index: ir.Value, fetch: Callable[[ir.Value], ir.Value]
) -> ir.Value:
    """The vector of `fetch(index)` for each lane's index."""
    result = context.get_value_type(vector)(ir.Undefined)
    for lane in map(LaneIndex, range(vector.width)):
        result = builder.insert_element(result, fetch(builder.extract_element(index, lane)), lane)
    return result


@intrinsic
def repeat(_: Any, vector: Any, count: Any) -> Any:
    """A new array of `count` copies of a vector. Indexing it loads and stores whole vectors."""
    result = types.Array(vector, 1, "C")

    def emit(context: Any, builder: Any, _: Any, values: _Values) -> ir.Value:
        value = values[0]
        length = context.cast(builder, values[1], count, types.intp)
        vector_bytes = context.get_abi_sizeof(value.type)
        total_bytes = builder.mul(length, length.type(vector_bytes))
        memory = context.nrt.meminfo_alloc_aligned(builder, total_bytes, vector_bytes)
        data = builder.bitcast(context.nrt.meminfo_data(builder, memory), value.type.as_pointer())
        with cgutils.for_range(builder, length) as loop:
            builder.store(value, builder.gep(data, [loop.index]))
        return _array_over(context, builder, memory, result, shape=[length], strides=[vector_bytes])

    return result(vector, count), emit


@intrinsic
def scalars(_: Any, vectors: Any) -> Any:
    """A view of a whole array from `repeat`, and never of a slice of one, as a plain array [vectors, lanes]."""
    vector = vectors.dtype
    result = types.Array(vector.dtype, 2, "C")

    def emit(context: Any, builder: Any, _: Any, values: _Values) -> ir.Value:
        source = context.make_array(vectors)(context, builder, values[0])
        context.nrt.incref(builder, vectors, values[0])
        lane_bytes = vector.dtype.bitwidth // 8
        shape = [source.nitems, source.nitems.type(vector.width)]
        strides = [lane_bytes * vector.width, lane_bytes]
        return _array_over(context, builder, source.meminfo, result, shape, strides)

    return result(vectors), emit


def _array_over(
    context: Any, builder: Any, memory: ir.Value, array_type: types.Array, shape: _Values, strides: Sequence[int]
) -> ir.Value:
    """An array that starts at the start of a block of Numba's counted memory. Strides are in bytes."""
    array = context.make_array(array_type)(context, builder)
    data = builder.bitcast(context.nrt.meminfo_data(builder, memory), array.data.type)
    steps = [shape[0].type(stride) for stride in strides]
    context.populate_array(array, data=data, shape=shape, strides=steps, itemsize=steps[-1], meminfo=memory)
    return array._getvalue()
