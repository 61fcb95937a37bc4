"""Print a step as LLVM instructions on vectors, with one path in each lane, and compile it for this CPU.

Numba would give code as fast from Python source, but takes ten times as long to compile it.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np
from numba import carray, types

from ...kernels.cpu import simd
from ...kernels.cpu.elementary import exp64, log64
from ...kernels.cpu.jit import callback
from .graph import Node, Value, needed_for
from .step import Step

LANES = 8

_VECTOR = f"<{LANES} x double>"
_ARITHMETIC = ("add", "sub", "mul", "div")
_INTRINSICS = {"abs": "fabs", "floor": "floor", "sqrt": "sqrt"}
_LOWEST_EXPONENT = -600  # `exp64` stops falling there
_HIGHEST_EXPONENT = 709
_LEAST_NORMAL = float(np.finfo(np.float64).tiny)


class MachineCode(NamedTuple):
    """A C function that takes a pointer to the step's inputs, [inputs, LANES], and steps them in place."""

    address: int
    engine: Any  # it owns the code, and must outlive every call


def compile_step(step: Step) -> MachineCode:
    lines = [f"declare {_VECTOR} @llvm.{name}.v{LANES}f64({_VECTOR})" for name in _INTRINSICS.values()]
    lines += ["define void @step(ptr noalias %rows) {", f"%lanes = alloca {_VECTOR}, align 64"]
    for row, node in enumerate(step.inputs):
        lines.append(f"%row{row} = getelementptr {_VECTOR}, ptr %rows, i64 {row}")
        lines.append(f"{_name(node)} = load {_VECTOR}, ptr %row{row}, align 8")
    for node in needed_for(step.outputs):
        lines += _instructions(node)
    lines += [f"store {_VECTOR} {_name(value)}, ptr %row{row}, align 8" for row, value in enumerate(step.outputs)]
    lines += ["ret void", "}"]

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly("\n".join(lines)), machine)
    return MachineCode(engine.get_function_address("step"), engine)


def _name(value: Value) -> str:
    if isinstance(value, Node):
        return f"%v{value.index}"
    return f"splat (double 0x{np.float64(value).view(np.uint64):016X})"


def _instructions(node: Node) -> list[str]:
    result = _name(node)
    operands = [_name(operand) for operand in node.operands]
    if node.operation in _ARITHMETIC:
        return [f"{result} = f{node.operation} contract {_VECTOR} {operands[0]}, {operands[1]}"]
    if node.operation in _INTRINSICS:
        return [f"{result} = call {_VECTOR} @llvm.{_INTRINSICS[node.operation]}.v{LANES}f64({_VECTOR} {operands[0]})"]
    if node.operation in _FUNCTIONS:
        return [
            f"store {_VECTOR} {operands[0]}, ptr %lanes",
            f"call void inttoptr (i64 {_compiled_function(node.operation).address} to ptr)(ptr %lanes)",
            f"{result} = load {_VECTOR}, ptr %lanes",
        ]
    return [
        f"{result}.is_below = fcmp olt {_VECTOR} {operands[0]}, {operands[1]}",
        f"{result} = select <{LANES} x i1> {result}.is_below, {_VECTOR} {operands[2]}, {_VECTOR} {operands[3]}",
    ]


def _exp(pointer: Any) -> None:
    lanes = carray(pointer, LANES)
    places = simd.arange(LANES, np.int32)
    x = simd.gather(lanes, places)
    above_zero = simd.where(x < _HIGHEST_EXPONENT, exp64(x), x + math.inf)
    simd.scatter(lanes, places, simd.where(x < _LOWEST_EXPONENT, 0, above_zero))


def _log(pointer: Any) -> None:
    lanes = carray(pointer, LANES)
    places = simd.arange(LANES, np.int32)
    x = simd.gather(lanes, places)
    of_positive = simd.where(x < math.inf, log64(x, x - 1), x)
    of_the_rest = simd.where(x < 0, math.nan, x - math.inf)
    simd.scatter(lanes, places, simd.where(x >= _LEAST_NORMAL, of_positive, of_the_rest))


def _sin(pointer: Any) -> None:
    for lane in range(LANES):
        pointer[lane] = math.sin(pointer[lane])


def _cos(pointer: Any) -> None:
    for lane in range(LANES):
        pointer[lane] = math.cos(pointer[lane])


# Each replaces the numbers at a pointer by their function.
_FUNCTIONS: dict[str, Callable[[Any], None]] = {"exp": _exp, "log": _log, "sin": _sin, "cos": _cos}


@cache
def _compiled_function(operation: str) -> Any:
    return callback(_FUNCTIONS[operation], types.CPointer(types.float64))
