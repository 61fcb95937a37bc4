"""The TASEP with periodic boundaries."""

from typing import Any, Self

import numpy as np

from ...core.checks import Data, Update
from .base import Model
from .parameters import read_whole_numbers


class Ring(Model):
    """The TASEP with periodic boundaries: a closed lane, which starts as one jam with its leader on site 0.

    Batches and attributes are as for `TASEP`.

    Args:
        length: [...], the number of sites.
        particles: [...], how many there are at the start.
        hop: [..., species], the probability or rate of a hop, when there is room.
        mix: [..., species], the shares from which each ring draws its particles' species. Equal if left out.
        species: [..., particles], each particle's index in `hop`, from the leader backward. It replaces `mix`.
        site_rates: [..., length], a factor on `hop` for the hop from each site.
        species_site_rates: [..., species, length], a further factor on each species' own hops.
        particle_size: [...], the cells that a particle covers. It is located by its rear one.
        update: "parallel" steps, or "continuous" time.
        overtake: [..., species, species]. overtake[a][b] is the rate at which a particle of species a changes places
            with one of species b just ahead. This and the next three moves need continuous time.
        back: [..., species], the rate of a hop to an empty cell behind.
        attach: [...], the rate at which a particle, drawn from `mix`, lands on each place that has room for it.
        detach: [..., species], the rate at which a particle leaves from wherever it is.

    Raises:
        ValueError: If a value is out of its range, the shapes do not broadcast, or the particles do not fit.

    Example:
        >>> tt.Ring(length=10, particles=3, hop=[0.9, 0.5], species=[0, 1, 0])
        Ring(length=10, hop=[0.9, 0.5], particles=3, species=[0, 1, 0], update='parallel')
    """

    row_argument = "hops"
    standstill_message = "Nothing hops on a ring that is empty or full; leave it out, or call measure."

    def __init__(
        self,
        length: Data,
        particles: Data,
        hop: Data = 1.0,
        mix: Data | None = None,
        *,
        species: Data | None = None,
        site_rates: Data | None = None,
        species_site_rates: Data | None = None,
        particle_size: Data = 1,
        update: Update = "parallel",
        overtake: Data | None = None,
        back: Data | None = None,
        attach: Data | None = None,
        detach: Data | None = None,
    ) -> None:
        super().__init__(length, hop, mix, site_rates, species_site_rates, particle_size, update)
        self.particles = read_whole_numbers("particles", particles, lowest=0)
        self.species = None if species is None else np.atleast_1d(read_whole_numbers("species", species, lowest=0))
        self.own_dimensions |= {"particles": 0, "species": 1}
        self._add_moves(overtake=overtake, back=back, attach=attach, detach=detach)
        self._finish()
        if np.any(self.particles * self.particle_size > self.length):
            raise ValueError("The ring is overfull: particles × particle_size is above length; pass fewer particles.")
        if self.species is None:
            return
        if np.ptp(self.mix) > 0 and attach is None:
            raise ValueError("mix and species are both given; pass mix to draw the species, or species to fix them.")
        if self.species.shape[-1] != np.max(self.particles) or self.species.max() >= self.species_count:
            raise ValueError("species must hold one index into hop for each particle.")

    def replace(self, **changes: Any) -> Self:
        species = changes.get("species", self.species)
        attach = changes.get("attach", self.attach)
        if changes.get("mix") is not None and species is not None and attach is None:
            raise ValueError("This ring's species are given; pass species=None too, to draw them from mix.")
        return super().replace(**changes)

    def holes(self, members: np.ndarray) -> np.ndarray:
        """[members], the sites that no particle covers.

        :meta private:
        """
        covered = self.flat("particles", members) * self.flat("particle_size", members)
        return self.flat("length", members) - covered

    def hops_in_a_row(self, members: np.ndarray) -> np.ndarray:
        return self.flat("particles", members)

    def particles_in_a_run(self, rows: int) -> int:
        return int(np.max(self.particles))

    def diagram_cells(self, length: int, particle_size: int, rows: int) -> int:
        return length

    def stands_still(self, members: np.ndarray) -> np.ndarray:
        if not self._has_moves:
            return (self.flat("particles", members) == 0) | (self.holes(members) == 0)
        moves = self.move_rates(members)
        is_jammed = (self.holes(members) == 0) & moves.keeps_particles & ~moves.overtakes
        return is_jammed | self._ends_empty(members) | self._ends_full(members)

    def traps_particles(self, members: np.ndarray) -> np.ndarray:
        moves = self.move_rates(members)
        return ~moves.keeps_particles & ~moves.detach.all(1)

    def _ends_empty(self, members: np.ndarray) -> np.ndarray:
        moves = self.move_rates(members)
        return (moves.attach == 0) & ((self.flat("particles", members) == 0) | moves.detach.all(1))

    def _ends_full(self, members: np.ndarray) -> np.ndarray:
        """Of particles that are all alike, and leave no gaps."""
        moves = self.move_rates(members)
        is_plain = (self.flat("particle_size", members) == 1) & (self.species_count == 1)
        return is_plain & (moves.attach > 0) & ~moves.detach.any(1)

    def exact_density(self, members: np.ndarray) -> np.ndarray:
        as_at_first = self.flat("particles", members) / self.flat("length", members)
        density = np.select([self._ends_empty(members), self._ends_full(members)], [0, 1], as_at_first)
        return np.where(self.has_site(members), density[:, None], 0.0)

    def species_shares(self, members: np.ndarray) -> np.ndarray:
        if self.species is None:
            return super().species_shares(members)
        particles = self.flat("particles", members)
        counts = count_species(self.flat("species", members), particles, self.species_count)
        return counts / np.maximum(particles, 1)[:, None]


def count_species(species: np.ndarray, particles: np.ndarray, species_count: int) -> np.ndarray:
    """[..., species_count], among each ring's first `particles` [...] of `species` [..., the most particles]."""
    exists = np.arange(species.shape[-1]) < particles[..., None]
    counts = [((species == k) & exists).sum(-1) for k in range(species_count)]
    return np.stack(counts, -1).astype(float)
