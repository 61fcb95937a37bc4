"""Serial kernels on a pool of threads.

Numba's own `parallel=True` would reset torch's thread count, and is unsafe after a fork.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch

_SHORTEST_CHUNK = 3e-4  # seconds; less does not pay for a thread
_LONGEST_CHUNK = 2e-2  # seconds; keeps the threads level, and Ctrl-C prompt


def run_in_chunks(work: Callable[[int, int], None], items: int, seconds_each: float, step: int = 1) -> None:
    """Call `work(start, stop)` over `range(items)`, cut at multiples of `step`.

    `seconds_each` is a rough cost of one item, and only sets the size of the chunks.
    """
    threads = torch.get_num_threads()
    seconds = min(max(items * seconds_each / threads, _SHORTEST_CHUNK), _LONGEST_CHUNK)
    size = step * (int(seconds / seconds_each / step) + 1)
    starts = range(0, items, size)
    stops = [*starts[1:], items]
    if min(threads, len(starts)) == 1:
        list(map(work, starts, stops))
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, starts, stops))
