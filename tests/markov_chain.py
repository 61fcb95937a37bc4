"""The stationary state of a small lattice, from its whole transition matrix. It shares nothing with the package."""

import itertools

import numpy as np


def stationary(length, hop, *, alpha=None, beta=None, mix=(1,), site_rates=None, size=1, continuous=False, ring=None):
    """The current and the densities, [species, length]. `ring` is the species of a ring's particles, leader first.

    A state is the (site, species) of each particle, from the front.
    """
    site_rates = np.ones(length) if site_rates is None else site_rates

    def chances(state):
        """Of each particle's hop, and of an entry."""
        for n, (site, species) in enumerate(state):
            gap = (state[n - 1][0] - site - 1) % length + 1 if ring or n else np.inf
            rate = beta if beta and site == length - 1 else hop[species] * site_rates[site]
            yield rate * (gap > size)
        yield 0 if ring or (state and state[-1][0] < size) else alpha

    def after(state, happens):
        moved = [
            ((site + step) % length if ring else site + step, k)
            for (site, k), step in zip(state, happens, strict=False)
        ]
        moved = tuple(particle for particle in moved if particle[0] < length)
        return [((*moved, (0, k)), share) for k, share in enumerate(mix)] if happens[-1] else [(moved, 1)]

    states, flows = [tuple((-n * size % length, k) for n, k in enumerate(ring or ()))], {}
    numbers = {states[0]: 0}
    for state in states:
        rates = np.array(list(chances(state)))
        for happens in (
            np.eye(len(rates), dtype=int)
            if continuous
            else np.array(list(itertools.product((0, 1), repeat=len(rates))))
        ):
            rate = rates @ happens if continuous else np.where(happens, rates, 1 - rates).prod()
            for target, share in after(state, happens.tolist()) if rate else ():
                if target not in numbers:
                    numbers[target] = len(states)
                    states.append(target)
                key = numbers[target], numbers[state]
                flows[key] = flows.get(key, 0) + rate * share
    generator = np.zeros((len(states),) * 2)
    generator[tuple(zip(*flows, strict=True))] = list(flows.values())
    generator -= np.diag(generator.sum(0))
    generator[0] = 1
    current, density = 0, np.zeros((len(hop), length))
    for state, weight in zip(states, np.linalg.solve(generator, np.eye(len(states))[0]), strict=True):
        for (site, species), rate in zip(state, chances(state), strict=False):
            density[species, site] += weight
            current += weight * rate / length
    return current, density
