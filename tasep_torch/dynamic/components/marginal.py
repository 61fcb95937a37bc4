"""The log-likelihood of unlabelled items in each group, and its gradient, in parts that stay in cache.

Autograd would keep every density for the way back. Here the gradient is summed on the way out, as in EM: it is that of
the labelled items' log-likelihood, with each item shared out among the components by Bayes' rule.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.autograd.function import once_differentiable

from ...core.devices import slices
from ..items import Parameters
from .blocks import Chunk
from .densities import ChunkDensities, Sums, of_chains


class _Part(NamedTuple):
    """One chunk, for some chains."""

    chunk: Chunk
    densities: ChunkDensities
    chains: slice
    log_weights: torch.Tensor  # [..., chains, components, blocks]
    parameters: Parameters

    def add_by_group(self, sums: torch.Tensor, by_block: torch.Tensor) -> None:
        sums.scatter_add_(-1, self.chunk.group.expand_as(by_block), by_block.to(sums))


@dataclass(frozen=True)
class Marginal:
    """The likelihood with the labels summed over."""

    chunks: list[Chunk]
    densities_of: Callable[[Chunk], ChunkDensities]

    def log_likelihood(self, log_weights: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        """As for `Items`."""
        inputs = [log_weights, *parameters.values()]
        if not (torch.is_grad_enabled() and any(values.requires_grad for values in inputs)):
            return self._without_gradient(log_weights, {name: own.detach() for name, own in parameters.items()})
        if log_weights.ndim > 3:
            return torch.stack([self.log_likelihood(one_set, parameters) for one_set in log_weights])
        return _Differentiable.apply(self, tuple(parameters), *inputs)

    def probabilities(self, log_weights: torch.Tensor, parameters: Parameters, row_count: int) -> torch.Tensor:
        """[rows, components], of each label, as a mean over the chains. Rows that are in no chunk get zeros."""
        sums = log_weights.new_zeros(row_count, log_weights.shape[1])
        for part in self._parts(log_weights, parameters):
            sums[part.chunk.rows] += part.densities.probabilities(part.log_weights, part.parameters).permute(1, 2, 0)
        return sums / len(log_weights)

    def with_gradient(self, log_weights: torch.Tensor, parameters: Parameters, importance: torch.Tensor | None) -> Sums:
        """The slopes are of each chain's sum over the groups, which may each have an importance, [chains, groups]."""
        sums = Sums(
            log_likelihood=torch.zeros_like(log_weights[:, 0]),
            counts=torch.zeros_like(log_weights),
            slopes={name: torch.zeros_like(values) for name, values in parameters.items() if values.requires_grad},
        )
        for part in self._parts(log_weights, parameters):
            multiplicity = part.chunk.multiplicity.expand(len(part.log_weights), -1)
            if importance is not None:
                multiplicity = multiplicity * importance[part.chains, part.chunk.group]
            by_block = part.densities.with_gradient(part.log_weights, part.parameters, multiplicity)
            part.add_by_group(sums.log_likelihood[part.chains], by_block.log_likelihood)
            part.add_by_group(sums.counts[part.chains], by_block.counts)
            for name, slope in by_block.slopes.items():
                sums.slopes[name][part.chains] += slope
        return sums

    def _without_gradient(self, log_weights: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        sums = torch.zeros_like(log_weights[..., 0, :])
        for part in self._parts(log_weights, parameters):
            by_block = part.densities.log_likelihood(part.log_weights, part.parameters)
            part.add_by_group(sums[..., part.chains, :], by_block * part.chunk.multiplicity)
        return sums

    def _parts(self, log_weights: torch.Tensor, parameters: Parameters) -> Iterator[_Part]:
        chain_count, component_count, _ = log_weights.shape[-3:]
        for chunk in self.chunks:
            densities = self.densities_of(chunk)
            for chains in slices(chain_count, component_count * len(chunk.group), log_weights.device):
                of_groups = log_weights[..., chains, :, :]
                of_blocks = of_groups.gather(-1, chunk.group.expand(*of_groups.shape[:-1], -1))
                yield _Part(chunk, densities, chains, of_blocks, of_chains(parameters, chains))


class _Differentiable(torch.autograd.Function):
    """It hands autograd the gradient that was summed beside the log-likelihood."""

    @staticmethod
    def forward(
        ctx: Any, marginal: Marginal, names: tuple[str, ...], log_weights: torch.Tensor, *values: torch.Tensor
    ) -> torch.Tensor:
        sums = marginal.with_gradient(log_weights, dict(zip(names, values, strict=True)), importance=None)
        ctx.marginal = marginal
        ctx.names = names
        ctx.counts = sums.counts
        ctx.slopes = sums.slopes
        ctx.save_for_backward(log_weights, *values)
        return sums.log_likelihood

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, importance: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        of_chain = importance[:, 0]
        if not ctx.slopes or (importance == of_chain[:, None]).all():
            slopes = {name: (own.movedim(0, -1) * of_chain).movedim(-1, 0) for name, own in ctx.slopes.items()}
        else:  # the slopes in the parameters were summed as if all groups counted alike
            log_weights, *values = ctx.saved_tensors
            parameters = dict(zip(ctx.names, values, strict=True))
            slopes = ctx.marginal.with_gradient(log_weights, parameters, importance).slopes
        return None, None, ctx.counts * importance[:, None], *map(slopes.get, ctx.names)
