import numpy as np
import pytest
import torch
from scipy import stats
from torch.distributions import LogNormal, Normal, Uniform

import tasep_torch as tt
from tasep_torch.dynamic.start.assignment.symmetry import Symmetry
from tasep_torch.dynamic.start.find import check_dynamics
from tests.oracles.logistic_regression import logistic_regression
from tests.oracles.mixture_quadrature import (
    PRIORS,
    log_posterior_of_items,
    mean_and_sd_of_rate,
)
from tests.support.mixture_starts import found_start, read_problem
from tests.support.mixtures import assert_mean_and_sd, counts_of, draw_growth


def test_the_priors_decide_which_component_is_which():
    truth = {"mean": [[5, 0], [0, 1]], "sd": [[1, 1], [0.5, 2]], "correlation": [[[1, 0], [0.8, 0.6]], np.eye(2)]}
    times, sample = draw_growth(tt.Gaussians(2), 40, truth)
    fit = tt.fit_ode_mixture(tt.constant_growth, times, sample.data, components=tt.Gaussians(2), **PRIORS, seed=0)
    assert (fit.labels.cpu() == sample.labels).double().mean() > 0.99
    assert "correlation[0,1,0]" in repr(fit)

    # The clusters are so far apart that the items are nearly as good as their labels.
    exact = log_posterior_of_items(times, counts_of(sample.labels))
    assert_mean_and_sd(fit.theta, *mean_and_sd_of_rate(exact), within=0.15)
    points = sample.data[sample.labels == 0].numpy()
    root_count = np.sqrt(len(points))
    mean = fit.components["mean"][..., 0, 0]
    assert_mean_and_sd(mean, points[:, 0].mean(), points[:, 0].std() / root_count, within=0.15)
    # A correlation's posterior is skewed, so its mean lies about a fifth of an sd below the sample's.
    sample_correlation = np.corrcoef(points.T)[0, 1]
    correlation = fit.components["correlation"][..., 0, 1, 0]
    assert_mean_and_sd(correlation, sample_correlation, (1 - sample_correlation**2) / root_count, within=0.4)


def test_swaps_find_the_order_of_five_components():
    # The search starts with the fastest first. Only the known start and the rates' priors say that two must swap.
    hops = [0.95, 0.15, 0.45, 0.28, 0.68]
    rates = torch.tensor([-0.3, -0.15, 0.15, 0.3])
    initial = [0, 1, 0.5, -0.5, -1]
    times = np.repeat([0, 2, 4, 6], 400)
    species = tt.Species(5, hops=400)
    sample = tt.draw_ode_mixture(
        tt.constant_growth, times, initial, rates, components=species, parameters={"hop": hops}, seed=0, device="cpu"
    )
    prior = Normal(rates, 0.1)
    fit = tt.fit_ode_mixture(
        tt.constant_growth,
        times,
        sample.data,
        components=species,
        prior=prior,
        initial_prior=initial,
        sigma=0.01,
        seed=0,
    )
    assert torch.equal(fit.labels.cpu(), sample.labels)
    assert fit.components["hop"].mean((0, 1)).tolist() == pytest.approx(hops, abs=0.01)
    assert fit.theta.mean((0, 1)).tolist() == pytest.approx(rates.tolist(), abs=0.1)
    assert fit.theta.std((0, 1)).max() < 0.04


def test_all_items_count_where_the_search_sees_only_some():
    """The components are first found among 20,000 of the items."""
    hops = 60
    species = tt.Species(2, hops)
    times, sample = draw_growth(species, 10_000, {"hop": [0.9, 0.3]}, sigma=0)
    fit = tt.fit_ode_mixture(
        tt.constant_growth, times, sample.data, components=species, prior=Normal(0, 1), sigma=1e-4, seed=0
    )
    assert torch.equal(fit.labels.cpu(), sample.labels)
    assert_mean_and_sd(fit.theta, *logistic_regression(times, counts_of(sample.labels)), within=0.15)
    slow_trials = sample.data[sample.labels == 1].double().numpy()
    conjugate = stats.beta(1.0 + hops * len(slow_trials), 1 + (slow_trials - hops).sum())
    assert_mean_and_sd(fit.components["hop"][..., 1], conjugate.mean(), conjugate.std(), within=0.15)


SPACING = 10.0  # between the means of the Gaussians below, whose sds are one


