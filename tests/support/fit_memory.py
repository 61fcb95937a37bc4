"""The memory that a fit asks for beforehand, beside what it then takes."""

import tracemalloc
from typing import NamedTuple

import numpy as np
import pytest
from torch.profiler import ProfilerActivity, profile


class Memory(NamedTuple):
    """In bytes."""

    estimate: int
    peak: int


def memory_of(call, module):
    """For a call on the CPU in which the named module calls `require_memory` once. The peak counts from then on.

    Torch's allocations are traced by its profiler, and NumPy's by `tracemalloc`. The peak is the sum of their two
    peaks, so it may be a little high.
    """
    profiler = profile(activities=[ProfilerActivity.CPU], profile_memory=True)
    estimates = []

    def start_tracing(size, *_):
        estimates.append(size)
        profiler.start()
        tracemalloc.start()

    call()  # or else importing and compiling would count too
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(f"{module}.require_memory", start_tracing)
        try:
            call()
            _, numpy_peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
            profiler.stop()
    (estimate,) = estimates
    events = sorted(profiler.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    torch_peak = np.cumsum([event.nbytes() for event in events if event.name() == "[memory]"]).max()
    return Memory(estimate, peak=int(torch_peak) + numpy_peak)


def assert_close_bound(memory):
    """The estimate neither admits a fit that would run out of memory, nor refuses one that has twice the room."""
    small_allocations = 2**18  # which no estimate counts
    assert memory.estimate / 2 < memory.peak < memory.estimate + small_allocations, memory
