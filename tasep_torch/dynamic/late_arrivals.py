"""The default prior of the initial states, which must allow for components that arrive late.

A variant that takes over after 630 days, growing by 0.1 a day, had a log-share of −63 on the first. The items of that
day cannot show it, and a prior of fixed width would pull it up, and the growth rate down with it. So the default prior
takes its scale from a multinomial logistic regression of the components on time.
"""

import math

import numpy as np
import torch
from scipy import optimize, special
from torch.distributions import Distribution, LogNormal, Normal

from ..ode.priors import Prior, prior_of
from ..ode.systems import RightHandSide, has_positive_states
from .groups import Grid
from .items import Items, Parameters

# The sds of the default prior, where no component is late.
_SCORE_WIDTH = 5  # of a state under the link "softmax"
_LOG_ABUNDANCE_WIDTH = 3  # of a state's logarithm under the link "proportional"
_POSITIVE_SCORE_WIDTH = 1.5  # of a state's logarithm, for a ready-made positive system under "softmax"

# Of a Cauchy penalty on the coefficients. It keeps them finite after an abrupt takeover, and yields to any real trend.
_PENALTY_SCALE = 5.0
# The energy falls only slowly along the ridge of intercept and slope, so a small fall must not stop the search.
_SEARCH_OPTIONS = {"ftol": 0, "gtol": 1e-3, "maxiter": 300}


def weak_initial_prior(f: RightHandSide, logarithmic: bool, log_shares: torch.Tensor) -> Prior:
    """The prior for components that have these log-shares at the first time, [series, components]."""
    weak: Distribution
    if logarithmic:
        equal_share = -math.log(log_shares.shape[1])
        weak = LogNormal(*_centre_and_width(log_shares, equal_share, _LOG_ABUNDANCE_WIDTH))
    elif has_positive_states(f):
        # Large states of the others make a component as rare as need be, and a log-normal allows those.
        weak = LogNormal(log_shares.new_zeros(()), _POSITIVE_SCORE_WIDTH)
    else:
        weak = Normal(*_centre_and_width(log_shares, 0, _SCORE_WIDTH))
    return prior_of("initial_prior", weak, log_shares.shape, log_shares.device)


def _centre_and_width(
    log_shares: torch.Tensor, usual_centre: float, usual_width: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """A component that is rarer than the usual prior allows has its prior moved there, and as wide as that move."""
    is_late = log_shares < usual_centre - usual_width
    centre = torch.where(is_late, log_shares, usual_centre)
    width = torch.where(is_late, usual_centre - log_shares, usual_width)
    return centre, width


def first_log_shares(items: Items, grid: Grid, parameters: Parameters) -> torch.Tensor:
    """The log-shares at the first time, [series, components], by log-weights that are linear in time in each series."""
    # A seed of its own, so that the prior depends on the data alone.
    some_items = items.subsample(np.random.default_rng(0))
    e_step = some_items.e_step(parameters)
    groups = some_items.groups
    group_of_row = groups.of_row.cpu().numpy()
    times = (grid.times / grid.times[-1]).cpu().numpy()[:, None, None]
    shape = (2, grid.series_count, items.component_count)  # the intercepts, and then the slopes

    def energy_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        intercept, slope = coefficients.reshape(shape)
        log_weights = special.log_softmax(intercept + slope * times, 2)  # [times, series, components]
        expectation = e_step(log_weights.reshape(groups.count, -1)[group_of_row])
        columns = [np.bincount(group_of_row, counts, groups.count) for counts in expectation.counts.T]
        seen = np.stack(columns, 1).reshape(log_weights.shape)
        predicted = np.exp(log_weights) * seen.sum(2, keepdims=True)
        excess = predicted - seen
        gradient = np.stack([excess.sum(0), (excess * times).sum(0)]).ravel()

        softened_squares = _PENALTY_SCALE**2 + coefficients**2
        penalty = np.log(softened_squares).sum() / 2
        return penalty - expectation.log_likelihood.sum(), gradient + coefficients / softened_squares

    start = np.zeros(shape).ravel()
    found = optimize.minimize(energy_and_gradient, start, jac=True, method="L-BFGS-B", options=_SEARCH_OPTIONS)
    intercept, _ = found.x.reshape(shape)
    return torch.from_numpy(special.log_softmax(intercept, 1)).to(grid.times)
