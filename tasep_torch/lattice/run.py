"""What a simulation returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ..core.checks import Data, as_tensor, whole_number
from ..core.results import Result, frame_of
from .diagrams.interval import check_interval
from .models import Model
from .space_time import LatticeOfRun, draw_diagram

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

FIELDS = "trials", "species", "entry_time", "exit_time"


@dataclass(frozen=True, eq=False, repr=False)
class Run(Result):
    """What each particle did in a simulation. Every tensor is [lattices, particles], in order of entry.

    In parallel time the tensors are int32 where no time could pass 2³¹, and int64 otherwise. In continuous time the
    times are float64. On a ring or from a step, particles enter at time 0, and exit with their last hop.

    Indexing picks lattices, as NumPy would from an array of the lattices' shape: `run[3]`, `run[10:20]`, `run[:, 1]`, a
    list or a mask. The part is a copy, and its lattices keep their `lattice_numbers`.

    Attributes:
        trials: [lattices, particles], the steps or time in which the way ahead was free, the hops included.
        species: [lattices, particles], the index in the model's `hop`. It is −1 past the end of a smaller ring.
        entry_time: [lattices, particles], the step at whose end the particle is first in the first cell.
        exit_time: [lattices, particles], the step at whose end it is gone.
        model: The model that was run, with its whole batch.
        seed: The seed that repeats this run.

    Example:
        >>> run = tt.simulate(tt.TASEP(20, alpha=0.8, hop=[0.9, 0.6]), particles=100, lattices=50, seed=0)
        >>> run[10:13].lattice_numbers.tolist()
        [10, 11, 12]
    """

    trials: torch.Tensor
    species: torch.Tensor
    entry_time: torch.Tensor
    exit_time: torch.Tensor
    model: Model
    seed: int
    _rows: int  # particles, or hops on a ring
    _shape: tuple[int, ...]  # of the whole run's lattices, of which this may be a part
    _first: int = 0  # the number of the first lattice, where they are consecutive
    _numbers: torch.Tensor | None = None  # of each lattice, flat, where they were picked by an index

    @property
    def lattice_numbers(self) -> torch.Tensor:
        """[lattices], each one's number in the whole run, counted through all its leading dimensions."""
        return torch.from_numpy(self._numbers_at(self._positions)).to(self.trials.device)

    @cached_property
    def _positions(self) -> np.ndarray:
        """[lattices], each one's place in the flattened tensors. Cached, so that a loop over the lattices is linear."""
        shape = self.trials.shape[:-1]
        return np.arange(shape.numel(), dtype=np.int64).reshape(shape)

    def _numbers_at(self, positions: np.ndarray) -> np.ndarray:
        """The numbers in the whole run of the lattices at these places."""
        if self._numbers is None:
            return np.asarray(self._first + positions)
        return np.asarray(self._numbers.numpy(force=True)[positions])

    def _flat(self, name: str) -> torch.Tensor:
        """[lattices, particles], with one dimension of lattices."""
        return getattr(self, name).reshape(-1, self.trials.shape[-1])

    def _take(self, positions: np.ndarray) -> "Run":
        """The lattices at these places, counted through all leading dimensions."""
        device = self.trials.device
        index = torch.from_numpy(positions.ravel()).to(device)
        shape = (*positions.shape, self.trials.shape[-1])

        def taken(name: str) -> torch.Tensor:
            return self._flat(name)[index].reshape(shape)

        return replace(
            self,
            trials=taken("trials"),
            species=taken("species"),
            entry_time=taken("entry_time"),
            exit_time=taken("exit_time"),
            _first=0,
            _numbers=torch.from_numpy(self._numbers_at(positions.ravel())).to(device),
        )

    def __getitem__(self, index: Any) -> "Run":
        """The lattices that NumPy would pick with this index."""
        parts = index if isinstance(index, tuple) else (index,)
        on_host = tuple(part.numpy(force=True) if isinstance(part, torch.Tensor) else part for part in parts)
        try:
            positions = self._positions[on_host]
        except IndexError as error:
            raise IndexError(
                f"The run's lattices have shape {list(self._positions.shape)}: {error}. An index picks lattices; "
                "for particles, index a tensor such as run.trials."
            ) from None
        return self._take(np.array(positions))

    def __len__(self) -> int:
        if self.trials.ndim == 1:
            raise TypeError("This run is a single lattice, and has no length; for its particles, use len(run.trials).")
        return len(self.trials)

    def __bool__(self) -> bool:
        """Like any other result, and whatever its length."""
        return True

    def diagram(self, lattice: int = 0, labels: Data | None = None, interval: float | None = None) -> torch.Tensor:
        """One lattice's space-time diagram, replayed from the seed.

        Row t is the state after step t, from row 0 to the last exit. A ring's or a step's diagram ends when a particle
        has first made all its hops, and a step's cell 0 is where its last particle starts.

        Args:
            lattice: Which of those held here, counted from 0 through all leading dimensions.
            labels: [particles], species to show in place of the true ones, such as a fit's.
            interval: The time between rows. 1 if left out.

        Returns:
            [steps, cells]. An empty cell is 0, and a particle's rear cell is its species + 1. The dtype is int8, or
            int32 from 128 species.

        Raises:
            MemoryError: If the diagram would not fit. A longer `interval` makes it smaller.

        Example:
            >>> tt.simulate(tt.TASEP(2, alpha=1, hop=1), particles=1).diagram().tolist()
            [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]]
        """
        position = self._position_of(lattice)
        interval = 1 if interval is None else check_interval(interval)
        species = self._flat("species")[position].cpu()
        shown = species if labels is None else _check_labels(labels, exists=species >= 0)
        exit_times = self._flat("exit_time")[position].detach()
        return draw_diagram(self._lattice_at(position), exit_times, shown, interval)

    def _lattice_at(self, position: int) -> LatticeOfRun:
        numbers = self._numbers_at(np.array([position]))
        members = members_of(self.model, self._shape, torch.from_numpy(numbers))
        return LatticeOfRun(self.model, self.seed, rows=self._rows, number=int(numbers[0]), member=int(members[0]))

    def _position_of(self, lattice: int) -> int:
        """The argument, checked. A negative one counts from the end."""
        count = self.trials.shape[:-1].numel()
        if count == 0:
            raise ValueError("This part of the run holds no lattices; pick at least one.")
        return whole_number("lattice", lattice, -count, count - 1) % count

    def plot(self, lattice: int = 0, labels: Data | None = None, interval: float | None = None) -> "Figure":
        """Draw one lattice's `diagram`, with time to the right and position upward.

        Args:
            lattice: Which of those held here, counted from 0 through all leading dimensions.
            labels: [particles], species to show in place of the true ones, such as a fit's.
            interval: The time between rows of the diagram. 1 if left out.

        Returns:
            A Matplotlib figure.
        """
        from .. import plots

        diagram = self.diagram(lattice, labels, interval).numpy(force=True)
        title = f"Lattice {self._lattice_at(self._position_of(lattice)).number}"
        return plots.space_time({title: diagram}, interval or 1)

    def to_frame(self) -> "pd.DataFrame":
        """A pandas table with a row for each particle. Lattices are numbered as in the whole run."""
        table = frame_of({name: self._flat(name) for name in FIELDS}, ["lattice", "particle"])
        return table.assign(lattice=self._numbers_at(table["lattice"].to_numpy()))

    def __repr__(self) -> str:
        trials = self.trials.double().mean().item()
        last = self.exit_time.amax(-1).double().mean().item()
        dimensions = "particles" if self.trials.ndim == 1 else "lattices and particles"
        means = f"mean trials {trials:.6g}, mean last exit {last:.6g}"
        return f"Run of {self.model}, seed {self.seed}\n{list(self.trials.shape)} {dimensions}, {means}"


