"""The jobs that `tasep-torch bench` times. Each makes its input first, so that only the public call is timed."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch.distributions import LogNormal, Normal

import tasep_torch as tt

from ...core.checks import Update
from ...core.devices import Device
from ...lattice.last_passage.stationary.replicas import REPLICAS
from .timing import Workload

# The traffic of the paper (Yamazaki): two species in equal shares, on a short open lattice.
LENGTH = 20
ALPHA = 0.8
HOP = (0.9, 0.6)

_LARGER_ON_A_GPU = 64  # a batch of the CPU's size would leave most of a GPU idle


class Setup(NamedTuple):
    seed: int
    device: torch.device

    def batch(self, on_a_cpu: int) -> int:
        """The size of a batch for this device. A single lattice or data set stays single."""
        if self.device.type == "cuda" and on_a_cpu > 1:
            return on_a_cpu * _LARGER_ON_A_GPU
        return on_a_cpu


def traffic(
    length: int, particles: int, lattices: int, device: Device, seed: int = 0, update: Update = "parallel"
) -> tt.Run:
    """The paper's two species, on lattices of any length."""
    model = tt.TASEP(length, ALPHA, HOP, update=update)
    return tt.simulate(model, particles, lattices, seed=seed, device=device)


def hops_made(measurement: tt.Measurement) -> float:
    """The hops behind a measurement of open lattices of one length.

    Burn-in counts. The coupled copies that tell when burn-in is over do not.
    """
    particles_in_a_replica = float((measurement.rows + measurement.burn_in).sum())
    return particles_in_a_replica * REPLICAS * int(measurement.model.length)


def _simulate(setup: Setup, length: int, particles: int, lattices: int, update: Update = "parallel") -> Workload:
    lattices = setup.batch(lattices)
    call = partial(traffic, length, particles, lattices, setup.device, setup.seed, update)
    return Workload(call, lambda _: length * particles * lattices, "hops/s")


def _measure(setup: Setup) -> Workload:
    model = tt.TASEP(length=200, alpha=np.linspace(0.1, 1, setup.batch(32)), hop=HOP)
    call = partial(tt.measure, model, precision=3e-3, seed=setup.seed, device=setup.device)
    return Workload(call, hops_made, "hops/s")


def _evolve(setup: Setup, lattices: int, update: Update) -> Workload:
    length = 200
    time = 2000
    lattices = setup.batch(lattices)
    model = tt.TASEP(length, ALPHA, HOP, update=update)
    call = partial(tt.evolve, model, time, lattices=lattices, keep_cells=False, seed=setup.seed, device=setup.device)
    return Workload(call, lambda states: lattices * _hops_from_empty(states), "hops/s")


def _hops_from_empty(states: tt.States) -> float:
    """The mean hops in a lane up to the last time: those of the particles that have left, and of those still in it."""
    length = int(states.model.length)
    density = states.density[-1, :length]
    hops_to_each_cell = torch.arange(length, device=density.device)
    return float(length * states.mean_crossings[-1] + (hops_to_each_cell * density).sum())


def _trials(setup: Setup, particles: int, sets: int) -> torch.Tensor:
    return traffic(LENGTH, particles, sets, setup.device, setup.seed).trials


def _em(setup: Setup, particles: int, sets: int) -> Workload:
    trials = _trials(setup, particles, setup.batch(sets))
    call = partial(tt.fit_em, trials, LENGTH, species=2, seed=setup.seed, device=setup.device)
    return Workload(call, lambda _: len(trials), "fits/s")


def _gibbs(setup: Setup) -> Workload:
    chains = 4
    sweeps = 100
    trials = _trials(setup, particles=100, sets=setup.batch(2**9))
    call = partial(
        tt.fit_gibbs, trials, LENGTH, species=5, chains=chains, sweeps=sweeps, seed=setup.seed, device=setup.device
    )
    return Workload(call, lambda _: trials.numel() * chains * sweeps, "updates/s")


def _identify(setup: Setup) -> Workload:
    # The batch is no larger for a GPU, since the chain over the number of species runs on the CPU.
    trials = _trials(setup, particles=150, sets=2**8)
    call = partial(tt.identify, trials, LENGTH, seed=setup.seed, device=setup.device)
    return Workload(call, lambda _: len(trials), "data sets/s")


def _least_ess(fit: tt.ODEFit) -> float:
    return float(fit.ess.min())


def _ode(setup: Setup, solver: bool) -> Workload:
    """Predators and prey, seen at 21 times with lognormal noise."""
    times = np.arange(21)
    states = tt.solve_ode(tt.predator_prey, times, [30, 5], [0.55, 0.028, 0.8, 0.024], device="cpu").numpy()
    noise = np.random.default_rng(0).lognormal(0, 0.2, states.shape)
    call = partial(
        tt.fit_ode,
        tt.predator_prey,
        times,
        states * noise,
        prior=LogNormal(torch.tensor([1, 0.05, 1, 0.05]).log(), 0.7),
        noise="lognormal",
        solver=solver,
        seed=setup.seed,
        device=setup.device,
    )
    return Workload(call, _least_ess, "ESS/s")


def _ode_mixture(setup: Setup, labelled: bool) -> Workload:
    """Three kinds that grow at constant rates: as counts at 60 times, or as 100 Gaussian items at each of 10."""
    components = tt.Counts(200) if labelled else tt.Gaussians(3)
    times = np.arange(60) if labelled else np.arange(0, 60, 6).repeat(100)
    sample = tt.draw_ode_mixture(
        tt.constant_growth,
        times,
        [0, -1, -2],
        [0.03, 0.06],
        components=components,
        parameters={"mean": [-3, 0, 3], "sd": [1, 1, 1]},
        sigma=0.1,
        seed=setup.seed,
        device=setup.device,
    )
    call = partial(
        tt.fit_ode_mixture,
        tt.constant_growth,
        times,
        sample.data,
        components=components,
        prior=Normal(torch.zeros(2), 0.3),
        seed=setup.seed,
        device=setup.device,
    )
    return Workload(call, _least_ess, "ESS/s")


# Bench files are compared by these names, so a job that changes its work needs a new one.
JOBS: dict[str, Callable[[Setup], Workload]] = {
    "simulate, L = 20": partial(_simulate, length=20, particles=100, lattices=2**15),
    "simulate, L = 1000": partial(_simulate, length=1000, particles=2000, lattices=2**8),
    "simulate, continuous": partial(_simulate, length=1000, particles=2000, lattices=2**8, update="continuous"),
    "simulate, one small lattice": partial(_simulate, length=20, particles=100, lattices=1),
    "measure": _measure,
    "evolve": partial(_evolve, lattices=2**12, update="parallel"),
    "evolve, continuous": partial(_evolve, lattices=2**7, update="continuous"),
    "EM, a batch": partial(_em, particles=100, sets=2**12),
    "EM, a million particles": partial(_em, particles=10**6, sets=1),
    "Gibbs, K = 5": _gibbs,
    "identify, a batch": _identify,
    "ODE fit": partial(_ode, solver=True),
    "ODE fit, no solver": partial(_ode, solver=False),
    "ODE mixture, counts": partial(_ode_mixture, labelled=True),
    "ODE mixture, Gaussians": partial(_ode_mixture, labelled=False),
}
