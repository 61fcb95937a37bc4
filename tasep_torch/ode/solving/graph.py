"""A graph of operations on float64 scalars, in which f and a solver's whole step are written before they are compiled.

A value is a `Node` or a plain number. Arithmetic on values adds nodes to their graph, and equal nodes are one object,
so nothing is computed twice. There are no booleans: a mask is 0 or 1.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

Value: TypeAlias = "Node | float"

# The flags of what a node depends on. Other inputs, such as θ, have none.
TIME = 1
STATE = 2


def _choose(left: Any, right: Any, yes: Any, no: Any) -> Any:
    return np.where(left < right, yes, no)


# Every operation, as NumPy does it. The two conditionals differ only in that a kink is known to be continuous.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "abs": np.abs,
    "floor": np.floor,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "jump": _choose,
    "kink": _choose,
}


class Node:
    """An input, which has no operands, or the result of an operation."""

    __slots__ = ("depends_on", "graph", "index", "operands", "operation")

    def __init__(self, graph: "Graph", operation: str, operands: tuple[Value, ...], depends_on: int) -> None:
        self.graph = graph
        self.operation = operation
        self.operands = operands
        self.depends_on = depends_on
        self.index = len(graph.nodes)
        graph.nodes.append(self)

    def __add__(self, other: Value) -> Value:
        return apply("add", self, other)

    def __sub__(self, other: Value) -> Value:
        return apply("sub", self, other)

    def __rsub__(self, other: Value) -> Value:
        return apply("sub", other, self)

    def __mul__(self, other: Value) -> Value:
        return apply("mul", self, other)

    def __truediv__(self, other: Value) -> Value:
        return divide(self, other)

    def __rtruediv__(self, other: Value) -> Value:
        return divide(other, self)

    def __neg__(self) -> Value:
        return apply("mul", self, -1.0)

    def __abs__(self) -> Value:
        return apply("abs", self)

    __radd__ = __add__
    __rmul__ = __mul__


class Graph:
    """Nodes, in an order in which each comes after its operands."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._known: dict[tuple[str, tuple[Value, ...]], Node] = {}

    def input(self, depends_on: int = 0) -> Node:
        return Node(self, "input", (), depends_on)

    def inputs(self, count: int, depends_on: int = 0) -> list[Node]:
        return [self.input(depends_on) for _ in range(count)]

    def node(self, operation: str, operands: tuple[Value, ...]) -> Node:
        node = self._known.get((operation, operands))
        if node is None:
            node = Node(self, operation, operands, dependence(*operands))
            self._known[operation, operands] = node
        return node


def dependence(*values: Value) -> int:
    flags = 0
    for value in values:
        if isinstance(value, Node):
            flags |= value.depends_on
    return flags


def apply(operation: str, *operands: Value) -> Value:
    """The result of an operation, as simple as it can be made."""
    graph = next((operand.graph for operand in operands if isinstance(operand, Node)), None)
    if graph is None:
        with np.errstate(all="ignore"):
            return float(OPERATIONS[operation](*np.array(operands, np.float64)))
    operands = tuple(operand if isinstance(operand, Node) else float(operand) for operand in operands)
    parts: tuple[Any, ...] = (operation, *operands)
    match parts:
        case ("add" | "sub", value, 0) | ("add", 0, value) | ("mul" | "div", value, 1) | ("mul", 1, value):
            return value
        case ("mul", _, 0) | ("mul" | "div", 0, _):
            return 0.0  # so that a sparse Jacobian has a sparse LU factorisation
        case "jump" | "kink", float(left), float(right), yes, no:
            return yes if left < right else no
        case "jump" | "kink", _, _, yes, no if yes == no:
            return yes
        case "jump", 0, Node(operation="jump", operands=(left, right, 1, 0)), yes, no:
            return if_below(left, right, yes, no)
        case "jump", 0, Node(operation="jump", operands=(left, right, 0, 1)), yes, no:
            return if_below(left, right, no, yes)
    return graph.node(operation, operands)


def divide(numerator: Value, denominator: Value) -> Value:
    """Division is slow, so a denominator that is the same in all the stages of a step is inverted once."""
    if dependence(denominator):
        return apply("div", numerator, denominator)
    return numerator * apply("div", 1.0, denominator)


def if_below(left: Value, right: Value, yes: Value, no: Value) -> Value:
    """`yes if left < right else no`"""
    return apply("jump", left, right, yes, no)


def where(mask: Value, yes: Value, no: Value) -> Value:
    return if_below(0.0, mask, yes, no)


def larger(first: Value, second: Value) -> Value:
    """A NaN survives only in the first."""
    return apply("kink", first, second, second, first)


def smaller(first: Value, second: Value) -> Value:
    """A NaN survives only in the first."""
    return apply("kink", second, first, second, first)


def if_finite(value: Value, yes: Value, no: Value) -> Value:
    return if_below(abs(value), math.inf, yes, no)


def dot(weights: Iterable[Value], values: Iterable[Value]) -> Value:
    """Over as many as the shorter has."""
    return sum((weight * value for weight, value in zip(weights, values, strict=False)), start=0.0)


def needed_for(outputs: Iterable[Value], known: Mapping[Node, Any] | None = None) -> list[Node]:
    """The operations that give these outputs from the inputs, or from what is known, in an order that can be run."""
    seen: set[Node] = set()
    waiting = list(outputs)
    while waiting:
        value = waiting.pop()
        if isinstance(value, Node) and value.operands and value not in seen and not (known and value in known):
            seen.add(value)
            waiting.extend(value.operands)
    return sorted(seen, key=lambda node: node.index)


class Substitution:
    """Rebuilds values with some of their inputs replaced, and remembers what it has rebuilt."""

    def __init__(self, replacements: Mapping[Node, Value]) -> None:
        self._known: dict[Any, Value] = dict(replacements)

    def __call__(self, value: Value) -> Value:
        known = self._known
        for node in needed_for([value], known):
            known[node] = apply(node.operation, *(known.get(operand, operand) for operand in node.operands))
        return known.get(value, value)

    def each(self, values: Iterable[Value]) -> list[Value]:
        return [self(value) for value in values]


def evaluate(outputs: Sequence[Value], inputs: Mapping[Node, Any]) -> list[Any]:
    """The outputs in NumPy, given a number or an array for each input."""
    known: dict[Any, Any] = dict(inputs)
    with np.errstate(all="ignore"):
        for node in needed_for(outputs):
            known[node] = OPERATIONS[node.operation](*(known.get(operand, operand) for operand in node.operands))
    return [known.get(output, output) for output in outputs]
