"""Follow each particle through a diagram of rear cells, and check every step against the rules."""

from typing import NamedTuple

import numpy as np

from ...kernels.cpu.jit import inline, kernel


class Counts(NamedTuple):
    """Each is [particles], from the particle in the highest cell back."""

    hops: np.ndarray
    trials: np.ndarray


class Violation(NamedTuple):
    """The first step that breaks the rules."""

    step: int
    cell: int


def exits(rears: np.ndarray) -> np.ndarray:
    """Whether a particle leaves the last cell, at each step."""
    return rears[:-1, -1] & ~rears[1:, -1]


def entries(rears: np.ndarray) -> np.ndarray:
    """Whether a particle appears in the first cell, at each step."""
    return rears[1:, 0] & ~rears[:-1, 0]


def follow_particles(rears: np.ndarray, size: int, ring: bool, counted_cells: int) -> Counts | Violation:
    """The hops and trials that each particle makes from the first `counted_cells` cells."""
    particles = rears[0].sum()
    if not ring:
        particles += entries(rears).sum()
    counts = Counts(hops=np.zeros(particles, np.int64), trials=np.zeros(particles, np.int64))
    step, cell = _follow(rears, size, ring, counted_cells, counts)
    return Violation(step, cell) if step else counts


def describe_violation(rears: np.ndarray, violation: Violation, size: int, ring: bool) -> str:
    """What most simply explains a step that breaks the rules."""
    before = rears[violation.step - 1]
    after = rears[violation.step]
    cell = violation.cell
    left = before & ~after
    arrived = after & ~before
    lost = np.flatnonzero(left[:-1] & ~arrived[1:])
    found = np.flatnonzero(arrived[1:] & ~left[:-1]) + 1
    if not before[cell]:
        return f"moves back from cell {lost[0]} to {cell}" if len(lost) else f"appears in cell {cell}"
    if arrived[(cell + 1) % len(arrived)] and (ring or cell + 1 < len(arrived)):
        return f"hops from cell {cell}, though with particle_size={size} its way is blocked,"
    if len(found):
        return f"jumps from cell {cell} to {found[0]}"
    return "moves back from cell 1 to 0" if cell == 1 and arrived[0] else f"vanishes from cell {cell}"


@kernel
def _follow(rears: np.ndarray, size: int, ring: bool, counted_cells: int, counts: Counts) -> tuple[int, int]:
    """Add up hops and trials. Gives the step and cell of the first violation, or zeros."""
    cells = rears.shape[1]
    particles = len(counts.hops)
    places = np.empty(cells, np.int64)
    front = 0  # the number of the particle in the highest cell; nothing overtakes, so the others follow from it
    for step in range(1, len(rears)):
        before = rears[step - 1]
        after = rears[step]
        bond = _first_broken_bond(before, after)
        if bond >= 0:
            return step, bond if before[bond] and not after[bond] else bond + 1

        # A branch on each cell would be mispredicted half the time, so list the particles first.
        present = 0
        for cell in range(cells):
            places[present] = cell
            present += before[cell]
        ahead = cells + (places[0] if ring else size)  # the cell of the next particle
        number = front
        for index in range(present - 1, -1, -1):
            cell = places[index]
            hopped = not after[cell]
            free = ahead - cell > size
            if hopped & (not free):
                return step, cell
            if cell < counted_cells:
                counts.hops[number] += hopped
                counts.trials[number] += free
            ahead = cell
            number = number + 1 if number + 1 < particles else 0
        if before[-1] and not after[-1]:
            front = front + 1 if front + 1 < particles else 0
    return 0, 0


@inline
def _first_broken_bond(before: np.ndarray, after: np.ndarray) -> int:
    """The first cell that is left without the next being reached, or the other way about. −1 if there is none."""
    next_before = before[1:]
    next_after = after[1:]
    first = len(before)
    for cell in range(len(next_before)):  # with no early exit, it is vectorised
        left = before[cell] & ~after[cell]
        arrived = next_after[cell] & ~next_before[cell]
        first = min(first, cell if left != arrived else len(before))
    return first if first < len(before) else -1
