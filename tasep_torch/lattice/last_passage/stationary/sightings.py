"""No scatter can show an event that never happened, so a run lasts until its rare events have been seen often."""

import numpy as np

from ...models import TASEP, Model
from .replicas import REPLICAS, Replicas

SIGHTINGS = 400

_RAREST_FAILURE = 2.0**-32  # the kernels draw no rarer one


def failure_chances(model: Model, chances: np.ndarray) -> np.ndarray:
    """That a wait is not the shortest possible. In continuous time every wait is random."""
    if model.continuous:
        return np.ones_like(chances)
    return np.where(1 - chances < _RAREST_FAILURE, 0, 1 - chances)


def _failures_by_species(model: Model, members: np.ndarray) -> np.ndarray:
    """[members, species, sites], or with one site where there are no site rates."""
    hop = model.flat("hop", members)[..., None]
    if model.site_rates is None:
        return failure_chances(model, hop)
    inside = model.has_site(members)[:, None]
    return failure_chances(model, hop * model.flat("site_rates", members)[:, None]) * inside


def ring_failures(replicas: Replicas) -> np.ndarray:
    """[sets], the hops in a row that take more than one step."""
    plan = replicas.plan
    chances = _failures_by_species(plan.model, plan.members[replicas.sets]).sum(-1)
    if plan.model.site_rates is not None:
        chances /= plan.lengths[replicas.sets, None]
    return (replicas.species_counts().mean(1) * chances).sum(-1)


def _failures_inside(model: TASEP, members: np.ndarray) -> np.ndarray:
    """[members], those of a particle's hops that take more than one step."""
    chances = _failures_by_species(model, members)
    hops = model.flat("length", members) - (0 if model.beta is None else 1)
    if model.site_rates is None:
        by_species = chances[..., 0] * hops[:, None]
    else:
        by_species = chances.sum(-1, where=np.arange(chances.shape[-1]) < hops[:, None, None])
    at_exit = 0 if model.beta is None else failure_chances(model, model.flat("beta", members))
    return (by_species * model.flat("mix", members)).sum(-1) + at_exit


def unseen_delay(model: TASEP, members: np.ndarray, particles: np.ndarray, memory: np.ndarray) -> np.ndarray:
    """[members], the ticks by which so many particles' total travel time may be off for lack of a rare event.

    Random entries end a run early, though hops may seldom fail. One that does holds up the particles behind it, for at
    most as many rows as the lane remembers.
    """
    expected = _failures_inside(model, members) * particles
    rare = np.maximum(memory * np.minimum(expected, 1), 1)
    return np.select([expected == 0, expected < SIGHTINGS], [0, rare], 1)


def fewest_lane_rows(model: TASEP, members: np.ndarray, most_rows: int) -> np.ndarray:
    """[members], the rows that each replica needs. Refuses more than `most_rows`."""
    mix = model.flat("mix", members)
    rarest = mix.min(1, where=mix > 0, initial=1)
    rows = SIGHTINGS / REPLICAS / rarest
    if rows.max() > most_rows:
        raise RuntimeError(
            f"A species with a share of {rarest.min():g} needs {rows.max():.2g} rows to be seen {SIGHTINGS} times; "
            "leave it out, or raise most_rows."
        )
    failures = _failures_inside(model, members) + failure_chances(model, model.flat("alpha", members))
    return np.maximum(rows, rows_to_see(failures, REPLICAS, most_rows))


def rows_to_see(failures: np.ndarray, replicas: int, most_rows: int) -> np.ndarray:
    """For so many failed hops in each row. Refuses more than `most_rows`."""
    rows = SIGHTINGS / replicas / np.where(failures > 0, failures, np.inf)
    if rows.max() > most_rows:
        raise RuntimeError(
            f"Hops are so nearly certain that {rows.max():.2g} rows are needed to see {SIGHTINGS} fail; "
            "round the probabilities to 1, or raise most_rows."
        )
    return rows
