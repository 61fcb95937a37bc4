"""The default prior of the initial states."""

import numpy as np
import pytest
import torch
from scipy import special, stats
from torch.distributions import LogNormal, Normal

import tasep_torch as tt
from tests.oracles.growth_mode import growth_mode
from tests.oracles.logistic_regression import logistic_regression
from tests.support.mixture_starts import found_start
from tests.support.mixtures import growing_abundances

FLAT = 1e4  # an sd

COMPETITION = tt.competitive_lotka_volterra(3)
COMPETITION_THETA = [1, 0.7, 0.5, 3, 4, 5, 0.5, 0.3, 0.6, 0.4, 0.7, 0.5]
COMPETITION_PRIOR = [LogNormal(0, 0.7)] * 3 + [LogNormal(1, 0.7)] * 3 + [LogNormal(-0.7, 0.7)] * 6


def takeover_counts(times, takeover, rate=0.1):
    """Of 60 items, with no noise but that of rounding."""
    second = np.round(60 * special.expit(rate * (times - takeover)))
    return np.stack([60 - second, second], 1)


def flawless_counts(f, times, initial, theta, link="softmax"):
    """Of 300 items, likewise."""
    path = tt.solve_ode(f, times, initial, theta, device="cpu").numpy()
    return np.round(300 * special.softmax(np.log(path) if link == "proportional" else path, 1))


@pytest.mark.parametrize(
    ("f", "link", "takeover"), [(tt.constant_growth, "softmax", 630), (growing_abundances, "proportional", 300)]
)
def test_the_default_prior_leaves_a_late_variant_its_rate(f, link, takeover):
    times = np.append(0, takeover + np.arange(-70.0, 71, 14))
    counts = takeover_counts(times, takeover)
    fit = tt.fit_ode_mixture(
        f, times, counts, components=tt.Counts(), prior=Normal(0, 0.2), sigma=0.01, link=link, seed=0
    )
    regression = logistic_regression(times, counts)
    rate = regression.rates[0]
    error = regression.standard_errors[0]
    # The posterior is skewed, so its mean lies about a fifth of an error above the most likely rate.
    assert fit.theta.mean().item() == pytest.approx(rate, abs=0.4 * error)
    assert fit.theta.std().item() == pytest.approx(error, rel=0.15)


def successions(components, random):
    """Times, series and counts of variants that take over in turn, in shuffled columns, so that any is the reference.

    The clock may start long before the items. The second series begins late and ends early, and so misses some.
    """
    advantages = random.uniform(0.5, 1.5, components - 1) * components / 100
    takeovers = (np.arange(1, components) + random.uniform(-0.3, 0.3, components - 1)) * 600 / components
    days = np.concatenate([np.arange(0.0, 600, 5), np.arange(250.0, 450, 5)])
    series = np.repeat([0, 1], [120, 40])
    gains = advantages * (days[:, None] - takeovers - 10 * series[:, None])
    counts = random.multinomial(100, special.softmax(np.pad(gains.cumsum(1), [(0, 0), (1, 0)]), 1))
    lead_in = random.choice([0, 1000])
    return np.append(0, lead_in + days), np.append(0, series), np.pad(random.permutation(counts, 1), [(1, 0), (0, 0)])


@pytest.mark.parametrize("components", [2, 3, 6, 12])
def test_the_default_prior_moves_no_rate_from_that_of_logistic_regression(components):
    times, series, counts = successions(components, np.random.default_rng(components))
    rates = slice(components - 1)
    prior = [Normal(0, 2)] * (components - 1)
    found = found_start(tt.constant_growth, times, counts, series=series, prior=prior, sigma=0.01)
    best = np.append(found.theta, found.initial)
    means = np.append(0 * found.theta, found.centre)
    rate_sds = np.full(components - 1, 2.0)
    weak = growth_mode(times, series, counts, means, np.append(rate_sds, found.width), best)
    flat = growth_mode(times, series, counts, means, np.append(rate_sds, np.full(found.width.size, FLAT)), best)
    assert abs((weak.values - flat.values) / flat.sds)[rates].max() < 0.06
    assert (weak.sds / flat.sds)[rates].min() > 0.97
    assert abs((best - flat.values) / flat.sds)[rates].max() < 2.5


