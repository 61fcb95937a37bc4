import numpy as np
import pytest
import torch
from scipy import optimize, sparse, special, stats
from torch.distributions import Beta, LogNormal, Normal, Poisson

import tasep_torch as tt
from tasep_torch.dynamic.groups import group_rows
from tasep_torch.dynamic.late_arrivals import first_log_shares
from tests.oracles import reference_problems
from tests.support.odes import assert_matches_quadrature, needs_references
from tests.support.tolerances import assert_mean

TIMES = np.array([0, 1, 2.5, 3, 4, 6, 7, 9])
RATES, SIGMAS = np.ix_(np.linspace(-2, 2, 201), np.geomspace(0.03, 6, 40))
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(40)
PRIORS = {"prior": Normal(0, 0.5), "initial_prior": [0, -2], "sigma": LogNormal(-1, 0.6), "seed": 0}


def drawn(components, per_time, parameters=None, times=TIMES, **options):
    times = np.repeat(times, per_time)
    options = {"components": components, "parameters": parameters, "sigma": 0.4, "seed": 1, "device": "cpu", **options}
    return times, tt.draw_ode_mixture(tt.constant_growth, times, [0, -2], [0.4], **options)


def by_quadrature(times, log_likelihood):
    """Over RATES and SIGMAS. `log_likelihood(rows, share)` is that of one time's rows, given component 1's share."""
    total = stats.norm.logpdf(RATES, 0, 0.5) + stats.norm.logpdf(np.log(SIGMAS), -1, 0.6)
    logits = np.linspace(-25, 25, 2001)
    for t in np.unique(times):
        table = log_likelihood(times == t, special.expit(logits))
        at = (RATES * t - 2)[..., None] + SIGMAS[..., None] * 2**0.5 * NODES
        total = total + special.logsumexp(np.interp(at, logits, table), -1, NODE_WEIGHTS)
    return total


def of_items(densities):
    return lambda rows, share: np.log(
        np.outer(1 - share, densities[rows, 0]) + np.outer(share, densities[rows, 1])
    ).sum(1)


def test_counts_match_quadrature():
    times, sample = drawn(tt.Counts([12, 5, 0, 20, 9, 1, 15, 30]), 1)
    counts = sample.data.numpy()
    fit = tt.fit_ode_mixture(tt.constant_growth, times, counts, components=tt.Counts(), **PRIORS)
    exact = by_quadrature(times, lambda rows, share: stats.binom.logpmf(counts[rows, 1], counts[rows].sum(), share))
    assert_matches_quadrature(fit.theta, RATES, exact)
    assert_matches_quadrature(fit.sigma.log(), np.log(SIGMAS), exact)
    assert fit.weights.isfinite().all()
    assert fit.probabilities.isfinite().all()


@pytest.mark.parametrize(
    ("times", "per_time"), [(TIMES, 15), (TIMES, 2), (np.linspace(0, 9, 150), 1)], ids=["shared", "few", "own"]
)
def test_unlabelled_items_match_quadrature(times, per_time):
    parameters = {"mean": [0.0, 2.0], "sd": [1.0, 0.7]}
    times, sample = drawn(tt.Gaussians(2), per_time, parameters, times)
    known = tt.Gaussians(
        2, Normal(torch.tensor(parameters["mean"]), 1e-4), LogNormal(torch.tensor(parameters["sd"]).log(), 1e-4)
    )
    fit = tt.fit_ode_mixture(tt.constant_growth, times, sample.data, components=known, **PRIORS)
    exact = by_quadrature(times, of_items(stats.norm.pdf(sample.data.numpy()[:, None], *parameters.values())))
    weights = special.softmax(exact).sum(1)
    mean = weights @ RATES[:, 0]
    sd = np.sqrt(weights @ (RATES[:, 0] - mean) ** 2)
    assert fit.theta.mean().item() == pytest.approx(mean, abs=0.05 * sd)
    assert fit.theta.std().item() == pytest.approx(sd, rel=0.05)


