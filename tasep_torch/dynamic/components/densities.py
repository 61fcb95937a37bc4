"""Two ways to the densities of a chunk of items: by any family's `log_density`, and by an exponential family's product.

Log-weights here are those that the chunk's blocks meet, [..., chains, components, blocks].
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import torch

from ...core.devices import slices
from ..items import Parameters
from ..labels import BITS_PER_NAT, Labels, over_blocks
from .blocks import Chunk

if TYPE_CHECKING:
    from .base import Components

_ALLOWED_ROUNDING = 1e-3  # nats, in the log-likelihood of all the items
_FACTORS_PER_LOGARITHM = 8  # more would save logarithms, but overflow sooner


class ExponentialForm(NamedTuple):
    """Log densities as a product of natural parameters and sufficient statistics.

    Each statistic is scaled so that its mean absolute value over the data is at most one.
    """

    natural: Callable[[Parameters], torch.Tensor]  # to [chains, components, statistics]
    statistics: Callable[[torch.Tensor], torch.Tensor]  # from items to [statistics, items]


def is_precise(natural: torch.Tensor, item_count: int) -> bool:
    """Whether the product may be used. Its terms are huge, and cancel, for a component far narrower than the data."""
    rounding = torch.finfo(natural.dtype).eps * item_count * natural.detach().abs().sum(-1)
    return bool((rounding < _ALLOWED_ROUNDING).all())


class Sums(NamedTuple):
    """The log-likelihood and its gradient, by block or by group."""

    log_likelihood: torch.Tensor  # [chains, blocks or groups]
    counts: torch.Tensor  # [chains, components, blocks or groups], expected; they are the slope in the log-weights
    slopes: Parameters  # in the parameters that require one


class _Labelled(NamedTuple):
    labels: Labels
    slopes: Callable[[torch.Tensor], Parameters]  # of labelled items, from their counts, which are shaped like the odds


class ChunkDensities(ABC):
    """The items of one chunk, under as many chains at a time as stay in cache."""

    def __init__(self, chunk: Chunk) -> None:
        self._chunk = chunk
        self._width = len(chunk.rows)

    @abstractmethod
    def _label(self, log_weights: torch.Tensor, parameters: Parameters) -> _Labelled: ...

    def log_likelihood(self, log_weights: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        """[..., chains, blocks], without the multiplicity."""
        return _joined([batch.labels.log_likelihood() for _, batch in self._batches(log_weights, parameters)], -2)

    def probabilities(self, log_weights: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        """[components, width, blocks], of each label, summed over the chains."""
        sums = log_weights.new_zeros(log_weights.shape[1], *self._chunk.rows.shape)
        for _, batch in self._batches(log_weights, parameters):
            sums += batch.labels.into_probabilities().sum(0)
        return sums

    def with_gradient(self, log_weights: torch.Tensor, parameters: Parameters, multiplicity: torch.Tensor) -> Sums:
        """For a multiplicity that is [chains, blocks]."""
        varied = [name for name, values in parameters.items() if values.requires_grad]
        log_likelihoods = []
        block_counts = []
        slopes = []
        for chains, batch in self._batches(log_weights, parameters):
            log_likelihoods.append(batch.labels.log_likelihood())
            counts = batch.labels.into_counts(multiplicity[chains])
            block_counts.append(over_blocks(torch.sum, counts))
            slopes.append(batch.slopes(counts) if varied else {})
        return Sums(
            log_likelihood=_joined(log_likelihoods) * multiplicity,
            counts=_joined(block_counts),
            slopes={name: _joined([own[name] for own in slopes]) for name in varied},
        )

    def _batches(self, log_weights: torch.Tensor, parameters: Parameters) -> Iterator[tuple[slice, _Labelled]]:
        for chains in self._slices(log_weights):
            yield chains, self._label(log_weights[..., chains, :, :], of_chains(parameters, chains))

    def _slices(self, log_weights: torch.Tensor) -> list[slice]:
        chain_count, component_count, _ = log_weights.shape[-3:]
        return slices(chain_count, component_count * self._chunk.rows.numel(), log_weights.device)


class DirectDensities(ChunkDensities):
    """By the family's `log_density`, which autograd differentiates."""

    def __init__(self, components: "Components", chunk: Chunk) -> None:
        super().__init__(chunk)
        self._components = components

    def log_density(self, parameters: Parameters) -> torch.Tensor:
        """[chains, components, width, blocks]"""
        log_density = self._components.log_density(self._chunk.items, parameters)
        draws = len(next(iter(parameters.values()), log_density))
        if log_density.shape != (draws, self._components.count, len(self._chunk.items)):
            raise ValueError(
                f"log_density returned shape {list(log_density.shape)}; return [draws, components, items]."
            )
        return log_density.unflatten(2, self._chunk.rows.shape)

    def _label(self, log_weights: torch.Tensor, parameters: Parameters) -> _Labelled:
        varied = {name: own.detach().requires_grad_() for name, own in parameters.items() if own.requires_grad}
        with torch.enable_grad():
            log_density = self.log_density(parameters | varied)

        def slopes(counts: torch.Tensor) -> Parameters:
            gradients = torch.autograd.grad(log_density, list(varied.values()), counts, materialize_grads=True)
            return dict(zip(varied, gradients, strict=True))

        return _Labelled(Labels.of(log_density.detach(), log_weights), slopes)


