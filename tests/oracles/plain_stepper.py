"""A lattice stepped through time, cell by cell, as the model is stated. It shares nothing with the package.

`run` gives stationary averages, for lattices that are too large to solve and have no formula. `follow_particles` gives
what `simulate` does, and `follow_cells` what `evolve` does. A cell holds the species of the particle whose rear is
in it.
"""

from dataclasses import replace
from typing import NamedTuple

import numba
import numpy as np

from tests.oracles.lattice_case import Truth

_EMPTY = -1
_ENTRANCE = -1  # as a site, so that it is last in an array of length + 1

_BATCHES = 400
_BATCHES_OF_BURN_IN = 20
_BLOCKS = 40  # of batches, which are long enough to be independent


class _Rules(NamedTuple):
    rates: np.ndarray  # [species, length]
    alpha: float
    cumulative_mix: np.ndarray
    size: int
    is_ring: bool
    continuous: bool
    back: np.ndarray  # [species]
    overtake: np.ndarray  # [species, species]
    detach: np.ndarray  # [species]
    attach: float
    other_moves: float  # the most that those four can add up to at one site


def _rules_of(lattice):
    species = len(lattice.hop)
    back = np.array(lattice.back or np.zeros(species), float)
    overtake = np.array(lattice.overtake or np.zeros((species, species)), float)
    detach = np.array(lattice.detach or np.zeros(species), float)
    attach = float(lattice.attach or 0)
    return _Rules(
        rates=lattice.rates(),
        alpha=float(lattice.alpha or 0),
        cumulative_mix=np.cumsum(lattice.mix, dtype=float),
        size=lattice.size,
        is_ring=lattice.is_ring,
        continuous=lattice.continuous,
        back=back,
        overtake=overtake,
        detach=detach,
        attach=attach,
        other_moves=max((back + overtake.max(1) + detach).max(), attach),
    )


def run(lattice, batch_time, seed):
    """By batch means. `batch_time` must be several times as long as the lattice's correlations."""
    random = np.random.default_rng(seed)
    rules = _rules_of(lattice)
    cells = np.full(lattice.length, _EMPTY)
    if lattice.is_ring:
        cells[-np.arange(lattice.particles) * lattice.size] = lattice.species or 0
    for _ in range(_BATCHES_OF_BURN_IN):
        _advance(random, cells, rules, batch_time)
    batches = [_advance(random, cells, rules, batch_time) for _ in range(_BATCHES)]

    bottleneck = rules.rates.min(0).argmin()  # where the count is steadiest
    counted = np.arange(lattice.length) if rules.other_moves else [bottleneck]
    crossed = np.array([departures[counted].mean() for departures, _ in batches])
    densities = np.array([density for _, density in batches])
    # Neighbouring batches are correlated by their common end, and the mean costs three batches.
    excess = crossed - crossed.mean()
    variances = excess * (excess + 2 * np.roll(excess, 1)) / batch_time / (1 - 3 / _BATCHES)
    return Truth(
        current=crossed.mean() / batch_time,
        variance=variances.mean(),
        species_density=densities.mean(0),
        current_error=_error_of_mean(crossed / batch_time),
        variance_error=_error_of_mean(variances),
        density_error=_error_of_mean(densities.sum(1)),
    )


def _error_of_mean(by_batch):
    by_block = by_batch.reshape(_BLOCKS, -1, *by_batch.shape[1:]).mean(1)
    return by_block.std(0, ddof=1) / np.sqrt(_BLOCKS)


def follow_cells(lattice, rows, time, bond, seed):
    """From `rows` [lattices, length], with 0 for empty: the rows after a whole time, and the crossings of a bond."""
    random = np.random.default_rng(seed)
    rules = _rules_of(lattice)
    rows = np.array(rows, int) + _EMPTY
    crossings = np.array([_advance(random, cells, rules, time)[0][bond] for cells in rows])
    return rows - _EMPTY, crossings


def follow_particles(lattice, particles, lattices, seed):
    """Trials, species, entry times and exit times, [4, lattices, particles], of an open lattice in parallel time."""
    # The paper's lattice has one more cell, which always empties at the next step.
    rules = _rules_of(replace(lattice, length=lattice.length + 1, beta=1))
    random = np.random.default_rng(seed)
    return np.stack([_follow(random, rules, particles) for _ in range(lattices)], 1)


