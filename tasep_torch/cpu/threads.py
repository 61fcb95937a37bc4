"""Serial kernels on a pool of threads.

Numba's own `parallel=True` would reset torch's thread count, and is unsafe after a fork.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from ..progress import progress

_SHORTEST_CHUNK = 3e-4  # seconds; less does not pay for a thread
_LONGEST_CHUNK = 2e-2  # seconds; keeps the threads level


def run_in_chunks(work: Callable[[int, int, np.ndarray], None], items: int, seconds_each: float, step: int = 1) -> None:
    """Call `work(start, stop, halt)` over `range(items)`, cut at multiples of `step`.

    `seconds_each` is a rough cost of one item, and only sets the size of the chunks. A kernel cannot hear Ctrl-C, so it
    must return soon after `halt[0]` is set.
    """
    threads, halt = torch.get_num_threads(), np.zeros(1, np.int64)
    seconds = min(max(items * seconds_each / threads, _SHORTEST_CHUNK), _LONGEST_CHUNK)
    size = step * (int(seconds / seconds_each / step) + 1)
    starts = range(0, items, size)
    if len(starts) <= 1 and max(items, step) * seconds_each < _LONGEST_CHUNK:
        return work(0, items, halt)
    with ThreadPoolExecutor(threads) as pool, progress("chunks", len(starts), shown=items * seconds_each > 1) as bar:
        try:
            for _ in pool.map(lambda start: work(start, min(start + size, items), halt), starts):
                bar.update()
        finally:
            halt[0] = 1
