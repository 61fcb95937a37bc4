"""Serial kernels on a pool of threads.

Numba's own `parallel=True` would reset torch's thread count, and is unsafe after a fork.
"""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeAlias

import numpy as np
import torch

from ...core.progress import progress

Work: TypeAlias = Callable[[int, int, np.ndarray], None]

_SHORTEST_CHUNK = 3e-4  # seconds; less does not pay for a thread
_LONGEST_CHUNK = 2e-2  # seconds; keeps the threads level
_CHUNKS_FOR_A_THREAD = 4  # at least, since items differ in cost and threads start late
_BETWEEN_REPORTS = 0.2  # seconds

# The places in a chunk's signals.
HALT = 0
ROWS_DONE = 1
_SIGNALS = 8  # they fill a cache line, so that no two threads share one


def run_in_chunks(work: Work, items: int, seconds_each: float, step: int = 1, rows: int = 1) -> None:
    """Call `work(start, stop, signals)` over `range(items)`, on as many threads as torch uses.

    A kernel cannot hear Ctrl-C, so it must return soon after `signals[HALT]` is set. To show its progress within a
    chunk, it adds to `signals[ROWS_DONE]` as it goes.

    Args:
        work: Does the items from `start` to `stop`. It must release the GIL, as a `kernel` does.
        items: How many there are.
        seconds_each: A rough cost of one item. It only sets the size of the chunks.
        step: Chunks start at multiples of it.
        rows: How much `work` adds to `signals[ROWS_DONE]` in all, for each step of items.
    """
    threads = torch.get_num_threads()
    chunks = 1 if threads == 1 else threads * _CHUNKS_FOR_A_THREAD
    chunk_seconds = min(max(items * seconds_each / chunks, _SHORTEST_CHUNK), _LONGEST_CHUNK)
    chunk_size = step * (int(chunk_seconds / seconds_each / step) + 1)
    is_brief = max(items, step) * seconds_each < _LONGEST_CHUNK
    if items <= chunk_size and is_brief:
        work(0, items, np.zeros(_SIGNALS, np.int64))
    else:
        _run_on_pool(work, range(0, items, chunk_size), threads, step, rows)


def _run_on_pool(work: Work, starts: range, threads: int, step: int, rows: int) -> None:
    """The calling thread only waits, so it can show the progress and hear Ctrl-C."""
    items = starts.stop
    signals = np.zeros((len(starts), _SIGNALS), np.int64)
    with ThreadPoolExecutor(threads) as pool, progress("working", rows * math.ceil(items / step)) as bar:
        try:
            chunks = [
                pool.submit(work, start, min(start + starts.step, items), signals[index])
                for index, start in enumerate(starts)
            ]
            for index, chunk in enumerate(chunks):
                in_earlier_chunks = rows * starts[index] // step
                while not wait([chunk], _BETWEEN_REPORTS).done:
                    in_running_chunks = signals[index : index + threads, ROWS_DONE].sum()
                    bar.update(in_earlier_chunks + in_running_chunks - bar.n)
                chunk.result()
                bar.update(max(in_earlier_chunks - bar.n, 0))
        finally:
            signals[:, HALT] = 1
            pool.shutdown(cancel_futures=True)
