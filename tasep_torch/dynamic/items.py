"""What a fit asks of a mixture's data, whatever their family.

An *item* is one draw from the mixture: a point, a document, a particle, or one sequenced virus. A row of data holds one
unlabelled item, or the counts of many labelled ones. A family binds its rows to their groups as `Items`, and the fit
knows the data through that class alone.

Log-weights are [chains, components, groups], and each parameter is [chains, components, ...].
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import torch

from ..core.random import Random
from ..ode.priors import SinglePrior
from .groups import Groups

Parameters: TypeAlias = dict[str, torch.Tensor]
"""The components' parameters, by name."""


class Densities(NamedTuple):
    """Of some unlabelled items, which lie in blocks. The items of one block are of one group."""

    log_density: torch.Tensor  # [chains, components, width, blocks]
    multiplicity: torch.Tensor  # [blocks], how many equal items each item of the block stands for
    group: torch.Tensor  # [blocks]


class Followed(NamedTuple):
    passed: torch.Tensor  # [chains, groups], or [chains, 1] for all together
    parameters: Parameters  # to go with the proposed weights where those passed, and with the former elsewhere


class Items(ABC):
    """Rows of data, [rows, ...], with their groups and their likelihood.

    Making one is cheap. Tables over the groups are built on first use, so that a fit can refuse too large a job first.
    """

    def __init__(self, rows: torch.Tensor, groups: Groups, component_count: int) -> None:
        self.rows = rows
        self.groups = groups
        self.component_count = component_count

    # The model.

    @abstractmethod
    def priors(self) -> Mapping[str, SinglePrior]:
        """The prior of each parameter that is sampled together with θ."""

    @abstractmethod
    def log_likelihood(self, log_weights: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        """[chains, groups], in the precision of the log-weights. Autograd can differentiate it once.

        Several sets of log-weights, [sets, chains, components, groups], give [sets, chains, groups], and share the cost
        of the densities.
        """

    @property
    def labelled_counts(self) -> torch.Tensor:
        """[groups, components], the items whose components are known."""
        return self.group_sizes.new_zeros(self.groups.count, self.component_count)

    def unlabelled_densities(self, parameters: Parameters) -> Iterator[Densities]:
        """The other items, in parts that are small enough to differentiate."""
        yield from ()

    def follow(
        self, log_weights: torch.Tensor, proposed: torch.Tensor, parameters: Parameters, by_group: bool, random: Random
    ) -> Followed:
        """Move the conjugate parameters along with the weights. Only a family that has such needs this.

        Its `log_likelihood` is then an approximation, under which the move to the `proposed` log-weights has passed a
        first test. This is the second test, of each group by itself or of all together, which makes the move exact.
        """
        raise NotImplementedError

    @abstractmethod
    def expected_counts(self, log_weights: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        """[rows, components]: how many of each row's items are of each component, as a mean over the chains."""

    @property
    @abstractmethod
    def row_sizes(self) -> torch.Tensor:
        """[rows], the number of items in each, as floats."""

    @cached_property
    def group_sizes(self) -> torch.Tensor:
        """[groups], likewise."""
        return self.groups.sum_rows(self.row_sizes)

    @abstractmethod
    def regrouped(self, groups: Groups) -> Self:
        """The same rows, in other groups."""

    @property
    @abstractmethod
    def density_count(self) -> int:
        """The cost of `log_likelihood`: how many densities of a component at an item it takes for one chain."""

    # The search for a start.

    @abstractmethod
    def subsample(self, generator: np.random.Generator) -> Self:
        """Enough of the items for a rough fit, in the same groups."""

    @abstractmethod
    def default_order(self, parameters: Parameters) -> torch.Tensor:
        """[components], the order in which they take the states where the model does not tell them apart."""
