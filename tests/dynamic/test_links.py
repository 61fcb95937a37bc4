import numpy as np
import pytest
import torch
from scipy import linalg, special

from tasep_torch.core.devices import CPU
from tasep_torch.dynamic.links import NoiseAveragedSoftmax, helmert_basis


@pytest.mark.parametrize("count", [2, 3, 32])
def test_the_helmert_basis_is_scipys(count):
    np.testing.assert_allclose(helmert_basis(count, CPU), linalg.helmert(count), atol=1e-15)


@pytest.mark.parametrize("sigma", [0.1, 0.3])
def test_the_mean_over_the_noise_is_right_to_third_order(sigma):
    scores = np.array([0, 1.5, -1])
    nodes, weights = np.polynomial.hermite_e.hermegauss(12)
    noise = np.stack(np.meshgrid(nodes, nodes, nodes), -1).reshape(-1, 3)
    chances = np.einsum("i,j,k->ijk", weights, weights, weights).ravel()
    exact = np.average(special.softmax(scores + sigma * noise, 1), 0, chances)
    ours = NoiseAveragedSoftmax(3, CPU)(torch.tensor(scores).view(1, 3, 1, 1), torch.tensor([[sigma]]).double())
    assert abs(special.softmax(scores) - exact).max() > 0.05 * sigma**2
    assert abs(ours.flatten().numpy() - exact).max() < 0.05 * sigma**4
