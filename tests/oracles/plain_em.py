"""EM for a negative binomial mixture as a textbook writes it, particle by particle in SciPy."""

import numpy as np
from scipy import special, stats


def log_joint(trials, hops, hop, mix):
    """[particles, species], the log-probability of each particle's trials and of its being that species."""
    failures = np.asarray(trials)[:, None] - hops
    return np.log(mix) + stats.nbinom.logpmf(failures, hops, hop)


def plain_em(trials, hops, hop, iterations):
    """The hop probabilities and shares after so many iterations, from these hop probabilities and equal shares."""
    mix = np.full(len(hop), 1 / len(hop))
    for _ in range(iterations):
        responsibilities = special.softmax(log_joint(trials, hops, hop, mix), 1)
        mix = responsibilities.mean(0)
        hop = hops * responsibilities.sum(0) / (trials @ responsibilities)
    return hop, mix
