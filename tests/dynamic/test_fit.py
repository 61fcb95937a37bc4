import numpy as np
import pytest
import torch
from scipy import stats
from torch.distributions import Beta, LogNormal, Normal

import tasep_torch as tt
from tests.oracles import reference_problems
from tests.oracles.mixture_quadrature import (
    PRIORS,
    RATES,
    SIGMAS,
    log_posterior,
    log_posterior_of_items,
    mean_and_sd_of_rate,
)
from tests.support.mixtures import TIMES, Poissons, assert_mean_and_sd, draw_growth, growing_abundances
from tests.support.odes import assert_matches_quadrature, needs_references


def fit_growth(times, data, components):
    return tt.fit_ode_mixture(tt.constant_growth, times, data, components=components, **PRIORS, seed=0)


def test_counts_match_quadrature():
    times, sample = draw_growth(tt.Counts([12, 5, 0, 20, 9, 1, 15, 30]), 1)
    counts = sample.data.numpy()
    fit = fit_growth(times, counts, tt.Counts())
    exact = log_posterior(times, lambda rows, share: stats.binom.logpmf(counts[rows, 1], counts[rows].sum(), share))
    assert_matches_quadrature(fit.theta, RATES, exact)
    assert_matches_quadrature(fit.sigma.log(), np.log(SIGMAS), exact)
    assert fit.weights.isfinite().all()
    assert fit.probabilities.isfinite().all()


@pytest.mark.parametrize(
    ("times", "rows_per_time"), [(TIMES, 15), (TIMES, 2), (np.linspace(0, 9, 150), 1)], ids=["shared", "few", "own"]
)
def test_unlabelled_items_match_quadrature(times, rows_per_time):
    means = [0.0, 2.0]
    sds = [1.0, 0.7]
    times, sample = draw_growth(tt.Gaussians(2), rows_per_time, {"mean": means, "sd": sds}, times)
    known = tt.Gaussians(2, mean=Normal(torch.tensor(means), 1e-4), sd=LogNormal(torch.tensor(sds).log(), 1e-4))
    fit = fit_growth(times, sample.data, known)
    exact = log_posterior_of_items(times, stats.norm.pdf(sample.data.numpy()[:, None], means, sds))
    assert_mean_and_sd(fit.theta, *mean_and_sd_of_rate(exact), within=0.05)


def test_the_uncertainty_of_components_carries_through():
    times, sample = draw_growth(tt.Species(2, hops=5), 10, {"hop": [0.8, 0.45]})
    only_the_first_is_known = Beta(torch.tensor([8e6, 4.0]), torch.tensor([2e6, 5.0]))
    fit = fit_growth(times, sample.data, tt.Species(2, hops=5, hop=only_the_first_is_known))
    hops = np.linspace(0.05, 0.95, 46)
    failures = sample.data.numpy()[:, None] - 5
    given_hop = [log_posterior_of_items(times, stats.nbinom.pmf(failures, 5, [0.8, hop])) for hop in hops]
    exact = np.stack(given_hop) + stats.beta.logpdf(hops, 4, 5)[:, None, None]
    assert_matches_quadrature(fit.theta, RATES, exact)
    assert_matches_quadrature(fit.components["hop"][..., 1], hops[:, None, None], exact)


def test_a_family_of_ones_own_under_the_proportional_link():
    times = np.tile(np.repeat(TIMES, 30), 2)
    model = {"series": np.repeat(["b", "a"], 240), "link": "proportional", "seed": 0}
    starts = [[1, 0.1], [1, 2]]
    sample = tt.draw_ode_mixture(
        growing_abundances, times, starts, [0.3], components=tt.Counts(1), device="cpu", **model
    )
    data = np.random.default_rng(0).poisson(sample.data.numpy() @ [2, 15])
    fit = tt.fit_ode_mixture(growing_abundances, times, data, components=Poissons(2), prior=Normal(0, 1), **model)

    for draws, truth in (fit.theta, 0.3), (fit.components["rate"][..., 1], 15):
        assert abs(draws.mean() - truth) < 4 * draws.std()
        assert 4 * draws.std() < truth  # which neither prior is
    assert (fit.weights.cpu() - sample.weights).abs().mean() < 0.04
    band = fit.weight_paths([0, 15])
    noisy = fit.weight_paths([0, 15], noisy=True)
    assert band.mean[:, :, 1].flatten().tolist() == pytest.approx([0.09, 0.9, 0.67, 0.99], abs=0.1)
    assert (noisy.upper - noisy.lower).mean() > (band.upper - band.lower).mean()
    assert len(fit.plot(until=12).axes) == 2


