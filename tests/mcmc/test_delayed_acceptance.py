"""A surrogate that is plainly wrong must still give the exact target."""

import copy
from typing import NamedTuple

import pytest
import torch

from tasep_torch.mcmc.base import Thinned
from tasep_torch.mcmc.delayed_acceptance import DelayedAcceptance
from tests.support.targets import KERNELS, Energy, seeded, untuned_kernel
from tests.support.tolerances import assert_mean

SURROGATE = Energy(lambda x: x[0] ** 2 / 2)


class Latent(NamedTuple):
    z: torch.Tensor
    energy: torch.Tensor


class OneObservation:
    """x and z are standard normal, and x + z is seen to be 2, with unit noise. The surrogate ignores that.

    So exactly, each has mean 2/3 and variance 2/3, and their covariance is −1/3.
    """

    def start(self, points, random):
        return self.at(points, random.normal(points.shape[1]))

    def carry_to(self, points, latent):
        return self.at(points, latent.z)

    def energy(self, latent):
        return latent.energy

    def confirm(self, points, latent, new_points, new_latent, random):
        return torch.ones_like(points[0], dtype=torch.bool), new_latent

    def update(self, points, latent, random):
        mean = (2 - points[0]) / 2
        return self.at(points, mean + 0.5**0.5 * random.normal(len(mean)))

    def at(self, points, z):
        return Latent(z, (points[0] ** 2 + (points[0] + z - 2) ** 2) / 2)


def started(name, chains, random):
    points = random.normal(1, chains)
    kernel = DelayedAcceptance(Thinned(untuned_kernel(name, points, random), 2), OneObservation())
    return kernel, kernel.init(SURROGATE, points)


@pytest.mark.parametrize("name", KERNELS)
def test_a_wrong_surrogate_gives_the_exact_target(name):
    random = seeded()
    kernel, state = started(name, 5000, random)
    for step in range(60):
        state, _ = kernel.step(SURROGATE, state, random)
        if step == 20:
            kernel = kernel.adapt(state.chains.points, random)
            state = kernel.resume(SURROGATE, state, state.chains)
    x = state.chains.points[0] - 2 / 3
    z = state.latent.z - 2 / 3
    assert_mean(x, 0)
    assert_mean(z, 0)
    assert_mean(x**2, 2 / 3)
    assert_mean(x * z, -1 / 3)


def test_a_step_is_pure_and_accepts_only_what_passes_both_tests():
    random = seeded()
    kernel, state = started("independence", 500, random)
    state, _ = kernel.step(SURROGATE, state, random)
    before = copy.deepcopy(state)
    after, info = kernel.step(SURROGATE, state, random)
    torch.testing.assert_close(state, before, rtol=0, atol=0)
    assert torch.equal(after.chains.points[0] != state.chains.points[0], info.accepted.any(0))
