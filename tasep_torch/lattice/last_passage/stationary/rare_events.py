"""No scatter can show an event that never happened, so a run lasts until its rare events have been seen often.

The rare events are a particle of a rare species, and a *failure*: a wait that is not the shortest possible.
"""

from typing import TYPE_CHECKING

import numpy as np

from ...models import Model
from ...stationary.ensemble import SIGHTINGS
from .replicas import REPLICAS, Replicas

if TYPE_CHECKING:
    from ..geometry import Geometry

_RAREST_FAILURE = 2.0**-32  # the kernels draw no rarer one


def fewest_open_rows(geometry: "Geometry", members: np.ndarray, most_rows: int) -> np.ndarray:
    """[members], the rows that each replica of an open lattice needs. Refuses more than `most_rows`."""
    model = geometry.model
    mix = model.flat("mix", members)
    rarest = mix.min(1, where=mix > 0, initial=1)
    for_species = SIGHTINGS / REPLICAS / rarest
    if for_species.max() > most_rows:
        raise RuntimeError(
            f"A species with a share of {rarest.min():g} needs {for_species.max():.2g} rows to be seen {SIGHTINGS} "
            "times; leave it out, or raise most_rows."
        )
    failures = _failures_after_entry(geometry, members) + failure_chances(model, model.flat("alpha", members))
    return np.maximum(for_species, _rows_to_see(failures, REPLICAS, most_rows))


def fewest_ring_rows(replicas: Replicas, most_rows: int) -> np.ndarray:
    """[sets], the rows that each replica of a ring needs. Refuses more than `most_rows`."""
    return _rows_to_see(ring_failures(replicas), replicas.count, most_rows)


def _rows_to_see(failures: np.ndarray, replicas: int, most_rows: int) -> np.ndarray:
    """For so many failures in each row. Where there are none, no rows are needed."""
    rows = SIGHTINGS / replicas / np.where(failures > 0, failures, np.inf)
    if rows.max() > most_rows:
        raise RuntimeError(
            f"Hops are so nearly certain that {rows.max():.2g} rows are needed to see {SIGHTINGS} fail; "
            "round the probabilities to 1, or raise most_rows."
        )
    return rows


def unseen_delay(
    geometry: "Geometry", members: np.ndarray, particles: np.ndarray, correlation_rows: np.ndarray
) -> np.ndarray:
    """[members], the ticks by which the total travel time of so many particles may be off for lack of a failure.

    Random entries end the run of an open lattice early, though its hops may seldom fail. One that does holds up the
    particles behind it, for at most as many rows as correlations last.
    """
    expected = _failures_after_entry(geometry, members) * particles
    if_rare = np.maximum(correlation_rows * np.minimum(expected, 1), 1)
    return np.select([expected == 0, expected < SIGHTINGS], [0, if_rare], default=1)


def ring_failures(replicas: Replicas) -> np.ndarray:
    """[sets], the mean number of failures in a row."""
    plan = replicas.plan
    chances = _failure_chances_of_hops(plan.model, plan.members[replicas.sets]).sum(-1)
    if plan.model.has_site_rates:
        chances /= plan.lengths[replicas.sets, None]
    return (replicas.species_counts.mean(1) * chances).sum(-1)


def _failures_after_entry(geometry: "Geometry", members: np.ndarray) -> np.ndarray:
    """[members], the mean number of failures of a particle inside an open lattice."""
    model = geometry.model
    hops = model.flat("length", members)
    at_exit = np.zeros((len(members), 1))
    if geometry.has_exit:
        hops = hops - 1
        at_exit = failure_chances(model, model.last_hop_rates(members))
    chances = _failure_chances_of_hops(model, members)
    if not model.has_site_rates:
        by_species = chances[..., 0] * hops[:, None]
    else:
        by_species = chances.sum(-1, where=np.arange(chances.shape[-1]) < hops[:, None, None])
    return ((by_species + at_exit) * model.flat("mix", members)).sum(-1)


def _failure_chances_of_hops(model: Model, members: np.ndarray) -> np.ndarray:
    """[members, species, sites], or with one site where there are no site rates."""
    chances = failure_chances(model, model.hop_rates(members))
    if not model.has_site_rates:
        return chances
    return np.where(model.has_site(members)[:, None], chances, 0)


def failure_chances(model: Model, rates: np.ndarray) -> np.ndarray:
    """For waits at these rates or probabilities. In continuous time every wait is random."""
    if model.continuous:
        return np.ones_like(rates)
    return np.where(1 - rates < _RAREST_FAILURE, 0, 1 - rates)
