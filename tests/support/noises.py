"""Kinds of noise as a user writes them: a log density, and no more."""

import torch
from torch.distributions import Binomial, Normal, StudentT

import tasep_torch as tt

DETECTION_LIMIT = 0.3


class HeavyTails(tt.Noise):
    def log_density(self, observed, predicted, sigma):
        return StudentT(4, predicted, sigma).log_prob(observed)


class Censored(tt.Noise):
    def log_density(self, observed, predicted, sigma):
        below = torch.special.log_ndtr((DETECTION_LIMIT - predicted) / sigma)
        return torch.where(observed > DETECTION_LIMIT, Normal(predicted, sigma).log_prob(observed), below)


class Positives(tt.Noise):
    """`sigma` is the number of tests."""

    lowest = 0
    highest = 1
    discrete = True

    def log_density(self, observed, predicted, sigma):
        return Binomial(sigma, predicted).log_prob(observed)
