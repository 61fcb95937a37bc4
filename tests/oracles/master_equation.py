"""The stationary state of a small lattice, from its whole transition matrix.

A state is a tuple that holds the (site, species) of each particle, from the front.
"""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from tests.oracles.lattice_case import Truth


class _Event(NamedTuple):
    """What happens at one moment."""

    hops: tuple  # for each particle, whether it hops
    entry: bool
    rate: float  # or probability


class _Transition(NamedTuple):
    source: int
    target: int
    rate: float
    hops: int


def solve(lattice):
    """A ring that draws its species is averaged over every draw."""
    if not lattice.is_ring or lattice.species is not None:
        return _solve_chain(lattice)
    draws = list(itertools.product(range(len(lattice.hop)), repeat=lattice.particles))
    chances = [math.prod(lattice.mix[k] for k in species) for species in draws]
    truths = [_solve_chain(replace(lattice, species=species)) for species in draws]
    return Truth(
        current=np.average([truth.current for truth in truths], 0, chances),
        variance=np.average([truth.variance for truth in truths], 0, chances),
        species_density=np.average([truth.species_density for truth in truths], 0, chances),
    )


def _solve_chain(lattice):
    states, transitions = _explore(lattice)
    source = np.array([each.source for each in transitions])
    target = np.array([each.target for each in transitions])
    rate = np.array([each.rate for each in transitions])
    crossed = np.array([each.hops for each in transitions]) / lattice.length

    flows = sparse.csr_array((rate, (source, target)), (len(states), len(states)))
    generator = (flows - sparse.diags_array(flows.sum(1))).tocsc()
    # The last state found recurs, so pinning it makes both systems regular.
    solver = splu(generator[:-1, :-1].tocsc())
    from_last = generator[[-1], :-1].toarray()[0]
    weights = np.append(solver.solve(-from_last, "T"), 1)
    weights /= weights.sum()

    drift = np.bincount(source, rate * crossed, len(states))
    current = weights @ drift
    # With the solution of Poisson's equation added, the crossings are a martingale.
    still_to_come = np.append(solver.solve(current - drift[:-1]), 0)
    jumps = crossed + still_to_come[target] - still_to_come[source]
    if not lattice.continuous:
        jumps -= current
    variance = (weights[source] * rate) @ jumps**2
    return Truth(current, variance, _species_density(lattice, states, weights))


def _species_density(lattice, states, weights):
    density = np.zeros((len(lattice.hop), lattice.length))
    for state, weight in zip(states, weights, strict=True):
        for site, species in state:
            density[species, site] += weight
    return density


def _explore(lattice):
    """Every state that the start leads to, and every transition between them."""
    start = tuple((-n * lattice.size % lattice.length, species) for n, species in enumerate(lattice.species or ()))
    states = [start]
    numbers = {start: 0}
    rates = lattice.rates()
    transitions = []
    for state in states:  # which grows
        for event in _events(lattice, rates, state):
            for target, share in _outcomes(lattice, state, event):
                if target not in numbers:
                    numbers[target] = len(states)
                    states.append(target)
                transitions.append(_Transition(numbers[state], numbers[target], event.rate * share, sum(event.hops)))
    return states, transitions


def _events(lattice, rates, state):
    """In continuous time one thing happens at once, and in parallel time any combination."""
    chances = [*_hop_rates(lattice, rates, state), _entry_rate(lattice, state)]
    if lattice.continuous:
        for which, rate in enumerate(chances):
            if rate:
                happens = [place == which for place in range(len(chances))]
                yield _Event(happens[:-1], happens[-1], rate)
        return
    choices = [_possible_results(chance) for chance in chances]
    for happens in itertools.product(*choices):
        probability = math.prod(choice[result] for choice, result in zip(choices, happens, strict=True))
        yield _Event(happens[:-1], happens[-1], probability)


def _possible_results(chance):
    """Whether something happens, with the probability of each."""
    results = {False: 1 - chance, True: chance}
    return {result: probability for result, probability in results.items() if probability}


def _hop_rates(lattice, rates, state):
    for n, (site, species) in enumerate(state):
        if lattice.is_ring or n > 0:
            site_ahead, _ = state[n - 1]
            distance = (site_ahead - site - 1) % lattice.length + 1  # a lone particle follows itself by a whole lap
        else:
            distance = math.inf
        yield rates[species, site] if distance > lattice.size else 0


def _entry_rate(lattice, state):
    if lattice.is_ring or any(site < lattice.size for site, _ in state):
        return 0
    return lattice.alpha


def _outcomes(lattice, state, event):
    """The states after an event, each with its share."""
    moved = []
    for (site, species), hops in zip(state, event.hops, strict=True):
        new_site = site + 1 if hops else site
        if lattice.is_ring or new_site < lattice.length:
            moved.append((new_site % lattice.length, species))
    if not event.entry:
        return [(tuple(moved), 1)]
    return [((*moved, (0, species)), share) for species, share in enumerate(lattice.mix)]
