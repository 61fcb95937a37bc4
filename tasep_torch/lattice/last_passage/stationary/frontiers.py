"""Stationary frontiers for the replicas of homogeneous rings, drawn on the host from the `product_form`."""

from collections.abc import Callable

import numpy as np

from ....kernels.cpu.threads import HALT, run_in_chunks
from .product_form import draw_increments
from .replicas import Purpose, Replicas

_SECONDS_FOR_A_SITE = 1e-7  # roughly, of one draw. It decides whether threads are worth starting.


class FrontierSource:
    """Draws stationary frontiers for the replicas of one set, from a generator that is the set's own.

    Args:
        index: The set's place among those of the replicas.
        species: [replicas, the most particles], the set's own.
    """

    def __init__(self, replicas: Replicas, index: int, species: np.ndarray, purpose: Purpose) -> None:
        plan = replicas.plan
        model = plan.model
        own_set = replicas.sets[index]
        member = plan.members[own_set, None]
        self.particles = int(plan.tables.widths[own_set])
        self.holes = int(plan.tables.holes[own_set])
        self._species = species[:, : self.particles]
        self._continuous = model.continuous
        self._rates = model.hop_rates(member)[0, :, 0] / plan.ticks[own_set]
        first_number = int(replicas.state.lattices.numbers[index * replicas.count])
        self._random = np.random.default_rng([int(plan.seed), purpose, first_number])

    def increments(self) -> np.ndarray:
        """[replicas, particles + holes], in ticks: those of the last row, and then those of the history."""
        return draw_increments(self._random, self._species, self._rates, self.holes, self._continuous)


def start_stationary(replicas: Replicas) -> None:
    """Put the rings in an exact draw of their stationary state."""
    state = replicas.state
    species = replicas.by_set_on_host(state.species)
    last_rows = np.zeros(species.shape, np.int64)
    histories = np.zeros((*replicas.weights.shape, replicas.plan.tables.holes.max()), np.int64)

    def draw(index: int, signals: np.ndarray) -> None:
        source = FrontierSource(replicas, index, species[index], Purpose.START)
        increments = source.increments()
        last_rows[index, :, : source.particles] = increments[:, : source.particles].cumsum(1).round()
        histories[index, :, : source.holes] = increments[:, source.particles :].cumsum(1).round()

    for_each_set(replicas, draw, draws=1)
    state.last_row = replicas.on_device(last_rows).flatten(0, 1)
    state.history = replicas.on_device(histories).flatten(0, 1)


def for_each_set(replicas: Replicas, work: Callable[[int, np.ndarray], None], draws: int) -> None:
    """Call work(index, signals) on the CPU's threads, for work that draws so many frontiers for each replica."""

    def some_sets(start: int, stop: int, signals: np.ndarray) -> None:
        for index in range(start, stop):
            if not signals[HALT]:
                work(index, signals)

    sites = draws * replicas.count * int(replicas.plan.lengths.max())
    run_in_chunks(some_sets, len(replicas.sets), sites * _SECONDS_FOR_A_SITE)
