"""The vectors' logarithms and exponentials, against NumPy in float64."""

import numba
import numpy as np
import pytest

from tasep_torch.kernels.cpu.elementary import exp32, exp64, log32, log64
from tasep_torch.kernels.cpu.simd import first_lane, full


@pytest.mark.parametrize(("log", "exp", "dtype"), [(log32, exp32, np.float32), (log64, exp64, np.float64)])
def test_log_and_exp(log, exp, dtype):
    @numba.njit
    def both(x):
        vector = full(1, x, dtype)
        return first_lane(log(vector + 1, vector)), first_lane(exp(0 - vector))

    x = np.geomspace(1e-20, 1e20, 4000).astype(dtype)
    logs, exps = np.array([both(value) for value in x]).T
    np.testing.assert_allclose(logs, np.log1p(x.astype(float)), rtol=3 * np.finfo(dtype).eps)
    np.testing.assert_allclose(exps, np.exp(-x.astype(float)), rtol=0, atol=2 * np.finfo(dtype).eps)
