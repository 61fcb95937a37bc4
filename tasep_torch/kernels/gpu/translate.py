"""Make a Triton function from a Numba one, so that arithmetic which both back ends need has one body.

Straight-line code on the vectors of `cpu.simd` differs from Triton only in its spelling. Triton compiles a function
from its source text, so `to_triton` respells that text, and hands it to `triton.jit`. The result is just what one would
have written by hand, and `print(function.src)` shows it.
"""

import ast
import builtins
import hashlib
import inspect
import linecache
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np
import triton
import triton.language as tl

from ..cpu import simd

_SPELLINGS = [
    (simd.where, "tl.where"),
    (simd.fma, "tl.fma"),
    (simd.sqrt, "tl.sqrt"),
    (simd.cast, "tl.cast"),
    (simd.bitcast, "tl.cast"),  # with the keyword bitcast=True
    (max, "tl.maximum"),
    (min, "tl.minimum"),
    (range, "tl.static_range"),
    (len, "_length"),
    (np, "tl"),  # whose dtypes have the same names
]


def to_triton(function: Callable[..., Any], **own_versions: Any) -> Any:
    """The Triton version of an `inline` function, to be called from Triton kernels.

    A vector becomes a tensor with one element for each thread. The body may use:

    - operators, and `where`, `fma`, `sqrt`, `cast` and `bitcast` from `cpu.simd`, and `max` and `min` of two values;
    - dtypes such as `np.float32`, tuples, `len`, and `NamedTuple` classes and their fields;
    - `if` and `for ... in range(...)`, on values that Triton knows as it compiles;
    - constants of its module, which are numbers or tuples of numbers;
    - other `inline` functions that keep to these rules, which are translated too.

    It may not read or write arrays. Two things differ on a GPU. The compiler may fuse `x * y + z`, so write `fma` where
    the last bit matters. And Triton rounds a constant to float32 if it is an argument of `fma`, `max` or `min` and lies
    in the range of float32, even beside a float64 tensor.

    Args:
        function: The shared body.
        own_versions: By name, Triton functions to call in place of helpers that cannot be shared.

    Example:
        In `weights.py`, which the Numba kernel imports as it is::

            @inline
            def softened(x: Vector, is_capped: Vector) -> Vector:
                return where(is_capped, min(x, CAP), log32(1 + x, x))

        And beside the Triton kernel::

            softened = to_triton(weights.softened)
    """
    tree = _bare_definition(function)
    respeller = _Respeller(function, own_versions)
    source = ast.unparse(respeller.visit(tree)) + "\n"
    return jit_source(function.__name__, source, respeller.namespace)


def jit_source(name: str, source: str, namespace: dict[str, Any]) -> Any:
    """The Triton function that this source defines, with the namespace as its module."""
    # Triton asks `inspect` for the source, and `inspect` looks in `linecache` before it looks for a file.
    filename = f"{namespace['__name__']}.{name}.{hashlib.sha256(source.encode()).hexdigest()[:16]}.triton"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), namespace)
    return triton.jit(namespace[name])


@triton.constexpr_function
def _length(values: tuple[Any, ...]) -> int:
    """In Triton's interpreter, `len` fails on a tuple that is wrapped in `tl.constexpr`."""
    return len(values)


def _bare_definition(function: Callable[..., Any]) -> ast.FunctionDef:
    """Its syntax tree without decorators and annotations, which Triton would try to evaluate."""
    definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    assert isinstance(definition, ast.FunctionDef)
    definition.decorator_list = []
    definition.returns = None
    for argument in definition.args.args:
        argument.annotation = None
    return definition


class _Respeller(ast.NodeTransformer):
    """Replaces each name that a body takes from outside. Helpers and records that it names go in `namespace`."""

    def __init__(self, function: Callable[..., Any], own_versions: dict[str, Any]) -> None:
        self.function = function
        self.own_versions = own_versions
        self.outside = vars(builtins) | function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
        self.namespace: dict[str, Any] = {"__name__": function.__module__, "tl": tl, "_length": _length}

    def visit_Call(self, call: ast.Call) -> ast.AST:
        if isinstance(call.func, ast.Name) and self.outside.get(call.func.id) is simd.bitcast:
            call.keywords.append(ast.keyword("bitcast", ast.Constant(True)))
        return self.generic_visit(call)

    def visit_Name(self, name: ast.Name) -> ast.AST:
        is_local = name.id in self.function.__code__.co_varnames
        return name if is_local else ast.parse(self._spelling(name.id), mode="eval").body

    def _spelling(self, name: str) -> str:
        value = self.outside[name]
        for original, spelling in _SPELLINGS:
            if value is original:
                return spelling
        if type(value) in (int, float, bool, tuple):
            return ast.unparse(ast.Constant(value))  # unlike repr, it can spell infinity
        if isinstance(value, type) and issubclass(value, np.number):
            return f"tl.{np.dtype(value).name}"
        if name not in self.namespace:
            self.namespace[name] = self._helper(name, value)
        return name

    def _helper(self, name: str, value: Any) -> Any:
        if name in self.own_versions:
            return self.own_versions[name]
        if inspect.isfunction(value):
            return to_triton(value, **self.own_versions)
        if isinstance(value, type) and issubclass(value, tuple):
            return value
        raise TypeError(
            f"{self.function.__name__} uses {name}, which has no spelling in Triton; "
            f"do without it, or pass its Triton version as {name}=..."
        )
