"""Check the trials and hops that users pass in, and make histograms of them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch.nn.utils.rnn import pad_sequence

from ..core.checks import Data, as_tensor, is_table
from ..core.devices import CPU, require_memory
from .histogram import Histogram, distinct
from .laws import law_of

_MOST_TRIALS = 9e18  # in one data set, so that its sums fit in int64
_TIME_RANGE = 1e-100, 1e100  # within which sums and ratios of times are far from overflow
_BYTES_PER_PARTICLE = 64  # at the peak of sorting
_FREE_PADDING = 2**16  # particles, which cost less than a second call of a fit would
_NO_DATA = "trials has a data set with no data; pass at least one particle with a trial in each."


class Group(NamedTuple):
    """Data sets that are fitted together. Those of very unequal size are not, since padding would swamp them."""

    data: Histogram
    rows: list[int] | None = None  # their places in the batch, unless they are all of it
    sizes: list[int] | None = None


def read_groups(trials: Data, hops: Data, update: str, device: torch.device) -> list[Group]:
    law_of(update)
    if _is_list_of_rows(trials):
        return _read_rows(_rows("trials", trials), hops, update, device)
    given = _read_trials(trials)
    made = as_flat("hops", hops) if is_table(hops) and given.ndim == 1 else as_tensor("hops", hops)
    return [Group(_histogram(given, made, update, device))]


def batch_of(groups: list[Group]) -> tuple[int, ...]:
    """The leading dimensions that the user gave."""
    return groups[0].data.batch if len(groups) == 1 else (sum(len(group.data.counts) for group in groups),)


def require_several_particles(groups: list[Group], species: int) -> None:
    """A column of trials has the shape of many data sets of one particle, which have no species to tell apart."""
    data = groups[0].data
    if species > 1 and len(groups) == 1 and data.particles == 1 and len(data.batch) == 1 and data.batch[0] > 1:
        raise ValueError(
            f"trials has shape [{data.batch[0]}, 1], which means {data.batch[0]:,} data sets of one particle each; "
            "for one data set, pass trials.reshape(-1)."
        )


def as_flat(name: str, data: Data) -> torch.Tensor:
    """As a tensor, in which one column is a flat list."""
    values = as_tensor(name, data)
    return values[:, 0] if values.shape[1:] == (1,) else values


def _read_trials(trials: Data) -> torch.Tensor:
    if not is_table(trials):
        return as_tensor("trials", trials)
    rows, columns = trials.shape
    if rows > columns > 1 and any(isinstance(name, str) for name in trials.columns):
        raise ValueError(
            f"trials is a table of {rows:,} rows and {columns} named columns, and each row would be a data set; "
            "pass the one column that holds the trials, table.T if each column is a data set, "
            "or table.to_numpy() if each row is."
        )
    return as_flat("trials", trials)


def _is_list_of_rows(data: Data) -> bool:
    if not isinstance(data, Sequence) or isinstance(data, str | bytes) or not len(data):
        return False
    first = data[0]
    if isinstance(first, list | tuple):
        return not len(first) or as_tensor("trials", first[0]).ndim == 0
    return isinstance(first, range) or getattr(first, "ndim", 0) == 1 or (is_table(first) and first.shape[1] == 1)


def _rows(name: str, data: Data) -> list[torch.Tensor]:
    rows = [as_flat(name, row) if is_table(row) else as_tensor(name, row) for row in data]
    if any(row.ndim != 1 for row in rows):
        raise ValueError(f"The rows of {name} differ in kind; pass a flat list of numbers for each data set.")
    return rows


def _read_rows(rows: list[torch.Tensor], hops: Data, update: str, device: torch.device) -> list[Group]:
    """A list of data sets, which may differ in size."""
    sizes = [len(row) for row in rows]
    if min(sizes) == max(sizes):
        return [Group(_histogram(_padded(rows), as_tensor("hops", hops), update, device))]
    if not min(sizes):
        raise ValueError(_NO_DATA)
    hop_rows = _hops_by_row(hops, sizes)
    groups = []
    for members in _of_like_size(sizes):
        given = _padded([rows[member] for member in members])
        made = _padded([hop_rows[member] for member in members])
        data = _histogram(given, made, update, device)
        groups.append(Group(data, members, [sizes[member] for member in members]))
    return groups if len(groups) > 1 else [Group(groups[0].data)]


def _hops_by_row(hops: Data, sizes: list[int]) -> list[torch.Tensor]:
    """Each particle's hops, from one number, one for each data set, or one for each particle."""
    rows = _rows("hops", hops) if _is_list_of_rows(hops) else []
    if len({len(row) for row in rows}) > 1:
        if [len(row) for row in rows] != sizes:
            raise ValueError("The rows of hops differ in length from those of trials; pass one for each particle.")
        return rows
    made = as_tensor("hops", hops)
    shape = torch.Size((len(sizes), max(sizes)))
    _require_broadcast(made, shape)
    return [row[:size] for row, size in zip(made.expand(shape), sizes, strict=True)]


def _of_like_size(sizes: list[int]) -> list[list[int]]:
    """The data sets, in groups whose padding at most about doubles them."""
    if len(sizes) * max(sizes) <= 2 * sum(sizes) + _FREE_PADDING:
        return [list(range(len(sizes)))]
    by_magnitude: dict[int, list[int]] = {}
    for member, size in enumerate(sizes):
        by_magnitude.setdefault(size.bit_length(), []).append(member)
    return list(by_magnitude.values())


