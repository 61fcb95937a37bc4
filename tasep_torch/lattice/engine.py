"""The interface between the public calls and the algorithms that move particles.

An engine computes, and nothing more. The callers check the arguments, refuse what cannot fit in memory, share the work
among ranks, and build the results. Each call has an interface, and a function at the end that picks its engine:

- `simulate` knows an `Engine`, which is `last_passage`.
- `evolve` knows an `Evolver`, which is one of the two engines in `cells`.
- `measure` knows a `Measurer`, which is the `quickest` of all three.
- `fit_rates` knows a `LaneRunner`, which is `last_passage`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
import torch

from ..core.progress import Bar
from .averages import Averages, Quantity, Weights
from .estimates import Estimate
from .models import Model


class Particles(NamedTuple):
    """What each particle of some lattices did. See `Run` for the meaning of the fields."""

    times: torch.Tensor  # [3, lattices, particles]: trials, entry times and exit times
    species: torch.Tensor  # int32, [lattices, particles]


class Trajectories(NamedTuple):
    """Where the particles of one lattice were, and when. Particle n is in cells[n, k] from times[n, k] on."""

    cells: torch.Tensor  # int64, [particles, stays]: as numbered in the model's space-time diagram
    times: torch.Tensor  # float64, [particles, stays + 1]: the last ends the last stay, and may be infinite


@dataclass(frozen=True)
class Goal:
    """What a measurement must find, and when it may stop. The first three fields are the arguments of `measure`."""

    precision: float
    burn_in: int | None
    most_rows: int
    largest_errors: Mapping[Quantity, float]  # that no element of these averages may exceed
    extras: tuple[Quantity, ...]  # the averages that are wanted beside the usual ones

    def without_extras(self) -> "Goal":
        kept = {quantity: error for quantity, error in self.largest_errors.items() if quantity not in self.extras}
        return replace(self, largest_errors=kept, extras=())


class Span(NamedTuple):
    """The rows of one run."""

    burn_in: int
    measured: int


class Spans(NamedTuple):
    """The rows of a measurement. Each is [members]."""

    burn_in: np.ndarray
    measured: np.ndarray


class Forgetting(NamedTuple):
    """The burn-in of some lanes that start empty. Each is [members]."""

    rows: np.ndarray
    times: np.ndarray  # that those rows take


class Blocks(NamedTuple):
    """Runs of lattices that lie one after another in a tensor. Each field is int64, [blocks].

    A block holds consecutive lattices of one member. Block i of a member begins with its lattice i × `block_size`.
    """

    members: np.ndarray  # of the model's batch
    indices: np.ndarray  # among the member's blocks
    counts: np.ndarray  # of lattices: the block size, or fewer in a member's last block
    keys: np.ndarray  # below 2³². With the seed and its index, this picks a block's random numbers.


def cell_type(model: Model) -> type[np.signedinteger]:
    """A cell holds 0 or a species + 1."""
    return np.int8 if model.species_count <= np.iinfo(np.int8).max else np.int32


def dtype_of_cells(model: Model) -> torch.dtype:
    return getattr(torch, cell_type(model).__name__)


class Snapshots(NamedTuple):
    """Some lattices at some times."""

    cells: torch.Tensor  # [lattices, times, cells], in the dtype of the start
    crossings: torch.Tensor  # int64, [lattices, times]: the particles that crossed the counted bond, less those back


class Evolver(Protocol):
    """Runs the lanes or rings of one model from any start. It is bound to a seed and a device."""

    def block_sizes(self, members: np.ndarray) -> np.ndarray:
        """[members], the lattices in a full block. They depend on the member alone, and are at most 1,024."""

    def updates_in_unit_time(self, members: np.ndarray) -> np.ndarray:
        """[members], the cells that one lattice updates in a unit of time, which is a measure of the work."""

    def evolve(self, blocks: Blocks, start: torch.Tensor, times: np.ndarray, bonds: np.ndarray) -> Snapshots:
        """A lattice's snapshots depend on its parameters and start, the seed, its block's key and its number alone.

        Args:
            blocks: Which lattices.
            start: [lattices, cells] on the device, in int8 or int32. It holds 0 in an empty cell, and the species + 1
                in a particle's rear cell. The cells are the model's longest length, and for a lane in parallel time
                one more. A shorter member's are 0 past its end. It has been checked, and is not changed.
            times: float64, from 0 and in order. They are whole in parallel time.
            bonds: [blocks], the cell from which the counted bond leads to the next.
        """


class Runner(Protocol):
    """Runs any of a model's lattices from its start, for a fixed number of rows."""

    @property
    def time_dtype(self) -> torch.dtype:
        """That of `Particles.times`. It is the same for any choice of lattices."""

    def working_bytes(self, lattices: int) -> int:
        """The memory that `run` takes for so many lattices, beside one copy of their results."""

    def run(self, numbers: torch.Tensor, members: torch.Tensor) -> Particles:
        """The lattices that have these numbers, and follow these members of the batch.

        Both are int64, [lattices], on the engine's device. A lattice's results depend on its parameters, the seed and
        its number alone.
        """


