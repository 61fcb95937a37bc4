"""The counts' log-probabilities, against arithmetic of 80 digits."""

import mpmath
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

from tasep_torch.ode.observation.record import NOISES

POWERS = st.floats(-3, 12).map(lambda power: 10**power)


def exact_log_probability(count, mean, sigma):
    with mpmath.workdps(80):
        mean = mpmath.mpf(mean)
        if not sigma:
            return float(count * mpmath.log(mean) - mean - mpmath.loggamma(count + 1))
        shape = 1 / mpmath.mpf(sigma)
        ways = mpmath.loggamma(count + shape) - mpmath.loggamma(shape) - mpmath.loggamma(count + 1)
        return float(ways + shape * mpmath.log(shape / (shape + mean)) + count * mpmath.log(mean / (shape + mean)))


@given(
    count=POWERS.map(int),
    ratio=st.floats(-3, 3).map(lambda power: 10**power),
    sigma=st.just(0.0) | st.floats(-30, 2).map(lambda power: 10**power),
)
@example(count=10**12, ratio=1 + 1e-6, sigma=1e-15)
@example(count=10**12, ratio=2, sigma=1)
@example(count=9, ratio=1, sigma=1)
def test_log_probabilities_keep_their_digits(count, ratio, sigma):
    mean = max(count, 1) * ratio
    noise = NOISES["negative_binomial" if sigma else "poisson"]
    found = noise.log_density(*torch.tensor([[count], [mean], [sigma]], dtype=torch.float64))
    assert found.item() == pytest.approx(exact_log_probability(count, mean, sigma), rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("sigma", [0, 1e-30, 1e-6, 0.1, 100])
@pytest.mark.parametrize("count", [0, 1, 1212, 10**7])
def test_log_probabilities_are_right_for_any_mean(count, sigma):
    means = [10.0**power for power in [*range(-300, 301, 20), *range(-19, 20)]]
    noise = NOISES["negative_binomial" if sigma else "poisson"]
    found = noise.log_density(*(torch.tensor(values, dtype=torch.float64) for values in ([count], means, [sigma])))
    exact = [exact_log_probability(count, mean, sigma) for mean in means]
    assert found.tolist() == pytest.approx(exact, rel=1e-11, abs=1e-11)
