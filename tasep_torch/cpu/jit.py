"""How kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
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
