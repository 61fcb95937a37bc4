"""A small lattice from its whole transition matrix: `solve` gives its stationary state, and `follow` the way there."""

import itertools
import math
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import expm_multiply, splu

from tests.oracles.lattice_case import Truth
from tests.oracles.lattice_rules import Chain, Rules, start_from_cells, start_from_density, usual_start

_LONGEST_CORRELATION = 200  # sites, beyond which the square table is left out
_AVERAGED = "current variance species_density species_current current_profile blocked headways correlation travel_time"


def solve(lattice):
    """A ring that draws its species is averaged over every draw, and any lattice over the ends that it can come to."""
    start = usual_start(lattice)
    chain = Chain(Rules(lattice), start)
    classes = _recurrent_classes(chain)
    reached = _chances_of_reaching(chain, classes, len(start))
    truths = [_stationary_state(lattice, chain, states) for states in classes]
    average = _average(truths, np.array(list(start.values())) @ reached)
    if lattice.is_ring and (np.any(lattice.back) or np.any(lattice.overtake)) and len(classes) > 1:
        average = _with_laps_at_mean_speeds(average)
    if lattice.is_ring and lattice.holes == 0 and not lattice.attach and not np.any(lattice.detach):
        average = _turned_at_random(average)
    return average._replace(ends_by_chance=bool((reached.max(1) < 1 - 1e-9).any()))


def _recurrent_classes(chain):
    """The states of each."""
    count, labels = connected_components(chain.flows(), connection="strong")
    leaves = labels[chain.source] != labels[chain.target]
    closed = np.setdiff1d(np.arange(count), labels[chain.source[leaves]])
    return [np.flatnonzero(labels == label) for label in closed]


def _chances_of_reaching(chain, classes, starts):
    """[starts, classes], from the chain's first states."""
    if len(classes) == 1:
        return np.ones((starts, 1))
    reached = np.zeros((len(chain.states), len(classes)))
    for number, states in enumerate(classes):
        reached[states, number] = 1
    transient = np.flatnonzero(~reached.any(1))
    if len(transient):
        from_transient = chain.generator()[transient]
        reached[transient] = splu(from_transient[:, transient].tocsc()).solve(-from_transient @ reached)
    return reached[:starts]


def _average(truths, chances):
    if len(truths) == 1:
        return truths[0]
    means = {}
    for name in _AVERAGED.split():
        values = [getattr(truth, name) for truth in truths]
        means[name] = None if values[0] is None else np.average(values, 0, chances)
    # A species' travel time is the mean over its particles, and so leans to the rings that have many.
    particles = chances[:, None] * [truth.species_density.sum(1) for truth in truths]
    times = np.where(particles > 0, [truth.species_travel_time for truth in truths], 0)
    return Truth(**means, species_travel_time=_ratio((particles * times).sum(0), particles.sum(0)))


def _with_laps_at_mean_speeds(truth):
    """A ring whose particles can go back may make no headway, so the rings' own lap times have no mean."""
    particles = truth.species_density.sum(1)
    return truth._replace(
        travel_time=_ratio(particles.sum(), truth.current), species_travel_time=_ratio(particles, truth.species_current)
    )


def _turned_at_random(truth):
    """No particle hops on a full ring, so only its start would tell its sites apart."""

    def even(profile):
        return np.broadcast_to(profile.mean(-1, keepdims=True), profile.shape)

    profiles = {name: even(getattr(truth, name)) for name in ("species_density", "current_profile", "blocked")}
    return truth._replace(**profiles, correlation=None)


def _stationary_state(lattice, chain, states):
    """Within one recurrent class."""
    length = lattice.length
    species_count = len(lattice.hop)
    equations = _Equations(chain, states)
    weights = equations.stationary_weights()
    frequencies = weights[chain.source] * chain.rate
    currents = (frequencies @ chain.crossings).reshape(species_count, length)
    occupancy = chain.occupancy(species_count, length)
    species_density = (weights @ occupancy).reshape(species_count, length)

    numbers = species_density.sum(1)
    passing = currents.mean(1) if lattice.is_ring else frequencies @ chain.arrivals
    in_extra_cell = 0 if lattice.is_ring or lattice.continuous else 1
    blocked, headways = _gaps(lattice, [chain.states[state] for state in states], weights[states])
    return Truth(
        current=currents.sum() / length,
        variance=_variance(lattice, chain, equations, frequencies),
        species_density=species_density,
        species_current=currents.mean(1),
        current_profile=currents.sum(0),
        blocked=blocked,
        headways=headways,
        correlation=_correlation(lattice, occupancy, weights) if length <= _LONGEST_CORRELATION else None,
        travel_time=_ratio(numbers.sum(), passing.sum()) + in_extra_cell,
        species_travel_time=_ratio(numbers, passing) + in_extra_cell,
    )


class _Equations:
    """The linear systems of a recurrent class, which are regular once its last state is pinned."""

    def __init__(self, chain, states):
        self.count = len(chain.states)
        self.others = states[:-1]
        self.pinned = states[-1]
        to_others = chain.generator()[:, self.others]
        self.from_pinned = to_others[[self.pinned]].toarray()[0]
        self.solver = splu(to_others[self.others].tocsc(), "MMD_AT_PLUS_A") if len(self.others) else None

    def stationary_weights(self):
        weights = np.zeros(self.count)
        weights[self.pinned] = 1
        if self.solver:
            weights[self.others] = self.solver.solve(-self.from_pinned, "T")
        return weights / weights.sum()

    def still_to_come(self, excess):
        """The solution of Poisson's equation: the integral of a rate whose mean is 0, from each state on."""
        integral = np.zeros(self.count)
        if self.solver:
            integral[self.others] = self.solver.solve(-excess[self.others])
        return integral


