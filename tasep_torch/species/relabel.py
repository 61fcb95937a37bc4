"""Undo label switching: give each species one number in every sweep of every chain."""

import torch


def align(sizes: torch.Tensor, place: torch.Tensor, hops: torch.Tensor) -> torch.Tensor:
    """The order in which to take each sweep's species.

    The sizes and the places, as `Law.position` gives them, are [sets, sweeps, species]. `hops` is the particles' mean.

    Ordering by speed alone would renumber every species whenever a stray particle opened one of its own.
    So the sweeps with the usual number of species set a pattern. In each sweep the species that match it
    come first, fastest first, and any others follow.
    """
    species = sizes.shape[-1]
    place, by_speed = torch.where(sizes > 0, place, torch.inf).sort(stable=True)
    sizes = sizes.gather(-1, by_speed)
    occupied = (sizes > 0).sum(-1, keepdim=True)
    usual = occupied.mode(1, keepdim=True).values
    if (occupied <= usual).all():
        return by_speed

    typical = occupied == usual
    pattern_size, pattern_place = (
        torch.where(typical, values.double(), 0).sum(1, keepdim=True) / typical.sum(1, keepdim=True)
        for values in (sizes, place)
    )
    pattern_size, largest_first = pattern_size.sort(descending=True, stable=True)
    pattern_place = pattern_place.gather(-1, largest_first)
    log_size, log_pattern_size = sizes.double().log(), pattern_size.log()
    spare = sizes > 0
    for k in range(int(usual.max())):
        # The log of the particles that two species could share, by their Bhattacharyya coefficient.
        apart = hops / 2 * (place - pattern_place[..., k, None]).square()
        overlap = torch.minimum(log_size, log_pattern_size[..., k, None]) - apart
        match = overlap.masked_fill_(~spare, -torch.inf).argmax(-1, keepdim=True)
        spare &= (torch.arange(species, device=sizes.device) != match) | (k >= usual)
    return by_speed.gather(-1, (spare | (sizes == 0)).argsort(stable=True))
