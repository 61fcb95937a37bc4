"""Put the results for groups of data sets together as one batch."""

from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

import torch

from .histogram import Histogram, is_present, new_result
from .reading import Group

if TYPE_CHECKING:
    from .labelling import Labelling

UNDETERMINED = -1

Fit = TypeVar("Fit", bound="Labelling")


def joined(groups: list[Group], fits: list[Fit]) -> Fit:
    """Each group's fit in its rows of the batch, with labels padded to the largest data set."""
    if len(fits) == 1:
        return fits[0]
    whole: dict[str, Any] = {}
    for field in fields(fits[0]):
        parts = [getattr(fit, field.name) for fit in fits]
        if isinstance(parts[0], torch.Tensor) and field.name != "_bin_probabilities":
            whole[field.name] = _stacked(groups, parts)
    probabilities = torch.cat([fit._bin_probabilities.transpose(0, 1).flatten(1) for fit in fits], 1)
    return replace(fits[0], **whole, _histogram=_packed(groups), _bin_probabilities=probabilities[None])


def _stacked(groups: list[Group], parts: list[torch.Tensor]) -> torch.Tensor:
    """Only labels differ in shape between groups, in their last dimension."""
    widest = max(parts, key=lambda part: part.shape[1:])
    whole = new_result(torch.Size((sum(map(len, parts)), *widest.shape[1:])), widest)
    if any(part.shape[1:] != widest.shape[1:] for part in parts):
        whole.fill_(UNDETERMINED)
    for group, part in zip(groups, parts, strict=True):
        whole[(group.rows, *map(slice, part.shape[1:]))] = part
    return whole


def _packed(groups: list[Group]) -> Histogram:
    """Every group's bins in one row."""
    bins_by_row: dict[int, torch.Tensor] = {}
    first_bin = 0
    for data, rows, sizes in groups:
        assert rows is not None
        assert sizes is not None
        sets, bins = data.counts.shape
        bin_of = data.bin_of + first_bin + bins * torch.arange(sets, device=data.bin_of.device)[:, None]
        present = is_present(bin_of.new_tensor(sizes))
        bins_by_row.update(zip(rows, bin_of[present].split(sizes), strict=True))
        first_bin += sets * bins
    in_order = [bins_by_row[row] for row in range(len(bins_by_row))]

    def in_one_row(name: str) -> torch.Tensor:
        return torch.cat([getattr(group.data, name).flatten() for group in groups])[None]

    return Histogram(
        hops=in_one_row("hops"),
        failures=in_one_row("failures"),
        counts=in_one_row("counts"),
        bin_of=torch.cat(in_order)[None],
        batch=(len(in_order),),
        update=groups[0].data.update,
        sizes=in_order[0].new_tensor([len(bins) for bins in in_order]),
    )
