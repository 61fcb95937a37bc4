"""How rare each component was at the first time, which may be far rarer than the items there can show.

A variant that takes over after 630 days, growing by 0.1 a day, had a log-share of −63 on the first. A prior of fixed
width would pull that up, and the growth rate down with it. So the default prior takes its scale from a logistic
regression of the components on time.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy import optimize, special

from .components.base import Components, Parameters
from .components.counts import Counts
from .groups import Cells
from .items import take_rows

_MOST_ITEMS = 20_000  # only a rough scale is wanted
# Of a Cauchy penalty on the coefficients. It keeps them finite after an abrupt takeover, and yields to any real trend.
_PENALTY_SCALE = 5.0
# The energy falls only slowly along the ridge of intercept and slope, so a small fall must not stop the search.
_SEARCH = {"ftol": 0, "gtol": 1e-3, "maxiter": 300}

# Each row's log-likelihood and its expected count of each component, for log-weights [rows, components].
_RowLikelihood = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def first_log_shares(
    components: Components | Counts, parameters: Parameters, items: torch.Tensor, cells: Cells
) -> torch.Tensor:
    """[series, components], for components with these parameters."""
    if isinstance(components, Counts):
        return _from_counts(items, cells)
    return _from_unlabelled(components, parameters, items, cells)


def _from_counts(counts: torch.Tensor, cells: Cells) -> torch.Tensor:
    observed = counts.cpu().numpy()

    def likelihood(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (observed * log_weights).sum(1), observed

    return _regress(likelihood, cells.of_row, cells, counts.shape[1])


def _from_unlabelled(components: Components, parameters: Parameters, items: torch.Tensor, cells: Cells) -> torch.Tensor:
    # A seed of its own, so that the prior depends on the data alone.
    some = torch.from_numpy(np.random.default_rng(0).permutation(len(items))[:_MOST_ITEMS]).to(items.device)
    one_draw = {name: values[None] for name, values in parameters.items()}
    log_densities = components.log_density(take_rows(items, some), one_draw)[0].T.cpu().numpy()

    def likelihood(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        joint = log_weights + log_densities
        total = np.logaddexp.reduce(joint, 1)
        return total, np.exp(joint - total[:, None])

    return _regress(likelihood, cells.of_row[some], cells, components.count)


def _regress(likelihood: _RowLikelihood, cell_of_row: torch.Tensor, cells: Cells, count: int) -> torch.Tensor:
    """Fit log-weights that are linear in time to each series, and give those at the first time."""
    cell = cell_of_row.cpu().numpy()
    times = (cells.times / cells.times[-1]).cpu().numpy()[:, None, None]
    shape = (2, cells.series, count)

    def energy_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        intercept, slope = coefficients.reshape(shape)
        log_weights = special.log_softmax(intercept + slope * times, 2)
        log_likelihood, expected = likelihood(log_weights.reshape(-1, count)[cell])
        by_cell = np.stack([np.bincount(cell, column, cells.total) for column in expected.T], 1)
        seen = by_cell.reshape(log_weights.shape)
        excess = np.exp(log_weights) * seen.sum(2, keepdims=True) - seen
        gradient = np.stack([excess.sum(0), (excess * times).sum(0)]).ravel()
        spread = _PENALTY_SCALE**2 + coefficients**2
        return np.log(spread).sum() / 2 - log_likelihood.sum(), gradient + coefficients / spread

    start = np.zeros(shape).ravel()
    found = optimize.minimize(energy_and_gradient, start, jac=True, method="L-BFGS-B", options=_SEARCH)
    intercept = found.x.reshape(shape)[0]
    return torch.from_numpy(special.log_softmax(intercept, 1)).to(cells.times)
