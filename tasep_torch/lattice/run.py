"""What a simulation returns."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from ..checks import Data, as_tensor, number, whole_number
from ..results import Result, frame_of
from .models import Model
from .painting import paint
from .rules import Plan

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

FIELDS = "trials", "species", "entry_time", "exit_time"


@dataclass(frozen=True, eq=False, repr=False)
class Run(Result):
    """What each particle did. Every tensor is [lattices, particles], in order of entry.

    In parallel time they are int32 where no time could pass 2³¹, and int64 otherwise. In continuous time the times are
    float64. On a ring or from a step, particles enter at time 0, and exit with their last hop.

    Attributes:
        trials: The steps or time in which the way ahead of the particle was free, its hops included.
        species: Its index in the model's `hop`.
        entry_time: The step at whose end it is first in the first cell.
        exit_time: The step at whose end it is gone.
        seed: The seed that repeats this run.
    """

    trials: torch.Tensor
    species: torch.Tensor
    entry_time: torch.Tensor
    exit_time: torch.Tensor
    model: Model
    seed: int
    _rows: int
    _shape: tuple[int, ...]  # of the whole run's lattices, of which this may be a part
    _first: int = 0

    def diagram(self, lattice: int = 0, labels: Data = None, interval: float | None = None) -> torch.Tensor:
        """One lattice's space-time diagram, replayed from the seed: [steps, cells].

        Row t is the state after step t, from row 0 to the last exit. An empty cell is 0, and a particle's rear cell is
        its species + 1. The dtype is int8, or int32 from 128 species. A ring's or a step's diagram ends when a particle
        has first made all its hops, and a step's cell 0 is where its last particle starts.

        Args:
            lattice: Which one, counted through all leading dimensions.
            labels: [particles], species to show in place of the true ones, such as a fit's.
            interval: The time between rows. 1 if left out.
        """
        count, particles = self.trials.shape[:-1].numel(), self.trials.shape[-1]
        lattice = whole_number("lattice", lattice, -count, count - 1) % count
        interval = 1 if interval is None else number("interval", interval, 1e-30, 1e30)
        shown = (self.species.reshape(count, -1)[lattice] if labels is None else _check_labels(labels, particles)).cpu()
        plan = Plan(self.model, members_of(self.model, self._shape, np.array([self._first + lattice])), self.seed)
        exits = self.exit_time.reshape(count, -1)[lattice]
        return paint(plan, self._first + lattice, self._rows, exits, shown, interval)

    def plot(self, lattice: int = 0, labels: Data = None, interval: float | None = None) -> "Figure":
        """The `diagram`."""
        from .. import plots

        return plots.space_time(
            {f"Lattice {lattice}": self.diagram(lattice, labels, interval).cpu().numpy()}, interval or 1
        )

    def to_frame(self) -> "pd.DataFrame":
        """A row for each particle."""
        table = frame_of({name: getattr(self, name).flatten(0, -2) for name in FIELDS}, ["lattice", "particle"])
        return table.assign(lattice=table["lattice"] + self._first)

    def __repr__(self) -> str:
        trials, last = self.trials.double().mean(), self.exit_time.amax(-1).double().mean()
        means = f"mean trials {trials:.6g}, mean last exit {last:.6g}"
        return f"Run of {self.model}, seed {self.seed}\n{list(self.trials.shape)} lattices and particles, {means}"


def members_of(model: Model, shape: tuple[int, ...], lattices: np.ndarray) -> np.ndarray:
    """Which member of the model's flattened batch each of these lattices follows."""
    if not model.batch:
        return np.zeros(len(lattices), np.int64)
    members = np.arange(math.prod(model.batch)).reshape(model.batch)
    return np.broadcast_to(members, shape)[np.unravel_index(lattices, shape)]


def _check_labels(labels: Data, particles: int) -> torch.Tensor:
    given = as_tensor("labels", labels)
    if given.shape != (particles,) or given.is_floating_point() or given.long().min() < 0:
        raise ValueError(f"labels must be {particles} integers from 0 up; pass one lattice's, such as fit.labels[0].")
    return given.long()