def members_of(model: Model, shape: tuple[int, ...], lattices: torch.Tensor) -> torch.Tensor:
    """Which member of the model's batch each of these lattices follows, in a run of lattices of this shape."""
    members = torch.zeros_like(lattices)
    lattices_apart = 1
    members_apart = 1
    for size, size_in_batch in zip(reversed(shape), reversed(model.batch), strict=False):
        if size_in_batch > 1:  # a dimension that was broadcast has one member
            members += lattices // lattices_apart % size * members_apart
        lattices_apart *= size
        members_apart *= size_in_batch
    return members


def check_range(lattices: object, count: int) -> range:
    """Which of `count` lattices to load."""
    if not (isinstance(lattices, range) and lattices.step == 1 and 0 <= lattices.start < lattices.stop <= count):
        raise ValueError(f"lattices is {lattices}; pass a range within range({count}), with step 1 and not empty.")
    return lattices


def range_of(run: Run, lattices: object) -> Run:
    """A range of its lattices, counted through all leading dimensions."""
    wanted = check_range(lattices, run.trials.shape[:-1].numel())
    return run._take(np.arange(wanted.start, wanted.stop))


def _check_labels(labels: Data, exists: torch.Tensor) -> torch.Tensor:
    """`exists`, [particles], is false past the end of a smaller ring, where a fit's labels are −1."""
    given = as_tensor("labels", labels).cpu()
    if given.shape != exists.shape or given.is_floating_point():
        raise ValueError(f"labels must be {len(exists)} integers from 0 up; pass one lattice's, such as fit.labels[0].")
    given = given.long()
    if (given[exists] < 0).any():
        raise ValueError("labels holds a negative value for a particle that must be shown; give it a label of its own.")
    return given
