"""Several starts, split and merge from the best of them, and a last climb in which the periods are finer."""

import math
from collections.abc import Iterator

from ....core.random import Random
from ...components.unlabelled import UnlabelledItems
from ...items import Parameters
from ...mixture import Mixture
from .em import Em, Estimate
from .geometry import k_means, standardise
from .moves import split_and_merge

# Each free weight lets a needless component gain half a nat by chance, which must not outweigh a rare true one.
_MOST_PERIODS_FOR_MOVES = 12
_ITEMS_PER_FREE_WEIGHT = 25  # with fewer, the weights would follow the noise, and bias the components
_MOST_DENSITIES = 2**20  # items × components, in a second look for rare components. It bounds the memory.

_GUESSES = 4
_CYCLES_FOR_EACH_START = 2
_LAST_CYCLES = 30
_TOLERANCE = 0.05  # nats


def find_components(mixture: Mixture, items: UnlabelledItems, random: Random) -> Parameters:
    """The parameters, each [components, ...], in no particular order, of the mixture that has these items."""
    some_items = items.subsample(random.host)
    next(some_items.unlabelled_densities(_centre_of_priors(mixture)))  # which refuses a log_density of the wrong shape
    em = Em(mixture, some_items, _period_count(some_items, _MOST_PERIODS_FOR_MOVES))
    climbed = [em.climb(start, _CYCLES_FOR_EACH_START, _TOLERANCE) for start in _starts(mixture, em, random)]
    best = max(climbed, key=lambda estimate: estimate.log_likelihood)
    if best.log_likelihood == -math.inf:
        raise ValueError("The items have no finite likelihood under these components; check the data and log_density.")
    best = split_and_merge(em, best, random)

    more_count = min(len(items.rows), _MOST_DENSITIES // items.component_count)
    if more_count > len(some_items.rows):
        some_items = items.subsample(random.host, more_count)
        em = Em(mixture, some_items, _MOST_PERIODS_FOR_MOVES)
        best = split_and_merge(em, em.with_equal_weights(best.parameters), random)

    em = Em(mixture, some_items, _period_count(some_items, items.groups.count))
    best = em.climb(em.e_step(best.membership, best.parameters), _LAST_CYCLES, _TOLERANCE)
    return {name: values[0] for name, values in best.parameters.items()}


def _centre_of_priors(mixture: Mixture) -> Parameters:
    return mixture.parameters(mixture.prior.log_scale.new_zeros(mixture.prior.size, 1))


def _period_count(items: UnlabelledItems, most: int) -> int:
    return min(len(items.rows) // (_ITEMS_PER_FREE_WEIGHT * items.component_count), most)


def _starts(mixture: Mixture, em: Em, random: Random) -> Iterator[Estimate]:
    """The centre of the priors, and the family's own guesses. Without those, the clusters of k-means."""
    components = em.m_step.components
    yield em.with_equal_weights(_centre_of_priors(mixture))
    for _ in range(_GUESSES):
        guess = components.start(em.rows, random)
        if guess is None:
            clusters = k_means(standardise(em.rows).points, components.count, random)
            yield em.step(clusters, mixture.parameters(random.normal(mixture.prior.size, 1)))
        else:
            _, point = mixture.locate(guess)
            yield em.with_equal_weights(mixture.parameters(point[:, None]))
