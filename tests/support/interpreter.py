"""Make Triton's interpreter behave as a GPU does."""

import numpy as np
from triton.runtime import interpreter


def _fused_multiply_add(builder, x, y, z):
    # A float32 product is exact in float64, so only a tie of the second rounding could differ from a GPU.
    exact = x.data.astype(np.float64) * y.data + z.data
    return interpreter.TensorHandle(exact.astype(z.data.dtype), z.dtype.scalar)


def patch(monkeypatch):
    monkeypatch.setattr(interpreter.InterpreterBuilder, "create_fma", _fused_multiply_add)
    patch_tensor = interpreter._patch_lang_tensor

    def patch_index(tensor, scope):
        patch_tensor(tensor, scope)
        # Triton 3.6 calls int() on an array of one element, which NumPy 2.4 refuses.
        scope.set_attr(tensor, "__index__", lambda self: self.handle.data.item())

    monkeypatch.setattr(interpreter, "_patch_lang_tensor", patch_index)
