"""The gradient of a weighted sum of one run's averages."""

import numpy as np
import torch

from ...averages import Quantity, Weights
from ...engine import Span
from ...estimates import Estimate, mean
from ..stationary.replicas import Replicas
from .recorded_run import RecordedRun, TimeWeights


def gradient_of_run(replicas: Replicas, span: Span, weights: Weights) -> Estimate:
    """As in `Engine.gradients`, for all the sets of replicas that have not yet run. `weights` are theirs alone."""
    run = RecordedRun(replicas, span)
    plan = replicas.plan
    sites = run.stays.shape[-1]

    def weight(quantity: Quantity) -> torch.Tensor:
        """With a dimension for the replicas."""
        values = weights[quantity]
        is_profile = quantity in ("density", "species_density", "blocked")
        return replicas.on_device(np.ascontiguousarray(values[..., :sites] if is_profile else values))[:, None]

    def pooled(sums: torch.Tensor) -> torch.Tensor:
        """Under quenched disorder each replica has averages of its own."""
        return sums if replicas.is_quenched else sums.mean(1, keepdim=True).expand_as(sums)

    # The currents and the profiles are amounts over the duration, so a longer duration lowers them all.
    usual_shares = replicas.on_device(plan.model.species_shares(plan.members))[:, None]
    shares = run.particles / run.particles.sum(2, keepdim=True) if replicas.is_quenched else usual_shares
    crossings = replicas.on_device(span.measured * replicas.crossings())[:, None]
    on_stays = weight("species_density") + weight("density")[:, :, None]
    amounts = (
        crossings * (weight("current") + (weight("species_current") * shares).sum(2))
        + (on_stays * run.stays).sum((2, 3))
        + (weight("blocked") * run.blocked).sum(2)
    )
    durations = pooled(run.durations)
    on_durations = -pooled(amounts) / durations

    # A travel time is a mean over particles: of their stays in a lane, and of their laps on a ring.
    if plan.geometry.has_entry:
        for_each_particle = weight("travel_time")[..., None] / span.measured
        for_each_particle = for_each_particle + _over(weight("species_travel_time"), pooled(run.particles)[:, :1])
        on_stays = on_stays + (durations[:, :1, None] * for_each_particle)[..., None]
    else:
        laps = replicas.on_device(span.measured / plan.lengths)[:, None]
        on_laps = weight("travel_time") + _over(weight("species_travel_time") * shares, usual_shares).sum(2)
        on_durations = on_durations + durations * on_laps / laps

    on_stays = on_stays[:, 0] * replicas.on_device(np.arange(sites) < plan.lengths[:, None, None])
    on_entry, on_hops = run.walk_back(TimeWeights(on_stays, on_stays + weight("blocked"), on_durations))
    on_waits = torch.cat([on_entry[..., None, None].expand(*on_hops.shape[:3], 1), on_hops], 3)
    return mean(on_waits / durations[..., None, None], replicas.on_device(replicas.weights))


def _over(weights: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
    """A species that never comes has no travel time."""
    return torch.where(counts > 0, weights / counts, 0)