def test_the_default_prior_hardly_depends_on_the_seed():
    times, series, counts = successions(4, np.random.default_rng(0))
    options = {"series": series, "prior": [Normal(0, 2)] * 3}
    one, other = (found_start(tt.constant_growth, times, counts, seed=seed, **options) for seed in (0, 1))
    np.testing.assert_allclose(one.width, other.width, rtol=0.05)
    np.testing.assert_allclose((one.centre - other.centre) / one.width, 0, atol=0.05)


def test_a_series_that_never_shows_a_component_does_not_pull_on_its_rate():
    """The second series bounds a difference of initial states at about 7, which is within reach of the usual prior."""
    shown = np.arange(0.0, 100, 20)
    counts = takeover_counts(shown, 40, rate=-0.05)
    times = np.append(shown, 250)
    series = [0] * len(shown) + [1]
    found = found_start(tt.constant_growth, times, [*counts, [200, 0]], series=series, prior=Normal(0, 1), sigma=0.01)
    regression = logistic_regression(shown, counts)
    sd = np.hypot(*found.width[1])
    room = (-250 * regression.rates[0] - np.log(200) - np.diff(found.centre[1])[0]) / sd
    pull = stats.norm.pdf(room) / stats.norm.cdf(room) * 250 * regression.standard_errors[0] / sd
    assert pull < 0.05


@pytest.mark.parametrize(("link", "centre", "width"), [("softmax", 0, 1.5), ("proportional", -np.log(3), 3)])
def test_the_prior_is_the_usual_one_where_nothing_is_late(link, centre, width):
    times = np.linspace(0, 10, 21)
    counts = flawless_counts(COMPETITION, times, [0.5, 0.3, 0.2], COMPETITION_THETA, link)
    found = found_start(COMPETITION, times, counts, prior=COMPETITION_PRIOR, link=link)
    np.testing.assert_allclose(found.centre, centre, atol=1e-6)
    np.testing.assert_allclose(found.width, width, rtol=1e-6)


def rise_and_fall(t, x, theta):
    return torch.stack([0 * x[..., 0], theta[..., 0] * (theta[..., 1] - t)], -1)


def test_a_late_component_may_decline_by_itself():
    times = np.arange(0.0, 700, 7)
    counts = flawless_counts(rise_and_fall, times, [0, -124], [1e-3, 500])
    found = found_start(rise_and_fall, times, counts, prior=[LogNormal(-7, 1.5), Normal(350, 200)])
    assert found.theta == pytest.approx([1e-3, 500], rel=0.03)
    assert found.centre[0] == pytest.approx([0, -124], abs=4)


def test_a_late_invader_is_found_though_its_score_is_no_lower_than_zero():
    times = np.arange(0.0, 81, 2)
    counts = flawless_counts(COMPETITION, times, [2, 2, 1e-7], COMPETITION_THETA)
    found = found_start(COMPETITION, times, counts, prior=COMPETITION_PRIOR, sigma=0.05)
    assert found.centre[0, 2] < -10
    assert abs(found.centre[0, 2] - np.log(1e-7)) < found.width[0, 2] / 5


def test_an_abundance_that_no_float_can_hold_is_refused(monkeypatch):
    monkeypatch.setattr("tasep_torch.dynamic.start.initial_prior._LARGEST_LOGARITHM", 45)  # for a short solve
    times = np.append(0, 300 + np.arange(-70.0, 71, 14))
    with pytest.raises(ValueError, match="arrives so late"):
        found_start(growing_abundances, times, takeover_counts(times, 300), prior=Normal(0, 0.2), link="proportional")
