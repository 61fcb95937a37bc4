"""Where EM starts: at particles that lie far from the species placed so far, as in k-means++."""

import numpy as np
import torch

from ...core.devices import slices
from ..histogram import Histogram

# k-means++ picks by squared distance, under which a common species' own spread outweighs a rare species' distance.
# Higher powers of it seek out rare species, and lower ones suit species that overlap, so the starts take turns.
_POWERS = (1, 4, 2, 8)

# Of the fourth power of a standard normal.
_MEAN_FOURTH = 3
_VARIANCE_OF_FOURTH = 96
_SUSPECT = 3  # standard errors; a false suspicion costs only time


def spread_starts(data: Histogram, species: int, starts: int, random: np.random.Generator) -> torch.Tensor:
    """Odds, [sets, starts, species]."""
    sets, bins = data.counts.shape
    device = data.counts.device
    draws = torch.from_numpy(1 - random.random((starts, species))).to(device)
    odds = _own_odds(data)
    picks = torch.empty(sets, starts, species, dtype=torch.int64, device=device)
    for part in slices(sets, starts * bins, device):
        places = data.law.position(odds[part, None]).expand(-1, starts, -1)
        precision = _precision(data.hops[part, None])
        counts = data.counts[part, None].double()
        weights = (counts * precision).expand_as(places)
        nearest = None
        for k in range(species):
            pick = _pick(weights, draws[:, k])
            picks[part, :, k : k + 1] = pick
            if k + 1 < species:
                distance = (places - places.gather(-1, pick)).square_().mul_(precision)
                nearest = distance if nearest is None else torch.minimum(nearest, distance)
                # Of only two species, EM itself draws one to the rare particles.
                weights = (_raised(nearest) if species > 2 else nearest) * counts
    return odds.gather(1, picks.flatten(1)).view_as(picks)


def has_stray_particles(data: Histogram, odds: torch.Tensor) -> torch.Tensor:
    """[sets], whether the particles nearest to one of these species, [sets, species], lie too far out to be its own."""
    distance, species = _nearest(data, odds)
    sizes = torch.zeros_like(odds).scatter_add_(1, species, data.counts.double())
    excess = torch.zeros_like(odds).scatter_add_(1, species, data.counts * (distance.square() - _MEAN_FOURTH))
    return (excess > _SUSPECT * (_VARIANCE_OF_FOURTH * sizes).sqrt()).any(1)


def moved_starts(
    data: Histogram, mix: torch.Tensor, odds: torch.Tensor, starts: int, random: np.random.Generator
) -> torch.Tensor:
    """Odds, [sets, starts, species]: these, [sets, species], with one that is easily spared moved to a far particle."""
    device = odds.device
    odds, order = odds.sort()
    mix = mix.gather(1, order)
    # Ward's cost of merging each species with the next. The smaller of the two gives way.
    pooled = mix[:, :-1] * mix[:, 1:] / (mix[:, :-1] + mix[:, 1:]).clamp(min=1e-300)
    pairs = (pooled * data.law.position(odds).diff().square()).argsort(stable=True)
    spare = torch.where(mix.gather(1, pairs) < mix.gather(1, pairs + 1), pairs, pairs + 1)
    turns = (torch.arange(starts, device=device) // len(_POWERS)) % spare.shape[1]

    draws = torch.from_numpy(1 - random.random(starts)).to(device)
    distance, _ = _nearest(data, odds)
    picks = [
        _pick(_raised(distance[part, None].expand(-1, starts, -1)) * data.counts[part, None], draws)
        for part in slices(len(odds), starts * distance.shape[1], device)
    ]
    far = _own_odds(data).gather(1, torch.cat(picks)[..., 0])
    return odds[:, None].repeat(1, starts, 1).scatter_(2, spare[:, turns, None], far[..., None])


def _own_odds(data: Histogram) -> torch.Tensor:
    # Half a failure keeps a start away from hop = 1, which EM could never leave.
    return (data.failures.double() + 0.5) / data.hops.clamp(min=1)


def _precision(hops: torch.Tensor) -> torch.Tensor:
    """Of a particle's position. A little is added, so that a particle with no hops can still be picked."""
    return 4 * (hops.double() + 0.01)


def _nearest(data: Histogram, odds: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each bin's squared distance from the nearest species, in its own sds, and that species' rank by speed."""
    centres = data.law.position(odds).sort().values
    places = data.law.position(_own_odds(data))
    species = torch.searchsorted((centres[:, :-1] + centres[:, 1:]) / 2, places)
    return (places - centres.gather(1, species)).square() * _precision(data.hops), species


def _pick(weights: torch.Tensor, draws: torch.Tensor) -> torch.Tensor:
    """[sets, starts, 1], a bin by the weights [sets, starts, bins], for each start's uniform draw."""
    running = weights.cumsum(-1)
    return torch.searchsorted(running, draws[:, None] * running[..., -1:])


def _raised(distances: torch.Tensor) -> torch.Tensor:
    """[sets, starts, bins], each start's to its power."""
    raised = distances.clone(memory_format=torch.contiguous_format)
    for first, power in enumerate(_POWERS):
        for _ in range(power.bit_length() - 1):  # squaring is far quicker than pow
            raised[:, first :: len(_POWERS)].square_()
    return raised
