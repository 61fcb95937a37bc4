"""Averages that need no run: those of lattices at a standstill, and the profiles of rings whose sites are all alike."""

import numpy as np

from ...models import TASEP, Model, Ring
from .estimates import Estimate
from .replicas import count_species


def stands_still(model: Model, members: np.ndarray) -> np.ndarray:
    """Rings that are empty or full, and lanes that are shut at either end."""
    if isinstance(model, Ring):
        covered = model.flat("particles", members) * model.flat("particle_size", members)
        return (covered == 0) | (covered == model.flat("length", members))
    shut = model.flat("alpha", members) == 0
    if isinstance(model, TASEP) and model.beta is not None:
        shut |= model.flat("beta", members) == 0
    return shut


def is_even(model: Model, members: np.ndarray) -> np.ndarray:
    """Rings whose sites are all alike."""
    if not isinstance(model, Ring) or model.site_rates is None:
        return np.full(len(members), isinstance(model, Ring))
    rates = model.flat("site_rates", members)
    return ((rates == rates[:, :1]) | ~model.has_site(members)).all(1)


def at_a_standstill(model: Model, members: np.ndarray) -> dict[str, Estimate]:
    """The current and its variance are 0."""
    never = np.full((len(members), model.hop.shape[-1]), np.inf)
    found = {"travel_time": Estimate.exactly(never[:, 0]), "species_travel_time": Estimate.exactly(never)}
    if isinstance(model, Ring):
        return found | even_profiles(model, members)
    # Behind a shut exit the particles stand nose to tail. Behind a shut entrance there are none.
    from_exit = model.flat("length", members)[:, None] - 1 - np.arange(np.max(model.length))
    queue = (from_exit >= 0) & (from_exit % model.flat("particle_size", members)[:, None] == 0)
    density = np.where(model.flat("alpha", members)[:, None] > 0, queue, 0.0)
    return found | _profiles(density, model.flat("mix", members))


def even_profiles(model: Ring, members: np.ndarray) -> dict[str, Estimate]:
    particles = model.flat("particles", members)
    density = (particles / model.flat("length", members))[:, None] * model.has_site(members)
    if model.species is None:
        return _profiles(density, model.flat("mix", members))
    counts = count_species(model.flat("species", members), particles, model.hop.shape[-1])
    return _profiles(density, counts / np.maximum(particles, 1)[:, None])


def _profiles(density: np.ndarray, shares: np.ndarray) -> dict[str, Estimate]:
    by_species = shares[..., None] * density[:, None]
    return {"density": Estimate.exactly(density), "species_density": Estimate.exactly(by_species)}
