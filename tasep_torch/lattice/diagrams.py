"""Read particles' trials off a space-time diagram."""

import math
from typing import NamedTuple

import numpy as np
import torch

from ..core.checks import Data, as_tensor, whole_number
from ..kernels.cpu.jit import inline, kernel

_LAYOUT = "pass one row for each step and one column for each cell, with traffic moving to higher columns"
_CONTINUOUS = 'A run in continuous time has no steps to count: fit its run.trials with update="continuous".'

# A diagram is read as a ring's, or as one of long particles, where it would otherwise be less likely than this.
_BEYOND_DOUBT = 1e-4
# One that runs from empty to empty is most likely of a whole lane, and need only be likelier as that than as a window.
_LIKELIER = 0.5
_SHORTEST_JAM = 3  # particles that show the start of a ring's run


class Counted(NamedTuple):
    hops: torch.Tensor
    trials: torch.Tensor


class Diagram(NamedTuple):
    """What a diagram shows."""

    rears: np.ndarray  # [steps, cells], true at each particle's rear cell
    ring: bool
    hops: np.ndarray  # [particles], as are the trials
    trials: np.ndarray
    numbers: np.ndarray  # each particle's place in those, from the one in the highest cell back


class _Fault(NamedTuple):
    """The first step that breaks the rules."""

    step: int
    cell: int


def count_hops(diagram: Data, *, particle_size: int | None = None, ring: bool | None = None) -> Counted:
    """Each particle's hops and trials, in any window of a lane and of time, or on a ring.

    Args:
        diagram: [steps, cells], 0 or False where a cell is empty. It may mark each particle's rear cell, or all its
            cells. Where the way ahead runs out of the window, a step is no trial and its hop is not counted. So the
            last cells of long particles count only if the diagram shows that it ends at the lane's exit.
        particle_size: The cells that a particle covers. If left out, 1 unless the diagram shows more beyond doubt.
        ring: Whether the last cell leads to the first. If left out, only where the diagram shows it beyond doubt.

    Returns:
        Each [particles], on the diagram's device, from the front. On a ring they run backwards from cell 0 of the first
        row, as in a `Run`.
    """
    cells = as_tensor("diagram", diagram)
    read = read_diagram(cells, particle_size, ring)
    return Counted(*(torch.from_numpy(counts).to(cells.device) for counts in (read.hops, read.trials)))


def count_trials(diagram: Data, *, particle_size: int | None = None, ring: bool | None = None) -> torch.Tensor:
    """Each particle's trials, [particles], in order of entry: the steps at which the way ahead of it was free.

    Args:
        diagram: [steps, length + 1], which shows every particle's whole way. For any other, call `count_hops`.
        particle_size: As for `count_hops`.
        ring: As for `count_hops`. Every particle must have made as many hops.
    """
    cells = as_tensor("diagram", diagram)
    read = read_diagram(cells, particle_size, ring, whole_lane=True)
    remedy = "call count_hops, and pass both its hops and its trials to the fit."
    if read.ring:
        if len(np.unique(read.hops)) > 1:
            raise ValueError(f"diagram is of a ring, whose particles made different numbers of hops; {remedy}")
    elif not _ends_at_the_exit(read.rears):
        raise ValueError(
            "diagram has a particle that waits in the last cell, which a whole lane's particles leave at once. "
            f"If it is a window that ends in mid-traffic, {remedy} {_CONTINUOUS}"
        )
    elif (read.hops != cells.shape[1] - 1).any():
        raise ValueError(
            f"diagram starts or ends in mid-traffic, so its particles made different numbers of hops; {remedy}"
        )
    return torch.from_numpy(read.trials).to(cells.device)


def read_diagram(
    diagram: Data, particle_size: int | None = None, ring: bool | None = None, whole_lane: bool = False
) -> Diagram:
    """As `count_hops`, with what it found the diagram to be. `whole_lane` takes its last cell for the exit."""
    occupied = _occupied(diagram)
    size = None if particle_size is None else whole_number("particle_size", particle_size)
    if ring not in (None, True, False):
        raise TypeError(f"ring is {ring!r}; pass True or False.")
    read = _read_rears(occupied, size, ring, whole_lane)
    if isinstance(read, Diagram):
        return read

    # Perhaps every cell of a long particle is marked.
    width = size or _common_width(occupied)
    for closed in (False, True) if ring is None else (ring,):
        if width > 1 and (rears := _rears_of(occupied, width, closed)) is not None:
            whole = _read_rears(rears, width, ring, whole_lane)
            if isinstance(whole, Diagram):
                return whole
    if width > 1 and occupied[0].all():
        raise ValueError("diagram starts with a full row, which does not show where each particle begins; start later.")
    raise ValueError(read)


