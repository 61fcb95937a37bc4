"""A lattice in plain numbers, and what an oracle knows of it. The oracles share no code with the package."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class Lattice:
    """An open lattice if it has `alpha`, and else a ring, which draws its species unless they are given."""

    length: int
    hop: tuple = (1.0,)
    mix: tuple = (1.0,)  # with `mix_step`, a tuple of such rows
    alpha: float | None = None
    beta: float | None = None
    particles: int = 0
    species: tuple | None = None
    site_rates: tuple | None = None
    size: int = 1
    continuous: bool = False
    species_beta: tuple | None = None
    species_site_rates: tuple | None = None  # [species][length]
    overtake: tuple | None = None  # [species behind][species ahead]
    back: tuple | None = None  # [species]
    attach: float | None = None
    detach: tuple | None = None  # [species]
    mix_step: float | None = None

    def __repr__(self):
        values = {field: np.asarray(getattr(self, field.name)).tolist() for field in fields(self)}
        given = [f"{field.name}={value}" for field, value in values.items() if value != field.default]
        return f"Lattice({', '.join(given)})"

    @property
    def is_ring(self):
        return self.alpha is None

    @property
    def holes(self):
        return self.length - self.particles * self.size

    def rates(self):
        """[species, length], of the hop from each site."""
        rates = np.outer(self.hop, np.ones(self.length) if self.site_rates is None else self.site_rates)
        if self.species_site_rates is not None:
            rates *= self.species_site_rates
        if self.beta is not None:
            rates[:, -1] = self.beta
        if self.species_beta is not None:
            rates[:, -1] = self.species_beta
        return rates


class Truth(NamedTuple):
    """The stationary state. None is not known, and NaN has no meaning. Only a simulation has errors."""

    current: float
    variance: float | None = None
    species_density: np.ndarray | None = None  # [species, length]
    current_error: float = 0.0
    variance_error: float = 0.0
    density_error: np.ndarray | float = 0.0
    species_current: np.ndarray | None = None  # [species]
    current_profile: np.ndarray | None = None  # [length]
    blocked: np.ndarray | None = None  # [length]
    headways: np.ndarray | None = None  # [length]
    correlation: np.ndarray | None = None  # [length, length]
    travel_time: float | None = None
    species_travel_time: np.ndarray | None = None  # [species]
    total_density: np.ndarray | None = None  # [length], where that of each species is not known
    ends_by_chance: bool = False  # whether one start can lead to several stationary states, which are then averaged

    @property
    def density(self):
        return self.total_density if self.species_density is None else self.species_density.sum(0)
