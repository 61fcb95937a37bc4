"""Put the results for groups of data sets together as one batch."""

from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

import torch

from .histogram import Histogram, is_present, new_result
from .reading import Group

if TYPE_CHECKING:
    from .labelling import Labelling

UNDETERMINED = -1  # the label of a particle that has no species

Fit = TypeVar("Fit", bound="Labelling")


def joined(groups: list[Group], fits: list[Fit]) -> Fit:
    """Each group's fit in its rows of the batch, with labels padded to the largest data set."""
    if len(fits) == 1:
        return fits[0]
    changes: dict[str, Any] = {"_histogram": _packed(groups), "_bin_probabilities": _packed_probabilities(fits)}
    for field in fields(fits[0]):
        parts = [getattr(fit, field.name) for fit in fits]
        if field.name not in changes and isinstance(parts[0], torch.Tensor):
            changes[field.name] = _stacked(groups, parts)
    return replace(fits[0], **changes)


def _stacked(groups: list[Group], parts: list[torch.Tensor]) -> torch.Tensor:
    """One field of every group's fit. Only labels differ in shape between groups, in their last dimension."""
    widest = max(parts, key=lambda part: part.shape[1:])
    sets = sum(len(part) for part in parts)
    whole = new_result((sets, *widest.shape[1:]), like=widest)
    if any(part.shape[1:] != widest.shape[1:] for part in parts):
        whole.fill_(UNDETERMINED)
    for group, part in zip(groups, parts, strict=True):
        unpadded = [slice(size) for size in part.shape[1:]]
        whole[(group.rows, *unpadded)] = part
    return whole


def _packed_probabilities(fits: list[Fit]) -> torch.Tensor:
    """[1, species, bins], for the bins of `_packed`."""
    by_species = [fit._bin_probabilities.transpose(0, 1).flatten(1) for fit in fits]
    return torch.cat(by_species, 1)[None]


def _packed(groups: list[Group]) -> Histogram:
    """Every group's bins in one row."""
    bin_of = _packed_bin_of(groups)
    return Histogram(
        hops=torch.cat([group.data.hops.flatten() for group in groups])[None],
        failures=torch.cat([group.data.failures.flatten() for group in groups])[None],
        counts=torch.cat([group.data.counts.flatten() for group in groups])[None],
        bin_of=torch.cat(bin_of)[None],
        batch=(len(bin_of),),
        update=groups[0].data.update,
        sizes=bin_of[0].new_tensor([len(row) for row in bin_of]),
    )


def _packed_bin_of(groups: list[Group]) -> list[torch.Tensor]:
    """For each data set of the batch in turn, its particles' bins in the one row."""
    by_row: dict[int, torch.Tensor] = {}
    bins_before = 0
    for group in groups:
        assert group.rows is not None  # only a lone group has none
        sets, bins = group.data.counts.shape
        first_bins = bins_before + bins * torch.arange(sets, device=group.data.bin_of.device)
        bin_of = group.data.bin_of + first_bins[:, None]
        unpadded = bin_of[is_present(bin_of.new_tensor(group.sizes))]
        by_row.update(zip(group.rows, unpadded.split(group.sizes), strict=True))
        bins_before += sets * bins
    return [by_row[row] for row in range(len(by_row))]
