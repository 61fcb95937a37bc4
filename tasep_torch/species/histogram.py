"""Trials, reduced to their distinct values."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch

from ..core.devices import empty, require_memory
from .laws import Law, law_of

# In sds of one particle. Such bins hide about a millionth of a species' variance, a twelfth of their width squared.
FINE_BIN = 1 / 256
_ROUGH_BIN = 1 / 4
_CLASSES_IN_AN_OCTAVE = 2  # of hops, in rough bins


@dataclass(frozen=True, eq=False)
class Histogram:
    """Each data set's distinct pairs of hops and failures. In continuous time each particle has a bin of its own.

    A particle with no trials says nothing, and its bin has no count. That is how shorter data sets are padded.

    Attributes:
        hops: [sets, bins], as are `failures` and `counts`.
        bin_of: [sets, particles]
        batch: The leading dimensions that the user gave, which `sets` flattens.
        update: Which law the trials follow.
        sizes: [sets], in a *packed* histogram alone. Its one row holds every data set's particles, end to end and with
            no padding. It serves results, and is never fitted.
    """

    hops: torch.Tensor
    failures: torch.Tensor
    counts: torch.Tensor
    bin_of: torch.Tensor
    batch: tuple[int, ...]
    update: str = "parallel"
    sizes: torch.Tensor | None = None

    @property
    def law(self) -> Law:
        return law_of(self.update)

    @property
    def particles(self) -> int:
        """In the largest data set."""
        return self.bin_of.shape[1] if self.sizes is None else int(self.sizes.max())

    @cached_property
    def unit(self) -> torch.Tensor:
        """[sets, 1], the time that counts as one failure: a step, or the mean wait of the fastest particle.

        Priors and starts are stated in this unit, so that no result depends on the user's.
        """
        if not self.law.continuous:
            return self.counts.new_ones(len(self.counts), 1, dtype=torch.float64)
        waits = self.failures / self.hops.clamp(min=1)
        return waits.masked_fill_(waits == 0, torch.inf).amin(1, keepdim=True)

    def binned(self, width: float | torch.Tensor = FINE_BIN) -> "Histogram":
        """What the fits search on, with its failures in `unit`. Counts of steps are binned already.

        Times are pooled where the hops are equal and they differ by under `width` sds. A bin has its particles' mean
        time, so every species' sufficient statistics are kept.
        """
        if not self.law.continuous:
            return self
        hops = self.hops.clamp(min=1).double()
        times = torch.maximum(self.failures / self.unit, hops)  # a time of 0 would make the likelihood unbounded
        cell = ((times / hops).log() * hops.sqrt() / width).long()
        fewest, most = (int(bound) for bound in self.hops.aminmax())
        span = most - fewest + 1
        pooled = replace(self, failures=times)._pooled(cell * span + (self.hops - fewest))
        return replace(pooled, hops=pooled.hops.round().long())

    def rough(self) -> "Histogram":
        """Of `binned` data, wide bins that pool similar hops too. They show where species are, not their shape."""
        hops = self.hops.clamp(min=1).double()
        hops_class = (hops.log2() * _CLASSES_IN_AN_OCTAVE).long()
        sd = 0.5 * 2 ** (-hops_class.double() / _CLASSES_IN_AN_OCTAVE / 2)
        cell = (self.law.position(self.failures / hops).clamp(min=0) / (_ROUGH_BIN * sd)).long()
        return self._pooled(cell * (int(hops_class.max()) + 1) + hops_class)

    def _pooled(self, keys: torch.Tensor) -> "Histogram":
        """Bins with one key become one, with their particles' mean hops and failures."""
        bin_of, keys, _ = distinct(keys, 0, int(keys.max()))
        counts = torch.zeros_like(keys).scatter_add_(1, bin_of, self.counts)

        def mean(values: torch.Tensor) -> torch.Tensor:
            totals = torch.zeros_like(keys, dtype=torch.float64).scatter_add_(1, bin_of, values.double() * self.counts)
            return totals / counts.clamp(min=1)

        return replace(self, hops=mean(self.hops), failures=mean(self.failures), counts=counts, bin_of=bin_of[:, :0])

    def take(self, sets: torch.Tensor | slice) -> "Histogram":
        """Some data sets' bins, without their particles."""
        counts = self.counts[sets]
        return replace(self, hops=self.hops[sets], failures=self.failures[sets], counts=counts, bin_of=counts[:, :0])

    def bins_of(self, data_set: int) -> "Histogram":
        """One data set's bins, [bins]."""
        if self.sizes is None:
            hops, failures, counts = (values[data_set] for values in (self.hops, self.failures, self.counts))
        else:
            bins = self.bin_of[0].split(self.sizes.tolist())[data_set].unique()
            hops, failures, counts = (values[0, bins] for values in (self.hops, self.failures, self.counts))
        return Histogram(hops, failures, counts, counts[:0], (), self.update)

    def log_weights(self, log_mix: torch.Tensor, log_odds: torch.Tensor) -> torch.Tensor:
        """[sets, ..., species, bins], for parameters [sets, ..., species]."""
        shape = (len(self.hops), *[1] * (log_odds.ndim - 2), -1)
        return self.law.log_weights(self.hops.view(shape), self.failures.view(shape), log_mix, log_odds)

    def score(self, log_mix: torch.Tensor, log_odds: torch.Tensor) -> torch.Tensor:
        """[sets], the log-likelihood of a mixture [sets, species], less the law's constant."""
        return (self.log_weights(log_mix, log_odds).logsumexp(1) * self.counts).sum(1)

    def unflatten(self, values: torch.Tensor) -> torch.Tensor:
        """[sets, ...] as [*batch, ...]."""
        return values.reshape((*self.batch, *values.shape[1:]))

    def by_particle(self, values: torch.Tensor, padding: torch.Tensor | int = 0) -> torch.Tensor:
        """[sets, bins, ...] as [*batch, particles, ...]. `padding` stands in for those that packing left out."""
        sets = len(self.bin_of if self.sizes is None else self.sizes)
        shape = torch.Size((sets, self.particles, *values.shape[2:]))
        result = new_result(shape, values)
        if self.sizes is None:
            index = self.bin_of.view(self.bin_of.shape + (1,) * (values.ndim - 2)).expand(shape)
            return self.unflatten(torch.gather(values, 1, index, out=result))
        result[:] = padding
        result[is_present(self.sizes)] = values[0, self.bin_of[0]]
        return result


def new_result(shape: torch.Size, kind: torch.Tensor) -> torch.Tensor:
    """An empty tensor of that dtype and device, if there is room for it."""
    require_memory(shape.numel() * kind.itemsize, kind.device, "The result", "fit fewer data sets at once")
    return empty(shape, kind.dtype, kind.device)


def is_present(sizes: torch.Tensor) -> torch.Tensor:
    """[sets, particles], false where data sets of these sizes are padded."""
    return torch.arange(int(sizes.max()), device=sizes.device) < sizes[:, None]


def distinct(values: torch.Tensor, low: int, high: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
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
