"""The start of a fit: the mixture by maximum likelihood, with no ODE, so that each group has weights of its own."""

from typing import NamedTuple

import torch

from ...core.random import Random
from ..components.unlabelled import UnlabelledItems
from ..items import Items, Parameters
from ..mixture import Mixture
from .clusters.find import find_components

_PSEUDO_COUNT = 0.5  # of each component in each group, as under Jeffreys' prior
_MOST_STEPS = 40  # of EM for the weights
_SETTLED = 0.02  # in a count's sds, for the root mean square of one step


class FreeFit(NamedTuple):
    """The components, and their weights in each group."""

    scores: torch.Tensor  # [groups, components], whose softmax is the weights
    parameters: Parameters  # each [components, ...]

    def in_order(self, order: torch.Tensor | list[int]) -> "FreeFit":
        return FreeFit(self.scores[:, order], {name: values[order] for name, values in self.parameters.items()})


def fit_free_weights(mixture: Mixture, random: Random) -> FreeFit:
    """Components are in their default order."""
    items = mixture.items
    parameters: Parameters = {}
    if isinstance(items, UnlabelledItems) and mixture.names:
        parameters = find_components(mixture, items, random)
    elif isinstance(items, UnlabelledItems):  # whose parameters have no coordinates to search
        parameters = items.components.start(items.subsample(random.host).rows, random) or {}
    return FreeFit(_log_weights(items, parameters), parameters).in_order(items.default_order(parameters))


def _log_weights(items: Items, parameters: Parameters) -> torch.Tensor:
    """[groups, components], by EM from equal ones, with the parameters held."""
    one_chain = {name: values[None] for name, values in parameters.items()}
    counts = (items.group_sizes[:, None] / items.component_count + _PSEUDO_COUNT).expand(-1, items.component_count)
    for _ in range(_MOST_STEPS):
        before = counts
        by_row = items.expected_counts(before.log().log_softmax(1).T[None], one_chain)
        counts = items.groups.sum_rows(by_row) + _PSEUDO_COUNT
        if ((counts - before).square() / counts).mean() < _SETTLED**2:
            break
    return counts.log().log_softmax(1)
