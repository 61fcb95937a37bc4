"""`measure`: check the request, and send each member of the batch to the method that suits it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from ..core.checks import number, whole_number
from ..core.devices import CPU, Device, choose_device, require_memory
from ..core.distributed import Ranks, join_ranks
from ..core.progress import Bar, progress
from .last_passage.state import LatticeState
from .last_passage.stationary import known
from .last_passage.stationary.drawn_species import RINGS_IN_A_BLOCK, DrawnRing
from .last_passage.stationary.epochs import Goal, run_replicas
from .last_passage.stationary.estimates import Averages
from .last_passage.stationary.replicas import REPLICAS, REPLICAS_OF_AN_EVEN_RING, Replicas, numbered, plan_of
from .last_passage.stationary.sightings import fewest_lane_rows
from .measurement import Measurement
from .models import TASEP, Model, Ring, Step, check_model
from .simulate import MOST_ROWS, agreed_seed

_FINEST_PRECISION = 1e-7  # the waits themselves are no more exact
_NUMBERS_AT_ONCE = {"cpu": 2**23, "cuda": 2**28}


def measure(
    model: Model,
    *,
    precision: float = 1e-3,
    density_precision: float | None = None,
    burn_in: int | None = None,
    most_rows: int = 10**9,
    seed: int | None = None,
    device: Device = None,
    distributed: bool = True,
) -> Measurement:
    """The stationary current, density profile, travel time and variance of the current, with standard errors.

    A run is counted in rows. A row is one particle through a lane, or one hop of every particle on a ring.

    Args:
        model: A `TASEP` or a `Ring`, which may be a batch.
        precision: The standard error of the current to reach, as a share of it.
        density_precision: The standard error that no cell's density may exceed, in particles for each cell.
        burn_in: The rows to leave out, taken on trust. If left out, as many as the lattice needs to forget its start.
        most_rows: The rows of each replica, burn-in included, after which to give up.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one.
        distributed: Under `torchrun`, whether the ranks share the batch. Then each must make this same call.

    Raises:
        RuntimeError: If `most_rows` is too few.
    """
    ranks, device = join_ranks(distributed, choose_device(device))
    with ranks.failing_together():
        if isinstance(check_model(model), Step) or getattr(model, "mix_step", None):
            raise ValueError("A step, or a mix that changes, has no stationary state; call simulate.")
        goal = _goal_of(precision, density_precision, burn_in, most_rows)
    seed = agreed_seed(ranks, seed, model.settings() if ranks.count > 1 else None, goal)
    job = _Job(model, goal, seed, device)
    # Neighbours cost alike, so the ranks take turns.
    members = np.arange(ranks.rank, math.prod(model.batch), ranks.count)
    with ranks.failing_together(), progress("measure", len(members), shown=ranks.rank == 0) as bar:
        found = job.measure(members, bar)
    return _measurement_of(found, job, ranks)


def _goal_of(precision: float, density_precision: float | None, burn_in: int | None, most_rows: int) -> Goal:
    precision = number("precision", precision, _FINEST_PRECISION, 1)
    if density_precision is not None:
        density_precision = number("density_precision", density_precision, _FINEST_PRECISION, 1)
    most_rows = whole_number("most_rows", most_rows, high=MOST_ROWS // 2)
    if burn_in is not None:
        burn_in = whole_number("burn_in", burn_in, low=0)
        if burn_in >= most_rows:
            raise ValueError(f"burn_in is {burn_in:,}, which leaves none of most_rows={most_rows:,}; raise most_rows.")
    return Goal(precision, density_precision, burn_in, most_rows)


@dataclass(frozen=True)
class _Job:
    model: Model
    goal: Goal
    seed: int
    device: torch.device

    def measure(self, members: np.ndarray, bar: Bar) -> Averages:
        """For the whole batch, with zeros for other members than these."""
        model = self.model
        self._require_memory()
        found = Averages.blank(math.prod(model.batch), model.hop.shape[-1], int(np.max(model.length)))
        still = known.stands_still(model, members)
        found.put_estimates(members[still], known.at_a_standstill(model, members[still]))
        bar.update(still.sum())
        groups = list(self._groups(members[~still]))
        if isinstance(model, TASEP):
            for group in groups:  # a hopeless member is refused before any other has run
                fewest_lane_rows(model, group, self.goal.most_rows)
        for group in groups:
            even = bool(known.is_even(model, group[:1])[0])
            found.put(group, self._measure_alike(group, even, bar))
            if even and isinstance(model, Ring):
                found.put_estimates(group, known.even_profiles(model, group))
            bar.update(len(group))
        return found

    def _groups(self, members: np.ndarray) -> Iterator[np.ndarray]:
        """Members that can run side by side. Rings with site rates need the same lap."""
        model = self.model
        laps = np.zeros_like(members)
        if isinstance(model, Ring):
            laps = np.where(known.is_even(model, members), 0, model.flat("length", members))
        for lap in np.unique(laps):
            alike = members[laps == lap]
            size = 1 if self._draws_species() else self._at_once(self._replicas_of(alike))
            yield from np.split(alike, range(size, len(alike), size))

    def _replicas_of(self, members: np.ndarray) -> int:
        """The most that any of these has at once."""
        if self._draws_species():
            return RINGS_IN_A_BLOCK
        return REPLICAS_OF_AN_EVEN_RING if known.is_even(self.model, members).any() else REPLICAS

    def _measure_alike(self, members: np.ndarray, even: bool, bar: Bar) -> Averages:
        if isinstance(self.model, Ring) and self._draws_species():
            ring = DrawnRing(self.model, int(members[0]), even, self.seed, self.device)
            return ring.measure(self.goal, self._at_once(RINGS_IN_A_BLOCK), bar)
        plan = plan_of(self.model, members, self.seed)
        count = self._replicas_of(members)
        # Members are numbered by the larger count, since a batch of rings may hold both kinds.
        apart = REPLICAS_OF_AN_EVEN_RING if isinstance(self.model, Ring) else REPLICAS
        state = LatticeState.start(plan, numbered(members * apart, count), self.device)
        return run_replicas(Replicas(state, np.ones((len(members), count)), even, drawn=False), self.goal, bar)

    def _draws_species(self) -> bool:
        return isinstance(self.model, Ring) and self.model.species is None and self.model.hop.shape[-1] > 1

    def _numbers_for_a_replica(self) -> int:
        """Copies of its row or frontier, of its sums for each species, and of its checkpoints."""
        rows = 16 if isinstance(self.model, Ring) else 4
        return (int(np.max(self.model.length)) + 2) * (3 * self.model.hop.shape[-1] + rows) + 256

    def _at_once(self, replicas: int) -> int:
        return max(_NUMBERS_AT_ONCE[self.device.type] // (replicas * self._numbers_for_a_replica()), 1)

    def _require_memory(self) -> None:
        count, length = math.prod(self.model.batch), int(np.max(self.model.length))
        replicas = self._replicas_of(np.arange(count))
        lattices = replicas * (
            self._at_once(replicas) if self._draws_species() else min(self._at_once(replicas), count)
        )
        working = 2 * lattices * self._numbers_for_a_replica()
        results = 6 * count * (self.model.hop.shape[-1] + 1) * (length + 4)
        what = f"Measuring {count:,} lattices of length {length:,}"
        for device in {CPU, self.device}:
            require_memory(8 * (working + results), device, what, "pass a smaller batch, or a shorter lattice")


def _measurement_of(found: Averages, job: _Job, ranks: Ranks) -> Measurement:
    arrays = {"burn_in": found.burn_in, "rows": found.rows}
    estimates = found.estimates | {"current_variance": found.estimates["current_variance"].widened_for_skew()}
    for name, estimate in estimates.items():
        arrays |= {name: estimate.value, f"{name}_error": estimate.error}
    fields = {
        name: ranks.total(torch.from_numpy(values).to(job.device, copy=True)).reshape(
            job.model.batch + values.shape[1:]
        )
        for name, values in arrays.items()
    }
    return Measurement(**fields, model=job.model, seed=job.seed)
