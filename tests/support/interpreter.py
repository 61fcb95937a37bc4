"""Make Triton's interpreter behave as a GPU does, and spare it some work."""

from dataclasses import replace

import numpy as np
from triton.runtime import interpreter


def patch(monkeypatch):
    monkeypatch.setattr(interpreter.InterpreterBuilder, "create_fma", _fused_multiply_add)
    _let_tensors_be_indices(monkeypatch)
    _skip_tests_for_overflow(monkeypatch)
    _set_up_once_for_each_launch(monkeypatch)


def _fused_multiply_add(builder, x, y, z):
    # A float32 product is exact in float64, so only a tie of the second rounding could differ from a GPU.
    exact = x.data.astype(np.float64) * y.data + z.data
    return interpreter.TensorHandle(exact.astype(z.data.dtype), z.dtype.scalar)


def _let_tensors_be_indices(monkeypatch):
    """Triton 3.6 calls int() on an array of one element, which NumPy 2.4 refuses."""
    patch_tensor = interpreter._patch_lang_tensor

    def patch_index(tensor, scope):
        patch_tensor(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: self.handle.data.item())

    monkeypatch.setattr(interpreter, "_patch_lang_tensor", patch_index)


def _skip_tests_for_overflow(monkeypatch):
    """Outside its debug mode, the interpreter makes one at each sum and product, and ignores the answer."""
    options = replace(interpreter.interpreter_builder.options, sanitize_overflow=False)
    monkeypatch.setattr(interpreter.interpreter_builder, "options", options)


def _set_up_once_for_each_launch(monkeypatch):
    """The interpreter patches all of `triton.language` at a launch, and again at every call of a helper."""
    call_with_set_up = interpreter.InterpretedFunction.__call__

    def call(function, *arguments, **keywords):
        if function.fn.__module__.startswith("tasep_torch."):
            return function.rewrite()(*arguments, **keywords)
        return call_with_set_up(function, *arguments, **keywords)

    monkeypatch.setattr(interpreter.InterpretedFunction, "__call__", call)