def test_a_weight_that_dies_out_and_underflows():
    counts = [[50, 50], [90, 10], [0, 0], [100, 0], [10**9, 0], [10**9, 0]]
    times = [0, 1, 2, 5, 100, 1000]
    prior = Normal(0, 3)
    counted = tt.Counts()
    with torch.device("meta"):  # on a GPU, a tensor made on the default device would be on the wrong one
        fit = tt.fit_ode_mixture(
            tt.constant_growth, times, counts, components=counted, prior=prior, seed=0, device="cpu"
        )
    assert fit.theta.mean().item() == pytest.approx(-2.2, abs=0.5)
    assert fit.weights[-1].tolist() == pytest.approx([1, 0])
    assert all(curve.isfinite().all() for curve in fit.weight_paths([2000]))


@needs_references
@pytest.mark.parametrize("name", ["uk_variants", "lv3_gaussians"])
def test_reference_posteriors(name):
    problem = reference_problems.load(f"mixtures/{name}")
    assert max(reference_problems.errors(problem, reference_problems.fit_mixture(problem))) < 0.1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": -np.ones((8, 2))}, "data holds -1; pass counts"),
        ({"data": np.full((8, 2), 0.5)}, "data holds 0.5; pass counts"),
        ({"data": np.full((8, 2), np.nan)}, "data holds nan"),
        ({"data": np.zeros((8, 2))}, "only zeros"),
        ({"data": np.ones(8)}, r"pass \[rows, components\]"),
        ({"data": np.ones((7, 2))}, "one time for each row"),
        ({"series": [0, 1]}, "series has shape"),
        ({"times": np.arange(9000), "data": np.ones((9000, 2)), "series": np.arange(9000)}, "18,002 unknowns"),
        ({"link": "logit"}, "link is 'logit'"),
        ({"components": "counts"}, "components is 'counts'"),
        ({"components": tt.Topics(2), "data": np.full((8, 3), 0.5)}, "pass counts"),
        ({"components": tt.Species(2, 20), "data": np.arange(8)}, "below hops"),
        ({"components": tt.Gaussians(2)}, "vary in each dimension"),
        ({"components": tt.Gaussians(5), "data": np.arange(8)}, "too few items"),
        ({"data": np.ones((8, 3)), "prior": [Normal(0, 1)]}, "prior has one entry for each parameter"),
    ],
)
def test_bad_input_is_refused(change, message):
    given = {"times": TIMES, "data": np.ones((8, 2)), "components": tt.Counts(), "prior": Normal(0, 1), **change}
    with pytest.raises((ValueError, TypeError), match=message):
        tt.fit_ode_mixture(tt.constant_growth, **given)


def test_a_dose_is_not_taken_for_growth():
    times = np.arange(6)
    shares = 1 / (1 + np.exp(-(0.3 * times - 2 + 1.5 * (times > 2.5))))
    counts = np.round(10_000 * np.stack([1 - shares, shares], 1))
    options = {"prior": Normal(0, 1), "sigma": 0.01, "guess": [0.5], "time_limit": 600, "seed": 0}
    fit = tt.fit_ode_mixture(
        tt.constant_growth, times, counts, components=tt.Counts(), doses=[(2.5, 1, 1.5)], **options
    )
    assert fit.theta.mean().item() == pytest.approx(0.3, abs=0.2 * fit.theta.std().item())
