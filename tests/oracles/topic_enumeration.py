"""The likelihood of every labelling of a few documents, with each topic's words integrated out."""

import itertools

import numpy as np
from scipy import special


def log_marginal(counts, labels, topics, concentration):
    """[...], of labels [..., documents], as a ratio of multivariate beta functions for each topic."""
    dirichlet = np.eye(topics)[labels].mT @ counts + concentration
    prior = np.full(counts.shape[1], concentration)
    return (log_beta(dirichlet) - log_beta(prior)).sum(-1)


def log_beta(parameters):
    return special.gammaln(parameters).sum(-1) - special.gammaln(parameters.sum(-1))


def every_labelling(documents, topics):
    """[labellings, documents]"""
    return np.array(list(itertools.product(range(topics), repeat=documents)))
