"""Baselines: the Gaussian mixtures that a user of a general library would fit to trials. They are not our model.

Each library keeps its default settings, which are one start and a coarser tolerance than ours. It is imported only when
it is called, so that a missing one skips only its own rows.
"""

from typing import NamedTuple

import numpy as np

MOST_COMPONENTS = 5  # of the mixtures that BIC chooses among


class Fits(NamedTuple):
    labels: np.ndarray  # [sets, particles]
    means: np.ndarray  # [sets, components]


def scikit_learn_em(trials, components):
    """Fit each data set of trials [sets, particles]."""
    from sklearn.mixture import GaussianMixture

    labels = []
    means = []
    for data_set in trials:
        mixture = GaussianMixture(components, random_state=0)
        labels.append(mixture.fit_predict(data_set[:, None]))
        means.append(mixture.means_[:, 0])
    return Fits(np.stack(labels), np.stack(means))


def scikit_learn_by_bic(trials):
    """For each data set of trials [sets, particles], the mixture with the lowest Bayesian information criterion."""
    from sklearn.mixture import GaussianMixture

    chosen = []
    for data_set in trials:
        column = data_set[:, None]
        mixtures = [GaussianMixture(size, random_state=0).fit(column) for size in range(1, MOST_COMPONENTS + 1)]
        criteria = [mixture.bic(column) for mixture in mixtures]
        chosen.append(mixtures[np.argmin(criteria)])
    return chosen


def pomegranate_em(column, components):
    """The labels of one data set, from a float tensor of trials [particles, 1]."""
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    gaussians = [Normal(covariance_type="diag", min_cov=1e-3) for _ in range(components)]
    return GeneralMixtureModel(gaussians, random_state=0).fit(column).predict(column)
