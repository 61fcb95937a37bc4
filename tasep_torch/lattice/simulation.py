"""Simulate lattices until a number of particles have passed."""

from dataclasses import dataclass

import torch

from ..checks import Data, as_tensor, whole_number
from ..devices import CPU, Device, choose_device, kernels, require_memory
from ..seeds import choose_seed
from .models import TASEP
from .rules import latest_exit, prepare


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """What each particle did. Every tensor is [lattices, particles], in order of entry.

    They are int32 where no time could pass 2³¹, and int64 otherwise.

    Attributes:
        trials: The steps at which the particle's next cell was empty, its hops included.
        species: Its index in the model's `hop`.
        entry_time: The step at whose end it is first in the first cell.
        exit_time: The step at whose end it is gone.
        seed: The seed that repeats this run.
    """

    trials: torch.Tensor
    species: torch.Tensor
    entry_time: torch.Tensor
    exit_time: torch.Tensor
    model: TASEP
    seed: int

    def diagram(self, lattice: int = 0, labels: Data = None) -> torch.Tensor:
        """One lattice's space-time diagram, replayed from the seed: [steps, length + 1].

        Row t is the state after step t, from the empty row 0 to the last exit. An empty cell is 0, and a
        particle is its species + 1. The dtype is int8, or int32 from 128 species.

        Args:
            lattice: Which one.
            labels: [particles], species to show in place of the true ones, such as a fit's.
        """
        from .hops_cpu import replay

        lattices, particles = self.trials.shape
        lattice = whole_number("lattice", lattice, -lattices, lattices - 1) % lattices
        rules = prepare(self.model, self.seed)
        steps, cells = int(self.exit_time[lattice, -1]) + 1, self.model.length + 1
        shown = (self.species[lattice] if labels is None else _check_labels(labels, particles)).cpu()
        dtype = torch.int8 if shown.max() < 127 else torch.int32
        for device in {CPU, self.trials.device}:
            what = f"A diagram of {steps:,} steps and {cells:,} cells"
            require_memory(steps * cells * dtype.itemsize, device, what, "simulate fewer particles")
        diagram = torch.zeros(steps, cells, dtype=dtype, device=CPU)
        replay(rules, lattice, self.trials.dtype, shown.to(dtype) + 1, diagram)
        return diagram.to(self.trials.device)

    def __repr__(self) -> str:
        lattices, particles = self.trials.shape
        return f"Run({self.model}, lattices={lattices}, particles={particles}, seed={self.seed})"


def simulate(model: TASEP, particles: int, lattices: int = 1, *, seed: int | None = None, device: Device = None) -> Run:
    """Run independent lattices, each from empty until `particles` have entered and left.

    Particle n of lattice i depends on the model, the seed, i and n alone. It is the same on every device,
    and for any number of lattices, particles or threads.

    Args:
        model: The lane and its species.
        particles: How many pass through each lattice.
        lattices: How many lattices to run.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one.
    """
    if not isinstance(model, TASEP):
        raise TypeError(f"model is a {type(model).__name__}; pass a tasep_torch.TASEP.")
    particles = whole_number("particles", particles, high=2**63)
    lattices = whole_number("lattices", lattices, high=2**63)
    seed, device = choose_seed(seed), choose_device(device)
    dtype = _time_dtype(model, particles)
    hops = kernels(f"{__package__}.hops", device)
    require_memory(
        (4 * lattices * particles + hops.cells_in_flight(model.length, lattices)) * dtype.itemsize,
        device,
        f"{lattices:,} lattices of length {model.length:,} with {particles:,} particles each",
        "pass fewer lattices or particles, and split the job over several seeds",
    )
    # Each is one 32-bit word of a random counter.
    shape = whole_number("lattices", lattices), whole_number("particles", particles)
    trials, species, entry_time, exit_time = hops.simulate(prepare(model, seed), *shape, dtype, device)
    return Run(trials, species, entry_time, exit_time, model, seed)


def _check_labels(labels: Data, particles: int) -> torch.Tensor:
    given = as_tensor("labels", labels)
    if given.shape != (particles,) or given.is_floating_point() or given.long().min() < 0:
        raise ValueError(f"labels must be {particles} integers from 0 up; pass one lattice's, such as fit.labels[0].")
    return given.long()


def _time_dtype(model: TASEP, particles: int) -> torch.dtype:
    latest = latest_exit(model, particles)
    if latest >= 2**63:
        raise ValueError(
            f"Times could pass 2⁶³ with {particles:,} particles and a probability of "
            f"{min(model.alpha, *model.hop):g}; raise hop and alpha, or pass fewer particles."
        )
    return torch.int32 if latest < 2**31 else torch.int64
