"""How kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable


def kernel(function: Callable[..., Any]) -> Any:
    """An entry point: compiled on first use, cached on disk, and free of the GIL."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled.enable_caching()
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """A part of a kernel. It is always inlined, so that its vectors stay in registers."""
    return register_jitable(forceinline=True, error_model="numpy")(function)


@inline
def copy_into(source: np.ndarray, target: np.ndarray) -> None:
    """Where two 2-D arrays overlap. Assigning to a slice would take seconds to compile."""
    for row in range(min(source.shape[0], target.shape[0])):
        for column in range(min(source.shape[1], target.shape[1])):
            target[row, column] = source[row, column]
