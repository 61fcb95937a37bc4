"""Serial kernels on a pool of threads.

Numba's own `parallel=True` would reset torch's thread count, and is unsafe after a fork.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import torch

from ...core.progress import progress

_SHORTEST_CHUNK = 3e-4  # seconds; less does not pay for a thread
_LONGEST_CHUNK = 2e-2  # seconds; keeps the threads level
_BETWEEN_REPORTS = 0.2  # seconds

# The places in a kernel's signals, which fill a cache line so that no two threads share one.
HALT, ROWS_DONE = 0, 1
_SIGNALS = 8


def run_in_chunks(
    work: Callable[[int, int, np.ndarray], None], items: int, seconds_each: float, step: int = 1, rows: int = 1
) -> None:
    """Call `work(start, stop, signals)` over `range(items)`, cut at multiples of `step`.

    `seconds_each` is a rough cost of one item, and only sets the size of the chunks. A kernel cannot hear Ctrl-C, so it
    must return soon after `signals[HALT]` is set. To show its progress within a chunk, it adds to `signals[ROWS_DONE]`
    as it goes: `rows` in all for each step of items.
    """
    threads = torch.get_num_threads()
    seconds = min(max(items * seconds_each / threads, _SHORTEST_CHUNK), _LONGEST_CHUNK)
    size = step * (int(seconds / seconds_each / step) + 1)
    starts = range(0, items, size)
    if len(starts) <= 1 and max(items, step) * seconds_each < _LONGEST_CHUNK:
        return work(0, items, np.zeros(_SIGNALS, np.int64))
    signals = np.zeros((len(starts), _SIGNALS), np.int64)
    total = rows * -(-items // step)
    with ThreadPoolExecutor(threads) as pool, progress("working", total) as bar:
        try:
            chunks = [
                pool.submit(work, start, min(start + size, items), own)
                for start, own in zip(starts, signals, strict=True)
            ]
            for index, chunk in enumerate(chunks):
                finished = rows * starts[index] // step
                while not wait([chunk], _BETWEEN_REPORTS).done:
                    bar.update(finished + signals[index : index + threads, ROWS_DONE].sum() - bar.n)
                chunk.result()
                bar.update(max(finished - bar.n, 0))
        finally:
            signals[:, HALT] = 1
            pool.shutdown(cancel_futures=True)