def test_the_uncertainty_of_components_carries_through():
    times, sample = drawn(tt.Species(2, hops=5), 10, {"hop": [0.8, 0.45]})
    species = tt.Species(2, hops=5, hop=Beta(torch.tensor([8e6, 4.0]), torch.tensor([2e6, 5.0])))
    fit = tt.fit_ode_mixture(tt.constant_growth, times, sample.data, components=species, **PRIORS)
    hops = np.linspace(0.05, 0.95, 46)
    failures = sample.data.numpy()[:, None] - 5
    exact = np.stack(
        [
            by_quadrature(times, of_items(stats.nbinom.pmf(failures, 5, [0.8, p]))) + stats.beta.logpdf(p, 4, 5)
            for p in hops
        ]
    )
    assert_matches_quadrature(fit.theta, RATES, exact)
    assert_matches_quadrature(fit.components["hop"][..., 1], hops[:, None, None], exact)


WORDS = np.array([[0.4, 0.3, 0.2, 0.05, 0.05] + [0] * 95, [0] * 3 + [1 / 97] * 97])


@pytest.mark.parametrize(
    "form", [np.array, sparse.csr_matrix, lambda x: torch.tensor(x).to_sparse()], ids=["dense", "scipy", "torch"]
)
def test_distinct_topics_are_as_good_as_labels(form):
    times, sample = drawn(tt.Topics(2, length=12), 10, {"words": WORDS})
    fit = tt.fit_ode_mixture(tt.constant_growth, times, form(sample.data.numpy()), components=tt.Topics(2), **PRIORS)
    assert torch.equal(fit.labels.cpu(), sample.labels)
    assert_matches_quadrature(fit.theta, RATES, by_quadrature(times, of_items(np.eye(2)[sample.labels])))
    tally = sample.data[sample.labels == 0].sum(0) + 0.5
    assert_mean(fit.components["words"][0, :, 0, 0], tally[0] / tally.sum())


def test_the_priors_decide_which_component_is_which():
    times, sample = drawn(
        tt.Gaussians(2),
        40,
        {"mean": [[5, 0], [0, 1]], "sd": [[1, 1], [0.5, 2]], "correlation": [[[1, 0], [0.8, 0.6]], np.eye(2)]},
    )
    fit = tt.fit_ode_mixture(tt.constant_growth, times, sample.data, components=tt.Gaussians(2), **PRIORS)
    assert (fit.labels.cpu() == sample.labels).double().mean() > 0.99
    for draws, truth in (
        (fit.components["mean"][..., 0, 0], 5),
        (fit.components["correlation"][..., 0, 1, 0], 0.8),
        (fit.theta, 0.4),
    ):
        assert abs(draws.mean() - truth) < 4 * draws.std()
    assert "correlation[0,1,0]" in repr(fit)


def test_a_family_of_ones_own_under_the_proportional_link():
    class Poissons(tt.Components):
        def priors(self, items):
            return {"rate": LogNormal(1.0, 2.0)}

        def log_density(self, items, parameters):
            return Poisson(parameters["rate"][..., None], validate_args=False).log_prob(items)

    def growth(t, x, theta):
        return x * tt.constant_growth(t, x, theta)

    times, series = np.tile(np.repeat(TIMES, 30), 2), np.repeat(["b", "a"], 240)
    starts = [[1, 0.1], [1, 2]]
    sample = tt.draw_ode_mixture(
        growth, times, starts, [0.3], components=tt.Counts(1), series=series, link="proportional", seed=0, device="cpu"
    )
    data = np.random.default_rng(0).poisson(sample.data.numpy() @ [2, 15])
    fit = tt.fit_ode_mixture(
        growth, times, data, components=Poissons(2), prior=Normal(0, 1), series=series, link="proportional", seed=0
    )
    for draws, truth in (fit.theta, 0.3), (fit.components["rate"][..., 1], 15):
        assert abs(draws.mean() - truth) < 4 * draws.std() < truth
    assert (fit.weights.cpu() - sample.weights).abs().mean() < 0.04
    band, noisy = fit.weight_paths([0, 15]), fit.weight_paths([0, 15], noisy=True)
    assert band.mean[:, :, 1].flatten().tolist() == pytest.approx([0.09, 0.9, 0.67, 0.99], abs=0.1)
    assert (noisy.upper - noisy.lower).mean() > (band.upper - band.lower).mean()
    assert len(fit.plot(until=12).axes) == 2


