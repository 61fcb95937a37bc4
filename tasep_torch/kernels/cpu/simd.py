"""SIMD vectors as a Numba type, so that a CPU kernel reads like its Triton twin.

Numba's automatic vectoriser gives up on loops that carry state, and it widens 32-bit integers. A `Vector`
is an LLVM vector of a fixed dtype and width, which LLVM maps to whatever registers the CPU has. Operators
work lane by lane, and a scalar operand takes the dtype of the vector. Nothing is fused or reordered unless
written so, which makes results the same on every CPU. These functions exist only inside kernels.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector: TypeAlias = Any
Emit: TypeAlias = Callable[..., ir.Value]

_INDEX = ir.IntType(32)


class VectorType(types.Type):
    def __init__(self, dtype: types.Type, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"{dtype}x{width}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.width))


def _broadcast(context: Any, builder: Any, value: ir.Value, source: Any, vector: VectorType) -> ir.Value:
    if isinstance(source, VectorType):
        return value
    blank = context.get_value_type(vector)(ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, source, vector.dtype), _INDEX(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(_INDEX, vector.width)(None))


def _common_type(operands: Sequence[Any]) -> VectorType | None:
    vectors = {operand for operand in operands if isinstance(operand, VectorType)}
    return vectors.pop() if len(vectors) == 1 else None


def _operands(context: Any, builder: Any, sources: Sequence[Any], values: Sequence[Any]) -> list[ir.Value]:
    vector: Any = _common_type(sources)
    return [_broadcast(context, builder, *operand, vector) for operand in zip(values, sources, strict=True)]


def _llvm(builder: Any, name: str, *operands: ir.Value) -> ir.Value:
    vector = operands[0].type
    signature = ir.FunctionType(vector, [vector] * len(operands))
    full_name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), operands)


def _by_kind(dtype: types.Type, floating: Any, signed: Any, unsigned: Any) -> Any:
    if isinstance(dtype, types.Float):
        return floating
    return signed if getattr(dtype, "signed", False) else unsigned


def _define_operator(function: Callable[..., Any], emit: Emit, gives_mask: bool = False) -> None:
    def result(left: Any, right: Any) -> VectorType | None:
        vector = _common_type([left, right])
        return VectorType(types.boolean, vector.width) if vector and gives_mask else vector

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> ir.Value:
        vector: Any = _common_type(signature.args)
        return emit(builder, vector.dtype, *_operands(context, builder, signature.args, values))

    type_callable(function)(lambda _: result)
    for operands in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(function, *operands)(lower)


def _instruction(*names: str | None) -> Emit:
    return lambda builder, dtype, left, right: getattr(builder, _by_kind(dtype, *names))(left, right)


def _comparison(symbol: str) -> Emit:
    def emit(builder: Any, dtype: types.Type, left: ir.Value, right: ir.Value) -> ir.Value:
        compare = _by_kind(dtype, builder.fcmp_ordered, builder.icmp_signed, builder.icmp_unsigned)
        return compare(symbol, left, right)

    return emit


def _extreme(symbol: str) -> Emit:
    compare = _comparison(symbol)
    return lambda builder, dtype, left, right: builder.select(compare(builder, dtype, left, right), left, right)


# The instructions for floats, signed integers and unsigned integers.
for _name, _instructions in {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "truediv": ("fdiv", None, None),
    "and": (None, "and_", "and_"),
    "or": (None, "or_", "or_"),
    "xor": (None, "xor", "xor"),
    "lshift": (None, "shl", "shl"),
    "rshift": (None, "ashr", "lshr"),
}.items():
    _define_operator(getattr(operator, f"__{_name}__"), _instruction(*_instructions))
    _define_operator(getattr(operator, f"__i{_name}__"), _instruction(*_instructions))
for _name, _symbol in {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}.items():
    _define_operator(getattr(operator, _name), _comparison(_symbol), gives_mask=True)
_define_operator(max, _extreme(">"))
_define_operator(min, _extreme("<"))


@intrinsic(prefer_literal=True)
def full(_: Any, width: Any, value: Any, dtype: Any) -> Any:
    """`value` in each of `width` lanes. The width must be a constant."""
    vector = VectorType(dtype.dtype, width.literal_value)
    return vector(width, value, dtype), lambda c, b, _, values: _broadcast(c, b, values[1], value, vector)


@intrinsic(prefer_literal=True)
def arange(_: Any, width: Any, dtype: Any) -> Any:
    vector = VectorType(dtype.dtype, width.literal_value)
    return vector(width, dtype), lambda c, *_: c.get_value_type(vector)(list(range(vector.width)))


@intrinsic
def cast(_: Any, source: Any, dtype: Any) -> Any:
    """Convert each lane, as C does."""
    old, new = source.dtype, dtype.dtype
    target = VectorType(new, source.width)
    widens = getattr(old, "bitwidth", 1) < new.bitwidth
    if isinstance(old, types.Float):
        name = _by_kind(new, "fpext" if widens else "fptrunc", "fptosi", "fptoui")
    elif isinstance(new, types.Float):
        name = _by_kind(old, None, "sitofp", "uitofp")
    else:
        name = _by_kind(old, None, "sext", "zext") if widens else "trunc"
    return target(source, dtype), lambda c, b, _, values: getattr(b, name)(values[0], c.get_value_type(target))


@intrinsic
def bitcast(_: Any, source: Any, dtype: Any) -> Any:
    target = VectorType(dtype.dtype, source.width)
    return target(source, dtype), lambda c, b, _, values: b.bitcast(values[0], c.get_value_type(target))


@intrinsic
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> ir.Value:
        return builder.select(values[0], *_operands(context, builder, [yes, no], values[1:]))

    vector: Any = _common_type([yes, no])
    return vector(mask, yes, no), emit


@intrinsic
def fma(_: Any, x: Any, y: Any, z: Any) -> Any:
    """x * y + z, rounded once."""
    vector: Any = _common_type([x, y, z])
    return vector(x, y, z), lambda c, b, _, values: _llvm(b, "fma", *_operands(c, b, [x, y, z], values))


@intrinsic
def sqrt(_: Any, x: Any) -> Any:
    return x(x), lambda c, b, _, values: _llvm(b, "sqrt", *values)


@intrinsic
def any_lane(_: Any, mask: Any) -> Any:
    bits = ir.IntType(mask.width)
    return types.boolean(mask), lambda c, b, _, masks: b.icmp_unsigned("!=", b.bitcast(masks[0], bits), bits(0))


def _lane_by_lane(context: Any, builder: Any, vector: VectorType, index: ir.Value, fetch: Emit) -> ir.Value:
    result = context.get_value_type(vector)(ir.Undefined)
    for lane in map(_INDEX, range(vector.width)):
        result = builder.insert_element(result, fetch(builder.extract_element(index, lane)), lane)
    return result


@intrinsic
def gather(_: Any, table: Any, index: Any) -> Any:
    """`table.flat[index]` for a contiguous table, with no check of bounds."""
    vector = VectorType(table.dtype, index.width)

    def emit(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> ir.Value:
        data = context.make_array(table)(context, builder, values[0]).data
        return _lane_by_lane(context, builder, vector, values[1], lambda at: builder.load(builder.gep(data, [at])))

    return vector(table, index), emit


@intrinsic
def shuffle(_: Any, vector: Any, index: Any) -> Any:
    """In each lane, the lane of `vector` that `index` names."""

    def emit(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> ir.Value:
        return _lane_by_lane(context, builder, vector, values[1], lambda at: builder.extract_element(values[0], at))

    return vector(vector, index), emit


def _array(context: Any, builder: Any, kind: Any, memory: Any, shape: list[Any], strides: list[int]) -> ir.Value:
    array = context.make_array(kind)(context, builder)
    data = builder.bitcast(context.nrt.meminfo_data(builder, memory), array.data.type)
    steps = [shape[0].type(stride) for stride in strides]
    context.populate_array(array, data=data, shape=shape, strides=steps, itemsize=steps[-1], meminfo=memory)
    return array._getvalue()


@intrinsic
def repeat(_: Any, vector: Any, count: Any) -> Any:
    """A new array of `count` copies of a vector. Indexing it loads and stores whole vectors."""
    result = types.Array(vector, 1, "C")

    def emit(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> ir.Value:
        value, length = values[0], context.cast(builder, values[1], count, types.intp)
        size = context.get_abi_sizeof(value.type)
        memory = context.nrt.meminfo_alloc_aligned(builder, builder.mul(length, length.type(size)), size)
        data = builder.bitcast(context.nrt.meminfo_data(builder, memory), value.type.as_pointer())
        with cgutils.for_range(builder, length) as loop:
            builder.store(value, builder.gep(data, [loop.index]))
        return _array(context, builder, result, memory, [length], [size])

    return result(vector, count), emit


@intrinsic
def scalars(_: Any, vectors: Any) -> Any:
    """A view of a whole array from `repeat` as a plain array, [vectors, lanes]."""
    vector = vectors.dtype
    result = types.Array(vector.dtype, 2, "C")

    def emit(context: Any, builder: Any, _: Any, values: Sequence[Any]) -> ir.Value:
        source = context.make_array(vectors)(context, builder, values[0])
        context.nrt.incref(builder, vectors, values[0])
        size, shape = vector.dtype.bitwidth // 8, [source.nitems, source.nitems.type(vector.width)]
        return _array(context, builder, result, source.meminfo, shape, [size * vector.width, size])

    return result(vectors), emit


@intrinsic
def first_lane(_: Any, vector: Any) -> Any:
    return vector.dtype(vector), lambda c, b, _, values: b.extract_element(values[0], _INDEX(0))
