"""The laws of the integrator."""

import pytest
import torch

from tasep_torch.mcmc.hmc import HMC, integrate, kinetic_energy
from tests.support.targets import Energy, draw_log_gammas, log_gammas, seeded


def start(target):
    random = seeded()
    state = HMC().init(target, draw_log_gammas(3, 200, random))
    return state, random.normal(3, 200)


def energy_error(target, steps, duration=1.0):
    state, momentum = start(target)
    end, end_momentum = integrate(target, state, momentum, torch.full_like(momentum[0], duration / steps), steps)
    change = end.chains.energy + kinetic_energy(end_momentum) - state.chains.energy - kinetic_energy(momentum)
    return change.abs().mean().item()


def test_a_trajectory_is_retraced_with_its_momentum_reversed():
    target = Energy(log_gammas)
    state, momentum = start(target)
    step_size = torch.full_like(momentum[0], 0.3)
    end, end_momentum = integrate(target, state, momentum, step_size, 10)
    back, back_momentum = integrate(target, end, -end_momentum, step_size, 10)
    assert (end.chains.points - state.chains.points).abs().mean() > 0.5
    torch.testing.assert_close(back.chains.points, state.chains.points)
    torch.testing.assert_close(-back_momentum, momentum)


def test_the_energy_error_is_of_second_order_in_the_step():
    target = Energy(log_gammas)
    assert energy_error(target, 16) / energy_error(target, 32) == pytest.approx(4, rel=0.02)


def test_a_standard_normal_is_followed_exactly_by_any_step():
    assert energy_error(Energy(lambda x: x.square().sum(0) / 2), steps=2, duration=5) < 1e-13


def test_an_unstable_trajectory_is_divergent_though_its_energy_is_finite():
    random = seeded()
    narrow = Energy(lambda x: (x / 0.01).square().sum(0) / 2)
    kernel = HMC(step_size=0.3)
    _, info = kernel.step(narrow, kernel.init(narrow, 0.01 * random.normal(2, 500)), random)
    assert info.divergent.double().mean() > 0.9
    assert not (info.divergent & info.accepted).any()
