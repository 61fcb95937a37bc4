"""Add up the lattices' snapshots, and turn the sums into means with standard errors.

The sums are whole numbers, so the means are the same to the last bit however the lattices were shared out.
"""

import math
from typing import NamedTuple

import numpy as np
import torch

from ...core.devices import empty, from_host, slices
from ...core.distributed import Ranks
from .request import Request

_MOST_IN_A_BYTE = 127  # lattices whose counts can be added in int8, which is many times as fast as in a wider type
_MOST_SPECIES_IN_TURN = 16  # beyond this, one slow pass for all species beats a quick one for each


class Means(NamedTuple):
    value: torch.Tensor
    error: torch.Tensor


class CellSums:
    """How many lattices have each species' rear in each cell."""

    def __init__(self, request: Request, device: torch.device) -> None:
        self.request = request
        model = request.window.model
        shape = model.member_count, len(request.times), model.species_count, request.window.width
        self.counts = empty(shape, torch.int32, device).zero_()

    def add(self, members: slice, cells: torch.Tensor) -> None:
        """`cells` is [members, lattices, times, cells]."""
        counts = self.counts[members]
        species = counts.shape[2]
        if species > _MOST_SPECIES_IN_TURN:
            _scatter(cells, counts)
        elif species == 1:
            counts[:, :, 0] += _count_ones(cells)
        else:
            marks = torch.empty_like(cells)
            for k in range(species):
                counts[:, :, k] += _count_ones(torch.eq(cells, k + 1, out=marks))

    def means(self, ranks: Ranks) -> tuple[Means, Means]:
        """The density [members, times, cells], and that of each species [members, times, species, cells]."""
        request = self.request
        counts = ranks.total(self.counts)
        has_one_species = counts.shape[2] == 1
        by_species = _shares(counts, request.lattices)
        whole = by_species if has_one_species else _shares(counts.sum(2, True, dtype=counts.dtype), request.lattices)
        if request.lattices > 1:
            self._clear_certain_errors(whole.error, by_species.error)
        return Means(whole.value[:, :, 0], whole.error[:, :, 0]), by_species

    def _clear_certain_errors(self, whole: torch.Tensor, by_species: torch.Tensor) -> None:
        request = self.request
        window = request.window
        members = np.arange(window.model.member_count)
        device = whole.device
        if window.ends(members).min() < window.width:
            is_past_end = from_host(~window.has_cell(members), device)[:, None, None]
            whole.masked_fill_(is_past_end, 0)
            by_species.masked_fill_(is_past_end, 0)
        if at_start := np.count_nonzero(request.times == 0):
            certainty = request.start.certainty()
            whole[:, :at_start].masked_fill_(from_host(certainty.density, device)[:, None, None], 0)
            by_species[:, :at_start].masked_fill_(from_host(certainty.species_density, device)[:, None], 0)


def _count_ones(marks: torch.Tensor) -> torch.Tensor:
    """The sum of zeros and ones over dimension 1."""
    lattices = marks.shape[1]
    groups, rest = divmod(lattices, _MOST_IN_A_BYTE)
    counts = marks[:, :rest].sum(1, dtype=torch.int8)
    if not groups:
        return counts
    grouped = marks[:, rest:].unflatten(1, (_MOST_IN_A_BYTE, groups))
    return counts + grouped.sum(1, dtype=torch.int8).sum(1, dtype=torch.int32)


def _scatter(cells: torch.Tensor, counts: torch.Tensor) -> None:
    for part in slices(cells.shape[1], cells[:, 0].numel(), cells.device):
        symbols = cells[:, part].transpose(1, 2)
        counts.scatter_add_(2, (symbols - 1).clamp_(min=0).long(), (symbols > 0).to(counts.dtype))


def _shares(counts: torch.Tensor, lattices: int) -> Means:
    """Where all the lattices agree, the error is as if one had differed, since more of them might."""
    shares = empty(counts.shape, torch.float64, counts.device).copy_(counts)
    errors = empty(counts.shape, torch.float64, counts.device)
    if lattices == 1:
        return Means(shares, errors.fill_(math.nan))
    filled = torch.clamp(shares, 1, lattices - 1, out=errors)
    errors = filled.mul_(lattices - filled).mul_(1 / (lattices**2 * (lattices - 1))).sqrt_()
    # Not torch's division, which on a GPU multiplies by a rounded reciprocal where the divisor is a plain number.
    divisor = shares.new_tensor(lattices)
    return Means(shares.div_(divisor), errors)


class CrossingSums:
    """The sums of the crossings and of their squares, each [members, times].

    That of the squares may pass 2⁶⁴. So it is kept in int64, which wraps round and keeps its low bits exactly, and also
    roughly in float64, which tells how often that wrapped.
    """

    def __init__(self, request: Request, device: torch.device) -> None:
        self.request = request
        shape = request.window.model.member_count, len(request.times)
        self.total = torch.zeros(shape, dtype=torch.int64, device=device)
        self.wrapped_squares = torch.zeros_like(self.total)
        self.rough_squares = torch.zeros_like(self.total, dtype=torch.float64)

    def add(self, members: slice, crossings: torch.Tensor) -> None:
        """`crossings` is [members, lattices, times]."""
        self.total[members] += crossings.sum(1)
        self.wrapped_squares[members] += (crossings * crossings).sum(1)
        self.rough_squares[members] += crossings.double().square_().sum(1)

    def means(self, ranks: Ranks) -> Means:
        lattices = self.request.lattices
        device = self.total.device
        total = ranks.total(self.total).cpu().numpy()
        errors = np.full(total.shape, np.nan) if lattices == 1 else self._errors(total, ranks)
        return Means(from_host(total / lattices, device), from_host(errors, device))

    def _errors(self, total: np.ndarray, ranks: Ranks) -> np.ndarray:
        lattices = self.request.lattices
        wrapped = ranks.total(self.wrapped_squares).cpu().numpy()
        rough = ranks.total(self.rough_squares).cpu().numpy()
        wraps = np.rint((rough - wrapped) / 2.0**64).astype(np.int64)
        # Python's integers neither overflow nor cancel.
        squares = wraps.astype(object) * 2**64 + wrapped.astype(object)
        scatter = (lattices * squares - total.astype(object) ** 2).astype(float)
        if_one_had_differed = lattices - 1
        errors = np.sqrt(np.maximum(scatter, if_one_had_differed) / (lattices - 1)) / lattices
        return errors * (self.request.times > 0)
