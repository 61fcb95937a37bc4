"""The likelihood of unlabelled items in plain NumPy and SciPy, and mixtures that lean to its edges."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy import special, stats
from torch.distributions import LogNormal, Normal

import tasep_torch as tt
from tasep_torch.dynamic.groups import Groups
from tasep_torch.dynamic.mixture import Mixture

HOPS = 20
FAMILIES = ("line", "plane", "independent", "steps", "times", "hyperbolic", "ordered")
GROUP_SIZES = {
    "lone": [1] * 40,
    "mixed": [1, 0, 2, 1, 75, 1, 3, 0, 37, 1, 4, 0],
    "large": [300, 129],
}


class Hyperbolics(tt.Gaussians):
    """A subclass with a density of its own, which is no exponential family."""

    def log_density(self, items, parameters):
        sd = parameters["sd"][..., None]
        return -(1 + ((items - parameters["mean"][..., None]) / sd).square()).sqrt() - sd.log()


class Ordered(tt.Components):
    """Each component depends on the parameters of those before it."""

    def priors(self, items):
        return {"gap": LogNormal(0.0, 1.0), "unused": Normal(0.0, 1.0)}

    def log_density(self, items, parameters):
        return -(items - parameters["gap"].cumsum(1)[..., None]).square() / 2


def _normal(items, mean, sd, correlation=None):
    standardised = ((items - mean) / sd).reshape(len(items), -1)
    root = np.eye(standardised.shape[1]) if correlation is None else correlation
    whitened = np.linalg.solve(root, standardised.T)
    return -np.square(whitened).sum(0) / 2 - np.log(sd).sum() - np.log(np.diag(root)).sum()


def _steps(items, hop):
    return stats.nbinom.logpmf(items - HOPS, HOPS, hop) - np.log(special.comb(items - 1, HOPS - 1))


def _times(items, hop):
    return HOPS * np.log(hop) - hop * items


def _hyperbolic(items, mean, sd):
    return -np.hypot(1, (items - mean) / sd) - np.log(sd)


def _each(log_density):
    def of_all(items, parameters):
        by_component = zip(*parameters.values(), strict=True)
        return np.stack([log_density(items, **dict(zip(parameters, own, strict=True))) for own in by_component], 1)

    return of_all


def _ordered(items, parameters):
    return -np.square(items[:, None] - parameters["gap"].cumsum()) / 2


class Case(NamedTuple):
    mixture: Mixture
    log_density: Callable  # [rows, components], from the items and one chain's parameters

    def log_joint(self, log_weights, parameters):
        """[rows, components], for one chain's log-weights, [groups, components], and its parameters."""
        items = self.mixture.items
        arrays = {name: values.detach().numpy() for name, values in parameters.items()}
        return self.log_density(items.rows.numpy(), arrays) + np.asarray(log_weights)[items.groups.of_row.numpy()]

    def log_likelihood(self, log_weights, parameters):
        """[groups], likewise."""
        groups = self.mixture.items.groups
        by_row = special.logsumexp(self.log_joint(log_weights, parameters), 1)
        return np.bincount(groups.of_row.numpy(), by_row, groups.count)

    def at_point(self, scores, point):
        """[groups], for scores [groups, components] and a point of the parameters."""
        parameters = self.mixture.parameters(torch.from_numpy(point)[:, None])
        return self.log_likelihood(special.log_softmax(scores, 1), {name: own[0] for name, own in parameters.items()})


def in_groups(sizes, rng):
    return Groups(len(sizes), torch.from_numpy(rng.permutation(np.repeat(np.arange(len(sizes)), sizes))))


def gaussian_case(points, groups, count, correlated=True):
    items = tt.Gaussians(count, correlated=correlated).bind(torch.from_numpy(points), groups)
    return Case(Mixture.of(items), _each(_normal))


def draw_case(family, count, sizes, rng):
    groups = in_groups(sizes, rng)
    rows = sum(sizes)
    match family:
        case "line":
            return gaussian_case(rng.normal(5, 2, rows).round(rng.choice([0, 9])), groups, count)
        case "plane" | "independent":
            return gaussian_case(rng.normal([0, 9, -3], [1, 0.1, 20], (rows, 3)), groups, count, family == "plane")
        case "steps":
            parts = tt.Species(count, HOPS), HOPS + rng.negative_binomial(HOPS, 0.6, rows), _each(_steps)
        case "times":
            parts = tt.Species(count, HOPS, update="continuous"), rng.gamma(HOPS, 3, rows), _each(_times)
        case "hyperbolic":
            parts = Hyperbolics(count), rng.normal(0, 2, rows), _each(_hyperbolic)
        case "ordered":
            parts = Ordered(count), rng.normal(2, 2, rows), _ordered
    components, items, log_density = parts
    return Case(Mixture.of(components.bind(torch.from_numpy(items).double(), groups)), log_density)


def slopes_of(function, point, step=1e-5):
    """By central differences: [*point.shape, *value.shape]."""
    steps = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = np.array([(function(point + one) - function(point - one)) / (2 * step) for one in steps])
    return slopes.reshape(*point.shape, *slopes.shape[1:])
