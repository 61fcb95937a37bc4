"""What bounds `simulate`: its rate beside the rates of the steps that it cannot do without."""

from functools import partial

import numpy as np
import torch

from tasep_torch.cli.bench.timing import time_median
from tasep_torch.core.devices import CPU, empty
from tasep_torch.kernels.cpu.jit import kernel
from tasep_torch.kernels.cpu.simd import arange, bitcast, cast, first_lane, repeat
from tasep_torch.kernels.cpu.streams import next_word, open_stream
from tasep_torch.lattice.last_passage.cpu.waits import LANES
from tasep_torch.lattice.last_passage.waits import to_wait

from .machine import threads
from .simulation import LONG, SHORT, our_speed
from .table import Row

VECTORS_TO_DRAW = 2**22
BYTES_TO_FILL = 2**27
BYTES_FOR_A_PARTICLE = 16  # in a run's results


@kernel
def _draw(vectors, as_waits):
    """Draw vectors of random words, and perhaps turn them into waits. Summing them keeps the work from being cut."""
    lanes = arange(LANES, np.int32)
    stream = open_stream(np.uint64(0), lanes, lanes, lanes, 0)
    total = repeat(lanes, 1)
    for _ in range(vectors):
        word, stream = next_word(stream)
        if as_waits:
            scale = cast(lanes, np.float32) - 40  # any negative numbers will do
            total[0] += to_wait(word, scale, 1, np.int32)
        else:
            total[0] += bitcast(word, np.int32)
    return first_lane(total[0])


def _draws_per_s(as_waits):
    return VECTORS_TO_DRAW * LANES / time_median(partial(_draw, VECTORS_TO_DRAW, as_waits)).seconds


def _bytes_filled_per_s():
    return BYTES_TO_FILL / time_median(lambda: empty([BYTES_TO_FILL], torch.int8, CPU).fill_(1)).seconds


def limits():
    with threads(1):
        # A long lattice spends its time on hops, and a short one writes the most results for each hop.
        hops = our_speed(LONG, "cpu").hops_per_s
        particles = our_speed(SHORT, "cpu").hops_per_s / SHORT.length
        job = f"simulate, L = {LONG.length}"
        yield Row(job, "hops/s", hops, "random words alone", _draws_per_s(as_waits=False))
        yield Row(job, "hops/s", hops, "waits alone", _draws_per_s(as_waits=True))
        job = f"simulate, L = {SHORT.length}"
        yield Row(job, "B/s", particles * BYTES_FOR_A_PARTICLE, "filling fresh memory", _bytes_filled_per_s())
