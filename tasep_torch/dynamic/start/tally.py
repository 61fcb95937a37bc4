"""What the items say of the weights in each window, as counts of each component."""

from typing import NamedTuple

import torch

from ..items import Items, Parameters
from ..noise import items_beside
from ..problem import Problem
from ..windows import Windows

_LEAST_INFORMATION = 0.02  # as a share of what labels would give. It keeps the background finite.
_TINY = 1e-100  # items. It keeps logarithms finite.


class Labels(NamedTuple):
    """The components of the items, as far as Bayes' rule can tell them."""

    counts: torch.Tensor  # [rows, components], expected
    weights: torch.Tensor  # [rows, components], which the rule assumed
    parameters: Parameters  # likewise, each [components, ...]

    @staticmethod
    def known(counts: torch.Tensor) -> "Labels":
        return Labels(counts, weights=torch.full_like(counts, 1 / counts.shape[1]), parameters={})

    @staticmethod
    def inferred(items: Items, scores: torch.Tensor, parameters: Parameters) -> "Labels":
        """For scores [groups, components]."""
        log_weights = scores.log_softmax(1)
        one_chain = {name: values[None] for name, values in parameters.items()}
        counts = items.expected_counts(log_weights.T[None], one_chain)
        return Labels(counts, log_weights.exp()[items.groups.of_row], parameters)

    def in_order(self, order: tuple[int, ...]) -> "Labels":
        parameters = {name: values[list(order)] for name, values in self.parameters.items()}
        return Labels(self.counts[:, order], self.weights[:, order], parameters)


class Tally(NamedTuple):
    """Each is [windows, components, series, 1].

    Overlap between unlabelled components blurs a count as a background of other items would. That background gives the
    count the slope and about the curvature of the items' own likelihood, at the weights that their labels assumed.
    """

    sizes: torch.Tensor  # the number of items of all the components together
    seen: torch.Tensor  # the count, with the background
    background: torch.Tensor
    dispersion: torch.Tensor  # the factor by which the noise σ raises the count's variance

    @staticmethod
    def of(problem: Problem, windows: Windows, labels: Labels) -> "Tally":
        grid = windows.pooled
        total = grid.groups.sum_rows
        row_sizes = problem.mixture.items.row_sizes[:, None]
        sizes = total(row_sizes).clamp(min=_TINY)
        counts = total(labels.counts)

        # The variance of the labels is the information that is missing. Whole counts have none.
        missing = total((labels.counts * (1 - labels.counts)).clamp(min=0))
        complete = total(row_sizes * labels.weights * (1 - labels.weights))
        information = (1 - missing / complete.clamp(min=_TINY)).clamp(min=_LEAST_INFORMATION)
        seen = (counts / information).clamp(min=_TINY)
        background = total(row_sizes * labels.weights) * (1 / information - 1)

        crowd = total(row_sizes * items_beside(problem.mixture.items)[:, None]) / sizes  # that shares its noise
        sigma = problem.noise.middle_and_width().centre
        dispersion = 1 + sigma.square() * crowd * counts / sizes * information

        by_group = (sizes.expand_as(seen), seen, background, dispersion)
        return Tally._make(grid.by_time(values).mT[..., None].contiguous() for values in by_group)

    @property
    def counts(self) -> torch.Tensor:
        """Noise can make one negative, where there is a background."""
        return self.seen - self.background

    def with_counts(self, counts: torch.Tensor) -> "Tally":
        return self._replace(seen=(counts + self.background).clamp(min=_TINY))

    def in_order(self, order: tuple[int, ...]) -> "Tally":
        return Tally._make(values[:, order] for values in self)
