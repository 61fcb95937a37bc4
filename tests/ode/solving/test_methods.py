"""The methods take plain numbers too, so their orders can be measured on one step of an ODE with a closed solution."""

import math

import numpy as np
import pytest

from tasep_torch.ode.solving.methods import dormand_prince, rodas


class ForcedLogistic:
    """dx/dt = cos(1 + t) x², from x = 1."""

    def slopes(self, elapsed, state):
        return [math.cos(1 + elapsed) * state[0] ** 2]

    def jacobian(self, state):
        return [[2 * math.cos(1) * state[0], -math.sin(1) * state[0] ** 2]]

    def exact(self, elapsed):
        return 1 / (1 + math.sin(1) - math.sin(1 + elapsed))


class Linear:
    def __init__(self, matrix):
        self.matrix = matrix

    def slopes(self, elapsed, state):
        return list(self.matrix @ state)

    def jacobian(self, state):
        return [[*row, 0.0] for row in self.matrix]


@pytest.mark.parametrize(("method", "order", "size"), [(dormand_prince, 5, 0.04), (rodas, 4, 0.008)])
def test_a_step_has_its_order_and_its_error_estimate_one_less(method, order, size):
    system = ForcedLogistic()
    long, short = (method(system, [1.0], step) for step in (size, size / 2))
    error_ratio = (long.state[0] - system.exact(size)) / (short.state[0] - system.exact(size / 2))
    assert math.log2(error_ratio) == pytest.approx(order + 1, abs=0.3)
    assert math.log2(long.errors[0] / short.errors[0]) == pytest.approx(order, abs=0.3)


def test_the_stiff_method_damps_fast_modes_in_one_step():
    root = np.random.default_rng(0).normal(size=(5, 5))
    attempt = rodas(Linear(-1e12 * (root @ root.T + np.eye(5))), [1.0] * 5, 1.0)
    assert np.abs(attempt.state).max() < 1e-10


@pytest.mark.parametrize("method", [dormand_prince, rodas])
def test_stiffness_is_the_step_over_the_time_scale(method):
    attempt = method(Linear(np.array([[-30.0]])), [1.0], 0.1)
    assert attempt.squared_stiffness([1.0]) == pytest.approx(3**2)
