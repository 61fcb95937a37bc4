"""`count_hops`, `count_trials` and `entry_times`: read each particle's record off a space-time diagram."""

from typing import NamedTuple

import numpy as np
import torch

from ...core.checks import Data, Update, as_tensor, check_update
from .evidence import last_cell_is_left_at_once
from .interval import check_interval
from .reading import CONTINUOUS_HINT, read_diagram
from .snapshots import arrival_rows, read_snapshots

_CALL_COUNT_HOPS = "call count_hops, and pass both its hops and its trials to the fit."
_MID_TRAFFIC = (
    f"diagram starts or ends in mid-traffic, so its particles made different numbers of hops; {_CALL_COUNT_HOPS}"
)


class Counted(NamedTuple):
    """What `count_hops` gives. Each is [particles]."""

    hops: torch.Tensor
    trials: torch.Tensor


def count_hops(
    diagram: Data,
    *,
    particle_size: int | None = None,
    ring: bool | None = None,
    update: Update = "parallel",
    interval: float = 1,
) -> Counted:
    """Count each particle's hops and trials, in any window of a lane and of time, or on a ring.

    A trial is a step at which the way ahead of a particle was free, whether or not it then hopped. In continuous time
    the trials are the time for which it was free. That is read to the nearest row, and is right on average.

    Args:
        diagram: [steps, cells], 0 or False where a cell is empty. It may mark each particle's rear cell, or all its
            cells. Where the way ahead runs out of the window, a step is no trial and its hop is not counted. So the
            last cells of long particles count only if the diagram shows that it ends at the lane's exit.
        particle_size: The cells that a particle covers. If left out, 1 unless the diagram shows more beyond doubt.
        ring: Whether the last cell leads to the first. If left out, only where the diagram shows it beyond doubt.
        update: "parallel" if each row is a step. "continuous" if the rows are snapshots, which must mark rear cells
            only. Then the last `particle_size` cells are never counted, and each lap of a ring is another particle.
        interval: The time between snapshots. It must be under half of a fast particle's mean wait.

    Returns:
        The pair `(hops, trials)`. Each is [particles], on the diagram's device, from the front. On a ring they run
        backwards from cell 0 of the first row, as in a `Run`.

    Raises:
        ValueError: If a step of the diagram breaks the rules of the TASEP. The message names the step and the cell.
            In continuous time any row can follow any other, so only snapshots that are too far apart are refused.

    Example:
        >>> counted = tt.count_hops([[1, 0, 0], [1, 0, 0], [0, 1, 0]])
        >>> counted.hops.tolist(), counted.trials.tolist()
        ([1], [2])
    """
    cells = as_tensor("diagram", diagram)
    if _is_continuous(update, interval):
        return _count_in_snapshots(cells, particle_size, ring, interval, ends_at_exit=False)
    read = read_diagram(cells, particle_size, ring)
    hops = torch.from_numpy(read.hops).to(cells.device)
    trials = torch.from_numpy(read.trials).to(cells.device)
    return Counted(hops, trials)


def count_trials(
    diagram: Data,
    *,
    particle_size: int | None = None,
    ring: bool | None = None,
    update: Update = "parallel",
    interval: float = 1,
) -> torch.Tensor:
    """Count each particle's trials: the steps at which the way ahead of it was free, whether or not it then hopped.

    Args:
        diagram: [steps, length + 1], or [snapshots, length] in continuous time, which shows every particle's whole way.
            For any other, call `count_hops`.
        particle_size: As for `count_hops`.
        ring: As for `count_hops`. Every particle must have made as many hops.
        update: As for `count_hops`. In continuous time the trials are the time for which the way ahead was free.
        interval: As for `count_hops`.

    Returns:
        [particles], in order of entry, on the diagram's device.

    Raises:
        ValueError: As for `count_hops`, or if the particles made different numbers of hops.

    Example:
        >>> tt.count_trials([[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]).tolist()
        [3]
    """
    cells = as_tensor("diagram", diagram)
    if _is_continuous(update, interval):
        counted = _count_in_snapshots(cells, particle_size, ring, interval, ends_at_exit=True)
        if (counted.hops != cells.shape[1]).any():
            raise ValueError(_MID_TRAFFIC)
        return counted.trials

    read = read_diagram(cells, particle_size, ring, ends_at_exit=True)
    if read.ring:
        if len(np.unique(read.hops)) > 1:
            raise ValueError(
                f"diagram is of a ring, whose particles made different numbers of hops; {_CALL_COUNT_HOPS}"
            )
    elif not last_cell_is_left_at_once(read.rears):
        raise ValueError(
            "diagram has a particle that waits in the last cell, which a whole lane's particles leave at once. "
            f"If it is a window that ends in mid-traffic, {_CALL_COUNT_HOPS} {CONTINUOUS_HINT}"
        )
    elif (read.hops != cells.shape[1] - 1).any():
        raise ValueError(_MID_TRAFFIC)
    return torch.from_numpy(read.trials).to(cells.device)


def entry_times(
    diagram: Data, *, particle_size: int | None = None, update: Update = "parallel", interval: float = 1
) -> torch.Tensor:
    """Find when each particle entered an open lane: the time of the first row that shows it.

    Args:
        diagram: As for `count_hops`. Row 0 is at time 0.
        particle_size: As for `count_hops`.
        update: As for `count_hops`.
        interval: As for `count_hops`.

    Returns:
        [particles], float64, in the order of `count_hops` and on the diagram's device. It is NaN for a particle that
        is already there in row 0.

    Raises:
        ValueError: As for `count_hops`.

    Example:
        >>> tt.entry_times([[0, 1, 0], [1, 0, 1], [0, 1, 0], [1, 1, 0]]).tolist()
        [nan, 1.0, 3.0]
    """
    cells = as_tensor("diagram", diagram)
    if _is_continuous(update, interval):
        rows = read_snapshots(cells, particle_size, ends_at_exit=False).entry_rows
    else:
        rows = arrival_rows(read_diagram(cells, particle_size, ring=False).rears)[:, 0]
    times = np.where(rows > 0, rows * float(interval), np.nan)
    return torch.from_numpy(times).to(cells.device)


def _is_continuous(update: Update, interval: float) -> bool:
    """Check both arguments."""
    is_continuous = check_update(update) == "continuous"
    if check_interval(interval) != 1 and not is_continuous:
        raise ValueError(f"interval is {interval}, but in parallel time each row must be one step. {CONTINUOUS_HINT}")
    return is_continuous


def _count_in_snapshots(
    cells: torch.Tensor, particle_size: int | None, ring: bool | None, interval: float, ends_at_exit: bool
) -> Counted:
    if ring:
        raise ValueError("In continuous time a ring is read as an open lane, lap by lap; leave ring out.")
    waits = read_snapshots(cells, particle_size, ends_at_exit)
    hops = torch.from_numpy(waits.hops).to(cells.device)
    trials = torch.from_numpy(waits.free_rows * float(interval)).to(cells.device)
    return Counted(hops, trials)
