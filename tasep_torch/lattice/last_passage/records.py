"""What the kernels of both back ends are given, and what they give back."""

from typing import Any, NamedTuple

import numpy as np
import torch

BLOCK = 32

# log2(1 + f) / f on [-1/2, 0], highest power first: a minimax fit with a relative error of 1.7e-7.
# Hardware logarithms differ between devices, and fused multiply-adds do not. In float32 it is exactly 2 at
# -1/2, so that log2(1) is 0 and no wait falls below its offset.
LOG2_SERIES = (-1.7569338, -1.6377335, -1.1824509, 0.039379396, -0.3952444, 0.4785907, -0.72140545, 1.4426948)


class Tables(NamedTuple):
    """One row for each set of parameters."""

    widths: np.ndarray  # int32: the waits in a row
    holes: np.ndarray  # int32, of a ring
    entry_scales: np.ndarray  # float32, as are all scales
    exit_scales: np.ndarray
    hop_scales: np.ndarray  # [sets, species]
    site_scales: np.ndarray  # [sets, species, sites], or with no sites
    # The lowest word // 2 of each species, padded to a power of two for a binary search: [sets, rows of the mix, ...]
    thresholds: np.ndarray  # uint32
    mix_steps: np.ndarray  # float64, in ticks
    units: np.ndarray  # float64: the time of one tick


class LaunchParameters(NamedTuple):
    """What one launch of a kernel shares."""

    tables: Tables
    seed: np.uint64
    offset: np.float32
    width: int  # the most of the lattices'
    gap: int
    site_offset: int  # how many sites behind its predecessor each particle starts
    ring_length: int  # set only for a ring with site rates
    exit_delay: int  # steps in the extra last cell
    has_entry: bool
    has_exit: bool
    ragged: bool


class Lattices(NamedTuple):
    """Each is int64, [lattices]."""

    numbers: np.ndarray  # which key their random streams
    sets: np.ndarray  # rows of the tables


class Outputs(NamedTuple):
    """Each particle's results, [..., lattices, particles], in the user's units."""

    times: Any  # trials, entry times and exit times
    species: Any  # int32


class Leg(NamedTuple):
    """Rows of a run that goes on from a state, with what the kernel records. Tensors are [lattices, ...].

    A tensor with no elements is not recorded.
    """

    first: int
    rows: int
    state: torch.Tensor  # the last row, from column 1 on
    history: torch.Tensor  # of a ring: the last particle's times, by row modulo holes
    species: torch.Tensor  # of a ring: [lattices, particles]
    marks: torch.Tensor  # the end of the row, at even intervals
    # [lattices, species, ...]. For an open lane: the particles, and each column's sum of times, which may wrap
    # around. For a ring: the time spent on each site.
    sums: torch.Tensor
    trials: torch.Tensor  # of a ring: each particle's sum of waits