def _occupied(diagram: Data) -> np.ndarray:
    cells = as_tensor("diagram", diagram)
    if cells.ndim != 2 or cells.shape[0] < 1 or cells.shape[1] < 2:
        raise ValueError(f"diagram has shape {list(cells.shape)}; {_LAYOUT}, and at least two cells.")
    if cells.is_signed() and not cells.min() >= 0:
        raise ValueError("diagram holds NaN or a negative value; mark empty cells 0 and particles 1 or more.")
    return cells.bool().cpu().contiguous().numpy()


def _read_rears(rears: np.ndarray, size: int | None, ring: bool | None, whole_lane: bool = False) -> Diagram | str:
    """A diagram that marks one cell of each particle, or what is wrong with it."""
    if ring and (step := _first_open_step(rears)):
        return (
            f"In diagram the last cell does not lead to the first between rows {step - 1} and {step}; "
            f"pass ring=True only for all the cells of a ring. {_CONTINUOUS}"
        )
    if ring is None and _shows_a_ring(rears):
        closed = _read_rears(rears, size, ring=True)
        # Traffic that never fails can keep in step with itself along an open lane.
        if isinstance(closed, Diagram) and (_starts_as_a_jam(rears[0]) or (closed.trials > closed.hops).any()):
            return closed
    ring = bool(ring)
    closest = _closest(rears, ring)
    if size is None:
        size = closest if 1 < closest < rears.shape[1] and _shows_size(rears, closest, ring) else 1
    elif closest < min(size, rears.shape[1]):
        return (
            f"diagram has particles {closest} cells apart, which is less than particle_size={size}; "
            "pass their true size, and mark either each one's rear cell or all its cells."
        )
    seen = rears.shape[1] if ring else rears.shape[1] - 1
    # At a window's end the long particle that blocks may be out of sight.
    if not (ring or size == 1 or whole_lane or _shows_the_exit(rears, size)):
        seen = rears.shape[1] - size
    counts = _count(rears, size, ring, seen)
    if isinstance(counts, _Fault):
        return (
            f"In diagram a particle {_describe(rears, counts, size, ring)} between rows {counts.step - 1} and "
            f"{counts.step}. A particle may only stay, hop into the next cell if its way was free, or leave the last "
            f"cell; {_LAYOUT}. {_CONTINUOUS}"
        )
    numbers = np.arange(counts.shape[1])
    if ring and rears[0, 0]:
        numbers = np.roll(numbers, -1)
        counts = np.roll(counts, 1, axis=1)
    return Diagram(rears, ring, counts[0], counts[1], numbers)


def _ends_at_the_exit(rears: np.ndarray) -> bool:
    return not (rears[1:, -1] & rears[:-1, -1]).any()


def _shows_the_exit(rears: np.ndarray, size: int) -> bool:
    """Whether the last cells can be counted too: nothing out of sight blocks them, or nothing waits in them at all."""
    if not _ends_at_the_exit(rears):
        return False
    last_cells = rears[:, -size:]
    if not (last_cells[1:] & last_cells[:-1]).any():
        return True
    counts = _count(rears, size, False, rears.shape[1] - size)
    if isinstance(counts, _Fault):
        return False
    # The chance that every particle left a window's last cell at its first trial, under a uniform prior on its hop.
    hops, trials = counts[:, : _exits(rears).sum()]
    log_chance = np.log((hops + 1) / (trials + 2)).sum()
    return bool(log_chance < math.log(_BEYOND_DOUBT if rears[[0, -1]].any() else _LIKELIER))


def _exits(rears: np.ndarray) -> np.ndarray:
    return rears[:-1, -1] & ~rears[1:, -1]


def _entries(rears: np.ndarray) -> np.ndarray:
    return rears[1:, 0] & ~rears[:-1, 0]


def _first_open_step(rears: np.ndarray) -> int:
    """The first at which a particle leaves or enters without the other, or 0."""
    (steps,) = np.nonzero(_exits(rears) != _entries(rears))
    return int(steps[0]) + 1 if len(steps) else 0


def _shows_a_ring(rears: np.ndarray) -> bool:
    """Whether every exit coincides with an entry, and not by chance. A ring read as a lane is still counted rightly,
    but each lap is then a new particle.
    """
    if _first_open_step(rears):
        return False
    crossings = int(_exits(rears).sum())
    # The ways to place that many entries, no two in successive steps.
    free_steps = len(rears) - crossings
    log_ways = math.lgamma(free_steps + 1) - math.lgamma(crossings + 1) - math.lgamma(free_steps - crossings + 1)
    return log_ways > -math.log(_BEYOND_DOUBT) or _starts_as_a_jam(rears[0])


