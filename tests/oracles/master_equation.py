"""The stationary state of a small lattice, from its whole transition matrix."""

import itertools
import math
from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from tests.oracles.lattice_case import Truth


def solve(lattice):
    """A ring that draws its species is averaged over every draw."""
    if not lattice.is_ring or lattice.species is not None:
        return _solve_chain(lattice)
    draws = list(itertools.product(range(len(lattice.hop)), repeat=lattice.particles))
    chances = [math.prod(lattice.mix[k] for k in species) for species in draws]
    truths = [_solve_chain(replace(lattice, species=species))[:3] for species in draws]
    return Truth(*(np.average(field, 0, chances) for field in zip(*truths, strict=True)))


def _solve_chain(lattice):
    states, (source, target, rate, hops) = _explore(lattice)
    crossed = hops / lattice.length
    flows = sparse.csr_array((rate, (source, target)), (len(states),) * 2)
    generator = (flows - sparse.diags_array(flows.sum(1))).tocsc()
    # The last state found recurs, so pinning it makes both systems regular.
    solver = splu(generator[:-1, :-1].tocsc())
    weights = np.append(solver.solve(-generator[[-1], :-1].toarray()[0], "T"), 1)
    weights /= weights.sum()

    drift = np.bincount(source, rate * crossed, len(states))
    current = weights @ drift
    # With the solution of Poisson's equation added, the crossings are a martingale.
    still_to_come = np.append(solver.solve(current - drift[:-1]), 0)
    jumps = crossed + still_to_come[target] - still_to_come[source] - (0 if lattice.continuous else current)
    density = np.zeros((len(lattice.hop), lattice.length))
    for state, weight in zip(states, weights, strict=True):
        for site, species in state:
            density[species, site] += weight
    return Truth(current, (weights[source] * rate) @ jumps**2, density)


def _explore(lattice):
    """Every state, as the (site, species) of each particle from the front, and the columns of a table of moves."""
    states = [tuple((-n * lattice.size % lattice.length, k) for n, k in enumerate(lattice.species or ()))]
    numbers = {states[0]: 0}
    rates = lattice.rates()
    moves = []
    for state in states:
        for happens, rate in _events(lattice, _chances(lattice, rates, state)):
            for target, share in _after(lattice, state, happens):
                if target not in numbers:
                    numbers[target] = len(states)
                    states.append(target)
                moves.append((numbers[state], numbers[target], rate * share, sum(happens[:-1])))
    return states, map(np.array, zip(*moves, strict=True))


def _chances(lattice, rates, state):
    """Of each particle's hop, and at last of an entry."""
    chances = []
    for n, (site, species) in enumerate(state):
        gap = (state[n - 1][0] - site - 1) % lattice.length + 1 if lattice.is_ring or n else math.inf
        chances.append(rates[species, site] if gap > lattice.size else 0)
    shut = lattice.is_ring or (state and state[-1][0] < lattice.size)
    return [*chances, 0 if shut else lattice.alpha]


def _events(lattice, chances):
    """Which of those happen together, and at what rate."""
    if lattice.continuous:
        return [([int(m == n) for m in range(len(chances))], rate) for n, rate in enumerate(chances) if rate]
    options = [[(happens, p) for happens, p in ((0, 1 - chance), (1, chance)) if p] for chance in chances]
    return [([happens for happens, _ in way], math.prod(p for _, p in way)) for way in itertools.product(*options)]


def _after(lattice, state, happens):
    moved = [(site + step, k) for (site, k), step in zip(state, happens, strict=False)]
    moved = tuple((site % lattice.length, k) for site, k in moved if lattice.is_ring or site < lattice.length)
    return [((*moved, (0, k)), share) for k, share in enumerate(lattice.mix)] if happens[-1] else [(moved, 1)]
