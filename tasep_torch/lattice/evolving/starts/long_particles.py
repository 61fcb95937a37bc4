"""Draw long particles that do not overlap, so that each cell holds a rear with exactly its given chance.

Along a lane a Markov chain does it. At most one of the size − 1 cells behind a cell holds a rear, so the cell is free
with the chance 1 − (the sum of theirs). If it is free, it takes a rear with its own chance divided by that.

A ring is cut open at size − 1 cells that stay empty, and the rest is drawn as a lane. Where the profile has such an
empty stretch, the cut goes there. Otherwise it falls at random, with all chances raised to make up for it.
"""

import numpy as np

from ....kernels.cpu.jit import kernel
from ...models import Ring
from ..chunks import Chunk
from ..window import Window
from .base import CERTAIN, WINDOW_STREAM, random_words

ROUNDING_IN_DENSITY = 1e-6  # chances that were computed in float32 pass a sum of 1 by less

_AT_RANDOM = -1


class LongParticles:
    """The chains for `densities` [members, cells]. It refuses a profile that leaves the particles no room.

    Attributes:
        firsts: [members], the cell at which the chain begins, or `_AT_RANDOM`.
        spans: [members], the cells that it visits.
        boosts: [members], the factor on the chances.
    """

    def __init__(self, name: str, densities: np.ndarray, window: Window) -> None:
        members = np.arange(len(densities))
        self.sizes = window.model.flat("particle_size", members)
        self.ends = window.ends(members)
        is_ring = isinstance(window.model, Ring)
        self.firsts = np.zeros_like(members)
        self.spans = np.maximum(self.ends - self.sizes + 1, 0) if is_ring else self.ends
        self.boosts = np.ones(len(members))
        for member, (density, size, end) in enumerate(zip(densities, self.sizes, self.ends, strict=True)):
            coverage = _sums_behind(density[:end], size, is_ring).max()
            if coverage > 1 + ROUNDING_IN_DENSITY:
                raise ValueError(
                    f"{name} adds up to {coverage:g} over {size} cells in a row, which hold at most one rear of a "
                    f"particle of size {size}; keep that sum at most 1, as a density of {1 / size:g} does."
                )
            if is_ring and size > 1:
                self._cut_ring(member, name, density[:end], coverage)

    def _cut_ring(self, member: int, name: str, density: np.ndarray, coverage: float) -> None:
        size = self.sizes[member]
        (ends_of_empty_stretches,) = np.nonzero(_sums_behind(density > 0, size - 1, is_ring=True) == 0)
        if len(ends_of_empty_stretches):
            self.firsts[member] = (ends_of_empty_stretches[0] + 1) % len(density)
            return
        most_coverage = self.spans[member] / len(density)
        if coverage > most_coverage * (1 + ROUNDING_IN_DENSITY):
            raise ValueError(
                f"{name} adds up to {coverage:g} over {size} cells in a row, and a ring of {len(density)} cells can be "
                f"drawn up to {most_coverage:g}; lower it, make it 0 in {size - 1} cells in a row, or pass initial."
            )
        self.firsts[member] = _AT_RANDOM
        self.boosts[member] = 1 / most_coverage

    def draw(self, chunk: Chunk, seed: int, chances: np.ndarray, dtype: type[np.signedinteger]) -> np.ndarray:
        """[members, lattices, cells], from the chunk's chances [members, species, cells]."""
        width = chances.shape[-1]
        words = random_words(chunk, seed, WINDOW_STREAM, width + 1)  # the last places a ring's cut
        rows = np.zeros((*chunk.shape, width), dtype)
        for place, member in enumerate(chunk.member_indices):
            end = self.ends[member]
            firsts = np.full(chunk.shape[1], self.firsts[member])
            if self.firsts[member] == _AT_RANDOM:
                firsts = words[place, :, -1].astype(np.int64) * end // CERTAIN
            up_to_species = chances[place, :, :end].T.cumsum(1) * self.boosts[member]
            _run_chains(words[place], up_to_species, firsts, self.spans[member], self.sizes[member], rows[place])
        return rows


def _sums_behind(values: np.ndarray, count: int, is_ring: bool) -> np.ndarray:
    """For each cell, the sum over the `count` cells that end with it."""
    cells = len(values)
    running = np.concatenate([[0], values.cumsum()])
    firsts = np.arange(1, cells + 1) - count
    if not is_ring:
        return running[1:] - running[np.maximum(firsts, 0)]
    laps, firsts = np.divmod(firsts, cells)
    return running[1:] - running[firsts] - laps * running[-1]


@kernel
def _run_chains(
    words: np.ndarray, up_to_species: np.ndarray, firsts: np.ndarray, span: int, size: int, rows: np.ndarray
) -> None:
    """Fill `rows`. up_to_species[cell, k] is the chance of a rear of species k or an earlier one."""
    cells = len(up_to_species)
    before = np.zeros(2 * cells + 1)  # the chances of all earlier cells, twice round
    for place in range(2 * cells):
        before[place + 1] = before[place] + up_to_species[place % cells, -1]
    for lattice in range(len(rows)):
        first = firsts[lattice]
        place = first
        while place < first + span:
            cell = place if place < cells else place - cells
            covered = before[place] - before[max(place - size + 1, first)]
            draw = words[lattice, cell] / CERTAIN * max(1 - covered, 0.0)
            if draw >= up_to_species[cell, -1]:
                place += 1
                continue
            species = 0
            while draw >= up_to_species[cell, species]:
                species += 1
            rows[lattice, cell] = species + 1
            place += size
