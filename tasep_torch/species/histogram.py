"""Trials, checked and reduced to their distinct values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from ..checks import Data, as_tensor
from ..devices import empty, require_memory

_MOST_TRIALS = 9e18  # in one data set, so that its sums fit in int64
_BYTES_PER_PARTICLE = 64  # at the peak of sorting


@dataclass(frozen=True, eq=False)
class Histogram:
    """Each data set's distinct pairs of hops and failures, which are trials less hops.

    A particle with no trials says nothing, and its bin has no count. That is how shorter data sets are padded.

    Attributes:
        hops: [sets, bins], as are `failures` and `counts`.
        bin_of: [sets, particles]
        batch: The leading dimensions that the user gave, which `sets` flattens.
    """

    hops: torch.Tensor
    failures: torch.Tensor
    counts: torch.Tensor
    bin_of: torch.Tensor
    batch: tuple[int, ...]

    @property
    def particles(self) -> int:
        return self.bin_of.shape[1]

    def take(self, sets: torch.Tensor | slice) -> "Histogram":
        """Some data sets' bins, without their particles."""
        counts = self.counts[sets]
        return replace(self, hops=self.hops[sets], failures=self.failures[sets], counts=counts, bin_of=counts[:, :0])

    def unflatten(self, values: torch.Tensor) -> torch.Tensor:
        """[sets, ...] as [*batch, ...]."""
        return values.reshape((*self.batch, *values.shape[1:]))

    def by_particle(self, values: torch.Tensor) -> torch.Tensor:
        """[sets, bins, ...] as [*batch, particles, ...]."""
        shape = self.bin_of.shape + values.shape[2:]
        require_memory(shape.numel() * values.itemsize, values.device, "The result", "fit fewer data sets at once")
        index = self.bin_of.view(self.bin_of.shape + (1,) * (values.ndim - 2)).expand(shape)
        return self.unflatten(torch.gather(values, 1, index, out=empty(shape, values.dtype, values.device)))


def histogram_of(trials: Data, hops: Data, device: torch.device) -> Histogram:
    (given, present), (made, made_present) = _rectangle("trials", trials), _rectangle("hops", hops)
    if given.ndim == 0 or given.numel() == 0:
        raise ValueError(
            f"trials has shape {list(given.shape)}, so there is no data; "
            "pass [particles] or [..., particles], with at least one particle."
        )
    require_memory(given.numel() * _BYTES_PER_PARTICLE, device, "Counting the trials", "fit fewer data sets at once")
    fits = made.ndim <= given.ndim and all(
        a in (1, b) for a, b in zip(made.shape[::-1], given.shape[::-1], strict=False)
    )
    if not fits or (made_present is not None and (present is None or not torch.equal(present, made_present))):
        raise ValueError(f"hops has shape {list(made.shape)}; pass one number, or one for each particle as trials has.")
    flat, low, high = whole_numbers("trials", given.to(device).reshape(-1, given.shape[-1]))
    made, fewest, most = whole_numbers("hops", made.to(device))
    if not 0 <= fewest <= most < 2**31 or not most:
        raise ValueError(
            f"hops is {fewest if fewest <= 0 else most}; pass the hops that each particle made, from 1 up."
        )
    if high * flat.shape[1] > _MOST_TRIALS and flat.double().sum(1).max() > _MOST_TRIALS:
        raise ValueError(f"trials sum to over {_MOST_TRIALS:g} in one data set; leave out the largest, {high:g}.")

    if fewest == most and present is None:
        require_enough(flat if low < most else flat[:, :0], made.flatten()[0])
        bin_of, values, counts = _distinct(flat, low, high)
        return Histogram(
            torch.full_like(values, most), (values - most).clamp_(min=0), counts, bin_of, tuple(given.shape[:-1])
        )

    made = (made if present is None else made * present.to(device)).expand(given.shape).reshape(flat.shape).long()
    require_enough(flat, made)
    rank, values, _ = _distinct(flat, low, high)
    bin_of, pairs, counts = _distinct(rank * (most + 1) + made, 0, values.shape[1] * (most + 1))
    bin_trials, bin_hops = values.gather(1, pairs // (most + 1)) * (counts > 0), pairs % (most + 1)
    if not (counts * bin_trials).any(1).all():
        raise ValueError("trials has a data set with no data; pass at least one particle with a trial in each.")
    return Histogram(bin_hops, bin_trials - bin_hops, counts * (bin_trials > 0), bin_of, tuple(given.shape[:-1]))


def _rectangle(name: str, data: Data) -> tuple[torch.Tensor, torch.Tensor | None]:
    """A list of data sets is padded with zeros. Then it also gives which elements are real."""
    if not (isinstance(data, Sequence) and len(data) and all(np.ndim(row) == 1 for row in data[:1])):
        return as_tensor(name, data), None
    rows = [as_tensor(name, row) for row in data]
    if any(row.ndim != 1 for row in rows):
        raise ValueError(f"The rows of {name} differ in kind; pass a flat list of numbers for each data set.")
    dtype = torch.float64 if any(row.is_floating_point() for row in rows) else torch.int64
    padded = torch.nn.utils.rnn.pad_sequence([row.to(dtype) for row in rows], batch_first=True)
    present = torch.arange(padded.shape[1], device="cpu") < torch.tensor([[len(row)] for row in rows], device="cpu")
    return padded, None if present.all() else present


def whole_numbers(name: str, values: torch.Tensor) -> tuple[torch.Tensor, int, int]:
    """The values in a signed dtype, their least and their greatest."""
    if values.is_floating_point():
        fractional = values.frac() != 0  # as are NaN and infinity
        if fractional.any():
            raise ValueError(
                f"{name} holds {values[fractional][0].item()}; pass whole numbers of steps, "
                "and leave out particles that were not measured."
            )
    elif not values.is_signed():
        values = values.long()
    low, high = (int(bound.item()) for bound in values.aminmax())
    return values, low, high


def require_enough(trials: torch.Tensor, hops: torch.Tensor) -> None:
    if (short := trials < hops).any():
        raise ValueError(
            f"trials holds {int(trials[short][0])}, which is below hops={int(hops.expand_as(trials)[short][0])}. "
            "Each hop is a trial too: add hops to counts of failures, or pass the hops that each particle made."
        )


def _distinct(values: torch.Tensor, low: int, high: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Each element's bin, and each row's distinct values and their counts, ascending and then padded with zeros."""
    # A slot for every value in the range is far quicker than sorting, unless the range is wide.
    if high - low < 2 * values.shape[1] + 64:
        slot_of = empty(values.shape, torch.int64, values.device).copy_(values).sub_(low)
        slots = (low + torch.arange(high - low + 1, device=values.device)).expand(len(values), -1)
    else:
        ascending, order = values.long().sort()
        rank = (ascending.diff(prepend=ascending[:, :1]) > 0).cumsum(1)
        slots = rank.new_zeros(len(rank), int(rank[:, -1].max()) + 1).scatter_(1, rank, ascending)
        slot_of = torch.empty_like(rank).scatter_(1, order, rank)
    counts = torch.zeros_like(slots).scatter_add_(1, slot_of, slots.new_ones(()).expand_as(slot_of))
    used = counts > 0
    bin_of_slot = (used.cumsum(1) - 1).clamp_(min=0)
    blank = slots.new_zeros(len(slots), int(bin_of_slot[:, -1].max()) + 1)
    bin_of = torch.gather(bin_of_slot, 1, slot_of, out=empty(slot_of.shape, torch.int64, values.device))
    return bin_of, blank.scatter_add(1, bin_of_slot, slots * used), blank.scatter_add(1, bin_of_slot, counts)
