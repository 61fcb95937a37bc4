"""`simulate`: check the request, share its lattices among the ranks, and have the model's engine run them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from ..core.checks import whole_number
from ..core.devices import CPU, Device, choose_device, from_host, require_memory
from ..core.distributed import Ranks, join_ranks
from ..core.random import choose_seed
from .engine import Particles, engine_for
from .gradients import refusing_gradients
from .models import Model, check_model
from .run import FIELDS, Run, members_of

# A lattice's number and a row's are each one word of a random counter.
MOST_LATTICES = 2**31 - 1
MOST_ROWS = 2**31 - 1
# Lattices and particles get a looser check at first, so that a huge job is refused for its memory, which says more.
_MOST_BEFORE_MEMORY_CHECK = 2**62
_MOST_ROWS_ASKED = {"particles": _MOST_BEFORE_MEMORY_CHECK, "hops": MOST_ROWS}

_BYTES_PER_RATE = 32  # in an engine's tables, with their temporaries
_RATES_BESIDE_SITES = 4  # for each species, roughly: its hop, its share, the entry and the exit
_BYTES_PER_LATTICE = 16  # its number and its member of the batch
_COPIES_TO_GATHER = 2  # every rank's part, and those joined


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
    """Run independent lattices from their start, and record what each particle did.

    The time of every hop is found by last-passage percolation, which is the model exactly. Particle n of lattice i
    depends on its parameters, the seed, i and n alone. It is the same on every device, and for any number of
    lattices, particles, threads or ranks.

    Args:
        model: A `TASEP`, `Step` or `Ring`.
        particles: How many pass through each lattice. Not for a ring.
        lattices: How many, or their shape, which broadcasts with the model's batch.
        hops: For a ring, how many hops each particle makes.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one.
        distributed: Under `torchrun`, whether the ranks share the work. Then each must make this same call.

    Returns:
        A `Run`, whose tensors are [lattices, particles].

    Raises:
        ValueError: If nothing can move in the model, or its times could overflow.
        MemoryError: If the run would not fit. `simulate_to` can stream it to disk.

    Example:
        >>> run = tt.simulate(tt.TASEP(20, alpha=0.8, hop=[0.9, 0.6]), particles=100, lattices=50, seed=0)
        >>> run.trials.shape
        torch.Size([50, 100])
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
        own_part = simulator.run(ranks.share(job.count))
    return refusing_gradients(_gathered_run(job, own_part, ranks), "simulate", ("trials", "entry_time", "exit_time"))


def agreed_seed(ranks: Ranks, seed: int | None, *settings: object) -> int:
    """One seed for all ranks, which must have been asked for the same job."""
    with ranks.failing_together():
        proposed = choose_seed(seed)
    request = seed, settings
    by_rank = ranks.exchange((proposed, request))
    chosen, first_request = by_rank[0]
    if any(other_request != first_request for _, other_request in by_rank[1:]):
        raise ValueError("The ranks were given different jobs; give each the same, or pass distributed=False.")
    return chosen


@dataclass(frozen=True)
class Job:
    """What decides every number of a run."""

    model: Model
    shape: tuple[int, ...]  # of the lattices
    rows: int
    seed: int

    @staticmethod
    def of(model: Model, particles: int | None, hops: int | None, lattices: int | Sequence[int], seed: int) -> "Job":
        """From the arguments of `simulate`, checked."""
        name = check_model(model).row_argument
        given = {"particles": particles, "hops": hops}
        if [each for each, value in given.items() if value is not None] != [name]:
            raise ValueError("Pass hops for a Ring, which has its own particles, and particles for any other model.")
        rows = whole_number(name, given[name], high=_MOST_ROWS_ASKED[name])
        return Job(model, _shape_of(lattices, model.batch), rows, seed)

    @property
    def count(self) -> int:
        """The number of lattices."""
        return math.prod(self.shape)

    @property
    def particles(self) -> int:
        """The last size of the run's tensors."""
        return self.model.particles_in_a_run(self.rows)

    def check_counters(self) -> None:
        """Refuse more lattices or rows than have random streams."""
        whole_number("lattices", self.count, high=MOST_LATTICES)
        whole_number("particles", self.rows, high=MOST_ROWS)


def _shape_of(lattices: int | Sequence[int], batch: tuple[int, ...]) -> tuple[int, ...]:
    sizes = lattices if isinstance(lattices, Sequence) else [lattices]
    asked = tuple(whole_number("lattices", size, high=_MOST_BEFORE_MEMORY_CHECK) for size in sizes)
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

    Every part has the dtype and the number of particles of the whole run.
    """

    def __init__(self, job: Job, device: torch.device) -> None:
        model = job.model
        require_memory(bytes_of_rates(model), CPU, "The model's rates", "pass a smaller batch")
        members = np.arange(model.member_count)
        if not model.only_hops_forward(members).all():
            raise ValueError(
                "simulate follows particles that only hop forward, and this model has overtake, back, attach or "
                "detach; call evolve for its states in time, or measure for its stationary averages."
            )
        if model.stands_still(members).any():
            raise ValueError(model.standstill_message)
        self.job = job
        self.device = device
        self.particles = job.particles
        self._runner = engine_for(model, job.seed, device).runner(job.rows)
        self.time_dtype = self._runner.time_dtype

    @cached_property
    def width(self) -> int:
        """The most hops in a row."""
        model = self.job.model
        return int(model.hops_in_a_row(np.arange(model.member_count)).max())

    def bytes_needed(self, lattices: int, extra_copies: int) -> int:
        """At the peak of running so many lattices, for a caller that makes further copies of their results."""
        copies = 1 + extra_copies
        if self.job.model.batch:
            copies += 1  # an engine runs like members together, and then puts their results in their places
        results = copies * len(FIELDS) * lattices * self.particles * self.time_dtype.itemsize
        return results + self._runner.working_bytes(lattices) + _BYTES_PER_LATTICE * lattices

    def require_memory(self, lattices: int, extra_copies: int, remedy: str) -> None:
        what = f"{lattices:,} lattices with {self.particles:,} particles each"
        require_memory(self.bytes_needed(lattices, extra_copies), self.device, what, remedy)

    def run(self, lattices: range | np.ndarray) -> Particles:
        """The lattices that have these numbers in the whole run."""
        if isinstance(lattices, range):  # a GPU counts far faster than it could be sent the numbers
            numbers = torch.arange(lattices.start, lattices.stop, lattices.step, device=self.device)
        else:
            numbers = from_host(lattices, self.device)
        return self._runner.run(numbers, members_of(self.job.model, self.job.shape, numbers))


def bytes_of_rates(model: Model) -> int:
    sites = model.longest_length if model.has_site_rates else 0
    return model.member_count * model.species_count * (sites + _RATES_BESIDE_SITES) * _BYTES_PER_RATE


def _gathered_run(job: Job, own_part: Particles, ranks: Ranks) -> Run:
    times = ranks.gather(own_part.times, job.count, dimension=1)
    species = ranks.gather(own_part.species, job.count, dimension=0)
    if len(job.shape) > 1:
        times = times.unflatten(1, job.shape)
        species = species.unflatten(0, job.shape)
    trials, entry_time, exit_time = times.unbind()
    return Run(
        trials=trials,
        species=species,
        entry_time=entry_time,
        exit_time=exit_time,
        model=job.model,
        seed=job.seed,
        _rows=job.rows,
        _shape=job.shape,
    )
