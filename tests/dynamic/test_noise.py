import numpy as np
import pytest
import torch
from scipy import stats
from torch.distributions import Exponential, Normal

import tasep_torch as tt
from tests.support.mixture_starts import read_problem

COORDINATES = torch.linspace(-20, 8, 4001, dtype=torch.float64)[None]
LOG_NORMAL = stats.lognorm(1, scale=np.exp(-2))
HALF_NORMAL = stats.halfnorm(scale=0.2)
OWN_TIMES = np.arange(1000)


def assert_prior(expected, times, size, **options):
    counts = np.tile([size, 0], (len(times), 1))
    problem = read_problem(tt.constant_growth, times, counts, prior=Normal(0, 1), **options)
    masses = (-problem.noise.energy(COORDINATES)).softmax(0)
    np.testing.assert_allclose(masses.cumsum(0), expected.cdf(problem.noise.values(COORDINATES)[0]), atol=0.005)


@pytest.mark.parametrize(
    ("times", "size", "series", "expected"),
    [
        pytest.param([0, 1, 2], 3, None, LOG_NORMAL, id="a few counts"),
        pytest.param([0, 0, 1, 1, 2, 2], 1, None, LOG_NORMAL, id="a few pairs"),
        pytest.param(OWN_TIMES, 1, None, HALF_NORMAL, id="own times"),
        pytest.param(np.append(OWN_TIMES, range(20)), 1, None, HALF_NORMAL, id="a few ties"),
        pytest.param(np.append(OWN_TIMES, [0] * 20), 1, None, LOG_NORMAL, id="one large tie"),
        pytest.param(OWN_TIMES // 10, 1, OWN_TIMES % 10, HALF_NORMAL, id="ties across series"),
    ],
)
def test_the_default_prior_has_a_light_tail_unless_items_share_their_noise(times, size, series, expected):
    assert_prior(expected, times, size, series=series)


def test_the_users_prior_is_kept():
    assert_prior(stats.expon, OWN_TIMES, 1, sigma=Exponential(1.0))
