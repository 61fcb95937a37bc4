"""The posterior of two components under `constant_growth`, by quadrature over the rate, σ and each time's noise."""

import numpy as np
from scipy import special, stats
from torch.distributions import LogNormal, Normal

# The model, as arguments of a fit.
INITIAL = [0, -2]
PRIORS = {"prior": Normal(0, 0.5), "initial_prior": INITIAL, "sigma": LogNormal(-1, 0.6)}

RATES, SIGMAS = np.ix_(np.linspace(-2, 2, 201), np.geomspace(0.03, 6, 40))
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(40)
LOG_ODDS = np.linspace(-25, 25, 2001)


def log_posterior(times, log_likelihood):
    """Over RATES and SIGMAS. `log_likelihood(rows, share)` is that of one time's rows, given component 1's share."""
    total = stats.norm.logpdf(RATES, 0, 0.5) + stats.norm.logpdf(np.log(SIGMAS), -1, 0.6)
    noise = SIGMAS[..., None] * 2**0.5 * NODES  # of the difference between two states
    for time in np.unique(times):
        table = log_likelihood(times == time, special.expit(LOG_ODDS))
        log_odds = (INITIAL[1] + RATES * time)[..., None] + noise
        total = total + special.logsumexp(np.interp(log_odds, LOG_ODDS, table), -1, NODE_WEIGHTS)
    return total


def log_posterior_of_items(times, densities):
    """For unlabelled items that have these densities under the two components, [rows, 2]."""

    def log_likelihood(rows, share):
        mixed = np.outer(1 - share, densities[rows, 0]) + np.outer(share, densities[rows, 1])
        return np.log(mixed).sum(1)

    return log_posterior(times, log_likelihood)


def mean_and_sd_of_rate(log_density):
    weights = special.softmax(log_density).sum(1)
    mean = weights @ RATES[:, 0]
    return mean, np.sqrt(weights @ (RATES[:, 0] - mean) ** 2)
