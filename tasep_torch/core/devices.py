"""Where the work is done, and whether its result fits there."""

import ctypes
import os
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
import torch

from .host_memory import free_host_memory

Device: TypeAlias = torch.device | str | None

CPU = torch.device("cpu")
# In bytes. Asking how much memory is free would add much to the time of so small a job.
_TOO_SMALL_TO_ASK_THE_HOST = 2**24
_TOO_SMALL_TO_ASK_A_GPU = 2**27
_NUMBERS_IN_CPU_CACHE = 2**18
_NUMBERS_TO_FILL_A_GPU = 2**25
_OMP_PAUSE_SOFT = 1
_LARGEST_BLOCK_TO_KEEP = 30 * 2**20  # bytes. glibc learns nothing from a block of over 32 MiB.

# GNU OpenMP, which torch uses, hangs in a forked worker unless its threads were let go first. They return when needed.
if os.name == "posix" and hasattr(ctypes.CDLL(None), "omp_pause_resource_all"):
    os.register_at_fork(before=partial(ctypes.CDLL(None).omp_pause_resource_all, _OMP_PAUSE_SOFT))


def choose_device(device: Device) -> torch.device:
    """The GPU where there is one. Devices without kernels of their own leave the work to the CPU."""
    if device is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        chosen = torch.device(device)
    except RuntimeError as error:
        raise ValueError(f"device is {device!r}; pass 'cpu', 'cuda' or 'cuda:N'.") from error
    if chosen.type != "cuda":
        return CPU
    if (chosen.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"device is {device!r}, but torch finds no such GPU; pass device='cpu'.")
    return chosen


def runs_on_triton(device: torch.device) -> bool:
    """Whether the work on this device is done by the Triton kernels, and not by the Numba ones."""
    return device.type == "cuda"


def free_memory(device: torch.device) -> int:
    """The bytes that this process can still allocate."""
    if device.type != "cuda":
        return free_host_memory()
    unreserved, _ = torch.cuda.mem_get_info(device)
    # `memory_reserved` and `memory_allocated` would each flatten and sort hundreds of statistics.
    statistics = torch.cuda.memory_stats_as_nested_dict(device)
    cached = statistics["reserved_bytes"]["all"]["current"] - statistics["allocated_bytes"]["all"]["current"]
    return unreserved + cached


def require_memory(size: int, device: torch.device, what: str, remedy: str) -> None:
    """Refuse a job of `size` bytes that cannot fit, before any of it is allocated."""
    too_small_to_ask = _TOO_SMALL_TO_ASK_A_GPU if device.type == "cuda" else _TOO_SMALL_TO_ASK_THE_HOST
    if size < too_small_to_ask:
        return
    free = free_memory(device)
    if size > free:
        raise MemoryError(
            f"{what} would take {size / 2**30:,.1f} GiB of memory, "
            f"and {free / 2**30:,.1f} GiB are free on {device}; {remedy}."
        )


def empty(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Like `torch.empty`. On a CPU NumPy allocates, because its huge pages fill three times faster."""
    if device.type == "cpu":
        return torch.from_numpy(np.empty(shape, str(dtype).removeprefix("torch.")))
    return torch.empty(shape, dtype=dtype, device=device)


def from_host(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """The array as a tensor, without waiting for a GPU's queue. On a CPU the two share their memory."""
    return torch.from_numpy(array).to(device, non_blocking=True)


def scaled_to(device: torch.device, budgets: dict[str, int]) -> int:
    """The budget for this type of device. A CPU's is for each of its threads."""
    return budgets[device.type] * (torch.get_num_threads() if device == CPU else 1)


def in_parts(items: np.ndarray, size: int) -> list[np.ndarray]:
    """Of this size, but for the last."""
    return [items[first : first + size] for first in range(0, len(items), size)]


def slices(items: int, numbers_each: int, device: torch.device, fewest: int = 1) -> list[slice]:
    """Cut a batch into parts whose temporaries stay in a CPU's cache, or are just enough to fill a GPU."""
    keep_freed_memory()
    numbers = _NUMBERS_TO_FILL_A_GPU if device.type == "cuda" else _NUMBERS_IN_CPU_CACHE
    step = max(numbers // numbers_each, fewest)
    return [slice(start, start + step) for start in range(0, items, step)]


@cache
def keep_freed_memory() -> None:
    """glibc keeps twice the largest block that has been freed, and hands the rest back to the system.

    So one is freed, untouched. Otherwise every slice may fault its temporaries in afresh, which doubles its time.
    """
    np.empty(_LARGEST_BLOCK_TO_KEEP, np.uint8)


def like(tensor: torch.Tensor) -> dict[str, Any]:
    """The options that make a new tensor of the same kind."""
    return {"dtype": tensor.dtype, "device": tensor.device}
