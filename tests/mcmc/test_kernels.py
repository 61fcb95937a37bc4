"""What every kernel must do."""

import copy
import math

import pytest
import torch

from tasep_torch.mcmc.base import Thinned
from tests.support.targets import (
    KERNELS,
    Energy,
    assert_moment,
    converged_draws,
    draw_log_gammas,
    log_gammas,
    seeded,
    untuned_kernel,
    wall_of_nan,
)
from tests.support.tolerances import assert_mean


def assert_same(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.parametrize("name", KERNELS)
def test_a_step_is_pure(name):
    target = Energy(log_gammas)
    points = draw_log_gammas(2, 64, seeded())
    kernel = untuned_kernel(name, points, seeded())
    state = kernel.init(target, points)
    for seed in range(30):  # enough for jumps, and for fresh batches of proposals
        before = copy.deepcopy(state)
        outcome = kernel.step(target, state, seeded(seed))
        kernel.adapt(points, seeded())
        assert_same(state, before)
        assert_same(kernel.step(target, state, seeded(seed)), outcome)
        state, info = outcome
        assert torch.equal((state.chains.points != before.chains.points).any(0), info.accepted)


@pytest.mark.parametrize("name", KERNELS)
def test_steps_keep_exact_draws_exact(name):
    random = seeded()
    target = Energy(log_gammas)
    kernel = Thinned(untuned_kernel(name, draw_log_gammas(2, 1000, random), random), 10)
    start = draw_log_gammas(2, 20_000, random)
    state, info = kernel.step(target, kernel.init(target, start), random)
    assert info.accepted.any(0).double().mean() > 0.9
    for gamma in 4 * (state.chains.points / 2).exp():
        assert_mean(gamma, 4)
        assert_mean((gamma - 4) ** 2, 4)


@pytest.mark.parametrize("name", KERNELS)
def test_a_proposal_with_no_energy_is_rejected_and_counted(name):
    random = seeded()
    points = random.uniform(1, 2000)
    kernel = untuned_kernel(name, random.normal(1, 2000), random)
    target = Energy(wall_of_nan)
    state, info = kernel.step(target, kernel.init(target, points), random)
    assert info.divergent.any()
    assert not (info.divergent & info.accepted).any()
    assert state.chains.points.min() > -1

    smooth = Energy(lambda x: x[0] ** 2 / 2)
    _, info = kernel.step(smooth, kernel.init(smooth, points), random)
    assert not info.divergent.any()


@pytest.mark.parametrize("name", KERNELS)
def test_a_skewed_target(name):
    for gamma in 4 * (converged_draws(name, Energy(log_gammas), 4, seeded()) / 2).exp():
        assert_moment(gamma, 4)
        assert_moment((gamma - 4) ** 2, 4)


@pytest.mark.parametrize("name", KERNELS)
def test_a_wall_of_nan(name):
    (x,) = converged_draws(name, Energy(wall_of_nan), 1, seeded())
    assert x.min() > -1
    assert_moment(x, 0.2875999709)  # of a normal cut at -1


@pytest.mark.parametrize("name", ["independence", "pcn"])
def test_modes_get_their_weights(name):
    target = Energy(lambda x: -torch.logaddexp(-((x[0] - 3) ** 2) * 8, math.log(3) - (x[0] + 3) ** 2 * 8))
    (x,) = converged_draws(name, target, 1, seeded())
    assert_moment((x > 0).double(), 0.25)