def _starts_as_a_jam(row: np.ndarray) -> bool:
    """As a ring's run does: one particle in cell 0, the others close behind it in the last cells, and room ahead."""
    (cells,) = np.nonzero(row)
    if len(cells) < _SHORTEST_JAM or cells[0] != 0:
        return False
    gaps = np.diff(cells, append=len(row))
    return bool((gaps[1:] == gaps[1]).all() and gaps[0] > gaps[1])


def _shows_size(rears: np.ndarray, closest: int, ring: bool) -> bool:
    """Whether particles that never came closer than this were blocked there, and did not just fail to hop."""
    seen = rears.shape[1] if ring else rears.shape[1] - 1
    as_long = _count(rears, closest, ring, seen)
    as_short = _count(rears, 1, ring, seen)
    if isinstance(as_long, _Fault) or isinstance(as_short, _Fault):
        return False
    hops, trials = torch.from_numpy(as_long).double()
    failures = trials - hops
    waits = torch.from_numpy(as_short[1] - as_long[1])
    # The chance that each particle fails so many more times, given its other trials and a uniform prior on its hop.
    log_chance = (failures + 1 + waits).lgamma() - (failures + 1).lgamma()
    log_chance -= (trials + 2 + waits).lgamma() - (trials + 2).lgamma()
    return float(log_chance.sum()) < math.log(_BEYOND_DOUBT)


def _common_width(occupied: np.ndarray) -> int:
    """The greatest common divisor of the lengths of the blocks of marked cells that touch neither end."""
    rows, cells = np.nonzero(occupied[:, 1:] != occupied[:, :-1])
    is_block = (rows[1:] == rows[:-1]) & occupied[rows[1:], cells[1:]]
    return int(np.gcd.reduce(np.diff(cells)[is_block]))


def _rears_of(covered: np.ndarray, size: int, ring: bool) -> np.ndarray | None:
    """The rear cells, or None unless the marked cells are those of whole particles."""
    rears = np.zeros_like(covered)
    return rears if _mark_rears(covered, size, ring, rears) else None


def _count(rears: np.ndarray, size: int, ring: bool, seen: int) -> np.ndarray | _Fault:
    """[(hops, trials), particles], over the first `seen` cells, from the particle in the highest cell back."""
    particles = rears[0].sum() if ring else rears[0].sum() + _entries(rears).sum()
    counts = np.zeros((2, particles), np.int64)
    fault = _Fault(*_follow(rears, size, ring, seen, counts))
    return fault if fault.step else counts


def _describe(rears: np.ndarray, fault: _Fault, size: int, ring: bool) -> str:
    """What most simply explains a step that breaks the rules."""
    before = rears[fault.step - 1]
    after = rears[fault.step]
    cell = fault.cell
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
def _follow(rears: np.ndarray, size: int, ring: bool, seen: int, counts: np.ndarray) -> tuple[int, int]:
    """Add up hops and trials. Gives the step and cell of the first fault, or zeros."""
    cells = rears.shape[1]
    particles = counts.shape[1]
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
            if cell < seen:
                counts[0, number] += hopped
                counts[1, number] += free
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


@kernel
def _closest(rears: np.ndarray, ring: bool) -> int:
    """The least distance between two particles, or the number of cells if no row has two."""
    cells = rears.shape[1]
    closest = cells
    for row in rears:
        first = last = -1
        for cell in range(cells):
            if not row[cell]:
                continue
            if last < 0:
                first = cell
            else:
                closest = min(closest, cell - last)
            last = cell
        if ring and last >= 0:
            closest = min(closest, first + cells - last)
        if closest == 1:
            break
    return closest


@kernel
def _mark_rears(covered: np.ndarray, size: int, ring: bool, rears: np.ndarray) -> bool:
    """Cut each block of covered cells into particles. Gives whether that was possible."""
    cells = covered.shape[1]
    for step in range(len(covered)):
        row = covered[step]
        gap = row.argmin()
        if row[gap]:
            # A full row shows no joints. Its leading particle cannot have stayed if the cell ahead of it has filled.
            phase = 0
            if step and rears[step - 1].any():
                leader = cells - 1 - rears[step - 1, ::-1].argmax()
                phase = leader if covered[step - 1, -1] else leader + 1
            rears[step, phase % size :: size] = True
            continue
        if not ring:
            # The first block may have its rear outside the window, so it is cut from its front.
            for cell in range(gap - size, -1, -size):
                rears[step, cell] = True
        length = 0
        for place in range(gap, gap + cells + 1 if ring else cells):
            if row[place % cells]:
                rears[step, place % cells] = length % size == 0
                length += 1
            elif length % size:
                return False
            else:
                length = 0
    return True