class ExponentialDensities(ChunkDensities):
    """By one matrix product. Its one parameter is `natural`."""

    def __init__(self, form: ExponentialForm, chunk: Chunk) -> None:
        super().__init__(chunk)
        self._statistics = form.statistics(chunk.items)

    def _label(self, log_weights: torch.Tensor, parameters: Parameters) -> _Labelled:
        of_one_set = self._product(BITS_PER_NAT * parameters["natural"])
        bits = of_one_set.expand(*log_weights.shape[:-1], -1, -1).contiguous()
        bits.add_(log_weights.double().unsqueeze(-2), alpha=BITS_PER_NAT)
        return _Labelled(Labels.overwriting(bits, log_weights.dtype), self._slopes)

    def log_likelihood(self, log_weights: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        # For single items, the weights' ratios would cost all that is saved.
        by_ratios = self._by_ratios(log_weights.double(), parameters["natural"]) if self._width > 1 else None
        return super().log_likelihood(log_weights, parameters) if by_ratios is None else by_ratios

    def _by_ratios(self, log_weights: torch.Tensor, natural: torch.Tensor) -> torch.Tensor | None:
        """Relative to the first component, which then needs no power, and no search for the largest term.

        Each total is at least one, so what underflows is too small to matter. If anything overflows, it gives up.
        """
        natural_ratios = BITS_PER_NAT * (natural[:, 1:] - natural[:, :1])
        weight_ratios = (log_weights[..., 1:, :] - log_weights[..., :1, :]).exp_().unsqueeze(-2)
        ones = torch.ones_like(self._chunk.multiplicity)
        products = []
        for chains in self._slices(log_weights):
            of_densities = self._product(natural_ratios[chains]).exp2_().unbind(1)
            of_weights = weight_ratios[..., chains, :, :, :].unbind(-3)
            total = torch.addcmul(ones, of_densities[0], of_weights[0])
            for of_density, of_weight in zip(of_densities[1:], of_weights[1:], strict=True):
                total.addcmul_(of_density, of_weight)
            products.append(total.unflatten(-2, (min(self._width, _FACTORS_PER_LOGARITHM), -1)).prod(-3))
            if not math.isfinite(products[-1].sum()):
                return None
        block_statistics = self._statistics.unflatten(1, (self._width, -1)).sum(1)
        of_first = (natural[:, 0] @ block_statistics).add(log_weights[..., 0, :], alpha=self._width)
        return of_first + over_blocks(torch.sum, _joined(products, -3).log_())

    def _product(self, natural: torch.Tensor) -> torch.Tensor:
        """[chains, components, width, blocks]"""
        return (natural @ self._statistics).unflatten(2, (self._width, -1))

    def _slopes(self, counts: torch.Tensor) -> Parameters:
        return {"natural": counts.double().flatten(2) @ self._statistics.T}


def of_chains(parameters: Parameters, chains: slice) -> Parameters:
    return {name: values[chains] for name, values in parameters.items()}


def _joined(parts: list[torch.Tensor], dim: int = 0) -> torch.Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim)