def _variance(lattice, chain, equations, frequencies):
    crossed = chain.crossings.sum(1) / lattice.length
    current = frequencies @ crossed
    drift = np.bincount(chain.source, chain.rate * crossed, len(chain.states))
    # With what is still to come added, the crossings are a martingale.
    still_to_come = equations.still_to_come(drift - current)
    jumps = crossed + still_to_come[chain.target] - still_to_come[chain.source]
    if not lattice.continuous:
        jumps -= current
    return frequencies @ jumps**2


def _gaps(lattice, states, weights):
    """How often each site is blocked, and the shares of the headways."""
    blocked = np.zeros(lattice.length)
    gaps = np.zeros(lattice.length)
    for state, weight in zip(states, weights, strict=True):
        sites = [site for site, _ in state]
        if lattice.is_ring and sites:
            sites.append(sites[0] + lattice.length)
        for site, ahead in itertools.pairwise(sites):
            gap = ahead - site - lattice.size
            gaps[gap] += weight
            blocked[site] += weight * (gap == 0)
    return blocked, _ratio(gaps, gaps.sum())


def _correlation(lattice, occupancy, weights):
    rears = occupancy.toarray().reshape(len(weights), -1, lattice.length).sum(1)
    excess = rears - weights @ rears
    return excess.T * weights @ excess


def _ratio(above, below):
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.divide(above, below)


class Evolution(NamedTuple):
    """The whole distribution at some times."""

    cells: np.ndarray  # [states, cells], 0 for an empty one and else the species + 1. No two rows are alike.
    probabilities: np.ndarray  # [times, states]
    species_density: np.ndarray  # [times, species, cells]
    mean_crossings: np.ndarray  # [times]
    crossings_variance: np.ndarray  # [times]

    @property
    def density(self):
        return self.species_density.sum(1)

    def last_states(self):
        """As a start, from which to go on under another model."""
        start = Counter()
        for row, probability in zip(self.cells, self.probabilities[-1], strict=True):
            [state] = start_from_cells(row)
            start[state] += probability
        return start


def follow(lattice, times, *, initial=None, initial_density=None, bond=None, cells=None):
    """From the usual start, a row of cells, an earlier `Evolution`, or a density profile.

    Args:
        initial_density: [species, cells], or [cells] for species that are drawn from the mix.
        bond: Whose net crossings are counted. The last if left out.
        cells: How many are shown. As many as the start has if left out, which includes a parallel lane's extra one.
    """
    has_extra_cell = not lattice.is_ring and not lattice.continuous
    mixes = [lattice.mix] if lattice.mix_step is None else lattice.mix
    start, width = _read_start(replace(lattice, mix=mixes[0]), initial, initial_density)
    cells = cells or width or lattice.length + has_extra_cell
    bond = lattice.length - 1 if bond is None else bond

    # The mean of the mixes leads to every state that any of them does.
    chain = Chain(Rules(replace(lattice, mix=np.mean(mixes, 0)), cells > lattice.length), start)
    matrices = [
        _matrix_of_moments(lattice, Chain(Rules(replace(lattice, mix=mix), cells > lattice.length), chain.states), bond)
        for mix in mixes
    ]
    moments = np.zeros(3 * len(chain.states))
    moments[: len(start)] = list(start.values())
    history = []
    advance = _advance_in_time if lattice.continuous else _advance_in_steps
    for before, after in itertools.pairwise([0, *times]):
        moments = advance(moments, matrices, lattice.mix_step or math.inf, before, after)
        history.append(moments.reshape(3, -1))
    probabilities, first_moments, second_moments = np.stack(history, 1)

    occupancy = chain.occupancy(len(lattice.hop), cells).toarray().reshape(len(chain.states), -1, cells)
    mean = first_moments.sum(1)
    return Evolution(
        cells=(np.arange(1, len(lattice.hop) + 1) @ occupancy).astype(int),
        probabilities=probabilities,
        species_density=np.tensordot(probabilities, occupancy, 1),
        mean_crossings=mean,
        crossings_variance=np.maximum(second_moments.sum(1) - mean**2, 0),
    )


def _read_start(lattice, initial, initial_density):
    """The start, and its cells if it has any."""
    if isinstance(initial, Evolution):
        return initial.last_states(), initial.cells.shape[1]
    if initial is not None:
        return start_from_cells(initial), len(initial)
    if initial_density is None:
        return usual_start(lattice), None
    by_species = initial_density if np.ndim(initial_density) == 2 else np.outer(lattice.mix, initial_density)
    return start_from_density(by_species), np.shape(by_species)[1]


def _matrix_of_moments(lattice, chain, bond):
    """It advances, for each state, its probability and the means of the crossings and of their square within it."""
    crossed = chain.crossings[:, bond :: lattice.length].sum(1)
    same = chain.generator() if lattice.continuous else chain.flows()
    once = chain.flows(crossed)
    blocks = [[same, once, chain.flows(crossed**2)], [None, same, 2 * once], [None, None, same]]
    return sparse.block_array(blocks).T.tocsr()


def _advance_in_steps(moments, matrices, mix_step, before, after):
    """A particle enters at the time at which its step ends."""
    for step in range(int(before) + 1, int(after) + 1):
        moments = matrices[min(math.floor(step / mix_step), len(matrices) - 1)] @ moments
    return moments


def _advance_in_time(moments, matrices, mix_step, before, after):
    changes = [0, *(row * mix_step for row in range(1, len(matrices))), math.inf]
    for matrix, (opens, closes) in zip(matrices, itertools.pairwise(changes), strict=True):
        duration = min(after, closes) - max(before, opens)
        if duration > 0:
            moments = expm_multiply(matrix * duration, moments)
    return moments
