"""The histogram of a batch of data sets, on which every fit works.

Particles with the same hops and failures have the same likelihood. So a fit visits each distinct pair once, as a *bin*
with a count, and its cost hardly depends on the number of particles.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch

from ..core.checks import Update
from ..core.devices import empty, require_memory
from .laws import Law, law_of
from .short_rows import running_counts

# Widths are in sds of one particle. A bin hides a variance of a twelfth of its width squared.
_FINE_BIN = 1 / 256  # hides about a millionth of a species' variance
_ROUGH_BIN = 1 / 4  # hides about half a percent
_CLASSES_IN_AN_OCTAVE = 2  # rough bins pool particles whose hops differ by up to √2

_FREE_SLOTS = 64  # a range of values so narrow is counted, and not sorted, however few the values are


@dataclass(frozen=True, eq=False)
class Histogram:
    """Each data set's distinct pairs of hops and failures. In continuous time each particle has a bin of its own.

    A particle with no trials says nothing, and its bin has no count. That is how shorter data sets are padded.

    Attributes:
        hops: [sets, bins], the hops of each particle in the bin.
        failures: [sets, bins], its failures.
        counts: [sets, bins], how many particles the bin holds.
        bin_of: [sets, particles], each particle's bin. It is [sets, 0] in a histogram that serves only to be fitted.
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
    update: Update = "parallel"
    sizes: torch.Tensor | None = None

    @cached_property
    def law(self) -> Law:
        return law_of(self.update)

    @property
    def particles(self) -> int:
        """How many there are in the largest data set."""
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

    @cached_property
    def compact_hops(self) -> torch.Tensor:
        """`hops`, as [sets, 1] if no data set's bins differ in them. What depends on them alone is then found once."""
        first = self.hops[:, :1]
        return first if torch.equal(first.expand_as(self.hops), self.hops) else self.hops

    def binned(self, width: float | torch.Tensor = _FINE_BIN) -> "Histogram":
        """What the fits search on, with its failures in `unit`. Counts of steps are binned already.

        Times are pooled where the hops are equal and they differ by under `width` sds. A bin has its particles' mean
        time, so every species' sufficient statistics are kept.
        """
        if not self.law.continuous:
            return self
        hops = self.hops.clamp(min=1).double()
        times = torch.maximum(self.failures / self.unit, hops)  # a time of 0 would make the likelihood unbounded
        time_class = ((times / hops).log() * hops.sqrt() / width).long()  # ln(time) has the sd 1 / √hops
        extremes = self.hops.aminmax()
        fewest_hops = int(extremes.min)
        hop_classes = int(extremes.max) - fewest_hops + 1
        keys = time_class * hop_classes + (self.hops - fewest_hops)
        pooled = replace(self, failures=times)._pooled(keys)
        return replace(pooled, hops=pooled.hops.round().long())

    def rough(self) -> "Histogram":
        """Of `binned` data, wide bins that pool similar hops too. They show where species are, not their shape."""
        hops = self.hops.clamp(min=1).double()
        hop_class = (hops.log2() * _CLASSES_IN_AN_OCTAVE).long()
        sd = 0.5 * 2 ** (-hop_class.double() / _CLASSES_IN_AN_OCTAVE / 2)  # 1 / (2 √hops) at the foot of the class
        position = self.law.position(self.failures / hops).clamp(min=0)
        position_class = (position / (_ROUGH_BIN * sd)).long()
        hop_classes = int(hop_class.max()) + 1
        return self._pooled(position_class * hop_classes + hop_class)

    def _pooled(self, keys: torch.Tensor) -> "Histogram":
        """Bins with one key become one, with their particles' mean hops and failures."""
        pools = distinct(keys, 0, int(keys.max()))
        counts = torch.zeros_like(pools.values).scatter_add_(1, pools.bin_of, self.counts)

        def mean(values: torch.Tensor) -> torch.Tensor:
            totals = torch.zeros_like(counts, dtype=torch.float64)
            totals.scatter_add_(1, pools.bin_of, values.double() * self.counts)
            return totals / counts.clamp(min=1)

        return replace(self, hops=mean(self.hops), failures=mean(self.failures), counts=counts, bin_of=counts[:, :0])

    def take(self, sets: torch.Tensor | slice) -> "Histogram":
        """Some data sets' bins, without their particles."""
        counts = self.counts[sets]
        return replace(self, hops=self.hops[sets], failures=self.failures[sets], counts=counts, bin_of=counts[:, :0])

    def bins_of(self, data_set: int) -> "Histogram":
        """One data set's bins, [bins]."""
        index: int | tuple[int, torch.Tensor] = data_set
        if self.sizes is not None:
            bin_of = self.bin_of[0].split(self.sizes.tolist())[data_set]
            index = (0, bin_of.unique())
        counts = self.counts[index]
        return Histogram(self.hops[index], self.failures[index], counts, counts[:0], batch=(), update=self.update)

    def log_weights(self, log_mix: torch.Tensor, log_odds: torch.Tensor) -> torch.Tensor:
        """`Law.log_weights` of each bin, [sets, ..., species, bins], for parameters [sets, ..., species]."""
        middle = (1,) * (log_odds.ndim - 2)
        shape = (len(self.hops), *middle, -1)
        return self.law.log_weights(self.compact_hops.view(shape), self.failures.view(shape), log_mix, log_odds)

    def probabilities(self, log_mix: torch.Tensor, log_odds: torch.Tensor) -> torch.Tensor:
        """[sets, ..., species, bins], each species' probability under mixtures [sets, ..., species]."""
        return self.log_weights(log_mix, log_odds).softmax(-2)

    def score(self, log_mix: torch.Tensor, log_odds: torch.Tensor) -> torch.Tensor:
        """[sets], the log-likelihood of a mixture [sets, species], less the law's constant."""
        return (self.log_weights(log_mix, log_odds).logsumexp(1) * self.counts).sum(1)

    def unflatten(self, values: torch.Tensor) -> torch.Tensor:
        """[sets, ...] as [*batch, ...]."""
        return values.reshape((*self.batch, *values.shape[1:]))

    def by_particle(self, values: torch.Tensor, padding: torch.Tensor | int = 0) -> torch.Tensor:
        """[sets, bins, ...] as [*batch, particles, ...]. `padding` stands in for particles that packing left out."""
        trailing = values.shape[2:]
        if self.sizes is None:
            result = new_result(self.bin_of.shape + trailing, values)
            index = self.bin_of.view(self.bin_of.shape + (1,) * len(trailing)).expand(result.shape)
            return self.unflatten(torch.gather(values, 1, index, out=result))
        result = new_result((len(self.sizes), self.particles, *trailing), values)
        result[:] = padding
        result[is_present(self.sizes)] = values[0, self.bin_of[0]]
        return result


