"""What the kernels of both back ends are given, and what they give back.

Kernels count time in whole *ticks*. A *set* is one set of a model's parameters, which many lattices may share. A
*scale* stands for a rate or a probability: it is the factor of log2(u) in `waits.to_wait`.
"""

from typing import Any, NamedTuple

import numpy as np
import torch

BLOCK = 32  # the hops of a row that share one random stream. Stored runs replay with it.

# The places in the first dimension of `Outputs.times`.
TRIALS = 0
ENTRY_TIME = 1
EXIT_TIME = 2
TIME_FIELDS = 3


class Tables(NamedTuple):
    """A model's parameters, as arrays whose first dimension is the set.

    Attributes:
        widths: int32, the hops in a row: the sites of an open lattice, or the particles of a ring.
        holes: int32, the empty sites of a ring.
        entry_scales: float32, as all scales are.
        exit_scales: [sets, species], or [sets, 1] where the species share one. Read only if the launch `has_exit`.
        hop_scales: [sets, species].
        site_scales: [sets, species, sites], in place of `hop_scales`. It has no sites if the model has no site rates.
        thresholds: uint32, [sets, mixes, species], the lowest word // 2 that draws each species. The species are padded
            to a power of two, for a binary search.
        mix_steps: float64, the ticks for which each mix lasts.
        units: float64, the time of one tick.
    """

    widths: np.ndarray
    holes: np.ndarray
    entry_scales: np.ndarray
    exit_scales: np.ndarray
    hop_scales: np.ndarray
    site_scales: np.ndarray
    thresholds: np.ndarray
    mix_steps: np.ndarray
    units: np.ndarray


class LaunchParameters(NamedTuple):
    """What all the lattices in one launch of a kernel share.

    Attributes:
        offset: Added to each wait before it is rounded down: 1 in parallel time, and 1/2 in continuous time.
        width: The greatest of the lattices' widths.
        gap: How many hops ahead of a particle its predecessor must be.
        site_offset: How many sites behind its predecessor each particle starts.
        ring_length: The sites of a ring with site rates, and else 0.
        exit_delay: The ticks that a particle spends in the extra last cell, after its last hop.
        has_entry: Whether particles wait to enter. Those of a step are all there at time 0.
        has_exit: Whether the last hop has a rate of its own.
        ragged: Whether some lattices are narrower than `width`.
    """

    tables: Tables
    seed: np.uint64
    offset: np.float32
    width: int
    gap: int
    site_offset: int
    ring_length: int
    exit_delay: int
    has_entry: bool
    has_exit: bool
    ragged: bool


class Lattices(NamedTuple):
    """Which lattices to run. Both are int64, [lattices]: tensors on their device, or a kernel's own kind of array."""

    numbers: Any  # these key their random streams
    sets: Any  # their rows in the tables

    def take(self, index: torch.Tensor | slice) -> "Lattices":
        return Lattices(self.numbers[index], self.sets[index])

    def for_numba(self) -> "Lattices":
        return Lattices(self.numbers.cpu().numpy(), self.sets.cpu().numpy())


class Outputs(NamedTuple):
    """Each particle's results, in the user's units of time: tensors, or inside a kernel its own kind of array."""

    times: Any  # [TIME_FIELDS, lattices, particles]
    species: Any  # int32, [lattices, particles]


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
        stays: [lattices, species, sites], the time spent on each site of an open lattice, or of a ring with site rates.
        blocked: [lattices, sites], the part of that time in which the way ahead was not free. It goes with `stays`.
        trials: [lattices, particles], the sum of the waits of each particle of a ring.
        total_trials: [lattices, 1], the same for all its particles together, and so always in int64.
        tape: int32, [lattices, rows, blocks], with a bit for each hop, from the lowest. It is set where the particle
            was blocked: in a lane if room came after its arrival, and on a ring if room came no sooner.
    """

    rows: range
    last_row: torch.Tensor
    ring: RingState | None
    checkpoint_times: torch.Tensor | None = None
    particle_counts: torch.Tensor | None = None
    stays: torch.Tensor | None = None
    blocked: torch.Tensor | None = None
    trials: torch.Tensor | None = None
    total_trials: torch.Tensor | None = None
    tape: torch.Tensor | None = None


class Walk(NamedTuple):
    """The rows of a segment to walk back through: tensors, or inside a kernel its own kind of array.

    A kernel moves the adjoints back in place, and adds to the sums. All but the tape and the species are float64. Each
    set's lattices follow one another, and their number is a multiple of 32. Rings have site rates.

    Attributes:
        tape: That of these rows.
        species: As in `RingState`. It has no columns for open lattices.
        waiting_weights: [sets, species, sites], the loss's weight on the time for which a particle waits to hop.
        blocked_weights: The same, on the time for which it is blocked.
        row_adjoints: [lattices, width], of the last row.
        history_adjoints: [lattices, holes]
        entry_sums: [lattices], of each entry's log2(u), times the derivative of the loss with respect to its wait.
        hop_sums: [lattices, species, sites], the same for the hops.
    """

    first_row: int
    end_row: int
    tape: Any
    species: Any
    waiting_weights: Any
    blocked_weights: Any
    row_adjoints: Any
    history_adjoints: Any
    entry_sums: Any
    hop_sums: Any
