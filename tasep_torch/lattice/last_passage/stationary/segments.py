"""Cut a long run into segments of rows, each of which is one call of the kernels."""

from collections.abc import Iterator
from typing import NamedTuple

import torch

from ..state import LatticeState

_MOST_HOPS = 2**25  # of one lattice in one segment, which keeps progress and Ctrl-C prompt on a GPU too


class SegmentSize(NamedTuple):
    rows: int
    checkpoints: int  # the times to record, at even intervals up to its end


def segment_sizes(state: LatticeState, rows: int, interval: int) -> Iterator[SegmentSize]:
    """Of segments that are short and cannot overflow, with a checkpoint after each `interval` rows.

    The caller advances the state by each one before it asks for the next.
    """
    plan = state.plan
    prompt_rows = max(_MOST_HOPS // plan.width, 1)
    done = 0
    while done < rows:
        longest = min(prompt_rows, plan.most_rows(state.latest_time()))
        to_next_checkpoint = interval - done % interval
        if longest < to_next_checkpoint:
            size = SegmentSize(longest, checkpoints=0)
        elif to_next_checkpoint < interval:
            size = SegmentSize(to_next_checkpoint, checkpoints=1)
        else:
            checkpoints = min(longest, rows - done) // interval
            size = SegmentSize(checkpoints * interval, checkpoints)
        yield size
        done += size.rows


def run_on(state: LatticeState, rows: int) -> Iterator[torch.Tensor]:
    """Advance without recording. Before each segment the clock restarts, and this yields by how much, [lattices, 1]."""
    for size in segment_sizes(state, rows, interval=rows):
        yield state.restart_clock()
        state.advance(size.rows)
