"""What the kernels of both back ends are given, and what they give back."""

from typing import Any, NamedTuple

import numpy as np
import torch

BLOCK = 32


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

    def take(self, index: np.ndarray | slice) -> "Lattices":
        return Lattices(self.numbers[index], self.sets[index])


class Outputs(NamedTuple):
    """Each particle's results, [..., lattices, particles], in the user's units."""

    times: Any  # trials, entry times and exit times
    species: Any  # int32


class RingState(NamedTuple):
    """What a ring needs to go on, beside its last row."""

    history: torch.Tensor  # [lattices, holes]: the last particle's latest times, by row modulo holes
    species: torch.Tensor  # int32, [lattices, particles]


class Segment(NamedTuple):
    """A range of rows to run from a state, and what to record on the way.

    A kernel moves `last_row` and the ring's history on in place, and fills each record that is not None. Records start
    as zeros. Times are in ticks, and all have the dtype of `last_row`.

    Attributes:
        rows: The numbers of the rows.
        last_row: [lattices, width], the latest row, from column 1 on.
        ring: None for open lattices.
        checkpoint_times: [lattices, checkpoints], the last time in the row, after each equal part of the rows.
        particle_counts: [lattices, species], the particles that passed through an open lattice.
        column_sums: [lattices, species, width + 1], the sum of those particles' times in each column. It goes with
            `particle_counts`. A sum may wrap around, but the difference of two neighbours is still right.
        stays: [lattices, species, sites], the time spent on each site of a ring with site rates.
        trials: [lattices, particles], the sum of the waits of each particle of a ring.
    """

    rows: range
    last_row: torch.Tensor
    ring: RingState | None
    checkpoint_times: torch.Tensor | None = None
    particle_counts: torch.Tensor | None = None
    column_sums: torch.Tensor | None = None
    stays: torch.Tensor | None = None
    trials: torch.Tensor | None = None
