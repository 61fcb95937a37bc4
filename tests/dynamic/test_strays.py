import numpy as np
import pytest
from scipy import special, stats
from torch.distributions import Normal

import tasep_torch as tt
from tests.support.mixtures import assert_mean_and_sd

DAYS = np.arange(0, 140, 7)
SEQUENCES = 300


def takeover_with_a_stray(days_early):
    """Times and counts. The first row is one sequence of the late variant."""
    late = np.round(SEQUENCES * special.expit(0.1 * (DAYS - 70)))
    return np.append(-days_early, DAYS), np.vstack([[0, 1], np.stack([SEQUENCES - late, late], 1)])


def rate_in_the_loud_mode(times, counts):
    """Its mean and sd, by quadrature over the rate, σ, the log-odds on day 70 and each row's noisy log-odds."""
    rates, middles = np.ix_(np.linspace(-0.06, 0.08, 71), np.linspace(-6, 6, 41))
    noisy = np.linspace(-100, 100, 1001)
    likelihoods = stats.binom.pmf(counts[:, 1:], counts.sum(1, keepdims=True), special.expit(noisy))
    log_densities = []
    for log_sigma in np.linspace(0.3, 2.2, 20):
        blur = stats.norm.pdf(noisy[:, None], noisy, 2**0.5 * np.exp(log_sigma))
        log_density = stats.norm.logpdf(log_sigma, -2, 1) + stats.norm.logpdf(rates)
        for time, blurred in zip(times, np.log(likelihoods @ blur + 1e-300), strict=True):
            log_density = log_density + np.interp(middles + rates * (time - 70), noisy, blurred)
        log_densities.append(log_density)
    weights = special.softmax(log_densities).sum((0, 2))
    mean = weights @ rates[:, 0]
    return mean, np.sqrt(weights @ (rates[:, 0] - mean) ** 2)


def fit_growth(times, counts, **options):
    return tt.fit_ode_mixture(tt.constant_growth, times, counts, components=tt.Counts(), prior=Normal(0, 1), **options)


@pytest.mark.parametrize("seed", [0, 1])
def test_the_heavier_mode_is_found_and_the_stray_is_named(seed):
    times, counts = takeover_with_a_stray(650)
    with pytest.warns(tt.FitWarning, match=r"count of x\[1\] at time -650 is all but impossible"):
        fit = fit_growth(times, counts, seed=seed)
    assert_mean_and_sd(fit.theta, *rate_in_the_loud_mode(times, counts), within=0.1)


def test_a_stray_is_named_when_sigma_is_known():
    with pytest.warns(tt.FitWarning, match="at time -300 is all but impossible"):
        fit_growth(*takeover_with_a_stray(300), sigma=0.05, seed=0)


def test_counts_that_scatter_widely_hold_no_stray():
    options = {"components": tt.Counts(1000), "sigma": 2.0, "seed": 0}
    sample = tt.draw_ode_mixture(tt.constant_growth, DAYS, [0, -3, -6], [0.04, 0.06], **options)
    assert not any("impossible" in warning for warning in fit_growth(DAYS, sample.data, seed=0).warnings)


def test_a_variant_that_a_series_never_shows_is_not_taken_to_be_at_hand():
    """The second series stops ten months before the third variant arrives in the first."""
    days = np.arange(0, 500, 14)
    times = np.concatenate([days, days[:4]])
    series = np.repeat([0, 1], [len(days), 4])
    shares = special.softmax([0, -5, -70] + times[:, None] * [0, 0.05, 0.2], 1)
    fit = fit_growth(times, np.round(200 * shares), series=series, seed=0)
    band = fit.weight_paths([200])
    assert band.lower[1, 0, 2] < special.softmax([0, 5, -30])[2] < band.upper[1, 0, 2]
