"""The errors of profiles, where particles collide so seldom that the replicas' scatter says too little.

A run does not wait for collisions as it does for `rare_events`, because at a low density that would make it far longer.
The error allows for a few that were missed. It stays 0 only where no particle can ever be blocked.
"""

import numpy as np

from ...estimates import Estimate
from ..plan import Plan
from .rare_events import failure_chances
from .replicas import Replicas

_MISSED_COLLISIONS = 3  # with so many expected, one run in twenty sees none


class Collisions:
    """How long a collision would last on each site, for all the sets of a plan.

    Its methods take `one_tick`, [sets], as a share of all the replicas' time.
    """

    def __init__(self, replicas: Replicas) -> None:
        plan = replicas.plan
        sites = 1 if replicas.is_homogeneous else int(plan.lengths.max())
        waits = _longest_waits(plan, replicas.has_species(), sites)
        self._plan = plan
        self._durations = waits
        self._longest = waits.max(1)
        if not replicas.is_homogeneous:
            self._sites_ahead = _sites_ahead(plan, sites, particles=1)
            waits_ahead = _at(waits, self._sites_ahead)
            is_possible = _can_be_blocked(plan, can_fail=waits > 0, can_fail_ahead=waits_ahead > 0)
            self._durations = is_possible * np.maximum(waits_ahead, 1)

    def on_sites(self, sets: np.ndarray, blocked: Estimate, one_tick: np.ndarray) -> Estimate:
        """Widen the errors of a profile, [sets, sites].

        A collision lasts until the particle ahead hops. That takes longer where a queue reaches back from a slower hop,
        and such a queue shows first on the site ahead.
        """
        durations = self._durations[sets] * one_tick[:, None]
        in_queues = _at(_typical_event(blocked), self._sites_ahead[sets]) * (durations > 0)
        return blocked._replace(error=np.hypot(blocked.error, _MISSED_COLLISIONS * np.maximum(durations, in_queues)))

    def by_species(self, sets: np.ndarray, densities: Estimate, one_tick: np.ndarray) -> Estimate:
        """A rare species may owe much of its density to the rarer times that it queues behind a slow particle."""
        if densities.value.shape[1] == 1:
            return densities
        one_queue = (self._longest[sets] * one_tick)[:, None, None] * (densities.error > 0)
        return densities._replace(error=np.hypot(densities.error, one_queue))

    def around_ring(self, sets: np.ndarray, count: Estimate, one_tick: np.ndarray, rows: np.ndarray) -> Estimate:
        """The profile of homogeneous rings, from the mean count of their blocked particles, [sets, 1]."""
        plan = self._plan
        particles = plan.tables.widths[sets]
        # The gap between two particles is a random walk, so once they have met they meet again and again.
        repeats = np.minimum(np.sqrt(rows), plan.tables.holes[sets] / particles).clip(min=1)
        missed = _MISSED_COLLISIONS * self._durations[sets] * (repeats * one_tick)[:, None]
        lengths = plan.lengths[sets, None]
        can_be_blocked = (np.arange(plan.lengths.max()) < lengths) & (particles[:, None] > 1)
        return count._replace(error=np.hypot(count.error, missed)).scaled(can_be_blocked / lengths)


def _typical_event(share: Estimate) -> np.ndarray:
    """Its share of the time. A sum of rare events of exponential lengths has a variance of twice this times itself."""
    return share.error**2 / np.where(share.value > 0, 2 * share.value, np.inf)


def _longest_waits(plan: Plan, has_species: np.ndarray, sites: int) -> np.ndarray:
    """[sets, sites], the mean wait of the slowest species, in ticks. It is 0 for a certain hop, and past the end."""
    model = plan.model

    def slowest(rates: np.ndarray) -> np.ndarray:
        return rates.min(1, where=has_species[..., None], initial=np.inf)

    sites_to_last = plan.lengths[:, None] - 1 - np.arange(sites)
    rates = slowest(model.hop_rates(plan.members)[..., :sites])
    if plan.geometry.has_exit:
        rates = np.where(sites_to_last == 0, slowest(model.last_hop_rates(plan.members)[..., None]), rates)
    can_fail = (failure_chances(model, rates) > 0) & (sites_to_last >= 0)
    return can_fail * plan.ticks[:, None] / rates


def _can_be_blocked(plan: Plan, can_fail: np.ndarray, can_fail_ahead: np.ndarray) -> np.ndarray:
    """[sets, sites], whether each can be in a queue, which stands nose to tail behind a hop that can fail."""
    particles = plan.tables.widths
    is_ring = not plan.geometry.has_entry
    longest_queue = particles - 1 if is_ring else plan.lengths // plan.sizes
    is_possible = can_fail_ahead & (longest_queue[:, None] > 0)
    if can_fail.all():
        return is_possible

    queue = 1  # the longest that has been allowed for
    while queue < longest_queue.max():
        further = np.clip(longest_queue - queue, 0, queue)
        is_possible |= _at(is_possible, _sites_ahead(plan, can_fail.shape[1], further))
        queue *= 2
    # On a crowded ring, a queue is joined as fast as it is left, and so it can go anywhere.
    is_crowded = is_ring & (particles > 1) & (particles >= plan.tables.holes)
    return is_possible | (is_crowded & can_fail.any(1))[:, None]


def _sites_ahead(plan: Plan, sites: int, particles: np.ndarray | int) -> np.ndarray:
    """[sets, sites], the site that is so many particles ahead of each. Beyond a lane's exit it is `sites`."""
    ahead = np.arange(sites) + (particles * plan.sizes)[:, None]
    return np.minimum(ahead, sites) if plan.geometry.has_entry else ahead % sites


def _at(profiles: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """The values on sites from `_sites_ahead`, with 0 beyond the exit."""
    padded = np.concatenate([profiles, np.zeros((len(profiles), 1), profiles.dtype)], 1)
    return padded[np.arange(len(profiles))[:, None], sites]