def new_result(shape: tuple[int, ...], like: torch.Tensor) -> torch.Tensor:
    """An empty tensor with the dtype and device of another, if there is room for it."""
    size = torch.Size(shape).numel() * like.itemsize
    require_memory(size, like.device, "The result", "fit fewer data sets at once")
    return empty(shape, like.dtype, like.device)


def is_present(sizes: torch.Tensor) -> torch.Tensor:
    """[sets, particles], false where data sets of these sizes are padded."""
    return torch.arange(int(sizes.max()), device=sizes.device) < sizes[:, None]


class Distinct(NamedTuple):
    """The distinct values of each row, ascending and then padded with zeros."""

    values: torch.Tensor  # [rows, bins]
    counts: torch.Tensor  # [rows, bins]
    bin_of: torch.Tensor  # [rows, elements]


def distinct(values: torch.Tensor, low: int, high: int) -> Distinct:
    """`torch.unique` for each row of whole numbers from `low` to `high`."""
    slots, slot_of = _slots(values, low, high)
    ones = slots.new_ones(()).expand_as(slot_of)
    counts = torch.zeros_like(slots).scatter_add_(1, slot_of, ones)
    used = counts > 0
    bin_of_slot = running_counts(used).sub_(1).clamp_(min=0)
    bins = int(bin_of_slot[:, -1].max()) + 1
    zeros = slots.new_zeros(len(slots), bins)
    return Distinct(
        values=zeros.scatter_add(1, bin_of_slot, slots * used),
        counts=zeros.scatter_add(1, bin_of_slot, counts),
        bin_of=torch.gather(bin_of_slot, 1, slot_of, out=empty(slot_of.shape, torch.int64, values.device)),
    )


def _slots(values: torch.Tensor, low: int, high: int) -> tuple[torch.Tensor, torch.Tensor]:
    """For each row, an ascending list that has all its values and perhaps others, and each element's place in that."""
    # A slot for every value in the range is far quicker than sorting, unless the range is wide.
    if high - low < 2 * values.shape[1] + _FREE_SLOTS:
        slots = low + torch.arange(high - low + 1, device=values.device)
        slot_of = empty(values.shape, torch.int64, values.device).copy_(values).sub_(low)
        return slots.expand(len(values), -1), slot_of
    ascending, order = values.long().sort()
    rises = ascending.diff(prepend=ascending[:, :1]) > 0
    rank = running_counts(rises)
    slots = rank.new_zeros(len(rank), int(rank[:, -1].max()) + 1).scatter_(1, rank, ascending)
    slot_of = torch.empty_like(rank).scatter_(1, order, rank)
    return slots, slot_of
