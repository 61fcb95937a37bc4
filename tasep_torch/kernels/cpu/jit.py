"""How Numba kernels are compiled, and cached on disk."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.ccallback import CFunc
from numba.extending import register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[2]
# A kernel may take functions and constants from these, and from its own subpackage, and from nowhere else.
_UNDER_EVERY_KERNEL = "kernels/**/*.py", "core/random.py"


def kernel(function: _Function) -> _Function:
    """An entry point: compiled on first use, cached on disk, and free of the GIL."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled._cache = _Cache(function)
    return compiled


def callback(function: Callable[..., None], *arguments: numba.types.Type) -> CFunc:
    """A C function for other machine code to call, at its `address`. It is compiled at once, and cached on disk."""
    compiled = CFunc(function, (arguments, numba.void), locals={}, options={"error_model": "numpy"})
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    compiled.compile()
    return compiled


def inline(function: _Function) -> _Function:
    """A part of a kernel. It is always inlined, so that its vectors stay in registers."""
    return register_jitable(forceinline=True, error_model="numpy")(function)


def uncounted(function: _Function) -> _Function:
    """A kernel's inner loop, which makes no array and returns none, and so need not count references to them.

    Otherwise each view of an array costs an atomic instruction, and a call that spills every vector.
    """
    return register_jitable(_nrt=False, forceinline=False, error_model="numpy")(function)


class _Cache(FunctionCache):
    """Numba's own cache watches only a kernel's file, and would outlive a change to a function that it inlines."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        _, _, path_in_package = function.__module__.partition(".")
        subpackage, _, _ = path_in_package.partition(".")
        stamp = self._impl.locator.get_source_stamp(), _digest_of_source(subpackage)
        self._cache_file = IndexDataCacheFile(self.cache_path, self._impl.filename_base, stamp)


@cache
def _digest_of_source(subpackage: str) -> str:
    """A hash of all the source that the kernels of a subpackage may inline."""
    digest = hashlib.sha256()
    for pattern in (*_UNDER_EVERY_KERNEL, f"./{subpackage}/**/*.py"):
        for file in sorted(_PACKAGE.glob(pattern)):
            digest.update(file.read_bytes())
    return digest.hexdigest()


@inline
def copy_into(source: np.ndarray, target: np.ndarray) -> None:
    """Copy the rows and columns that two 2-D arrays both have. Assigning to a slice would take seconds to compile."""
    for row in range(min(source.shape[0], target.shape[0])):
        for column in range(min(source.shape[1], target.shape[1])):
            target[row, column] = source[row, column]
