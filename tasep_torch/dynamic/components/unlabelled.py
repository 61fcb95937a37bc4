"""The likelihood of items whose components are unknown: Σ_k weight_k p(item | k) for each."""

from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Generic, Self, TypeVar

import numpy as np
import torch

from ...ode.priors import SinglePrior
from ..groups import Groups
from ..items import Densities, Items, Parameters
from .blocks import Layout, lay_out, take_rows
from .densities import DirectDensities, ExponentialDensities, ExponentialForm, is_precise
from .marginal import Marginal

if TYPE_CHECKING:
    from .base import Components

_ITEMS_FOR_A_ROUGH_FIT = 20_000  # more would only slow the search for a start

ComponentsT = TypeVar("ComponentsT", bound="Components")


class UnlabelledItems(Items, Generic[ComponentsT]):
    """Items, one in each row, whose density under each component comes from `components`."""

    def __init__(self, components: ComponentsT, rows: torch.Tensor, groups: Groups) -> None:
        super().__init__(rows, groups, components.count)
        self.components = components

    @cached_property
    def _layout(self) -> Layout:
        return lay_out(self.rows, self.groups, self.component_count)

    @cached_property
    def _exponential_form(self) -> ExponentialForm | None:
        return self.components.exponential_form(self.rows)

    def priors(self) -> Mapping[str, SinglePrior]:
        return self.components.priors(self.rows)

    def log_likelihood(self, log_weights: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        marginal, own_parameters = self._quickest_marginal(parameters)
        return marginal.log_likelihood(log_weights, own_parameters)

    @torch.no_grad()
    def expected_counts(self, log_weights: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        """Bayes' rule for each item."""
        marginal, own_parameters = self._quickest_marginal(parameters)
        return marginal.probabilities(log_weights, own_parameters, len(self.rows))[self._layout.stand_in]

    def unlabelled_densities(self, parameters: Parameters) -> Iterator[Densities]:
        for chunk in self._layout.chunks:
            log_density = DirectDensities(self.components, chunk).log_density(parameters)
            yield Densities(log_density, chunk.multiplicity, chunk.group)

    def _quickest_marginal(self, parameters: Parameters) -> tuple[Marginal, Parameters]:
        """With the parameters in the form that it takes."""
        if form := self._exponential_form:
            natural = form.natural({name: values.double() for name, values in parameters.items()})
            if is_precise(natural, len(self.rows)):
                return Marginal(self._layout.chunks, partial(ExponentialDensities, form)), {"natural": natural}
        return Marginal(self._layout.chunks, partial(DirectDensities, self.components)), parameters

    @property
    def row_sizes(self) -> torch.Tensor:
        return torch.ones_like(self.groups.of_row, dtype=torch.float64)

    def regrouped(self, groups: Groups) -> Self:
        return type(self)(self.components, self.rows, groups)

    @property
    def density_count(self) -> int:
        return sum(chunk.rows.numel() for chunk in self._layout.chunks) * self.component_count

    def subsample(self, generator: np.random.Generator, count: int = _ITEMS_FOR_A_ROUGH_FIT) -> Self:
        shuffled = generator.permutation(len(self.rows))
        chosen = torch.from_numpy(shuffled[:count]).to(self.rows.device)
        return type(self)(self.components, take_rows(self.rows, chosen), self.groups.for_rows(chosen))

    def default_order(self, parameters: Parameters) -> torch.Tensor:
        return self.components.rank(parameters).argsort()
