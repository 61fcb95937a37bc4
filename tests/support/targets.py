"""Densities with known moments, and the shortest way to run each MCMC kernel on them."""

from dataclasses import replace

import torch

from tasep_torch.core.devices import choose_device
from tasep_torch.core.random import Random
from tasep_torch.mcmc import hmc, pcn, pcn_warm_up
from tasep_torch.mcmc.base import Target, Thinned, infinite_unless_finite
from tasep_torch.mcmc.chains import Chains
from tasep_torch.mcmc.importance_sampling import learn_proposal
from tasep_torch.mcmc.independence import IndependenceMetropolis
from tasep_torch.mcmc.proposal import Proposal
from tasep_torch.mcmc.run import SUPERCHAINS, Schedule, run, superchains
from tasep_torch.mcmc.straightening import Straightening
from tasep_torch.mcmc.student_mixture import StudentMixture
from tasep_torch.mcmc.watch import Watch
from tests.support.tolerances import assert_mean

KERNELS = ["hmc", "independence", "pcn"]

_BATCH = 8192
_EXTENSIONS = 9


class Energy(Target):
    """The target that has this function of points as its energy."""

    def __init__(self, energy):
        self.energy = energy

    def evaluate(self, points):
        return Chains(points, infinite_unless_finite(self.energy(points)), None)


def log_gammas(x):
    """Each coordinate is 2 ln(G / 4), for G ~ Gamma(4)."""
    return (4 * (x / 2).exp() - 2 * x).sum(0)


def draw_log_gammas(dimensions, count, random):
    shapes = torch.full((dimensions, count), 4.0, dtype=torch.float64, device=random.device)
    return 2 * (random.gamma(shapes) / 4).log()


def wall_of_nan(x):
    """A standard normal, with NaN below −1."""
    return x[0] ** 2 / 2 + 0 * (x[0] + 1).log()


def seeded(seed=0):
    return Random(seed, choose_device(None))


def student(dimensions, random, sd=1.0):
    standard = StudentMixture.standard(dimensions, random.device)
    return replace(standard, roots=sd * standard.roots)


def first_proposal(dimensions, random, sd=1.0):
    mixture = student(dimensions, random, sd)
    return Proposal.of(mixture, Straightening(mixture.means[0], log_scale=torch.zeros_like(mixture.means[0])))


def untuned_kernel(name, points, random):
    """A kernel for a target about as wide as N(0, I), with no warm-up. `points` should follow the target roughly."""
    proposal = first_proposal(len(points), random)
    if name == "hmc":
        return hmc.HMC()
    if name == "independence":
        return IndependenceMetropolis(proposal, batch=3 * points.shape[1])
    return pcn.PCN.around(points, proposal).adapt(points, random)


def converged_draws(name, target, dimensions, random, first_sd=1.0):
    """[dimensions, chains, draws], after the kernel's whole warm-up."""
    watch = Watch(0.3 * random.normal(dimensions, 1024))
    if name == "hmc":
        kernel, state = hmc.warm_up(hmc.HMC(), target, watch.points, random, watch)
        return _run(kernel, target, state.chains.points, 1024, Schedule(8, 20, _EXTENSIONS), random)
    pilot = learn_proposal(target, first_proposal(dimensions, random, first_sd), _BATCH, random, watch)
    if name == "independence":
        schedule = Schedule(burn_in=round(6 / pilot.acceptance), draws=256, extensions=_EXTENSIONS)
        return _run(IndependenceMetropolis(pilot.proposal, _BATCH), target, pilot.points, 256, schedule, random)
    warm = pcn_warm_up.warm_up(
        pcn.PCN.around(pilot.points, pilot.proposal), target, pilot.points[:, :512], random, watch
    )
    return _run(
        Thinned(warm.kernel, warm.kernel.steps_per_draw()),
        target,
        warm.points,
        512,
        Schedule(8, 32, _EXTENSIONS),
        random,
    )


def _run(kernel, target, starts, chains, schedule, random):
    state = kernel.init(target, starts[:, superchains(chains, random.device)])
    draws = run(kernel, target, state, schedule, random, Watch(starts))
    assert draws.converged
    return draws.values


def assert_moment(values, expected):
    """For values [chains, draws], whose superchains are independent."""
    assert_mean(values.reshape(SUPERCHAINS, -1).mean(1), expected)
