"""How lucky the replicas of a lane in parallel time have been, as excesses for `controls`.

A particle with a free way hops with probability p, so it is free for 1 / p steps on average before each hop. In a
stationary lane as many particles make each hop as leave. So the exits tell how many free steps were to be expected.
"""

import numpy as np
import torch

from ....core.devices import from_host
from ...models import Model
from ...ordered_sums import ordered_sum
from ..rates import entry_rates, reaches
from .controls import FEWEST_EVENTS


def excesses_of_lanes(
    model: Model, members: np.ndarray, exits: torch.Tensor, stays: torch.Tensor, steps: np.ndarray
) -> list[torch.Tensor]:
    """Of the slowest species, and of the waits to enter, inside and to leave. Each is [members, replicas].

    Args:
        model: Lanes, which have one length and one reach among these members.
        members: Of its batch.
        exits: [members, replicas, species]
        stays: [members, replicas, species + 1, sites], as in `Records`, but in steps.
        steps: [members], of each replica.
    """
    device = exits.device
    sites = stays.shape[-1]
    mix = model.flat("mix", members)
    mix = mix / mix.sum(1, keepdims=True)
    particles = exits.sum((1, 2)).cpu().numpy() / exits.shape[1]

    def excess(seen: torch.Tensor, expected_of_each: np.ndarray, rare_in_each: np.ndarray) -> torch.Tensor:
        """What was seen, less what each particle that left should bring, which is [members, species]."""
        expected = ordered_sum(exits * from_host(expected_of_each, device)[:, None], 2)
        is_used = rare_in_each * particles >= FEWEST_EVENTS
        return (seen - expected) * from_host(is_used, device)[:, None]

    def excess_wait(free_steps: torch.Tensor, chances: np.ndarray) -> torch.Tensor:
        """For the hops that have these chances, [members, species, hops]."""
        chances = np.where(mix[..., None] > 0, chances, 1)
        delays = (mix * (1 - chances).sum(2)).sum(1)
        return excess(free_steps.double(), (1 / chances).sum(2), delays)

    rears = stays[:, :, :-1].sum(2)
    free = rears - stays[:, :, -1]
    entry_is_free = from_host(steps, device)[:, None] - rears[..., : reaches(model, members)[0]].sum(2)
    hops = model.hop_rates(members)[..., :sites]
    inner_hops = np.broadcast_to(hops, (*mix.shape, sites))[..., :-1]

    slowest = np.where(mix > 0, hops.min(2), np.inf).argmin(1)
    share = mix[np.arange(len(members)), slowest]
    of_slowest = exits.take_along_dim(from_host(slowest, device)[:, None, None], 2)[..., 0]
    return [
        excess(of_slowest, np.outer(share, np.ones(model.species_count)), np.minimum(share, 1 - share)),
        excess_wait(entry_is_free, entry_rates(model, members)[:, None, None]),
        excess_wait(free[..., :-1].sum(2), inner_hops),
        excess_wait(free[..., -1], model.last_hop_rates(members)[..., None]),
    ]
