"""The likelihood of a mixture's items, with the noise that a group of them shares integrated out.

The nodes are evenly spaced. Under a large σ the softmax has poles near the real line, and Gauss-Hermite nodes, which
reach far into the tails, would have to be several times as many.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

MOST_ITEMS_OF_THREE_COMPONENTS = 200  # whose nodes fill a disc, and cost some seconds for a posterior
LARGEST_SIGMA = 3  # beyond it the nodes come no closer, and the error grows
RADIUS = 5.5  # of the ball that the nodes fill, in sds of the noise
SPACING = 1.2  # in widths of the narrowest integrand that a group of its size can have


class Evidence(NamedTuple):
    """What the items say. Items of one group that say the same are one entry."""

    groups: np.ndarray  # [entries]
    repeats: np.ndarray  # [entries]
    densities: np.ndarray  # [components, entries, points or 1], under each component


def is_affordable(components, items):
    return components == 2 or (components == 3 and items <= MOST_ITEMS_OF_THREE_COMPONENTS)


def log_likelihood_without_noise(scores, evidence):
    """[points], for scores [components, groups, points]."""
    weights = special.softmax(scores, 0)
    mixed = sum(weight[evidence.groups] * density for weight, density in zip(weights, evidence.densities, strict=True))
    return evidence.repeats @ np.log(mixed)


def log_likelihood(scores, sigma, evidence):
    """[points], for scores [components, groups, points] and σ [points]."""
    weights = special.softmax(scores, 0).T  # [points, groups, components]
    highest = evidence.densities.max(0)
    densities = (evidence.densities / highest).T  # so that their products do not underflow

    @functools.cache
    def factors_and_masses(items):
        noise, masses = _nodes(len(scores), min(sigma.max(), LARGEST_SIGMA), items)
        return np.exp(sigma[:, None, None] * noise), masses

    total = evidence.repeats @ np.log(highest)
    for group in np.unique(evidence.groups):
        entries = np.flatnonzero(evidence.groups == group)
        factors, masses = factors_and_masses(evidence.repeats[entries].sum())
        normaliser = weights[:, [group]] @ factors  # [points, 1, nodes]
        mixed = (weights[:, [group]] * densities[:, entries]) @ factors / normaliser
        product = 1.0
        for index, repeats in enumerate(evidence.repeats[entries].tolist()):
            product = product * mixed[:, index] ** repeats
        total = total + np.log(product @ masses)
    return total


def _nodes(components, sigma, items):
    """The noise, [components, nodes], and the nodes' masses. A softmax does not see the noise's mean, which is 0."""
    spacing = SPACING / np.sqrt(1 + sigma**2 * items / 2)
    reach = int(RADIUS / spacing)
    grid = spacing * (np.indices([2 * reach + 1] * (components - 1)).reshape(components - 1, -1) - reach)
    squares = (grid**2).sum(0)
    inside = squares <= RADIUS**2
    return linalg.helmert(components).T @ grid[:, inside], special.softmax(-squares[inside] / 2)
