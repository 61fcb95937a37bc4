"""Check the trials and hops that users pass in, and make histograms of them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch

from ..core.checks import Data, Update, as_tensor, is_table
from ..core.devices import require_memory
from ..core.ragged import as_flat, is_list_of_rows, padded, read_rows
from .histogram import Distinct, Histogram, distinct
from .laws import law_of

if TYPE_CHECKING:
    import pandas as pd

_MOST_HOPS = 2**31 - 1  # so that the keys of pairs of trials and hops fit in int64
_MOST_TRIALS = 9e18  # in one data set, so that its sums fit in int64
_SHORTEST_TIME = 1e-100  # between these two, sums and ratios of times are far from overflow
_LONGEST_TIME = 1e100
_BYTES_PER_PARTICLE = 64  # at the peak of sorting
_NO_DATA = "trials has a data set with no data; pass at least one particle with a trial in each."
_FREE_PADDING = 2**16  # particles, which cost less than a second call of a fit would


class Group(NamedTuple):
    """Data sets that are fitted together. Those of very unequal size are not, since padding would swamp them."""

    data: Histogram
    rows: list[int] | None = None  # their places in the batch, unless they are all of it
    sizes: Sequence[int] = ()  # the particles in each of those rows


class WholeNumbers(NamedTuple):
    values: torch.Tensor  # in a signed dtype
    low: int
    high: int


def read_groups(trials: Data, hops: Data, update: Update, device: torch.device) -> list[Group]:
    """The user's data sets as histograms. There is one group, unless the data sets differ greatly in size."""
    law_of(update)  # a wrong update is the first thing to report
    if is_list_of_rows(trials, "trials"):
        return _groups_of_rows(read_rows("trials", trials), hops, update, device)
    trials = _read_table(trials) if is_table(trials) else as_tensor("trials", trials)
    hops = as_flat("hops", hops) if is_table(hops) and trials.ndim == 1 else as_tensor("hops", hops)
    return [Group(_histogram(trials, hops, update, device))]


def batch_of(groups: list[Group]) -> tuple[int, ...]:
    """The leading dimensions that the user gave."""
    if len(groups) == 1:
        return groups[0].data.batch
    return (sum(len(group.data.counts) for group in groups),)


def require_several_particles(groups: list[Group], species: int) -> None:
    """A column of trials has the shape of many data sets of one particle, which have no species to tell apart."""
    data = groups[0].data
    is_column = len(groups) == 1 and data.particles == 1 and len(data.batch) == 1 and data.batch[0] > 1
    if is_column and species > 1:
        raise ValueError(
            f"trials has shape [{data.batch[0]}, 1], which means {data.batch[0]:,} data sets of one particle each; "
            "for one data set, pass trials.reshape(-1)."
        )


def _read_table(trials: "pd.DataFrame") -> torch.Tensor:
    rows, columns = trials.shape
    if rows > columns > 1 and any(isinstance(name, str) for name in trials.columns):
        raise ValueError(
            f"trials is a table of {rows:,} rows and {columns} named columns, and each row would be a data set; "
            "pass the one column that holds the trials, table.T if each column is a data set, "
            "or table.to_numpy() if each row is."
        )
    return as_flat("trials", trials)


def _groups_of_rows(trials: list[torch.Tensor], hops: Data, update: Update, device: torch.device) -> list[Group]:
    """From a list of data sets, which may differ in size."""
    sizes = [len(row) for row in trials]
    if min(sizes) == max(sizes):
        return [Group(_histogram(padded(trials), as_tensor("hops", hops), update, device))]
    if min(sizes) == 0:
        raise ValueError(_NO_DATA)
    hops_by_row = _hops_by_row(hops, sizes)
    groups = []
    for rows in _group_by_size(sizes):
        their_trials = padded([trials[row] for row in rows])
        their_hops = padded([hops_by_row[row] for row in rows])
        data = _histogram(their_trials, their_hops, update, device)
        groups.append(Group(data, rows, sizes=[sizes[row] for row in rows]))
    return groups if len(groups) > 1 else [Group(groups[0].data)]


def _hops_by_row(hops: Data, sizes: list[int]) -> list[torch.Tensor]:
    """Each particle's hops, from one number, one for each data set, or one for each particle."""
    if is_list_of_rows(hops, "hops"):
        rows = read_rows("hops", hops)
        lengths = [len(row) for row in rows]
        if lengths == sizes:
            return rows
        if min(lengths) != max(lengths):
            raise ValueError("The rows of hops differ in length from those of trials; pass one for each particle.")
    hops = as_tensor("hops", hops)
    shape = torch.Size((len(sizes), max(sizes)))
    _require_broadcast(hops, shape)
    return [row[:size] for row, size in zip(hops.expand(shape), sizes, strict=True)]


def _require_broadcast(hops: torch.Tensor, shape: torch.Size) -> None:
    pairs = zip(hops.shape[::-1], shape[::-1], strict=False)
    if hops.ndim > len(shape) or any(size not in (1, wanted) for size, wanted in pairs):
        raise ValueError(f"hops has shape {list(hops.shape)}; pass one number, or one for each particle as trials has.")


def _histogram(trials: torch.Tensor, hops: torch.Tensor, update: Update, device: torch.device) -> Histogram:
    if trials.ndim == 0 or trials.numel() == 0:
        raise ValueError(
            f"trials has shape {list(trials.shape)}, so there is no data; "
            "pass [particles] or [..., particles], with at least one particle."
        )
    require_memory(trials.numel() * _BYTES_PER_PARTICLE, device, "Counting the trials", "fit fewer data sets at once")
    _require_broadcast(hops, trials.shape)
    whole_hops = _whole_hops(hops.to(device))
    batch = tuple(trials.shape[:-1])
    flat_trials = trials.to(device).reshape(-1, trials.shape[-1])
    flat_hops = whole_hops.values.long().expand(trials.shape).reshape(flat_trials.shape)
    if law_of(update).continuous:
        return _histogram_of_times(flat_trials, flat_hops, batch)
    return _histogram_of_steps(whole_trials(flat_trials), whole_hops._replace(values=flat_hops), batch)


