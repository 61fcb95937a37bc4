"""The components of a small mixture: how each kind is drawn, what its data say, and how a fit is told of it."""

from typing import NamedTuple

import numpy as np
import torch

import tasep_torch as tt
from tests.oracles.noise_quadrature import Evidence
from tests.oracles.small_odes import Unknown


class Counts(NamedTuple):
    depths: np.ndarray  # [rows]

    @property
    def parameters(self):
        return {}

    def draw(self, random, weights):
        return random.multinomial(self.depths, weights)

    def evidence(self, data, groups, parameters):
        rows, labels = data.nonzero()
        return Evidence(groups[rows], data[rows, labels], np.eye(data.shape[1])[:, labels, None])

    def for_fit(self):
        return tt.Counts()


class Gaussians(NamedTuple):
    mean: list[Unknown]
    sd: list[Unknown]

    @property
    def parameters(self):
        return self._asdict()

    def draw(self, random, weights):
        labels = _labels(random, weights)
        return random.normal(truths(self.mean)[labels], truths(self.sd)[labels])

    def evidence(self, data, groups, parameters):
        mean = parameters["mean"][:, None]
        sd = parameters["sd"][:, None]
        return _single_items(groups, np.exp(-(((data[:, None] - mean) / sd) ** 2) / 2) / sd)

    def for_fit(self):
        return tt.Gaussians(len(self.mean), mean=_joint_prior(self.mean), sd=_joint_prior(self.sd))


class Species(NamedTuple):
    hop: list[Unknown]
    hops: int
    update: str

    @property
    def parameters(self):
        return {"hop": self.hop}

    def draw(self, random, weights):
        hop = truths(self.hop)[_labels(random, weights)]
        if self.update == "continuous":
            return random.gamma(self.hops, 1 / hop)
        return self.hops + random.negative_binomial(self.hops, hop)

    def evidence(self, data, groups, parameters):
        hop = parameters["hop"][:, None]
        trials = data[:, None]
        log_waits = -hop * trials if self.update == "continuous" else (trials - self.hops) * np.log1p(-hop)
        return _single_items(groups, np.exp(self.hops * np.log(hop) + log_waits))

    def for_fit(self):
        return tt.Species(len(self.hop), self.hops, hop=_joint_prior(self.hop), update=self.update)


def truths(unknowns):
    return np.array([unknown.truth for unknown in unknowns])


def _labels(random, weights):
    return random.multinomial(1, weights).argmax(1)


def _single_items(groups, densities):
    return Evidence(groups, np.ones_like(groups), densities)


def _joint_prior(unknowns):
    arguments = torch.tensor([unknown.arguments for unknown in unknowns], dtype=torch.float64)
    return getattr(torch.distributions, unknowns[0].law)(*arguments.T)
