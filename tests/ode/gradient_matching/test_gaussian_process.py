import numpy as np
import pytest
import torch

from tasep_torch.ode.gradient_matching.gaussian_process import covariances
from tests.oracles.gaussian_processes import KERNELS, covariances_by_differences


@pytest.mark.parametrize("kernel", KERNELS)
def test_derivative_blocks_match_finite_differences(kernel):
    times = np.array([0, 0.1, 0.13, 0.5, 1])
    lengths = [0.3, 1.7]
    ours = covariances(kernel, torch.tensor(times), torch.tensor(lengths, dtype=torch.float64))
    for index, length in enumerate(lengths):
        for block, expected in zip(ours, covariances_by_differences(kernel, times, length), strict=True):
            np.testing.assert_allclose(block[index], expected, atol=1e-4)
