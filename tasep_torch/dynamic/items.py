"""The likelihood of the items in each cell, which is one time of one series.

Log-weights are [chains, components, cells], and parameters are [chains, components, ...].
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch

from ..core.devices import slices
from ..core.random import Random
from .components.base import Components, ConjugateComponents, Parameters

_ITEMS_IN_A_CHUNK = 2**14


class LabelledItems:
    cost = 0

    def __init__(self, counts: torch.Tensor, cell: torch.Tensor, cells: int) -> None:
        self.counts = counts.new_zeros(cells, counts.shape[1]).index_add_(0, cell, counts)
        self.sizes = self.counts.sum(1)

    def pieces(self, log_weights: torch.Tensor, parameters: Parameters) -> Iterator[torch.Tensor]:
        yield self.log_likelihood(log_weights, parameters)

    def log_likelihood(self, log_weights: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        # In memory the chains come last, and a sum is quick only in that order.
        return (log_weights.permute(2, 1, 0) * self.counts[..., None]).sum(1).T


class _Chunk(NamedTuple):
    """Blocks of equally many items, each from one cell, so that weights broadcast and need no gathering."""

    items: torch.Tensor  # [blocks × width, ...]
    multiplicity: torch.Tensor  # [blocks, width], 0 for padding
    cell: torch.Tensor  # [blocks]


class UnlabelledItems:
    def __init__(self, components: Components, items: torch.Tensor, cell: torch.Tensor, cells: int) -> None:
        self.components, self.cells = components, cells
        self.sizes = cell.bincount(minlength=cells).double()
        rows, multiplicity = _distinct_rows(items, cell)
        cell = cell[rows]
        sizes = cell.bincount(minlength=cells)
        widths = torch.arange(1, 257, device=cell.device)
        distinct_sizes, how_many = sizes.unique(return_counts=True)
        width = int(widths[((-(-distinct_sizes // widths[:, None]) * how_many).sum(1) * (widths + 8)).argmin()])
        blocks = -(-sizes // width)
        slot = (
            torch.arange(len(rows), device=cell.device)
            + ((blocks.cumsum(0) - blocks) * width - (sizes.cumsum(0) - sizes))[cell]
        )
        padded = rows[:1].repeat(int(blocks.sum()) * width).scatter_(0, slot, rows).view(-1, width)
        weight = torch.zeros_like(padded, dtype=torch.float64).view(-1).scatter_(0, slot, multiplicity).view(-1, width)
        step = _ITEMS_IN_A_CHUNK // width
        self.chunks = [
            _Chunk(take_rows(items, index.flatten()), counts, owners)
            for index, counts, owners in zip(
                padded.split(step), weight.split(step), torch.repeat_interleave(blocks).split(step), strict=True
            )
        ]
        self.cost = padded.numel() * components.count

    def _joint(self, chunk: _Chunk, log_weights: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        density = self.components.log_density(chunk.items, parameters)
        if density.shape != (*log_weights.shape[:2], len(chunk.items)):
            raise ValueError(f"log_density returned shape {list(density.shape)}; return [draws, components, items].")
        return density.unflatten(2, chunk.multiplicity.shape) + log_weights[:, :, chunk.cell, None]

    def _in_parts(self, log_weights: torch.Tensor, parameters: Parameters) -> Iterator[tuple[torch.Tensor, Parameters]]:
        for part in slices(
            len(log_weights), self.chunks[0].multiplicity.numel() * self.components.count, log_weights.device
        ):
            yield log_weights[part], {name: values[part] for name, values in parameters.items()}

    def pieces(self, log_weights: torch.Tensor, parameters: Parameters) -> Iterator[torch.Tensor]:
        """Terms of `log_likelihood`, each small enough to differentiate."""
        for chunk in self.chunks:
            blocks = (self._joint(chunk, log_weights, parameters).logsumexp(1) * chunk.multiplicity).sum(-1)
            yield blocks.new_zeros(len(blocks), self.cells).index_add(1, chunk.cell, blocks)

    def log_likelihood(self, log_weights: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        """[chains, cells]"""
        return torch.cat(
            [torch.stack(list(self.pieces(*part))).sum(0) for part in self._in_parts(log_weights, parameters)]
        )

    def redraw(self, log_weights: torch.Tensor, parameters: Parameters, random: Random) -> Parameters:
        """A Gibbs step for conjugate components: labels given the parameters, and parameters given the labels."""
        assert isinstance(self.components, ConjugateComponents)
        drawn = []
        for part in self._in_parts(log_weights, parameters):
            tallies = []
            for chunk in self.chunks:
                running = self._joint(chunk, *part).flatten(2).softmax(1).cumsum(1)
                reached = (running >= random.uniform(len(running), 1, running.shape[2]) * running[:, -1:]).double()
                members = reached.diff(dim=1, prepend=reached[:, :1] * 0) * chunk.multiplicity.flatten()
                tallies.append(self.components.tally(chunk.items, members))
            drawn.append(self.components.draw_parameters(torch.stack(tallies).sum(0), random))
        return {name: torch.cat([each[name] for each in drawn]) for name in parameters}


def take_rows(items: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    taken = items.index_select(0, rows)
    return taken.coalesce() if taken.is_sparse else taken


def _distinct_rows(items: torch.Tensor, cell: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Rows in order of cell, and how many each stands for. Equal single numbers in a cell count as one."""
    rows = torch.arange(len(cell), device=cell.device) if items.ndim > 1 else items.argsort()
    rows = rows[cell[rows].argsort(stable=True)]
    first = torch.ones_like(rows, dtype=torch.bool)
    if items.ndim == 1:
        first[1:] = (cell[rows].diff() != 0) | (items[rows].diff() != 0)
    return rows[first], (first.cumsum(0) - 1).bincount().double()


Items = LabelledItems | UnlabelledItems
