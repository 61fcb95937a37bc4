import math

import pytest
import torch

from tasep_torch.mcmc.levenberg_marquardt import Quadratic, minimise


def expand_rosenbrock(points):
    x, y = points.T
    residuals = torch.stack([1 - x, 10 * (y - x**2)], 1)
    jacobian = torch.stack([-torch.ones_like(x), 0 * x, -20 * x, 0 * x + 10], 1).view(-1, 2, 2)
    energy = residuals.square().sum(1) / 2
    gradient = (residuals[:, None] @ jacobian)[:, 0]
    return Quadratic.dense(energy, gradient, jacobian.mT @ jacobian)


def test_rosenbrocks_minimum_is_found():
    starts = torch.tensor([[-1.2, 1], [3, -2], [0, 0]], dtype=torch.float64)
    points, _ = minimise(expand_rosenbrock, starts, iterations=100, tolerance=1e-14)
    torch.testing.assert_close(points, torch.ones_like(points), atol=1e-5, rtol=0)


def test_following_bends_needs_fewer_iterations():
    starts = torch.tensor([[-1.2, 1]], dtype=torch.float64)
    _, plain = minimise(expand_rosenbrock, starts, iterations=10, tolerance=1e-14)
    _, bending = minimise(expand_rosenbrock, starts, iterations=10, tolerance=1e-14, follows_bends=True)
    assert bending.energy < 1e-6 < plain.energy


@pytest.mark.parametrize("unsound", [math.nan, -math.inf])
def test_an_energy_that_is_not_finite_neither_wins_nor_stops_the_others(unsound):
    def expand(points):
        local = expand_rosenbrock(points)
        return local._replace(energy=local.energy.masked_fill(points[:, 1] < -0.1, unsound))

    starts = torch.tensor([[-1.2, 1], [3, -2]], dtype=torch.float64)
    _, local = minimise(expand, starts, iterations=100, tolerance=1e-14, margin=20)
    assert local.energy.tolist() == pytest.approx([0, math.inf], abs=1e-9)
