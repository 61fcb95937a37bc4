"""Teach Numba the type of a SIMD vector, and its operators. Kernels need only `simd`.

Numba compiles in two passes. Typing gives each expression a type, from the types of its operands. Lowering then emits
LLVM instructions through a `builder`, with a `context` that knows how each type is stored.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

LaneIndex = ir.IntType(32)

# Emits the instruction for (builder, the dtype of the lanes, left, right).
_Emit: TypeAlias = Callable[[Any, types.Type, ir.Value, ir.Value], ir.Value]


class VectorType(types.Type):
    """`width` lanes of one dtype. A mask is a vector of booleans."""

    def __init__(self, dtype: types.Type, width: int) -> None:
        self.dtype = dtype
        self.width = width
        super().__init__(f"{dtype}x{width}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.width))


class ByKind(NamedTuple):
    """The name of an LLVM instruction for each kind of lane. Booleans count as unsigned."""

    floating: str | None
    signed: str | None
    unsigned: str | None

    def name_for(self, dtype: types.Type) -> str:
        if isinstance(dtype, types.Float):
            name = self.floating
        elif isinstance(dtype, types.Integer) and dtype.signed:
            name = self.signed
        else:
            name = self.unsigned
        if name is None:
            raise TypeError(f"Vectors of {dtype} lack this operation; cast them first.")
        return name


def common_type(operands: Sequence[types.Type]) -> Any:
    """The type of the vectors among some operands. If there is not just one, None tells Numba that they do not fit."""
    vectors = {operand for operand in operands if isinstance(operand, VectorType)}
    return vectors.pop() if len(vectors) == 1 else None


def broadcast(context: Any, builder: Any, value: ir.Value, source: types.Type, vector: VectorType) -> ir.Value:
    """A scalar of the type `source`, converted and put in every lane. A vector stays as it is."""
    if isinstance(source, VectorType):
        return value
    blank = context.get_value_type(vector)(ir.Undefined)
    in_first_lane = builder.insert_element(blank, context.cast(builder, value, source, vector.dtype), LaneIndex(0))
    zeros = ir.VectorType(LaneIndex, vector.width)(None)
    return builder.shuffle_vector(in_first_lane, blank, zeros)


def broadcast_all(
    context: Any, builder: Any, values: Sequence[ir.Value], sources: Sequence[types.Type]
) -> list[ir.Value]:
    """Operands as vectors of their common type."""
    vector = common_type(sources)
    return [broadcast(context, builder, value, source, vector) for value, source in zip(values, sources, strict=True)]


def _define_operator(function: Callable[..., Any], emit: _Emit, gives_mask: bool = False) -> None:
    """Let a Python function of two operands take two vectors, or a vector and a scalar."""

    def result_type(left: types.Type, right: types.Type) -> VectorType | None:
        vector = common_type([left, right])
        if vector and gives_mask:
            return VectorType(types.boolean, vector.width)
        return vector

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[ir.Value]) -> ir.Value:
        left, right = broadcast_all(context, builder, values, signature.args)
        return emit(builder, common_type(signature.args).dtype, left, right)

    type_callable(function)(lambda _: result_type)
    lower_builtin(function, VectorType, VectorType)(lower)
    lower_builtin(function, VectorType, types.Number)(lower)
    lower_builtin(function, types.Number, VectorType)(lower)


def _calculate(instruction: ByKind, builder: Any, dtype: types.Type, left: ir.Value, right: ir.Value) -> ir.Value:
    return getattr(builder, instruction.name_for(dtype))(left, right)


def _compare(symbol: str, builder: Any, dtype: types.Type, left: ir.Value, right: ir.Value) -> ir.Value:
    """Every comparison with NaN is false."""
    instruction = ByKind("fcmp_ordered", "icmp_signed", "icmp_unsigned")
    return getattr(builder, instruction.name_for(dtype))(symbol, left, right)


def _choose(symbol: str, builder: Any, dtype: types.Type, left: ir.Value, right: ir.Value) -> ir.Value:
    """The left operand where the comparison holds, and else the right."""
    return builder.select(_compare(symbol, builder, dtype, left, right), left, right)


_ARITHMETIC = {
    "add": ByKind("fadd", "add", "add"),
    "sub": ByKind("fsub", "sub", "sub"),
    "mul": ByKind("fmul", "mul", "mul"),
    "truediv": ByKind("fdiv", None, None),
    "mod": ByKind(None, "srem", "urem"),  # as in C, it has the sign of the left operand
    "and": ByKind(None, "and_", "and_"),
    "or": ByKind(None, "or_", "or_"),
    "xor": ByKind(None, "xor", "xor"),
    "lshift": ByKind(None, "shl", "shl"),
    "rshift": ByKind(None, "ashr", "lshr"),
}
_COMPARISONS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "ge": ">=", "gt": ">"}


def _define_operators() -> None:
    for name, instruction in _ARITHMETIC.items():
        _define_operator(getattr(operator, f"__{name}__"), partial(_calculate, instruction))
        _define_operator(getattr(operator, f"__i{name}__"), partial(_calculate, instruction))
    for name, symbol in _COMPARISONS.items():
        _define_operator(getattr(operator, name), partial(_compare, symbol), gives_mask=True)
    _define_operator(max, partial(_choose, ">"))
    _define_operator(min, partial(_choose, "<"))


_define_operators()
