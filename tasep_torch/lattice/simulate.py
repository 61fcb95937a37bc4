"""Simulate lattices, particle by particle."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..core.checks import whole_number
from ..core.devices import CPU, Device, choose_device, require_memory
from ..core.distributed import Ranks, join_ranks
from ..core.random import choose_seed
from .last_passage.back_ends import kernels_for
from .last_passage.plan import Plan
from .last_passage.records import Lattices, Outputs
from .last_passage.state import LatticeState
from .models import Model, Ring, check_model
from .run import FIELDS, Run, members_of

MOST_LATTICES = MOST_ROWS = 2**31 - 1  # each is one word of a random counter

_BYTES_PER_RATE = 32  # in a plan, with its temporaries
_BYTES_PER_LATTICE = 16  # its number and its member of the batch
_COPIES_OF_A_RING = 6  # of its times in flight: in int64 before and after, and in the run's own dtype
_COPIES_TO_GATHER = 2  # every rank's part, and those joined


@dataclass(frozen=True)
class Job:
    """What decides every number of a run."""

    model: Model
    shape: tuple[int, ...]
    rows: int  # particles, or hops on a ring
    seed: int

    @staticmethod
    def of(model: Model, particles: int | None, hops: int | None, lattices: int | Sequence[int], seed: int) -> "Job":
        is_ring = isinstance(check_model(model), Ring)
        rows = hops if is_ring else particles
        unwanted = particles if is_ring else hops
        if rows is None or unwanted is not None:
            raise ValueError("Pass hops for a Ring, which has its own particles, and particles for any other model.")
        rows = whole_number("hops" if is_ring else "particles", rows, high=MOST_ROWS if is_ring else 2**62)
        return Job(model, _shape_of(lattices, model.batch), rows, seed)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def particles(self) -> int:
        return int(np.max(self.model.particles)) if isinstance(self.model, Ring) else self.rows

    def check_counters(self) -> None:
        whole_number("lattices", self.count, high=MOST_LATTICES)
        whole_number("particles", self.rows, high=MOST_ROWS)


def _shape_of(lattices: int | Sequence[int], batch: tuple[int, ...]) -> tuple[int, ...]:
    sizes = lattices if isinstance(lattices, Sequence) else [lattices]
    asked = tuple(whole_number("lattices", size, high=2**62) for size in sizes)
    if not batch:
        if not asked:
            raise ValueError(f"lattices is {lattices!r}, which has no dimension; pass a number, such as 1, or a shape.")
        return asked
    try:
        return tuple(torch.broadcast_shapes(asked, batch))
    except RuntimeError as error:
        raise ValueError(
            f"lattices is {list(asked)}, but the model's batch is {list(batch)}; leave it out for one "
            f"lattice each, or pass {[asked[0], *batch]} for several."
        ) from error


class Simulator:
    """Runs any of a job's lattices, in a time that depends on how many they are and not on the model's batch.

    Every part has the dtype and the width of the whole run.
    """

    def __init__(self, job: Job, device: torch.device) -> None:
        model = job.model
        self.job = job
        self.device = device
        self.particles = job.particles
        self._kernels = kernels_for(device)

        members = math.prod(model.batch)
        sites = 0 if model.site_rates is None else model.site_rates.shape[-1]
        rates = members * (sites + 4) * model.hop.shape[-1]
        require_memory(rates * _BYTES_PER_RATE, CPU, "The model's rates", "pass a smaller batch")
        self._whole_plan = Plan(model, np.arange(members), job.seed)
        tables = self._whole_plan.tables
        if isinstance(model, Ring) and not (tables.widths.all() and tables.holes.all()):
            raise ValueError("Nothing hops on a ring that is empty or full; leave it out, or call measure.")

        self.width = int(tables.widths.max())  # the most waits in a row
        self._history = min(int(tables.holes.max()), job.rows)
        self._tick_dtype = self._whole_plan.time_dtype(job.rows)
        self.time_dtype = torch.float64 if model.continuous else self._tick_dtype

    def bytes_needed(self, lattices: int, extra_copies: int) -> int:
        """At the peak of running so many lattices, for a caller that makes further copies of their results."""
        copies = 1 + extra_copies
        if self.job.model.batch:
            copies += 1  # lattices of like width run together, and are then put in their places
        results = copies * len(FIELDS) * lattices * self.particles
        if isinstance(self.job.model, Ring):
            in_flight = lattices * _COPIES_OF_A_RING * (self.width + self._history)
        else:
            in_flight = self._kernels.cells_in_flight(self.width, lattices)
        return (results + in_flight) * self.time_dtype.itemsize + _BYTES_PER_LATTICE * lattices

    def require_memory(self, lattices: int, extra_copies: int, remedy: str) -> None:
        what = f"{lattices:,} lattices with {self.particles:,} particles each"
        require_memory(self.bytes_needed(lattices, extra_copies), self.device, what, remedy)

    def run(self, numbers: np.ndarray) -> Outputs:
        """The lattices that have these numbers in the whole run."""
        out = self._kernels.outputs(len(numbers), self.particles, self.time_dtype, self.device)
        if not len(numbers):
            return out
        model = self.job.model
        plan = self._whole_plan
        sets = members_of(model, self.job.shape, numbers)
        if len(numbers) < len(plan.members):
            members, sets = np.unique(sets, return_inverse=True)
            plan = Plan(model, members, self.job.seed)
        if isinstance(model, Ring):
            self._run_rings(plan, Lattices(numbers, sets), out)
        else:
            self._run_lanes(plan, Lattices(numbers, sets), out)
        return out

    def _run_lanes(self, plan: Plan, lattices: Lattices, out: Outputs) -> None:
        for rules, group in plan.launches(lattices.sets):
            if isinstance(group, slice):
                self._kernels.simulate(rules, lattices, self._tick_dtype, out)
                continue
            part = self._kernels.outputs(len(group), self.particles, self.time_dtype, self.device)
            self._kernels.simulate(rules, Lattices(*(values[group] for values in lattices)), self._tick_dtype, part)
            index = torch.from_numpy(group)
            out.times[:, index] = part.times
            out.species[index] = part.species

    def _run_rings(self, plan: Plan, lattices: Lattices, out: Outputs) -> None:
        state = LatticeState.start(plan, lattices, self.device)
        trial_ticks = state.advance(self.job.rows, trials=True).trials
        assert trial_ticks is not None
        exists = state.used()[0]
        unit = torch.from_numpy(plan.tables.units[lattices.sets, None]).to(out.times)
        # The fullest of these rings may have fewer particles than the fullest of the run.
        width = exists.shape[1]
        trials, _, exits = out.times.zero_()
        trials[:, :width] = trial_ticks * unit
        exits[:, :width] = state.last_row * exists * unit
        out.species.fill_(-1)
        out.species[:, :width] = torch.where(exists, state.species, -1)


def agreed_seed(ranks: Ranks, seed: int | None, *settings: Any) -> int:
    """One seed for all ranks, which must have been asked for the same job."""
    with ranks.failing_together():
        proposed = choose_seed(seed)
    (chosen, first), *others = ranks.exchange((proposed, (seed, *settings)))
    if any(asked != first for _, asked in others):
        raise ValueError("The ranks were given different jobs; give each the same, or pass distributed=False.")
    return chosen


def simulate(
    model: Model,
    particles: int | None = None,
    lattices: int | Sequence[int] = 1,
    *,
    hops: int | None = None,
    seed: int | None = None,
    device: Device = None,
    distributed: bool = True,
) -> Run:
    """Run independent lattices until `particles` have passed through each.

    Particle n of lattice i depends on its parameters, the seed, i and n alone. It is the same on every device, and for
    any number of lattices, particles, threads or ranks.

    Args:
        model: A `TASEP`, `Step` or `Ring`.
        particles: How many pass through each lattice. Not for a ring.
        lattices: How many, or their shape, which broadcasts with the model's batch.
        hops: For a ring, how many hops each particle makes.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one.
        distributed: Under `torchrun`, whether the ranks share the work. Then each must make this same call.
    """
    ranks, device = join_ranks(distributed, choose_device(device))
    is_shared = ranks.count > 1
    with ranks.failing_together():
        settings = check_model(model).settings() if is_shared else None
    seed = agreed_seed(ranks, seed, settings, particles, lattices, hops)
    with ranks.failing_together():
        job = Job.of(model, particles, hops, lattices, seed)
        simulator = Simulator(job, device)
        remedy = "pass fewer lattices or particles, or stream the run to disk with simulate_to"
        simulator.require_memory(job.count, _COPIES_TO_GATHER if is_shared else 0, remedy)
        job.check_counters()
        share = ranks.share(job.count)
        out = simulator.run(np.arange(share.start, share.stop))
    times = ranks.gather(out.times, job.count, 1)
    species = ranks.gather(out.species, job.count, 0)
    if len(job.shape) > 1:
        times = times.unflatten(1, job.shape)
        species = species.unflatten(0, job.shape)
    trials, entry_time, exit_time = times.unbind()
    return Run(trials, species, entry_time, exit_time, model, seed, job.rows, job.shape)
