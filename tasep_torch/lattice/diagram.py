"""Read particles' trials off a space-time diagram."""

import numpy as np
import torch

from ..checks import Data, as_tensor
from ..cpu.jit import kernel

_LAYOUT = "pass one row for each step and one column for each cell, with traffic moving to higher columns"


def count_trials(diagram: Data) -> torch.Tensor:
    """Each particle's trials, in order of entry: the steps at which its next cell was empty.

    Args:
        diagram: [steps, length + 1], 0 or False where a cell is empty. It must show every particle's whole
            way from the first cell to the last.

    Returns:
        [particles], on the diagram's device.
    """
    cells = as_tensor("diagram", diagram)
    if cells.ndim != 2 or cells.shape[0] < 1 or cells.shape[1] < 2:
        raise ValueError(f"diagram has shape {list(cells.shape)}; {_LAYOUT}, and at least two cells.")
    if cells.is_signed() and not cells.min() >= 0:
        raise ValueError("diagram holds NaN or a negative value; mark empty cells 0 and particles 1 or more.")
    occupied = cells.bool().cpu().contiguous().numpy()
    if occupied[0, 1:].any():
        raise ValueError(
            f"diagram has a particle past the first cell in row 0; start with an empty lane, and {_LAYOUT}."
        )
    trials = np.zeros(np.count_nonzero(occupied[:, 0]), np.int64)
    particles, step, cell = _follow(occupied, trials)
    if step:
        raise ValueError(
            f"In diagram a particle {_fault(occupied[step - 1], occupied[step], cell)} between rows {step - 1} and "
            f"{step}. A particle may only stay, hop into the next cell if that was empty, or leave the last "
            f"cell, which it must do at once; {_LAYOUT}."
        )
    if occupied[-1, :-1].any():
        raise ValueError("diagram ends before its particles do; pass the rows up to the last particle's exit.")
    return torch.from_numpy(trials[:particles].copy()).to(cells.device)


@kernel
def _follow(occupied: np.ndarray, trials: np.ndarray) -> tuple[int, int, int]:
    """Add up `trials`. Gives the number of particles, or else the step and cell of the first fault."""
    last = occupied.shape[1] - 1
    # Nothing overtakes, so the particle in a cell is numbered by how many have left that cell.
    departed = np.zeros(last, np.int64)
    for step in range(1, len(occupied)):
        before, after = occupied[step - 1], occupied[step]
        for cell in range(last):
            left = before[cell] & ~after[cell]
            if left != (after[cell + 1] & ~before[cell + 1]):
                return 0, step, cell if left else cell + 1
            if before[cell]:
                trials[departed[cell]] += not before[cell + 1]
                departed[cell] += left
        if before[last] and after[last]:
            return 0, step, last
    return departed[0], 0, 0


def _fault(before: np.ndarray, after: np.ndarray, cell: int) -> str:
    """What most simply explains a step that breaks the rules at this cell."""
    left, arrived = before & ~after, after & ~before
    lost, found = np.flatnonzero(left[:-1] & ~arrived[1:]), np.flatnonzero(arrived[1:] & ~left[:-1]) + 1
    if before[cell] and after[cell]:
        return "stays in the last cell"
    if not before[cell]:
        return f"moves back from cell {lost[0]} to {cell}" if len(lost) else f"appears in cell {cell}"
    if len(found):
        return f"jumps from cell {cell} to {found[0]}"
    return "moves back from cell 1 to 0" if cell == 1 and arrived[0] else f"vanishes from cell {cell}"
