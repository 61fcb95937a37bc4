"""The judges of `tests.surveys.mixtures`, and a short slice of it."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy import integrate, special

from tests.oracles import mixture_paths, mixture_quadrature, noise_quadrature
from tests.oracles.importance_sampling import importance_sample, laplace
from tests.oracles.logistic_regression import logistic_regression
from tests.oracles.mixture_components import Counts, truths
from tests.oracles.small_mixtures import Problem
from tests.oracles.small_odes import Unknown
from tests.surveys.fits import RIGHT, family_of
from tests.surveys.mixtures import FAMILIES, case_of, judge

STANDARD_ERRORS = 4


def test_importance_sampling_gives_skewed_and_entangled_moments():
    """Linear combinations of the coordinates are the logarithms of gamma variates."""
    shapes = np.array([1.0, 2, 5, 1000])
    mixing = np.random.default_rng(0).normal(size=(4, 4)) * [1e-2, 1, 10, 1e3]

    def log_density(points):
        logarithms = mixing @ points
        return shapes @ logarithms - np.exp(logarithms).sum(0)

    mode = laplace(log_density, start=np.linalg.solve(mixing, np.log(shapes) + 0.3))
    np.testing.assert_allclose(mixing @ mode.centre, np.log(shapes), atol=0.01)
    sample = importance_sample(log_density, mode, ess=8000)
    means, sds = np.transpose([sample.mean_and_sd(values) for values in mixing @ sample.points])
    tolerance = STANDARD_ERRORS / np.sqrt(sample.ess)
    np.testing.assert_allclose((means - special.digamma(shapes)) / sds, 0, atol=tolerance)
    np.testing.assert_allclose(sds, np.sqrt(special.polygamma(1, shapes)), rtol=tolerance)


@pytest.mark.parametrize("components", [2, 3])
@pytest.mark.parametrize("sigma", [0.1, 1.0, 3.0])
@pytest.mark.parametrize("repeats", [[1], [1, 1], [2, 3, 1]], ids=str)
def test_the_quadrature_over_the_noise_matches_a_dense_gauss_hermite_rule(components, sigma, repeats):
    random = np.random.default_rng(components)
    scores = random.normal(0, 2, components)
    densities = random.lognormal(0, 3, (components, len(repeats)))
    nodes, masses = special.roots_hermitenorm(300)
    index = np.indices([len(nodes)] * (components - 1)).reshape(components - 1, -1)
    root = np.linalg.cholesky(np.eye(components - 1) + 1)  # of the noise's differences from the first's
    weights = special.softmax(scores + sigma * np.pad(nodes[index].T @ root.T, [(0, 0), (1, 0)]), 1)
    expected = np.average(((weights @ densities) ** repeats).prod(1), weights=masses[index].prod(0))

    evidence = noise_quadrature.Evidence(np.zeros(len(repeats), int), np.array(repeats), densities[..., None])
    found = noise_quadrature.log_likelihood(scores[:, None, None], np.array([sigma]), evidence)
    np.testing.assert_allclose(found, np.log(expected), atol=1e-3)


def growth_problem(rates, starts, times, depth, **fields):
    rows = np.ones(len(times), int)
    fields |= {"series": 0 * rows, "components": Counts(depth * rows)}
    return Problem(path=mixture_paths.growth(rates), starts=np.array([starts], float), times=times, **fields)


def test_the_maximum_under_a_vague_prior_is_logistic_regression():
    rates = [Unknown(rate, "Normal", (0.0, 10.0)) for rate in [0.1, 0.18]]
    problem = growth_problem(rates, starts=[0, -50, -98], times=np.arange(0.0, 700, 7), depth=100)
    counts = problem.draw_data(np.random.default_rng(0))
    regression = logistic_regression(problem.times, counts)
    _, _, maxima, sds = np.transpose(list(problem.posterior(counts).marginals.values()))
    np.testing.assert_allclose((maxima - regression.rates) / sds, 0, atol=0.01)
    np.testing.assert_allclose(sds, regression.standard_errors, rtol=0.03)


def test_the_posterior_under_noise_matches_a_grid():
    """The grid knows the starts, which a narrow prior here holds at 0, and which are then added to the scores."""
    sigma = Unknown(0.6, "LogNormal", (-1, 0.6))
    times = np.arange(8.0)
    problem = growth_problem([Unknown(0.4, "Normal", (0, 0.5))], [0, 0], times, 30, sigma=sigma, starts_sd=1e-3)
    growing = problem.path.scores
    initial = np.reshape(mixture_quadrature.INITIAL, (2, 1, 1))
    problem = replace(problem, path=problem.path._replace(scores=lambda *given: growing(*given) + initial))
    counts = problem.draw_data(np.random.default_rng(0))

    def log_likelihood(rows, share):
        return counts[rows].sum(0) @ np.log([1 - share, share])

    mean, sd = mixture_quadrature.mean_and_sd_of_rate(mixture_quadrature.log_posterior(times, log_likelihood))
    posterior = problem.posterior(counts)
    found = posterior.marginals["theta[0]"]
    np.testing.assert_allclose(found[:2], [mean, sd], atol=sd * STANDARD_ERRORS / np.sqrt(posterior.ess))


def scores_by_scipy(problem, times):
    """[components, times] at the true values, solved afresh from each time or dose to the next."""
    theta = torch.tensor(truths(problem.path.theta))
    doses = {time: amount for time, _, amount in problem.options.get("doses", [])}
    is_proportional = problem.options.get("link") == "proportional"

    def slope(t, scores):
        x = torch.tensor(np.exp(scores) if is_proportional else scores)
        slopes = problem.path.f(x.new_tensor(t), x, theta)
        return (slopes / x if is_proportional else slopes).numpy()

    path = {times[0]: problem.starts[0]}
    for start, end in pairwise(np.union1d(times, [time for time in doses if time < times[-1]])):
        scores = path[start].copy()
        scores[1] += doses.get(start, 0)
        path[end] = integrate.solve_ivp(slope, (start, end), scores, rtol=1e-8, atol=1e-8).y[:, -1]
    return np.transpose([path[time] for time in times])


@pytest.mark.parametrize("index", [0, 1, 2, 6, 7, 8, 32, 78], ids=lambda index: family_of(index, FAMILIES))
def test_each_closed_form_solves_its_ode(index):
    problem = case_of(index).problem
    times = np.linspace(0, problem.times.max(), 8)
    theta = truths(problem.path.theta)[:, None]
    exact = problem.path.scores(theta, problem.starts[0][:, None, None], times[:, None])[..., 0]
    np.testing.assert_allclose(scores_by_scipy(problem, problem.origin + times), exact, atol=1e-3)


@pytest.mark.parametrize("index", [6, 15], ids=lambda index: family_of(index, FAMILIES))
def test_the_survey_passes(index):
    outcome = judge(case_of(index))
    assert outcome.verdict == RIGHT, str(outcome)