def _padded(rows: list[torch.Tensor]) -> torch.Tensor:
    dtype = torch.float64 if any(row.is_floating_point() for row in rows) else torch.int64
    device = rows[0].device if all(row.device == rows[0].device for row in rows) else CPU
    return pad_sequence([row.to(device, dtype) for row in rows], batch_first=True)


def _require_broadcast(hops: torch.Tensor, shape: torch.Size) -> None:
    pairs = zip(hops.shape[::-1], shape[::-1], strict=False)
    if hops.ndim > len(shape) or any(size not in (1, wanted) for size, wanted in pairs):
        raise ValueError(f"hops has shape {list(hops.shape)}; pass one number, or one for each particle as trials has.")


def _histogram(trials: torch.Tensor, hops: torch.Tensor, update: str, device: torch.device) -> Histogram:
    if trials.ndim == 0 or trials.numel() == 0:
        raise ValueError(
            f"trials has shape {list(trials.shape)}, so there is no data; "
            "pass [particles] or [..., particles], with at least one particle."
        )
    require_memory(trials.numel() * _BYTES_PER_PARTICLE, device, "Counting the trials", "fit fewer data sets at once")
    _require_broadcast(hops, trials.shape)
    hops, fewest, most = _whole_numbers("hops", hops.to(device), "pass whole numbers")
    if fewest == most == 0:
        raise ValueError(
            "hops is 0 for every particle, so there is nothing to fit; pass data in which some have hopped."
        )
    if not 0 <= fewest <= most < 2**31:
        raise ValueError(f"hops is {fewest if fewest < 0 else most}; pass the hops that each particle made, from 1 up.")
    batch = tuple(trials.shape[:-1])
    flat = trials.to(device).reshape(-1, trials.shape[-1])
    made = hops.long().expand(trials.shape).reshape(flat.shape)
    if law_of(update).continuous:
        return _of_times(flat, made, batch)

    flat, low, high = whole_trials(flat)
    if high * flat.shape[1] > _MOST_TRIALS and flat.double().sum(1).max() > _MOST_TRIALS:
        raise ValueError(f"trials sum to over {_MOST_TRIALS:g} in one data set; leave out the largest, {high:g}.")
    if low < most:
        require_enough(flat, made)
    rank, values, counts = distinct(flat, low, high)
    if fewest == most:
        return Histogram(torch.full_like(values, most), (values - most).clamp_(min=0), counts, rank, batch)

    bin_of, pairs, counts = distinct(rank * (most + 1) + made, 0, values.shape[1] * (most + 1))
    bin_hops = pairs % (most + 1)
    bin_trials = values.gather(1, pairs // (most + 1)).masked_fill_(counts == 0, 0)
    counts.masked_fill_(bin_trials == 0, 0)
    if not counts.any(1).all():
        raise ValueError(_NO_DATA)
    return Histogram(bin_hops, bin_trials - bin_hops, counts, bin_of, batch)


def _of_times(trials: torch.Tensor, hops: torch.Tensor, batch: tuple[int, ...]) -> Histogram:
    times = trials.to(torch.float64, copy=True).contiguous()
    require_times(times, hops)
    if not times.any(1).all():
        raise ValueError(_NO_DATA)
    counts = ((times > 0) | (hops > 0)).long()
    bin_of = torch.arange(times.shape[1], device=times.device).expand_as(times)
    return Histogram(hops.clone(memory_format=torch.contiguous_format), times, counts, bin_of, batch, "continuous")


def whole_trials(trials: torch.Tensor) -> tuple[torch.Tensor, int, int]:
    """The trials in a signed dtype, their least and their greatest."""
    return _whole_numbers("trials", trials, 'pass whole numbers of steps, or update="continuous" if they are times')


def _whole_numbers(name: str, values: torch.Tensor, remedy: str) -> tuple[torch.Tensor, int, int]:
    if values.is_floating_point():
        fractional = values.frac() != 0  # as are NaN and infinity
        if fractional.any():
            first = values[fractional][0]
            remedy = remedy if first.isfinite() else "leave out particles that were not measured"
            raise ValueError(f"{name} holds {first.item()}; {remedy}.")
    elif not values.is_signed():
        values = values.long()
    low, high = (int(bound.item()) for bound in values.aminmax())
    return values, low, high


def require_enough(trials: torch.Tensor, hops: torch.Tensor) -> None:
    """Whole trials are compared in int64, since the hops may not fit in their dtype."""
    if (short := trials.long() < hops).any():
        raise ValueError(
            f"trials holds {int(trials[short][0])}, which is below hops={int(hops.expand_as(trials)[short][0])}. "
            "Each hop is a trial too: add hops to counts of failures, or pass the hops that each particle made. "
            'For times, pass update="continuous".'
        )


def require_times(times: torch.Tensor, hops: torch.Tensor) -> None:
    shortest, longest = _TIME_RANGE
    # One wait can be too short for a clock, and the exponential law has a density at 0.
    possible = ((times >= shortest) & (times <= longest)) | ((times == 0) & (hops <= 1))
    if not possible.all():
        raise ValueError(
            f"trials holds {times[~possible][0].item()}; pass the time in which each particle was free to hop, "
            f"from {shortest:g} to {longest:g}, and leave out particles that were not measured."
        )
