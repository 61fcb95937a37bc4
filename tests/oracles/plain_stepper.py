"""A lattice stepped through time as the model is stated, for those that are too large to solve and have no formula."""

import numba
import numpy as np

from tests.oracles.lattice_case import Truth

_BATCHES, _BATCHES_OF_BURN_IN = 400, 20
_BLOCKS = 40  # of batches, which are long enough to be independent


def run(lattice, batch_time, seed):
    """`batch_time` must be several times as long as the lattice's correlations."""
    cells = np.full(lattice.length, -1)
    if lattice.is_ring:
        cells[-np.arange(lattice.particles) * lattice.size] = lattice.species or 0
    rates = lattice.rates()
    counter = rates.min(0).argmin()  # the count at a bottleneck is the steadiest
    options = rates, lattice.alpha or 0.0, np.cumsum(lattice.mix), lattice.size, lattice.continuous, counter, batch_time
    random = np.random.default_rng(seed)
    batches = [_batch(random, cells, *options) for _ in range(_BATCHES_OF_BURN_IN + _BATCHES)][_BATCHES_OF_BURN_IN:]
    crossed, density = map(np.array, zip(*batches, strict=True))

    excess = crossed - crossed.mean()
    variances = excess * (excess + 2 * np.roll(excess, 1)) / batch_time / (1 - 3 / _BATCHES)
    values = crossed / batch_time, variances, density.sum(1)
    errors = (each.reshape(_BLOCKS, -1, *each.shape[1:]).mean(1).std(0, ddof=1) / _BLOCKS**0.5 for each in values)
    return Truth(crossed.mean() / batch_time, variances.mean(), density.mean(0), *errors)


@numba.njit
def _batch(random, cells, rates, alpha, mix, size, continuous, counter, time):
    """The particles that left the site `counter`, and each species' density. A cell holds a species, or −1."""
    length = len(cells)
    is_ring = alpha == 0
    fastest = max(rates.max(), alpha)
    density = np.zeros(rates.shape)
    crossed = 0
    # A site of −1 is the entrance. A particle covers `size` cells, so only one that far ahead can block it.
    movers = np.empty(length + 1, np.int64)
    for _ in range(time):
        for _ in range(random.poisson(fastest * (length + 1)) if continuous else 1):
            first = int(random.random() * (length + 1)) - 1 if continuous else -1
            count = 0
            for site in range(first, first + 1 if continuous else length):
                if site < 0:
                    rate = alpha if cells[:size].max() < 0 else 0.0
                else:
                    ahead = site + size - length if is_ring and site + size >= length else site + size
                    is_free = cells[site] >= 0 and (ahead >= length or cells[ahead] < 0)
                    rate = rates[cells[site], site] if is_free else 0.0
                if rate and random.random() * (fastest if continuous else 1) < rate:
                    movers[count] = site
                    count += 1
            for mover in range(count):
                site = movers[mover]
                if site < 0:
                    cells[0] = np.searchsorted(mix[:-1], random.random())
                    continue
                if is_ring or site + 1 < length:
                    cells[(site + 1) % length] = cells[site]
                cells[site] = -1
                crossed += site == counter
        for site in range(length):
            if cells[site] >= 0:
                density[cells[site], site] += 1
    return crossed, density / time
