"""`count_hops` and `count_trials`: read each particle's record off a space-time diagram."""

from typing import NamedTuple

import numpy as np
import torch

from ...core.checks import Data, as_tensor
from .evidence import last_cell_is_left_at_once
from .reading import CONTINUOUS_HINT, read_diagram


class Counted(NamedTuple):
    """What `count_hops` gives. Each is [particles]."""

    hops: torch.Tensor
    trials: torch.Tensor


def count_hops(diagram: Data, *, particle_size: int | None = None, ring: bool | None = None) -> Counted:
    """Count each particle's hops and trials, in any window of a lane and of time, or on a ring.

    A trial is a step at which the way ahead of a particle was free, whether or not it then hopped.

    Args:
        diagram: [steps, cells], 0 or False where a cell is empty. It may mark each particle's rear cell, or all its
            cells. Where the way ahead runs out of the window, a step is no trial and its hop is not counted. So the
            last cells of long particles count only if the diagram shows that it ends at the lane's exit.
        particle_size: The cells that a particle covers. If left out, 1 unless the diagram shows more beyond doubt.
        ring: Whether the last cell leads to the first. If left out, only where the diagram shows it beyond doubt.

    Returns:
        The pair `(hops, trials)`. Each is [particles], on the diagram's device, from the front. On a ring they run
        backwards from cell 0 of the first row, as in a `Run`.

    Raises:
        ValueError: If a step of the diagram breaks the rules of the TASEP. The message names the step and the cell.

    Example:
        >>> counted = tt.count_hops([[1, 0, 0], [1, 0, 0], [0, 1, 0]])
        >>> counted.hops.tolist(), counted.trials.tolist()
        ([1], [2])
    """
    cells = as_tensor("diagram", diagram)
    read = read_diagram(cells, particle_size, ring)
    hops = torch.from_numpy(read.hops).to(cells.device)
    trials = torch.from_numpy(read.trials).to(cells.device)
    return Counted(hops, trials)


def count_trials(diagram: Data, *, particle_size: int | None = None, ring: bool | None = None) -> torch.Tensor:
    """Count each particle's trials: the steps at which the way ahead of it was free, whether or not it then hopped.

    Args:
        diagram: [steps, length + 1], which shows every particle's whole way. For any other, call `count_hops`.
        particle_size: As for `count_hops`.
        ring: As for `count_hops`. Every particle must have made as many hops.

    Returns:
        [particles], in order of entry, on the diagram's device.

    Raises:
        ValueError: If a step breaks the rules of the TASEP, or the particles made different numbers of hops.

    Example:
        >>> tt.count_trials([[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]).tolist()
        [3]
    """
    cells = as_tensor("diagram", diagram)
    read = read_diagram(cells, particle_size, ring, ends_at_exit=True)
    remedy = "call count_hops, and pass both its hops and its trials to the fit."
    if read.ring:
        if len(np.unique(read.hops)) > 1:
            raise ValueError(f"diagram is of a ring, whose particles made different numbers of hops; {remedy}")
    elif not last_cell_is_left_at_once(read.rears):
        raise ValueError(
            "diagram has a particle that waits in the last cell, which a whole lane's particles leave at once. "
            f"If it is a window that ends in mid-traffic, {remedy} {CONTINUOUS_HINT}"
        )
    elif (read.hops != cells.shape[1] - 1).any():
        raise ValueError(
            f"diagram starts or ends in mid-traffic, so its particles made different numbers of hops; {remedy}"
        )
    return torch.from_numpy(read.trials).to(cells.device)
