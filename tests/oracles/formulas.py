"""Arithmetic that is written as text in a data file, as torch operations. Nothing else in the text can run."""

import ast
import operator

import torch

OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
FUNCTIONS = {
    "exp": torch.exp,
    "cos": torch.cos,
    "sin": torch.sin,
    "floor": torch.floor,
    "step": lambda value: (value >= 0).double(),
}


class Formula:
    """Such as "-k*x". Call it with a dict of its names' values."""

    def __init__(self, text):
        self._tree = ast.parse(text.strip(), mode="eval").body

    def __call__(self, names):
        return _value(self._tree, names)


def _value(node, names):
    match node:
        case ast.Constant(int() | float() as number):
            return number
        case ast.Name(name):
            return names[name]
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand, names)
        case ast.BinOp(left, operation, right) if type(operation) in OPERATORS:
            return OPERATORS[type(operation)](_value(left, names), _value(right, names))
        case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
            return FUNCTIONS[name](_value(argument, names))
    raise ValueError(f"{ast.unparse(node)} is not arithmetic.")
