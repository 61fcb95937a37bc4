"""Undo label switching: give each species one number in every sweep of every chain."""

import torch

from ...core.devices import slices

_DISPLACED = 2  # sds of a particle from its usual place, beyond which a species may be another one
_LAST_RESORT = -1e30  # the log-overlap of a species with no particles


def align(sizes: torch.Tensor, places: torch.Tensor, hops: torch.Tensor) -> torch.Tensor:
    """The order in which to take each sweep's species.

    Ordering by speed alone would renumber the species whenever a stray particle opened one of its own, or a rare one
    emptied. So the sweeps with the usual number of species give a pivot: the median size and place of the fastest, of
    the next, and so on. A sweep that departs from the pivot is matched to it, and its other species follow.

    Args:
        sizes: [sets, sweeps, species]
        places: The same, as `Law.position` gives them.
        hops: [sets, 1, 1], the particles' mean.
    """
    in_sds = places * 2 * hops.sqrt()
    places, order = torch.where(sizes > 0, in_sds, torch.inf).sort(stable=True)
    sizes = sizes.gather(-1, order)
    occupied = sizes.count_nonzero(-1)[..., None]
    usual = occupied.mode(1, keepdim=True).values
    typical = occupied == usual
    pivot_sizes = torch.where(typical, sizes, torch.nan).nanmedian(1).values
    pivot_places = torch.where(typical, places, torch.nan).nanmedian(1).values

    displaced = (places - pivot_places[:, None]).abs() > _DISPLACED
    sets, sweeps = (displaced | ~typical).any(-1).nonzero(as_tuple=True)
    width = int(usual.max())
    for part in slices(len(sets), width * sizes.shape[-1], sizes.device):
        data_set = sets[part]
        at = data_set, sweeps[part]
        matched = _match(sizes[at], places[at], pivot_sizes[data_set, :width], pivot_places[data_set, :width])
        order[at] = order[at].gather(1, matched)
    return order


def _match(
    sizes: torch.Tensor, places: torch.Tensor, pivot_sizes: torch.Tensor, pivot_places: torch.Tensor
) -> torch.Tensor:
    """[sweeps, species], the species that takes each number. The pairs that overlap most are matched first."""
    sweeps, species = sizes.shape
    width = pivot_sizes.shape[1]
    # The log of the particles that two species could share, by their Bhattacharyya coefficient.
    apart = (places[:, :, None] - pivot_places[:, None]).square() / 8
    overlap = torch.minimum(sizes.log()[:, :, None], pivot_sizes.log()[:, None]) - apart
    overlap.masked_fill_(sizes[:, :, None] == 0, _LAST_RESORT)
    overlap.masked_fill_(pivot_sizes[:, None] == 0, -torch.inf)

    rows = torch.arange(sweeps, device=sizes.device)
    numbers = (width + torch.arange(species, device=sizes.device)).repeat(sweeps, 1)  # after the pivot's, by speed
    for _ in range(width):
        best, pair = overlap.flatten(1).max(1)
        chosen = pair // width
        number = pair % width
        numbers[rows, chosen] = torch.where(best > -torch.inf, number, numbers[rows, chosen])
        overlap[rows, chosen] = -torch.inf
        overlap[rows, :, number] = -torch.inf
    return numbers.argsort(stable=True)
