"""Trials, checked and reduced to their distinct values."""

from dataclasses import dataclass

import torch

from ..checks import Data, as_tensor, whole_number
from ..devices import empty, require_memory

_MOST_TRIALS = 9e18  # in one data set, so that its sums fit in int64
_BYTES_PER_PARTICLE = 64  # at the peak of sorting


@dataclass(frozen=True, eq=False)
class Histogram:
    """Each data set's distinct numbers of failures, which are trials less hops.

    Attributes:
        failures: [sets, bins], ascending, and then padded with bins of no count.
        counts: [sets, bins]
        bin_of: [sets, particles]
        batch: The leading dimensions that the user gave, which `sets` flattens.
    """

    failures: torch.Tensor
    counts: torch.Tensor
    bin_of: torch.Tensor
    hops: int
    batch: torch.Size

    @property
    def particles(self) -> int:
        return self.bin_of.shape[1]

    def unflatten(self, values: torch.Tensor) -> torch.Tensor:
        """[sets, ...] as [*batch, ...]."""
        return values.reshape(self.batch + values.shape[1:])

    def by_particle(self, values: torch.Tensor) -> torch.Tensor:
        """[sets, bins, ...] as [*batch, particles, ...]."""
        shape = self.bin_of.shape + values.shape[2:]
        require_memory(shape.numel() * values.itemsize, values.device, "The result", "fit fewer data sets at once")
        index = self.bin_of.view(self.bin_of.shape + (1,) * (values.ndim - 2)).expand(shape)
        return self.unflatten(torch.gather(values, 1, index, out=empty(shape, values.dtype, values.device)))


def histogram_of(trials: Data, hops: int, device: torch.device) -> Histogram:
    hops = whole_number("hops", hops)
    given = as_tensor("trials", trials)
    if given.ndim == 0 or given.numel() == 0:
        raise ValueError(
            f"trials has shape {list(given.shape)}, so there is no data; "
            "pass [particles] or [..., particles], with at least one particle."
        )
    require_memory(given.numel() * _BYTES_PER_PARTICLE, device, "Counting the trials", "fit fewer data sets at once")
    whole, low, high = check_trials(given.to(device).reshape(-1, given.shape[-1]), hops)
    # A slot for every value in the range is far quicker than sorting, unless the range is wide.
    slot_of, values = (
        _slot_per_value(whole, low, high) if high - low < 2 * whole.shape[1] + 64 else _slot_per_rank(whole)
    )
    counts = torch.zeros_like(values).scatter_add_(1, slot_of, values.new_ones(()).expand_as(slot_of))
    used = counts > 0
    bin_of_slot = (used.cumsum(1) - 1).clamp_(min=0)
    blank = values.new_zeros(len(values), int(bin_of_slot[:, -1].max()) + 1)
    return Histogram(
        failures=blank.scatter_add(1, bin_of_slot, (values - hops) * used),
        counts=blank.scatter_add(1, bin_of_slot, counts),
        bin_of=torch.gather(bin_of_slot, 1, slot_of, out=empty(slot_of.shape, torch.int64, device)),
        hops=hops,
        batch=given.shape[:-1],
    )


def check_trials(trials: torch.Tensor, hops: int) -> tuple[torch.Tensor, int, int]:
    """The trials as signed numbers, their least and their greatest."""
    if trials.is_floating_point():
        fractional = trials.frac() != 0  # as are NaN and infinity
        if fractional.any():
            raise ValueError(
                f"trials holds {trials[fractional][0].item()}; pass whole numbers of steps, "
                "and leave out particles that were not measured."
            )
    elif not trials.is_signed():
        trials = trials.long()
    low, high = (int(bound.item()) for bound in trials.aminmax())
    if low < hops:
        raise ValueError(
            f"trials holds {low}, which is below hops={hops}. Each hop is a trial too: "
            "add hops to counts of failures, or pass the number of hops that each particle made."
        )
    if high * trials.shape[1] > _MOST_TRIALS and trials.double().sum(1).max() > _MOST_TRIALS:
        raise ValueError(f"trials sum to over {_MOST_TRIALS:g} in one data set; leave out the largest, {high:g}.")
    return trials, low, high


def _slot_per_value(trials: torch.Tensor, low: int, high: int) -> tuple[torch.Tensor, torch.Tensor]:
    slot_of = empty(trials.shape, torch.int64, trials.device).copy_(trials).sub_(low)
    return slot_of, (low + torch.arange(high - low + 1, device=trials.device)).expand(len(trials), -1)


def _slot_per_rank(trials: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    ascending, order = trials.long().sort()
    rank = (ascending.diff(prepend=ascending[:, :1]) > 0).cumsum(1)
    values = rank.new_zeros(len(rank), int(rank[:, -1].max()) + 1).scatter_(1, rank, ascending)
    return torch.empty_like(rank).scatter_(1, order, rank), values
