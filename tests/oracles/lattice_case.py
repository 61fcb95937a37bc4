"""A lattice in plain numbers, and what an oracle knows of it. The oracles share no code with the package."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


@dataclass(frozen=True)
class Lattice:
    """An open lattice if it has `alpha`, and else a ring, which draws its species unless they are given."""

    length: int
    hop: tuple = (1.0,)
    mix: tuple = (1.0,)
    alpha: float | None = None
    beta: float | None = None
    particles: int = 0
    species: tuple | None = None
    site_rates: tuple | None = None
    size: int = 1
    continuous: bool = False

    @property
    def is_ring(self):
        return self.alpha is None

    @property
    def holes(self):
        return self.length - self.particles * self.size

    def rates(self):
        """[species, length], of the hop from each site."""
        rates = np.outer(self.hop, np.ones(self.length) if self.site_rates is None else self.site_rates)
        if self.beta is not None:
            rates[:, -1] = self.beta
        return rates


class Truth(NamedTuple):
    """None is not known. Only a simulation has errors."""

    current: float
    variance: float | None = None
    species_density: np.ndarray | None = None  # [species, length]
    current_error: float = 0.0
    variance_error: float = 0.0
    density_error: np.ndarray | float = 0.0

    @property
    def density(self):
        return None if self.species_density is None else self.species_density.sum(0)
