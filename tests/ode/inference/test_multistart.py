"""Laplace's approximation, from Hessians that are sound and from those that are not."""

import math

import numpy as np
import pytest
import torch

from tasep_torch.ode.inference.multistart import Modes

SOUND = [[4.0, 1.0], [1.0, 3.0]]


def modes_with(hessians, energies):
    points = torch.zeros(len(energies), 2, dtype=torch.float64)
    return Modes(points, points.new_tensor(hessians), points.new_tensor(energies))


def test_scales_and_evidence_follow_the_hessian():
    modes = modes_with([SOUND], [2])
    root = modes.laplace_approximation().roots[0].numpy()
    assert root == pytest.approx(np.linalg.cholesky(np.linalg.inv(SOUND)))
    assert modes.log_evidence.item() == pytest.approx(-2 - math.log(11) / 2)


@pytest.mark.parametrize("energies", [[0, 1], [0, math.inf], [math.inf, math.inf]])
@pytest.mark.parametrize(
    "hessian",
    [
        [[0, 0], [0, 0]],
        [[1, 2], [2, 1]],
        [[2.0**100, -(2.0**100)], [-(2.0**100), 2.0**100]],
        [[1e308, 1.7e308], [1.7e308, 1e308]],
        [[math.inf, 0], [0, 1]],
        [[1, math.nan], [math.nan, 1]],
    ],
)
def test_any_hessian_gives_a_distribution(hessian, energies):
    modes = modes_with([hessian, SOUND], energies)
    laplace = modes.laplace_approximation()
    assert (modes.log_evidence < math.inf).all()
    assert laplace.weights.sum().item() == pytest.approx(1)
    assert (laplace.weights > 0).all()
    assert laplace.log_density(modes.points.T).isfinite().all()