def assign(f, order, initial, theta, mean=None, link="softmax", **priors):
    """The order that is found, and the findings, for Gaussians in which state k has the order[k]-th lowest mean."""
    count = len(order)
    times = np.repeat(np.linspace(0, 10, 12), 25 * count)
    truth = {"mean": SPACING * np.array(order), "sd": np.ones(count)}
    shared = {"components": tt.Gaussians(count, mean=mean), "link": link, "sigma": 0.01, "seed": 0, "device": "cpu"}
    sample = tt.draw_ode_mixture(f, times, initial, theta, parameters=truth, **shared)
    start = found_start(f, times, sample.data, **shared, **priors).start
    return (start.parameters["mean"] / SPACING).round().long().tolist(), start.findings


def chain(t, x, theta):
    """Each state flows into the next, at one rate."""
    flow = theta * x[..., :-1]
    none = torch.zeros_like(x[..., :1])
    return torch.cat([none, flow], -1) - torch.cat([flow, none], -1)


def shuffled(count):
    return np.random.default_rng(count).permutation(count).tolist()


ALIKE = LogNormal(0.0, 1.0)
COMPETITION = tt.competitive_lotka_volterra(3)
ALL_ALIKE = dict.fromkeys(COMPETITION.parameters, ALIKE)


@pytest.mark.parametrize(
    ("f", "prior", "initial_prior", "classes"),
    [
        (COMPETITION, ALL_ALIKE, None, [[0, 1, 2]]),
        (COMPETITION, ALL_ALIKE | {"r2": LogNormal(0.0, 1.1)}, None, [[0, 2], [1]]),
        (COMPETITION, ALL_ALIKE | {"a12": 0.5, "a21": 0.5}, None, [[0, 1], [2]]),
        (COMPETITION, ALL_ALIKE | {"a12": 0.5}, None, [[0], [1], [2]]),
        (COMPETITION, ALL_ALIKE, [2.0, ALIKE, ALIKE], [[0], [1, 2]]),
        (tt.constant_growth, Normal(torch.zeros(2), 1), None, [[0], [1, 2]]),
        (tt.constant_growth, [Normal(0.0, 1.0), Uniform(-1.5, 1.5)], None, [[0], [1], [2]]),
        (chain, ALIKE, ALIKE, [[0], [1], [2]]),
    ],
)
def test_exchangeable_states(f, prior, initial_prior, classes):
    counts = np.ones((8, 3))
    options = {"prior": prior, "initial_prior": initial_prior, "series": [0, 1] * 4}
    problem = read_problem(f, np.repeat(range(4), 2), counts, **options)
    random = tt.Random(0, torch.device("cpu"))
    assert Symmetry.of(check_dynamics(problem, random), random).classes == classes


def test_weak_priors_leave_the_default_order_and_no_finding():
    rates = np.linspace(-0.1, 0.1, 11)
    found = assign(tt.constant_growth, shuffled(12), np.zeros(12), rates, prior=Normal(torch.zeros(11), 5))
    assert found == (list(range(12)), ())


def test_the_priors_choose_the_reference():
    """All the rates are positive only against the component that grows least."""
    order = shuffled(6)
    rates = np.linspace(0.15, 0.3, 5)
    found = assign(tt.constant_growth, order, np.append(0, -5 * rates), rates, prior=LogNormal(-torch.ones(5), 1))
    assert found == ([order[0], *sorted(order[1:])], ())


@pytest.mark.parametrize("count", [3, 12])
@pytest.mark.parametrize("prior_about", [lambda means: Normal(means, 2), lambda means: Uniform(means - 4, means + 4)])
def test_the_components_own_priors_decide(count, prior_about):
    order = shuffled(count)
    mean = prior_about(SPACING * torch.tensor(order))
    prior = Normal(torch.zeros(count - 1), 1)
    assert assign(tt.constant_growth, order, np.zeros(count), np.zeros(count - 1), mean, prior=prior) == (order, ())


@pytest.mark.parametrize("count", [4, 12])
def test_the_ode_orders_a_chain(count):
    order = shuffled(count)
    initial = [1] + [0.01] * (count - 1)
    found = assign(chain, order, initial, [count / 8], link="proportional", prior=ALIKE, initial_prior=initial)
    assert found == (order, ())


def test_a_close_rival_is_told():
    """The priors of the two rates hardly differ, so either component could have either."""
    prior = Normal(torch.tensor([0.2, 0.22]), 0.05)
    order, (finding,) = assign(tt.constant_growth, [0, 1, 2], [0, -1, -1], [0.15, 0.25], prior=prior)
    assert order == [0, 1, 2]
    assert "states [1, 2] would take components [2, 1]" in finding