@numba.njit
def _follow(random, rules, particles):
    last_cell = rules.rates.shape[1] - 1
    cells = np.full(last_cell + 1, _EMPTY)
    # Those that enter behind the last one are followed too, and then left out.
    results = np.zeros((4, particles + len(cells) + 1), np.int64)
    trials, species, entry_times, exit_times = results
    entered = 0
    gone = 0
    step = 0
    while gone < particles:
        step += 1
        particle = entered  # nothing overtakes, so the cells hold the latest to enter, in order
        for site in range(last_cell):
            if cells[site] != _EMPTY:
                particle -= 1
                if cells[site + 1] == _EMPTY:
                    trials[particle] += 1
        departures, _ = _advance(random, cells, rules, 1)
        if departures[last_cell]:
            exit_times[gone] = step
            gone += 1
        if departures[_ENTRANCE]:
            species[entered] = cells[0]
            entry_times[entered] = step
            entered += 1
    return results[:, :particles]


@numba.njit
def _advance(random, cells, rules, time):
    """Gives the net crossings of each bond and then of the entrance, and each species' density in that time.

    Continuous time is by uniformisation: each site is tried at the highest rate, and accepts by its share of that.
    """
    length = len(cells)
    highest_rate = max(rules.rates.max(), rules.alpha) if rules.continuous else 1.0
    tries = highest_rate + rules.other_moves
    departures = np.zeros(length + 1, np.int64)

    def rate_now(site):
        """A particle covers `size` cells, so only one whose rear is that far ahead can block it."""
        if site == _ENTRANCE:
            return rules.alpha if cells[: rules.size].max() == _EMPTY else 0.0
        ahead = site + rules.size
        if rules.is_ring and ahead >= length:
            ahead -= length
        is_free = cells[site] != _EMPTY and (ahead >= length or cells[ahead] == _EMPTY)
        return rules.rates[cells[site], site] if is_free else 0.0

    def move(site):
        if site == _ENTRANCE:
            cells[0] = np.searchsorted(rules.cumulative_mix[:-1], random.random())
            return
        if rules.is_ring or site + 1 < length:
            cells[(site + 1) % length] = cells[site]
        cells[site] = _EMPTY

    def holder(site):
        if rules.is_ring:
            return cells[site % length]
        return cells[site] if 0 <= site < length else _EMPTY

    def try_to_attach(site, chance):
        has_room = chance < rules.attach
        for near in range(site - rules.size + 1, site + rules.size):
            has_room &= holder(near) == _EMPTY
        if has_room:
            cells[site] = np.searchsorted(rules.cumulative_mix[:-1], random.random())

    def try_other_move(site, chance):
        species = cells[site]
        ahead = holder(site + rules.size)
        if species == _EMPTY:
            try_to_attach(site, chance)
        elif chance < rules.detach[species]:
            cells[site] = _EMPTY
        elif chance < rules.detach[species] + rules.back[species]:
            if (rules.is_ring or site > 0) and holder(site - rules.size) == _EMPTY:
                behind = (site - 1) % length
                cells[site] = _EMPTY
                cells[behind] = species
                departures[behind] -= 1
        elif ahead != _EMPTY and chance < rules.detach[species] + rules.back[species] + rules.overtake[species, ahead]:
            cells[site] = ahead
            cells[(site + rules.size) % length] = species

    density = np.zeros(rules.rates.shape)
    movers = np.empty(length + 1, np.int64)
    for _ in range(time):
        updates = random.poisson(tries * (length + 1)) if rules.continuous else 1
        for _ in range(updates):
            chance = random.random() * tries if rules.other_moves else np.inf
            if chance < rules.other_moves:
                site = int(random.random() * (length + 1))
                if site < length:
                    try_other_move(site, chance)
                continue
            first = _ENTRANCE
            stop = length
            if rules.continuous:
                first += int(random.random() * (length + 1))
                stop = first + 1
            # All choose before any moves.
            count = 0
            for site in range(first, stop):
                rate = rate_now(site)
                if rate and random.random() * highest_rate < rate:
                    movers[count] = site
                    count += 1
            for mover in range(count):
                move(movers[mover])
                departures[movers[mover]] += 1
        for site in range(length):
            if cells[site] != _EMPTY:
                density[cells[site], site] += 1
    return departures, density / time
