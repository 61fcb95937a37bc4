"""Derivatives of a graph, and the size of its rounding errors."""

from collections.abc import Mapping, Sequence
from typing import Any

from .graph import Node, Value, apply, if_below, if_finite, needed_for


def derivatives(outputs: Sequence[Value], direction: Mapping[Node, Value]) -> list[Value]:
    """How fast the outputs change as the inputs move at these rates, by forward differentiation.

    A derivative that is not finite, as that of a root at zero, is given as 0.
    """
    rates: dict[Any, Value] = dict(direction)
    for node in needed_for(outputs):
        operand_rates = [rates.get(operand, 0.0) for operand in node.operands]
        if any(rate != 0 for rate in operand_rates):
            rates[node] = _chain_rule(node, operand_rates)
    found = [rates.get(output, 0.0) for output in outputs]
    return [if_finite(rate, rate, 0.0) for rate in found]


def _chain_rule(node: Node, rates: list[Value]) -> Value:
    operand = node.operands[0]
    rate = rates[0]
    match node.operation:
        case "add":
            return rate + rates[1]
        case "sub":
            return rate - rates[1]
        case "mul":
            return rate * node.operands[1] + operand * rates[1]
        case "div":
            return (rate - node * rates[1]) * apply("div", 1.0, node.operands[1])
        case "abs":
            return if_below(operand, 0.0, -rate, rate)
        case "floor":
            return 0.0
        case "sqrt":
            return 0.5 * rate / node
        case "exp":
            return node * rate
        case "log":
            return rate / operand
        case "sin":
            return apply("cos", operand) * rate
        case "cos":
            return -apply("sin", operand) * rate
        case "jump" | "kink":
            return if_below(operand, node.operands[1], rates[2], rates[3])
    raise NotImplementedError(node.operation)


def magnitudes(outputs: Sequence[Value]) -> list[Value]:
    """The size of the terms that may cancel in each output, to first order. Its rounding error is a few ε of that."""
    known: dict[Any, Value] = {}

    def magnitude(value: Value) -> Value:
        return known[value] if value in known else abs(value)

    for node in needed_for(outputs):
        if node.operation in ("add", "sub"):
            known[node] = magnitude(node.operands[0]) + magnitude(node.operands[1])
        elif node.operation == "mul" and any(operand in known for operand in node.operands):
            left, right = node.operands
            known[node] = known.get(left, 0.0) * abs(right) + abs(left) * known.get(right, 0.0)
    return [magnitude(output) for output in outputs]