class Engine(Protocol):
    """Follows each particle of one model from its own start, bound to a seed and a device.

    Every member that it is given `only_hops_forward`, and none `stands_still`.
    """

    def runner(self, rows: int) -> Runner:
        """Prepare the whole batch for runs of so many rows."""

    def replay(self, number: int, member: int, rows: int) -> Trajectories:
        """One lattice of such a run, hop by hop, on the CPU."""

    def bytes_to_measure(self) -> int:
        """The memory that `measure` takes, beside its results."""

    def measure(self, members: np.ndarray, goal: Goal, bar: Bar) -> Iterator[tuple[np.ndarray, Averages]]:
        """As a `Measurer` does, for a goal that has no extras."""

    def forgetting(self, members: np.ndarray, goal: Goal, bar: Bar) -> Forgetting:
        """For lanes, whose averages another engine is to find."""

    def gradients(
        self, members: np.ndarray, spans: Spans, weights: Weights, goal: Goal, bar: Bar
    ) -> Iterator[tuple[np.ndarray, Estimate]]:
        """Groups of these members, with the derivatives of a loss with respect to their mean waits, in continuous time.

        Each is [members, species, 1 + sites]: for the wait to enter, which is the same for every species, and then for
        each hop. `spans` and `weights` are of the whole batch, which was measured with this goal and seed.
        """


class Measurer(Protocol):
    """Finds the stationary averages of one model. No member that it is given `stands_still`."""

    def bytes_to_measure(self, goal: Goal) -> int:
        """The memory that `measure` takes, beside its results."""

    def measure(self, members: np.ndarray, goal: Goal, bar: Bar) -> Iterator[tuple[np.ndarray, Averages]]:
        """Groups of these members with their stationary averages, until each member has come once.

        A member's averages depend on its parameters, the seed and its index alone.
        """


class Blocking(Protocol):
    """How long the particles of some lanes were blocked, in one run."""

    times: np.ndarray  # [members, replicas, sites], a particle's mean time on the site with no room ahead

    def gradient(self, weights: np.ndarray) -> np.ndarray:
        """[members, sites], the derivatives with respect to the mean waits of a weighted sum of the mean `times`.

        `weights` has the same shape. It can be called once, on a run that was made differentiable.
        """


class LaneRunner(Protocol):
    """Runs lanes of one species in continuous time, for rows that the caller chooses.

    All the members draw the same random numbers. So each one's results depend on its rates and the seed alone, and
    differ little from those of a member with nearly the same rates.
    """

    def burn_ins(self, most_rows: int, bar: Bar) -> np.ndarray:
        """[members], the rows after which each has provably forgotten its start, or infinity if that takes longer."""

    def parts(self, members: np.ndarray, span: Span, replicas: int, differentiable: bool) -> list[np.ndarray]:
        """These members, in groups that can `run` together."""

    def run(self, members: np.ndarray, span: Span, replicas: int, differentiable: bool) -> Blocking:
        """From empty. A differentiable run has a multiple of 32 replicas."""


def engine_for(model: Model, seed: int, device: torch.device) -> Engine:
    """The engine that serves this model. It is imported here, because it needs the records above."""
    from .last_passage.engine import LastPassage

    return LastPassage(model, seed, device)


def lane_runner_for(model: Model, seed: int, device: torch.device) -> LaneRunner:
    from .last_passage.lanes import CommonLanes

    return CommonLanes(model, seed, device)


def measurer_for(model: Model, seed: int, device: torch.device) -> Measurer:
    from .cells.stationary.groups import CellMeasurer
    from .quickest import QuickestEngine

    return QuickestEngine(model, engine_for(model, seed, device), CellMeasurer(model, seed, device))


def evolver_for(model: Model, seed: int, device: torch.device) -> Evolver:
    """For a `TASEP` or a `Ring`."""
    from .cells.evolver import CellEvolver

    return CellEvolver(model, seed, device)
