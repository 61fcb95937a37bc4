"""Work out what a diagram shows: which cells mark a particle, how long particles are, and whether it is a ring."""

from typing import NamedTuple

import numpy as np

from ...core.checks import Data, as_tensor, whole_number
from .evidence import first_open_step, shows_a_ring, shows_size, shows_the_exit, starts_as_a_jam
from .following import Violation, describe_violation, follow_particles
from .rear_cells import common_width, least_distance, rears_of

LAYOUT = "pass one row for each step and one column for each cell, with traffic moving to higher columns"
CONTINUOUS_HINT = 'For a diagram in continuous time, pass update="continuous" and its interval.'


class Diagram(NamedTuple):
    """What a diagram shows."""

    rears: np.ndarray  # [steps, cells], true at each particle's rear cell
    ring: bool
    hops: np.ndarray  # [particles], as are the trials
    trials: np.ndarray
    numbers: np.ndarray  # each particle's place in those, from the one in the highest cell back


class _Refusal(NamedTuple):
    """Why one way of reading a diagram fails. Another way may still succeed."""

    message: str


def read_diagram(
    diagram: Data, particle_size: int | None = None, ring: bool | None = None, ends_at_exit: bool = False
) -> Diagram:
    """As `count_hops`, with what it found the diagram to be. `ends_at_exit` takes its last cell for the exit."""
    occupied = occupied_cells(diagram)
    size = None if particle_size is None else whole_number("particle_size", particle_size)
    if ring not in (None, True, False):
        raise TypeError(f"ring is {ring!r}; pass True or False.")

    as_rear_cells = _read_rears(occupied, size, ring, ends_at_exit)
    if isinstance(as_rear_cells, Diagram):
        return as_rear_cells

    width = size or common_width(occupied)
    if width > 1:
        as_covered_cells = _read_covered(occupied, width, ring, ends_at_exit)
        if as_covered_cells is not None:
            return as_covered_cells
        if occupied[0].all():
            raise ValueError(
                "diagram starts with a full row, which does not show where each particle begins; start later."
            )
    raise ValueError(as_rear_cells.message)


def occupied_cells(diagram: Data) -> np.ndarray:
    """The diagram, checked, as booleans on the host."""
    cells = as_tensor("diagram", diagram)
    if cells.ndim != 2 or cells.shape[0] < 1 or cells.shape[1] < 2:
        raise ValueError(f"diagram has shape {list(cells.shape)}; {LAYOUT}, and at least two cells.")
    if cells.is_signed() and not cells.min() >= 0:
        raise ValueError("diagram holds NaN or a negative value; mark empty cells 0 and particles 1 or more.")
    return cells.bool().cpu().contiguous().numpy()


def _read_covered(covered: np.ndarray, size: int, ring: bool | None, ends_at_exit: bool) -> Diagram | None:
    """Read a diagram that marks every cell of each long particle, if it can be one."""
    possibly_ring = (False, True) if ring is None else (ring,)
    for is_ring in possibly_ring:
        rears = rears_of(covered, size, is_ring)
        if rears is None:
            continue
        read = _read_rears(rears, size, ring, ends_at_exit)
        if isinstance(read, Diagram):
            return read
    return None


def _read_rears(rears: np.ndarray, size: int | None, ring: bool | None, ends_at_exit: bool) -> Diagram | _Refusal:
    """Read a diagram that marks one cell of each particle."""
    if ring and (step := first_open_step(rears)):
        return _Refusal(
            f"In diagram the last cell does not lead to the first between rows {step - 1} and {step}; "
            f"pass ring=True only for all the cells of a ring. {CONTINUOUS_HINT}"
        )
    if ring is None and shows_a_ring(rears):
        as_ring = _read_as(rears, size, ring=True, ends_at_exit=False)
        if isinstance(as_ring, Diagram):
            # Traffic that never fails can keep in step with itself along an open lattice.
            has_failures = (as_ring.trials > as_ring.hops).any()
            if has_failures or starts_as_a_jam(rears[0]):
                return as_ring
    return _read_as(rears, size, bool(ring), ends_at_exit)


def _read_as(rears: np.ndarray, size: int | None, ring: bool, ends_at_exit: bool) -> Diagram | _Refusal:
    """Read a diagram of rear cells as a ring's, or as an open lattice's."""
    cells = rears.shape[1]
    closest = least_distance(rears, ring)
    if size is None:
        is_long = 1 < closest < cells and shows_size(rears, closest, ring)
        size = closest if is_long else 1
    elif closest < min(size, cells):
        return _Refusal(
            f"diagram has particles {closest} cells apart, which is less than particle_size={size}; "
            "pass their true size, and mark either each one's rear cell or all its cells."
        )

    counts = follow_particles(rears, size, ring, _counted_cells(rears, size, ring, ends_at_exit))
    if isinstance(counts, Violation):
        return _Refusal(
            f"In diagram a particle {describe_violation(rears, counts, size, ring)} between rows {counts.step - 1} and "
            f"{counts.step}. A particle may only stay, hop into the next cell if its way was free, or leave the last "
            f"cell; {LAYOUT}. {CONTINUOUS_HINT}"
        )

    numbers = np.arange(len(counts.hops))
    if ring and rears[0, 0]:
        # As in a `Run`, the particle in cell 0 comes first.
        return Diagram(rears, ring, np.roll(counts.hops, 1), np.roll(counts.trials, 1), np.roll(numbers, -1))
    return Diagram(rears, ring, counts.hops, counts.trials, numbers)


def _counted_cells(rears: np.ndarray, size: int, ring: bool, ends_at_exit: bool) -> int:
    """How many cells, from the first, show whether the way ahead of a particle in them is free."""
    cells = rears.shape[1]
    if ring:
        return cells
    if size == 1 or ends_at_exit or shows_the_exit(rears, size):
        return cells - 1
    # At a window's end the long particle that blocks may be out of sight.
    return cells - size
