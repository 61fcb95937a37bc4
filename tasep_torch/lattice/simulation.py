"""Simulate lattices, particle by particle."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from ..checks import whole_number
from ..devices import Device, choose_device, kernels, require_memory
from ..ranks import Ranks, join_ranks
from ..seeds import choose_seed
from .legs import Traffic
from .models import Model, Ring, check_model
from .rules import Lattices, Outputs, Plan
from .run import FIELDS, Run, members_of

MOST_LATTICES = MOST_ROWS = 2**31 - 1  # each is one word of a random counter


@dataclass(frozen=True)
class Job:
    model: Model
    shape: tuple[int, ...]
    rows: int
    seed: int

    @staticmethod
    def of(model: Model, particles: int | None, hops: int | None, lattices: int | Sequence[int], seed: int) -> "Job":
        is_ring = isinstance(check_model(model), Ring)
        if (particles if is_ring else hops) is not None or (hops if is_ring else particles) is None:
            raise ValueError("Pass hops for a Ring, which has its own particles, and particles for any other model.")
        rows = whole_number("hops" if is_ring else "particles", hops if is_ring else particles, high=2**62)
        asked = tuple(
            whole_number("lattices", size, high=2**62)
            for size in (lattices if isinstance(lattices, Sequence) else [lattices])
        )
        try:
            shape = tuple(torch.broadcast_shapes(asked, model.batch)) if model.batch else asked
        except RuntimeError as error:
            raise ValueError(
                f"lattices is {list(asked)}, but the model's batch is {list(model.batch)}; leave it out for one "
                f"lattice each, or pass {[asked[0], *model.batch]} for several."
            ) from error
        return Job(model, shape, rows, seed)

    @property
    def particles(self) -> int:
        return int(np.max(self.model.particles)) if isinstance(self.model, Ring) else self.rows

    def run(self, numbers: range, device: torch.device, ranks: Ranks) -> Run:
        """Some of the lattices, flat."""
        model, hops = self.model, kernels(f"{__package__}.hops", device)
        members, sites = math.prod(model.batch), 0 if model.site_rates is None else model.site_rates.shape[-1]
        require_memory(
            members * (sites + 4) * model.hop.shape[-1] * 32,
            torch.device("cpu"),
            "The model's rates",
            "pass a smaller batch",
        )
        plan = Plan(model, np.arange(members), self.seed)
        width, dtype = int(plan.tables.widths.max()), plan.time_dtype(self.rows)
        copies = 1 + (ranks.count > 1) * 2 + bool(model.batch)
        in_flight = (
            len(numbers) * 4 * int(plan.lengths.max())
            if isinstance(model, Ring)
            else hops.cells_in_flight(width, len(numbers))
        )
        require_memory(
            (4 * copies * len(numbers) * self.particles + in_flight) * max(dtype.itemsize, 8 * model.continuous)
            + 16 * len(numbers),
            device,
            f"{len(numbers):,} lattices with {self.particles:,} particles each",
            "pass fewer lattices or particles, or stream the run to disk with simulate_to",
        )
        whole_number("lattices", numbers.stop, high=MOST_LATTICES)
        whole_number("particles", self.rows, high=MOST_ROWS)
        share = ranks.share(len(numbers))
        mine = numbers.start + np.arange(share.start, share.stop)
        lattices = Lattices(mine, members_of(model, self.shape, mine))
        result = torch.float64 if model.continuous else dtype
        out = hops.outputs(len(mine), self.particles, result, device)
        if len(mine) and isinstance(model, Ring):
            self._rings(plan, lattices, out)
        elif len(mine):
            self._lanes(hops, plan, lattices, dtype, out)
        trials, entry, leave = ranks.gather(out.times, len(numbers), 1)
        species = ranks.gather(out.species, len(numbers), 0)
        return Run(trials, species, entry, leave, model, self.seed, self.rows, self.shape, numbers.start)

    def _lanes(self, hops: Any, plan: Plan, lattices: Lattices, dtype: torch.dtype, out: Outputs) -> None:
        for rules, group in plan.launches(lattices.sets):
            if isinstance(group, slice):
                hops.simulate(rules, lattices, dtype, out)
                continue
            part, index = (
                hops.outputs(len(group), self.rows, out.times.dtype, out.times.device),
                torch.from_numpy(group),
            )
            hops.simulate(rules, Lattices(*(values[group] for values in lattices)), dtype, part)
            out.times[:, index], out.species[index] = part

    def _rings(self, plan: Plan, lattices: Lattices, out: Outputs) -> None:
        if not (plan.tables.widths * plan.tables.holes.astype(np.int64)).all():
            raise ValueError("Nothing hops on a ring that is empty or full; leave it out, or call measure.")
        traffic = Traffic.start(plan, lattices, out.times.device)
        leg, exists = traffic.advance(self.rows, trials=True), traffic.used()[0]
        unit = torch.from_numpy(plan.tables.units[lattices.sets, None]).to(out.times)
        out.times[0], out.times[1], out.times[2] = leg.trials * unit, 0, leg.state * exists * unit
        out.species[:] = torch.where(exists, leg.species, -1)


def agreed_seed(ranks: Ranks, seed: int | None, *settings: Any) -> int:
    """One seed for all ranks, which must have been asked for the same job."""
    (chosen, first), *others = ranks.exchange((choose_seed(seed), (seed, *settings)))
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
    seed = agreed_seed(ranks, seed, ranks.count > 1 and check_model(model).settings(), particles, lattices, hops)
    job = Job.of(model, particles, hops, lattices, seed)
    run = job.run(range(math.prod(job.shape)), device, ranks)
    if len(job.shape) == 1:
        return run
    return replace(run, **{name: getattr(run, name).unflatten(0, job.shape) for name in FIELDS})
