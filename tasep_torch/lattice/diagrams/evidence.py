"""Tests of what a diagram of rear cells shows beyond doubt: a ring, long particles, or a lattice's exit."""

import math

import numpy as np
import torch

from .following import Violation, entries, exits, follow_particles

# A diagram is read as a ring's, or as one of long particles, where it would otherwise be less likely than this.
BEYOND_DOUBT = 1e-4
# One that runs from empty to empty is most likely of a whole lattice, and need only be likelier so than as a window.
_LIKELIER = 0.5
_SHORTEST_JAM = 3  # particles that show the start of a ring's run


def last_cell_is_left_at_once(rears: np.ndarray) -> bool:
    return not (rears[1:, -1] & rears[:-1, -1]).any()


def shows_the_exit(rears: np.ndarray, size: int) -> bool:
    """Whether the last cells can be counted too: nothing out of sight blocks them, or nothing waits in them at all."""
    if not last_cell_is_left_at_once(rears):
        return False
    last_cells = rears[:, -size:]
    if not (last_cells[1:] & last_cells[:-1]).any():
        return True
    counts = follow_particles(rears, size, False, rears.shape[1] - size)
    if isinstance(counts, Violation):
        return False
    # The chance that every particle left a window's last cell at its first trial, under a uniform prior on its hop.
    exited = exits(rears).sum()
    hops = counts.hops[:exited]
    trials = counts.trials[:exited]
    log_chance = np.log((hops + 1) / (trials + 2)).sum()
    is_cut_in_time = rears[0].any() or rears[-1].any()
    threshold = BEYOND_DOUBT if is_cut_in_time else _LIKELIER
    return bool(log_chance < math.log(threshold))


def first_open_step(rears: np.ndarray) -> int:
    """The first step at which a particle leaves or enters without the other, or 0."""
    (steps,) = np.nonzero(exits(rears) != entries(rears))
    return int(steps[0]) + 1 if len(steps) else 0


def shows_a_ring(rears: np.ndarray) -> bool:
    """Whether every exit coincides with an entry, and not by chance.

    A ring that is read as an open lattice is still counted rightly, but each lap is then a new particle.
    """
    if first_open_step(rears):
        return False
    crossings = int(exits(rears).sum())
    # The ways to place that many entries, no two in successive steps.
    free_steps = len(rears) - crossings
    log_ways = math.lgamma(free_steps + 1) - math.lgamma(crossings + 1) - math.lgamma(free_steps - crossings + 1)
    return log_ways > -math.log(BEYOND_DOUBT) or starts_as_a_jam(rears[0])


def starts_as_a_jam(row: np.ndarray) -> bool:
    """As a ring's run does: one particle in cell 0, the others close behind it in the last cells, and room ahead."""
    (cells,) = np.nonzero(row)
    if len(cells) < _SHORTEST_JAM or cells[0] != 0:
        return False
    gaps = np.diff(cells, append=len(row))
    return bool((gaps[1:] == gaps[1]).all() and gaps[0] > gaps[1])


def shows_size(rears: np.ndarray, closest: int, ring: bool) -> bool:
    """Whether particles that never came closer than this were blocked there, and did not just fail to hop."""
    counted_cells = rears.shape[1] if ring else rears.shape[1] - 1
    as_long = follow_particles(rears, closest, ring, counted_cells)
    as_short = follow_particles(rears, 1, ring, counted_cells)
    if isinstance(as_long, Violation) or isinstance(as_short, Violation):
        return False
    trials = torch.from_numpy(as_long.trials).double()
    failures = trials - torch.from_numpy(as_long.hops)
    waits = torch.from_numpy(as_short.trials - as_long.trials)
    # The chance that each particle fails so many more times, given its other trials and a uniform prior on its hop.
    log_chance = (failures + 1 + waits).lgamma() - (failures + 1).lgamma()
    log_chance -= (trials + 2 + waits).lgamma() - (trials + 2).lgamma()
    return float(log_chance.sum()) < math.log(BEYOND_DOUBT)
