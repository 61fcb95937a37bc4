"""The descent, the identities of the stays, and the runs that `fit_rates` stands on."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from tasep_torch.core.progress import progress
from tasep_torch.lattice.engine import Span
from tasep_torch.rates.descent import Descent
from tasep_torch.rates.lanes import Lanes
from tasep_torch.rates.stays import density_of, mean_field_waits, on_stays, stays_of

SEEDS = st.integers(0, 2**32)


@given(seed=SEEDS, unknowns=st.integers(1, 12))
def test_a_descent_solves_least_squares_above_bounds(seed, unknowns):
    random = np.random.default_rng(seed)
    matrix = np.eye(unknowns) + 0.2 * random.normal(size=(unknowns, unknowns))
    target = random.normal(size=unknowns)
    descent = Descent(np.ones(unknowns), np.zeros(unknowns), random.uniform(0.5, 2, unknowns), tolerance=1e-12)
    while not descent.is_over:
        assert (descent.trial >= 0).all()
        residuals = matrix @ descent.trial - target
        descent.tell(residuals @ residuals / 2, matrix.T @ residuals)
    assert descent.least_value < nnls(matrix, target)[1] ** 2 / 2 + 1e-6


@given(seed=SEEDS, sites=st.integers(1, 20), size=st.integers(1, 25))
def test_stays_and_densities_are_inverses_with_the_stated_derivatives(seed, sites, size):
    stays, weights, direction = np.random.default_rng(seed).uniform(0.01, 2, (3, sites))
    np.testing.assert_allclose(stays_of(density_of(stays, size), size), stays)
    change = density_of(stays + 1e-6 * direction, size) - density_of(stays - 1e-6 * direction, size)
    np.testing.assert_allclose(on_stays(weights, stays, size) @ direction, weights @ change / 2e-6, atol=1e-7)


def test_the_mean_field_is_exact_for_independent_sites():
    """With alpha + beta equal to the hop rate, the sites of a lane are independent."""
    np.testing.assert_allclose(mean_field_waits(np.full(4, 0.25), 1), [0.25, 0.25, 0.25, 1 / 3])


def runs_on(device):
    waits = [np.array([0.3, 0.1, 0.9, 0.2, 0.6]), np.array([0.5, 0.2, 0.4, 1.1])]
    spans = [Span(3, 5)] * 2
    lanes = Lanes(2, 0, torch.device(device), progress("", shown=False))
    return [
        *(blocked.times for blocked in lanes.blocked(waits, spans)),
        *lanes.gradients(waits, spans, lambda place, blocked: blocked + place),
        *lanes.changes_in_blocking(waits, [np.stack([each * 1.1, each[::-1]]) for each in waits], spans),
    ]


def test_triton_makes_the_same_runs(with_triton):
    for ours, theirs in zip(runs_on("cpu"), with_triton(runs_on), strict=True):
        assert ours.any()
        np.testing.assert_allclose(theirs, ours, rtol=1e-12)


def test_the_gradient_is_that_of_the_same_run():
    waits, weights, direction = np.random.default_rng(0).uniform(0.2, 1, (3, 40))
    lanes = Lanes(3, 0, torch.device("cpu"), progress("", shown=False))
    span = Span(20, 500)
    (gradient,) = lanes.gradients([waits], [span], lambda place, blocked: weights)
    more, less = lanes.blocked([waits + 0.002 * direction, waits - 0.002 * direction], [span] * 2)
    np.testing.assert_allclose(gradient @ direction, weights @ (more.times - less.times) / 0.004, rtol=0.01)