def test_a_weight_that_dies_out_and_underflows():
    counts = [[50, 50], [90, 10], [0, 0], [100, 0], [10**9, 0], [10**9, 0]]
    times, prior, counted = [0, 1, 2, 5, 100, 1000], Normal(0, 3), tt.Counts()
    with torch.device("meta"):  # on a GPU, a tensor made on the default device would be on the wrong one
        fit = tt.fit_ode_mixture(
            tt.constant_growth, times, counts, components=counted, prior=prior, seed=0, device="cpu"
        )
    assert fit.theta.mean().item() == pytest.approx(-2.2, abs=0.5)
    assert fit.weights[-1].tolist() == pytest.approx([1, 0])
    assert all(curve.isfinite().all() for curve in fit.weight_paths([2000]))


def logistic_regression(times, counts):
    """The rate and its standard error, from the score equations."""
    design = np.stack([np.ones_like(times), times - times[counts.all(1)].mean()])
    totals = counts.sum(1)
    best = optimize.fsolve(lambda trial: design @ (counts[:, 1] - totals * special.expit(trial @ design)), [0, 0.05])
    share = special.expit(best @ design)
    information = (design * totals * share * (1 - share)) @ design.T
    return best[1], np.linalg.inv(information)[1, 1] ** 0.5


def abundances(t, x, theta):
    return x * tt.constant_growth(t, x, theta)


@pytest.mark.parametrize(
    ("f", "link", "takeover"), [(tt.constant_growth, "softmax", 630), (abundances, "proportional", 300)]
)
def test_the_default_prior_leaves_a_late_variant_its_rate(f, link, takeover):
    times = np.append(0, takeover + np.arange(-70.0, 71, 14))
    late = np.round(60 * special.expit(0.1 * (times - takeover)))
    counts = np.stack([60 - late, late], 1)
    fit = tt.fit_ode_mixture(
        f, times, counts, components=tt.Counts(), prior=Normal(0, 0.2), sigma=0.01, link=link, seed=0
    )
    rate, error = logistic_regression(times, counts)
    # The posterior is skewed, so its mean lies about a fifth of an error above the most likely rate.
    assert fit.theta.mean().item() == pytest.approx(rate, abs=0.4 * error)
    assert fit.theta.std().item() == pytest.approx(error, rel=0.15)


def test_late_components_are_found_among_unlabelled_items():
    random = np.random.default_rng(0)
    times = np.tile(np.repeat(np.arange(100.0), 100), 2)
    series = np.repeat([0, 1], 10_000)
    log_odds = np.where(series == 0, 0.5 * (times - 80), 0.5 * (40 - times))
    items = random.normal(4.0 * (random.random(len(times)) < special.expit(log_odds)))
    components = tt.Gaussians(2)
    parameters = {"mean": torch.tensor([0.0, 4.0]).double(), "sd": torch.ones(2).double()}
    groups = group_rows(torch.tensor(times), torch.tensor(series), len(times))
    found = first_log_shares(components.bind(components.read(items), groups), parameters)
    assert found.flatten().tolist() == pytest.approx([0, -40, -20, 0], rel=0.25, abs=0.01)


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
        ({"data": np.ones((8, 3))}, "prior has one entry for each parameter"),
    ],
)
def test_bad_input_is_refused(change, message):
    given = {"times": TIMES, "data": np.ones((8, 2)), "components": tt.Counts(), "prior": Normal(0, 1), **change}
    with pytest.raises((ValueError, TypeError), match=message):
        tt.fit_ode_mixture(tt.constant_growth, **given)
