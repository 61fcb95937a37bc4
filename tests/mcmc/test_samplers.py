"""The samplers alone, on targets with known moments."""

import math

import pytest
import torch

from tasep_torch.core.devices import choose_device
from tasep_torch.core.random import Random
from tasep_torch.mcmc import hmc
from tasep_torch.mcmc.automatic import quick_runs, sturdy_runs
from tasep_torch.mcmc.base import Chains, Target
from tasep_torch.mcmc.independence import learn_proposal
from tasep_torch.mcmc.levenberg_marquardt import Quadratic, descend
from tasep_torch.mcmc.pcn import Bend
from tasep_torch.mcmc.run import SUPERCHAINS, nested_r_hat
from tasep_torch.mcmc.student_mixture import Students
from tests.support.tolerances import assert_mean


class Energy(Target):
    def __init__(self, energy):
        self.energy = energy

    def evaluate(self, points):
        return Chains(points, self.energy(points).nan_to_num(math.inf, math.inf))


def log_gammas(x):
    """Each coordinate is 2 ln(G / 4), for G ~ Gamma(4)."""
    return (4 * (x / 2).exp() - 2 * x).sum(0)


def banana(x):
    return x[0] ** 2 / 2 + (x[1] - x[0] ** 2) ** 2 / (2 * 0.05**2) + (x[2] - x[1]) ** 2 / 2


@pytest.fixture
def random():
    return Random(0, choose_device(None))


def normal(dimensions, random, sd=1.0):
    identity = torch.eye(dimensions, dtype=torch.float64, device=random.device)
    return Students(identity[0, :1], identity[:1] * 0, sd * identity[None])


def assert_moment(values, expected):
    assert_mean(values.reshape(SUPERCHAINS, -1).mean(1), expected)


def first_converged(runs):
    return next(draws for draws, _ in zip(runs, range(10), strict=False) if draws.converged).values


def sample(sampler, target, dimensions, random):
    if sampler == "hmc":
        return first_converged(hmc.sample(target, dimensions, 1024, random))
    pilot = learn_proposal(target, normal(dimensions, random), normal(dimensions, random, 3), 8192, random)
    if sampler == "quick":
        return first_converged(quick_runs(target, pilot, 256, 2**16, 8192, random))
    return first_converged(sturdy_runs(target, pilot, 512, random))


@pytest.mark.parametrize("sampler", ["hmc", "quick", "sturdy"])
def test_a_skewed_target(sampler, random):
    for coordinate in 4 * (sample(sampler, Energy(log_gammas), 4, random) / 2).exp():
        assert_moment(coordinate, 4)
        assert_moment((coordinate - 4) ** 2, 4)


@pytest.mark.parametrize("sampler", ["hmc", "quick", "sturdy"])
def test_a_wall_of_nan(sampler, random):
    (x,) = sample(sampler, Energy(lambda x: x[0] ** 2 / 2 + 0 * (x[0] + 1).log()), 1, random)
    assert x.min() > -1
    assert_moment(x, 0.2875999709)  # of a normal cut at -1


def test_the_sturdy_sampler_follows_a_thin_ridge(random):
    pilot = learn_proposal(Energy(banana), normal(3, random, 0.05), normal(3, random), 8192, random)
    x = first_converged(sturdy_runs(Energy(banana), pilot, 512, random))
    assert_moment(x[0] ** 2, 1)
    assert_moment(x[2], 1)
    assert_moment((x[1] - x[0] ** 2) ** 2, 0.05**2)


def test_modes_get_their_weights(random):
    target = Energy(lambda x: -torch.logaddexp(-((x[0] - 3) ** 2) * 8, math.log(3) - (x[0] + 3) ** 2 * 8))
    for sampler in ("quick", "sturdy"):
        assert_moment((sample(sampler, target, 1, random)[0] > 0).double(), 0.25)


def test_the_bend_can_be_undone(random):
    x = random.normal(5, 2000)
    x[1] = x[1] * 0.1 + x[0] ** 2
    bend = Bend(x, 3)
    bent, volume = bend.straighten(x)
    for restored, original in zip(bend.restore(bent), (x, volume), strict=True):
        torch.testing.assert_close(restored, original)
    jacobian = torch.autograd.functional.jacobian(lambda point: bend.straighten(point[:, None])[0][:, 0], x[:, 0])
    torch.testing.assert_close(jacobian.slogdet().logabsdet, (bend.into_axes.slogdet().logabsdet - volume[0]))


def test_nested_r_hat_suits_short_chains(random):
    stuck_but_spread = random.normal(8192, 1).expand(-1, 4)
    assert nested_r_hat(stuck_but_spread) < 1.01
    remembers_its_start = stuck_but_spread + 0.3 * random.normal(SUPERCHAINS, 1).repeat_interleave(256, 0)
    assert nested_r_hat(remembers_its_start) > 1.02


def test_descent_finds_rosenbrocks_minimum():
    def expand(points):
        x, y = points.T
        residuals = torch.stack([1 - x, 10 * (y - x**2)], 1)
        jacobian = torch.stack([-torch.ones_like(x), 0 * x, -20 * x, 0 * x + 10], 1).view(-1, 2, 2)
        return Quadratic.dense(
            residuals.square().sum(1) / 2, (residuals[:, None] @ jacobian)[:, 0], jacobian.mT @ jacobian
        )

    points, _ = descend(expand, torch.tensor([[-1.2, 1], [3, -2], [0, 0]], dtype=torch.float64), 100, 1e-14)
    torch.testing.assert_close(points, torch.ones_like(points), atol=1e-5, rtol=0)
