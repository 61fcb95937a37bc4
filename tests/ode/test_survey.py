"""The judges of `tests.surveys.odes`, and a short slice of it."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy import integrate, special, stats

from tests.oracles.adaptive_quadrature import posterior_moments
from tests.oracles.ode_families import FAMILIES
from tests.oracles.small_odes import Noise, Unknown, truth_of
from tests.surveys.fits import RIGHT, family_of
from tests.surveys.odes import case_of, judge

QUADRATURE_ERROR = 0.01  # in sds: a tenth of what the survey allows a fit


def assert_moments(found, mean, sd):
    np.testing.assert_allclose((found.mean - mean) / sd, 0, atol=QUADRATURE_ERROR)
    np.testing.assert_allclose(found.sd, sd, rtol=QUADRATURE_ERROR)


@pytest.mark.parametrize("unknowns", [1, 2, 3])
def test_quadrature_gives_a_narrow_conjugate_regression(unknowns):
    random = np.random.default_rng(unknowns)
    design = 300 * np.vander(np.linspace(0, 1, 10), unknowns)
    truth = random.normal(size=unknowns)
    data = random.normal(design @ truth)

    def log_likelihood(scores):
        predicted = sum(score[..., None] * column for score, column in zip(scores, design.T, strict=True))
        return -((predicted - data) ** 2).sum(-1) / 2

    covariance = np.linalg.inv(design.T @ design + np.eye(unknowns))
    found = posterior_moments(log_likelihood, [np.positive] * unknowns, anchor=truth)
    assert_moments(found, covariance @ design.T @ data, np.sqrt(covariance.diagonal()))


def test_quadrature_gives_the_logarithm_of_a_conjugate_rate():
    counts = np.array([0.0, 2, 0, 1])
    rate = Unknown(1.0, "Exponential", (0.01,))

    def log_likelihood(scores):
        return Noise("poisson").log_density(counts, rate.value_at(scores[0])[..., None], None).sum(-1)

    shape = 1 + counts.sum()
    found = posterior_moments(log_likelihood, [rate.unconstrained_at], anchor=[rate.true_score])
    assert_moments(found, special.digamma(shape) - np.log(len(counts) + 0.01), np.sqrt(special.polygamma(1, shape)))


def test_quadrature_finds_a_narrow_mode_far_from_its_anchor():
    centres = np.array([[-1.0, 0.3], [1.234, -0.567]])
    width = 1e-3

    def log_likelihood(scores):
        modes = [-((scores[0] - x) ** 2 + (scores[1] - y) ** 2) / (2 * width**2) for x, y in centres]
        return np.logaddexp(*modes)

    weights = special.softmax(-(centres**2).sum(1) / 2)
    mean = weights @ centres
    found = posterior_moments(log_likelihood, [np.positive] * 2, anchor=centres[0])
    assert_moments(found, mean, np.sqrt(weights @ (centres - mean) ** 2))


def test_the_negative_binomial_has_the_variance_of_the_manual():
    counts = np.arange(2000.0)
    law = stats.rv_discrete(values=(counts, np.exp(Noise("negative_binomial").log_density(counts, 7.0, 0.4))))
    np.testing.assert_allclose(law.stats(), [7, 7 + 0.4 * 7**2])


def path_by_scipy(problem):
    """[times, states] at the true values, solved afresh from each sample, switch or dose to the next."""
    theta = torch.tensor([truth_of(entry) for entry in problem.theta.values()], dtype=torch.float64)
    state = np.array([entry(theta) if callable(entry) else truth_of(entry) for entry in problem.initial.values()])

    def slope(t, x, start, end):
        inside = np.clip(t, start + 1e-9, end - 1e-9)
        return problem.f(torch.tensor(inside), torch.tensor(x), theta).numpy()

    path = {0.0: state}
    for piece in pairwise(np.unique([0.0, *problem.times, *problem.switches, *(dose.time for dose in problem.doses)])):
        state = path[piece[0]].copy()
        for dose in problem.doses:
            state[dose.state] += dose.amount * (dose.time == piece[0])
        solved = integrate.solve_ivp(
            slope, piece, state, "LSODA", args=piece, rtol=1e-8, atol=1e-22 + 1e-10 * abs(state)
        )
        path[piece[1]] = solved.y[:, -1]
    return np.array([path[time] for time in problem.times])


@pytest.mark.parametrize("index", range(len(FAMILIES)), ids=list(FAMILIES))
def test_each_closed_form_solves_its_ode(index):
    problem = case_of(index).problem
    path = path_by_scipy(problem)
    if problem.observe:
        path = problem.observe(None, torch.tensor(path), None).numpy()
    for solved, exact in zip(path.T, problem.true_columns(), strict=True):
        if exact is not None:
            seen = ~np.isnan(exact)
            np.testing.assert_allclose(solved[seen], exact[seen], atol=1e-5 * abs(exact[seen]).max())


@pytest.mark.parametrize("index", [2, 3, 6, 10, 13, 17], ids=lambda index: family_of(index, FAMILIES))
def test_the_survey_passes(index):
    outcome = judge(case_of(index))
    assert outcome.verdict == RIGHT, str(outcome)


def test_a_flip_flop_whose_second_mode_needs_another_dose():
    case = case_of(141, seed=1)
    assert case.family == "flip_flop"
    assert judge(case).verdict == RIGHT
