"""The likelihood of items whose components are unknown: Σ_k weight_k p(item | k) for each."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Generic, Self, TypeVar

import numpy as np
import torch

from ...core.devices import slices
from ...ode.priors import SinglePrior
from ..groups import Groups
from ..items import Densities, EStep, Expectation, Items, Parameters
from .blocks import Chunk, pack_into_chunks, take_rows

if TYPE_CHECKING:
    from .base import Components

_ITEMS_FOR_A_ROUGH_FIT = 20_000  # more would only slow the search for a start
_ROWS_TO_LABEL_AT_ONCE = 4096  # bounds the memory

ComponentsT = TypeVar("ComponentsT", bound="Components")


class UnlabelledItems(Items, Generic[ComponentsT]):
    """Items, one in each row, whose density under each component comes from `components`."""

    def __init__(self, components: ComponentsT, rows: torch.Tensor, groups: Groups) -> None:
        super().__init__(rows, groups, components.count)
        self.components = components

    @cached_property
    def _chunks(self) -> list[Chunk]:
        return pack_into_chunks(self.rows, self.groups)

    def priors(self) -> Mapping[str, SinglePrior]:
        return self.components.priors(self.rows)

    def log_likelihood(self, log_weights: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        batches = []
        for batch_log_weights, batch_parameters in self._batches_of_chains(log_weights, parameters):
            terms = list(self.log_likelihood_terms(batch_log_weights, batch_parameters))
            batches.append(torch.stack(terms).sum(0))
        return torch.cat(batches)

    def log_likelihood_terms(self, log_weights: torch.Tensor, parameters: Parameters) -> Iterator[torch.Tensor]:
        for chunk in self._chunks:
            by_item = self._log_joint(chunk, log_weights, parameters).logsumexp(1)
            by_block = (by_item * chunk.multiplicity).sum(-1)
            yield by_block.new_zeros(len(by_block), self.groups.count).index_add(1, chunk.group, by_block)

    def unlabelled_densities(self, parameters: Parameters) -> Iterator[Densities]:
        for chunk in self._chunks:
            log_density = self.components.log_density(chunk.items, parameters)
            if log_density.shape[1:] != (self.component_count, len(chunk.items)):
                raise ValueError(
                    f"log_density returned shape {list(log_density.shape)}; return [draws, components, items]."
                )
            yield Densities(log_density.unflatten(2, chunk.multiplicity.shape), chunk.multiplicity, chunk.group)

    def _log_joint(self, chunk: Chunk, log_weights: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        """The log of weight_k p(item | k): [chains, components, blocks, width]."""
        density = self.components.log_density(chunk.items, parameters)
        if density.shape != (*log_weights.shape[:2], len(chunk.items)):
            raise ValueError(f"log_density returned shape {list(density.shape)}; return [draws, components, items].")
        return density.unflatten(2, chunk.multiplicity.shape) + log_weights[:, :, chunk.group, None]

    def _batches_of_chains(
        self, log_weights: torch.Tensor, parameters: Parameters
    ) -> Iterator[tuple[torch.Tensor, Parameters]]:
        """The log-weights and parameters of as many chains at a time as suit the device."""
        densities_in_a_chunk = self._chunks[0].multiplicity.numel() * self.component_count
        for chains in slices(len(log_weights), densities_in_a_chunk, log_weights.device):
            yield log_weights[chains], {name: values[chains] for name, values in parameters.items()}

    @property
    def row_sizes(self) -> torch.Tensor:
        return torch.ones_like(self.groups.of_row, dtype=torch.float64)

    def regrouped(self, groups: Groups) -> Self:
        return type(self)(self.components, self.rows, groups)

    @property
    def density_count(self) -> int:
        return sum(chunk.multiplicity.numel() for chunk in self._chunks) * self.component_count

    def subsample(self, generator: np.random.Generator, count: int = _ITEMS_FOR_A_ROUGH_FIT) -> Self:
        shuffled = generator.permutation(len(self.rows))
        chosen = torch.from_numpy(shuffled[:count]).to(self.rows.device)
        return type(self)(self.components, take_rows(self.rows, chosen), self.groups.for_rows(chosen))

    def default_order(self, parameters: Parameters) -> torch.Tensor:
        return self.components.rank(parameters).argsort()

    def e_step(self, parameters: Parameters) -> EStep:
        one_draw = {name: values[None] for name, values in parameters.items()}
        log_densities = self.components.log_density(self.rows, one_draw)[0].T.cpu().numpy()

        def expect(log_weights: np.ndarray) -> Expectation:
            log_joint = log_weights + log_densities
            log_likelihood = np.logaddexp.reduce(log_joint, 1)
            return Expectation(log_likelihood, counts=np.exp(log_joint - log_likelihood[:, None]))

        return expect

    def expected_counts(self, log_weights: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        """Bayes' rule for each item."""
        probabilities = []
        for rows in torch.arange(len(self.rows), device=self.rows.device).split(_ROWS_TO_LABEL_AT_ONCE):
            log_density = self.components.log_density(take_rows(self.rows, rows), parameters)
            log_joint = log_density + log_weights[:, :, self.groups.of_row[rows]]
            probabilities.append(log_joint.softmax(1).mean(0).T)
        return torch.cat(probabilities)
