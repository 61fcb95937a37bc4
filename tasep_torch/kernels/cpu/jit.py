"""How kernels are compiled."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import register_jitable

_PACKAGE = Path(__file__).parents[2]
_UNDER_EVERY_KERNEL = "kernels", "core/random.py"


def kernel(function: Callable[..., Any]) -> Any:
    """An entry point: compiled on first use, cached on disk, and free of the GIL."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled._cache = _Cache(function)
    return compiled


class _Cache(FunctionCache):
    """Numba's own cache watches only a kernel's file, and would outlive a change to a function that it inlines."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        subpackage = function.__module__.partition(".")[2].partition(".")[0]
        stamp = self._impl.locator.get_source_stamp(), _digest_of_source(subpackage)
        self._cache_file = IndexDataCacheFile(self.cache_path, self._impl.filename_base, stamp)


@cache
def _digest_of_source(subpackage: str) -> str:
    digest = hashlib.sha256()
    for name in (*_UNDER_EVERY_KERNEL, subpackage):
        path = _PACKAGE / name
        for file in sorted(path.rglob("*.py")) if path.is_dir() else _PACKAGE.glob(name):
            digest.update(file.read_bytes())
    return digest.hexdigest()


def inline(function: Callable[..., Any]) -> Any:
    """A part of a kernel. It is always inlined, so that its vectors stay in registers."""
    return register_jitable(forceinline=True, error_model="numpy")(function)


@inline
def copy_into(source: np.ndarray, target: np.ndarray) -> None:
    """Where two 2-D arrays overlap. Assigning to a slice would take seconds to compile."""
    for row in range(min(source.shape[0], target.shape[0])):
        for column in range(min(source.shape[1], target.shape[1])):
            target[row, column] = source[row, column]