def _histogram_of_steps(trials: WholeNumbers, hops: WholeNumbers, batch: tuple[int, ...]) -> Histogram:
    may_overflow = trials.high * trials.values.shape[1] > _MOST_TRIALS
    if may_overflow and trials.values.double().sum(1).max() > _MOST_TRIALS:
        raise ValueError(
            f"trials sum to over {_MOST_TRIALS:g} in one data set; leave out the largest, {trials.high:g}."
        )
    if trials.low < hops.high:
        require_enough(trials.values, hops.values)
    by_trials = distinct(trials.values, trials.low, trials.high)
    if hops.low < hops.high:
        return _split_by_hops(by_trials, hops, batch)
    return Histogram(
        hops=torch.full_like(by_trials.values, hops.high),
        failures=(by_trials.values - hops.high).clamp_(min=0),
        counts=by_trials.counts,
        bin_of=by_trials.bin_of,
        batch=batch,
    )


def _split_by_hops(by_trials: Distinct, hops: WholeNumbers, batch: tuple[int, ...]) -> Histogram:
    """A bin for each pair of trials and hops. A pair's key has two digits: the trials' bin, and the hops."""
    base = hops.high + 1
    keys = by_trials.bin_of * base + hops.values
    pairs = distinct(keys, 0, by_trials.values.shape[1] * base)
    bin_hops = pairs.values % base
    bin_trials = by_trials.values.gather(1, pairs.values // base).masked_fill_(pairs.counts == 0, 0)
    counts = pairs.counts.masked_fill_(bin_trials == 0, 0)
    if not counts.any(1).all():
        raise ValueError(_NO_DATA)
    return Histogram(hops=bin_hops, failures=bin_trials - bin_hops, counts=counts, bin_of=pairs.bin_of, batch=batch)


def _histogram_of_times(trials: torch.Tensor, hops: torch.Tensor, batch: tuple[int, ...]) -> Histogram:
    times = trials.to(torch.float64, copy=True).contiguous()
    require_times(times, hops)
    if not times.any(1).all():
        raise ValueError(_NO_DATA)
    was_seen = (times > 0) | (hops > 0)
    return Histogram(
        hops=hops.clone(memory_format=torch.contiguous_format),
        failures=times,
        counts=was_seen.long(),
        bin_of=torch.arange(times.shape[1], device=times.device).expand_as(times),
        batch=batch,
        update="continuous",
    )


def _whole_hops(values: torch.Tensor) -> WholeNumbers:
    hops = _whole_numbers("hops", values, "pass whole numbers")
    if hops.low == hops.high == 0:
        raise ValueError(
            "hops is 0 for every particle, so there is nothing to fit; pass data in which some have hopped."
        )
    if hops.low < 0 or hops.high > _MOST_HOPS:
        wrong = hops.low if hops.low < 0 else hops.high
        raise ValueError(f"hops is {wrong}; pass the hops that each particle made, from 1 up.")
    return hops


def whole_trials(trials: torch.Tensor) -> WholeNumbers:
    """Refuse trials that are not counts of steps."""
    return _whole_numbers("trials", trials, 'pass whole numbers of steps, or update="continuous" if they are times')


def _whole_numbers(name: str, values: torch.Tensor, remedy: str) -> WholeNumbers:
    if values.is_floating_point():
        fractional = values.frac() != 0  # as are NaN and infinity
        if fractional.any():
            first = values[fractional][0]
            if not first.isfinite():
                remedy = "leave out particles that were not measured"
            raise ValueError(f"{name} holds {first.item()}; {remedy}.")
    elif not values.is_signed():
        values = values.long()
    low, high = values.aminmax()
    return WholeNumbers(values, int(low.item()), int(high.item()))


def require_enough(trials: torch.Tensor, hops: torch.Tensor) -> None:
    """Refuse whole trials that are fewer than their hops."""
    too_few = trials.long() < hops  # the hops may not fit in the dtype of the trials
    if too_few.any():
        their_trials = int(trials[too_few][0])
        their_hops = int(hops.expand_as(trials)[too_few][0])
        raise ValueError(
            f"trials holds {their_trials}, which is below hops={their_hops}. "
            "Each hop is a trial too: add hops to counts of failures, or pass the hops that each particle made. "
            'For times, pass update="continuous".'
        )


def require_times(times: torch.Tensor, hops: torch.Tensor) -> None:
    """Refuse times in which no particle can make these hops."""
    in_range = (times >= _SHORTEST_TIME) & (times <= _LONGEST_TIME)
    # One wait can be too short for a clock, and the exponential law has a density at 0.
    instant = (times == 0) & (hops <= 1)
    possible = in_range | instant
    if not possible.all():
        raise ValueError(
            f"trials holds {times[~possible][0].item()}; pass the time in which each particle was free to hop, "
            f"from {_SHORTEST_TIME:g} to {_LONGEST_TIME:g}, and leave out particles that were not measured."
        )


def _group_by_size(sizes: list[int]) -> list[list[int]]:
    """The rows' numbers, in groups whose padding at most about doubles them."""
    if len(sizes) * max(sizes) <= 2 * sum(sizes) + _FREE_PADDING:
        return [list(range(len(sizes)))]
    by_magnitude: dict[int, list[int]] = {}
    for row, size in enumerate(sizes):
        by_magnitude.setdefault(size.bit_length(), []).append(row)
    return list(by_magnitude.values())
