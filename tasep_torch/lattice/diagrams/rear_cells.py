"""Long particles: how far apart they keep, and their rear cells in a diagram that marks every cell they cover."""

import numpy as np

from ...kernels.cpu.jit import kernel


def common_width(occupied: np.ndarray) -> int:
    """The greatest common divisor of the lengths of the blocks of marked cells that touch neither end."""
    rows, cells = np.nonzero(occupied[:, 1:] != occupied[:, :-1])
    is_block = (rows[1:] == rows[:-1]) & occupied[rows[1:], cells[1:]]
    return int(np.gcd.reduce(np.diff(cells)[is_block]))


def rears_of(covered: np.ndarray, size: int, ring: bool) -> np.ndarray | None:
    """The rear cells, or None unless the marked cells are those of whole particles."""
    rears = np.zeros_like(covered)
    return rears if _mark_rears(covered, size, ring, rears) else None


@kernel
def least_distance(rears: np.ndarray, ring: bool) -> int:
    """The least distance between two particles, or the number of cells if no row has two."""
    cells = rears.shape[1]
    closest = cells
    for row in rears:
        first = -1
        last = -1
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
