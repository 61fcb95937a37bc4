"""Starts that differ as much as they can: one for each even lattice, and one for its odd twin."""

import numpy as np

from ...models import Model, Ring
from .orders import unlike_orders


def keeps_its_particles(model: Model, members: np.ndarray) -> np.ndarray:
    """[members], whether it is a ring on which none comes or goes."""
    return model.move_rates(members).keeps_particles & isinstance(model, Ring)


def is_homogeneous(model: Model, members: np.ndarray) -> np.ndarray:
    """[members], whether it is a ring that looks the same from every site."""
    if not isinstance(model, Ring):
        return np.zeros(len(members), bool)
    rates = model.hop_rates(members)
    has_site = model.has_site(members)[:, : rates.shape[-1]]
    never_hops = keeps_its_particles(model, members) & (model.holes(members) == 0)
    return never_hops | (rates == rates[..., :1]).all(1).all(1, where=has_site)


def unlike_starts(
    model: Model, member: int, lattices: int, random: np.random.Generator, species: np.ndarray | None
) -> np.ndarray:
    """[lattices, sites], of symbols. `species` is [lattices / 2, particles], for twin rings that drew their own."""
    own = np.array([member])
    length = int(model.flat("length", own)[0])
    size = int(model.flat("particle_size", own)[0])
    cells = np.zeros((lattices, length), np.int32)
    if not isinstance(model, Ring) or not keeps_its_particles(model, own)[0]:
        # Empty, or jammed. A rare species is as common in the jam as any, so the time that it takes to leave shows.
        sites = np.arange(length - 1, -1, -size)[: length // size if isinstance(model, Ring) else None]
        comers = np.flatnonzero(model.flat("mix", own)[0])
        cells[1::2, sites] = 1 + random.choice(comers, (lattices // 2, len(sites)))
        return cells

    # One jam before the slowest site, or evenly spread from any site.
    particles = int(model.flat("particles", own)[0])
    if species is None:
        given = np.zeros(particles, int) if model.species is None else model.flat("species", own)[0, :particles]
        species = np.tile(given, (lattices // 2, 1))
    symbols = 1 + unlike_orders(species.repeat(2, 0), model.move_rates(own).overtake[0], random)
    slowest_site = model.hop_rates(own)[0, :, :length].sum(0).argmin()
    cells[0::2, (slowest_site - size * np.arange(particles)) % length] = symbols[0::2]
    spread = random.integers(length, size=(lattices // 2, 1)) - np.arange(particles) * length // particles
    np.put_along_axis(cells[1::2], spread % length, symbols[1::2], 1)
    return cells
