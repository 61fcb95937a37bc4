"""Read particles' trials off a space-time diagram."""

from typing import NamedTuple

import numpy as np
import torch

from ..checks import Data, as_tensor
from ..cpu.jit import kernel

_LAYOUT = "pass one row for each step and one column for each cell, with traffic moving to higher columns"


class Counted(NamedTuple):
    hops: torch.Tensor
    trials: torch.Tensor


def count_hops(diagram: Data) -> Counted:
    """Each particle's hops and trials, from the front, in any window of a lane and of time.

    Args:
        diagram: [steps, cells], 0 or False where a cell is empty. What happens in the last cell is no trial, since the
            cell ahead of it is not seen.

    Returns:
        Each [particles], on the diagram's device.
    """
    cells = as_tensor("diagram", diagram)
    if cells.ndim != 2 or cells.shape[0] < 1 or cells.shape[1] < 2:
        raise ValueError(f"diagram has shape {list(cells.shape)}; {_LAYOUT}, and at least two cells.")
    if cells.is_signed() and not cells.min() >= 0:
        raise ValueError("diagram holds NaN or a negative value; mark empty cells 0 and particles 1 or more.")
    occupied = cells.bool().cpu().contiguous().numpy()
    counts = np.zeros((2, occupied[0].sum() + (occupied[1:, 0] > occupied[:-1, 0]).sum()), np.int64)
    step, cell = _follow(occupied, counts)
    if step:
        raise ValueError(
            f"In diagram a particle {_fault(occupied[step - 1], occupied[step], cell)} between rows {step - 1} and "
            f"{step}. A particle may only stay, hop into the next cell if that was empty, or leave the last cell; "
            f"{_LAYOUT}."
        )
    return Counted(*torch.from_numpy(counts).to(cells.device))


def count_trials(diagram: Data) -> torch.Tensor:
    """Each particle's trials, [particles], in order of entry: the steps at which its next cell was empty.

    Args:
        diagram: [steps, length + 1], which shows every particle's whole way. For any other, call `count_hops`.
    """
    hops, trials = count_hops(diagram)
    if (hops != as_tensor("diagram", diagram).shape[1] - 1).any():
        raise ValueError(
            "diagram starts or ends in mid-traffic, so its particles made different numbers of hops; "
            "call count_hops, and pass both its hops and its trials to the fit."
        )
    return trials


@kernel
def _follow(occupied: np.ndarray, counts: np.ndarray) -> tuple[int, int]:
    """Add up hops and trials. Gives the step and cell of the first fault, or zeros."""
    last = occupied.shape[1] - 1
    # Nothing overtakes, so the particle in a cell is numbered by how many are past that cell.
    past = np.zeros(last + 1, np.int64)
    for cell in range(last - 1, -1, -1):
        past[cell] = past[cell + 1] + occupied[0, cell + 1]
    for step in range(1, len(occupied)):
        before, after = occupied[step - 1], occupied[step]
        for cell in range(last):
            left = before[cell] & ~after[cell]
            if left != (after[cell + 1] & ~before[cell + 1]):
                return step, cell if left else cell + 1
            if before[cell]:
                counts[0, past[cell]] += left
                counts[1, past[cell]] += not before[cell + 1]
                past[cell] += left
    return 0, 0


def _fault(before: np.ndarray, after: np.ndarray, cell: int) -> str:
    """What most simply explains a step that breaks the rules at this cell."""
    left, arrived = before & ~after, after & ~before
    lost, found = np.flatnonzero(left[:-1] & ~arrived[1:]), np.flatnonzero(arrived[1:] & ~left[:-1]) + 1
    if not before[cell]:
        return f"moves back from cell {lost[0]} to {cell}" if len(lost) else f"appears in cell {cell}"
    if len(found):
        return f"jumps from cell {cell} to {found[0]}"
    return "moves back from cell 1 to 0" if cell == 1 and arrived[0] else f"vanishes from cell {cell}"
