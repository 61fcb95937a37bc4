"""Do `measure`'s error bars hold, on random lattices that lean towards the edges?

Run `python -m tests.surveys.lattices`. Each of the `KINDS` draws a lattice, and names an oracle that can solve it.
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

import tasep_torch as tt
from tests.oracles import closed_forms, master_equation, plain_stepper
from tests.oracles.lattice_case import Lattice
from tests.support.lattices import model_of

LONG = 500  # sites, from which a ring has a row of its own in the table
_EXACT = 1e-10  # a result with no error must be this near, as a share


class Case(NamedTuple):
    lattice: Lattice
    oracle: Callable  # from the lattice to its Truth


def _between(random, low, high):
    """A whole number, even on a logarithmic scale."""
    return round(np.exp(random.uniform(np.log(low), np.log(high))))


def _random_lattice(random, length, most_species, largest=4):
    """A lattice with hops, shares, a size and an update."""
    continuous = random.random() < 0.4
    species = random.integers(1, most_species + 1)
    hop = random.uniform(0.1, 1, species)
    if continuous:
        hop *= 10 ** random.uniform(-2, 2)
    elif random.random() < 0.4:
        is_certain = species > 1 and random.random() >= 0.5
        hop[0] = 1 if is_certain else 1 - 10 ** random.uniform(-4, -1)
    mix = random.dirichlet(np.full(species, 2))
    if species > 1 and random.random() < 0.4:
        mix[-1] = 10 ** random.uniform(-3, -1.5)
    size = int(random.integers(2, largest + 1)) if random.random() < 0.25 else 1
    return Lattice(length, tuple(hop), tuple(mix / mix.sum()), size=min(size, length - 1), continuous=continuous)


def _filled(random, lattice, most=np.inf):
    """Half filled, sparse, nearly full, or anything."""
    length = lattice.length
    size = lattice.size
    room = (length - 1) // size
    half = length // (size + 1) + random.integers(-1, 2)
    few = _between(random, 1, max(room / 20, 1))
    particles = random.choice([half, few, room + 1 - few, random.integers(1, room + 1)], p=[0.35, 0.35, 0.1, 0.2])
    return replace(lattice, particles=int(np.clip(particles, 1, min(room, most))))


def _with_given_species(random, lattice):
    """Among which the last, which may be rare, is present."""
    species = random.choice(len(lattice.hop), lattice.particles, p=lattice.mix)
    species[random.integers(lattice.particles)] = len(lattice.hop) - 1
    return replace(lattice, species=tuple(species))


def _with_sites(random, lattice):
    """One slow bond, or a rate for each site."""
    rates = random.uniform(0.3, 1, lattice.length) if random.random() < 0.4 else np.ones(lattice.length)
    rates[random.integers(lattice.length)] = 10 ** random.uniform(-1.5, -0.1)
    return replace(lattice, site_rates=tuple(rates))


def _opened(random, lattice):
    """With an entrance, and often an exit rate."""
    highest = max(lattice.hop) if lattice.continuous else 1
    alpha, beta = np.minimum(10 ** random.uniform(-1.5, 0.2, 2), 1) * highest
    return replace(lattice, alpha=alpha, beta=beta if random.random() < 0.7 else None)


def homogeneous_ring(random, longest):
    lattice = _filled(random, _random_lattice(random, _between(random, longest / 100, longest) + 3, 3, largest=10))
    return Case(_with_given_species(random, lattice), closed_forms.ring)


def drawn_ring(random, longest):
    lattice = _random_lattice(random, _between(random, 5, longest / 2), 3)
    return Case(_filled(random, lattice, most=12 if len(lattice.hop) == 3 else 150), closed_forms.ring)


def small_ring_with_sites(random, longest):
    lattice = _filled(random, _with_sites(random, _random_lattice(random, int(random.integers(4, 12)), 2)))
    drawn = lattice.particles <= 4 and random.random() < 0.5
    return Case(lattice if drawn else _with_given_species(random, lattice), master_equation.solve)


def sparse_ring_with_sites(random, longest):
    particles = int(random.integers(1, 3))
    length = _between(random, 40, 100) if particles == 2 else _between(random, 40, longest)
    lattice = replace(_with_sites(random, _random_lattice(random, length, 2)), particles=particles)
    return Case(_with_given_species(random, lattice), master_equation.solve)


def queue_on_a_ring(random, longest):
    """Behind a slow bond, which also keeps the correlations short enough for the stepper."""
    continuous = random.random() < 0.3
    length = _between(random, longest / 100, longest / (25 if continuous else 5)) + 10
    size = int(random.choice([1, 1, 3]))
    rates = np.ones(length)
    rates[random.integers(length)] = random.uniform(0.1, 0.3)
    is_half_filled = random.random() < 0.6
    particles = length // (size + 1) if is_half_filled else round(length / (size + 1) * random.uniform(0.8, 1.1))
    hop = random.uniform(0.8, 1)
    lattice = Lattice(length, (hop,), particles=particles, site_rates=tuple(rates), size=size, continuous=continuous)
    return Case(lattice, lambda lattice: plain_stepper.run(lattice, 8 * length, random.integers(2**32)))


def small_open_lattice(random, longest):
    lattice = _opened(random, _random_lattice(random, int(random.integers(2, 7)), 2))
    return Case(_with_sites(random, lattice) if random.random() < 0.5 else lattice, master_equation.solve)


def plain_open_lattice(random, longest):
    """In any phase, and often on the line where a shock wanders, which takes the square of the length."""
    alpha, beta = random.choice([0.05, 0.1, 0.2, 0.3, 0.4, 0.65, 0.85, 1], 2)
    beta = alpha if random.random() < 0.25 else beta
    length = _between(random, 8, longest / 20 if alpha == beta else longest / 2)
    continuous = random.random() < 0.75
    hop = 1.0 if continuous else random.choice([0.5, 0.9, 0.999])
    return Case(Lattice(length, (hop,), alpha=alpha, beta=beta, continuous=continuous), closed_forms.open_lattice)


def crowded_open_lattice(random, longest):
    """Several species, long particles and site rates together."""
    length = _between(random, 10, max(longest / 100, 10))
    mix = random.dirichlet([2, 2])
    sites = tuple(random.uniform(0.5, 1, length))
    lattice = Lattice(length, (1, random.uniform(0.4, 0.9)), tuple(mix), random.uniform(0.1, 1), site_rates=sites)
    lattice = replace(lattice, size=int(random.choice([1, 3, 10])), continuous=random.random() < 0.5)
    return Case(lattice, lambda lattice: plain_stepper.run(lattice, 200 * length, random.integers(2**32)))


# Each comes as often as it is listed. Half are rings.
KINDS = (
    [homogeneous_ring] * 5
    + [drawn_ring, small_ring_with_sites, sparse_ring_with_sites, queue_on_a_ring]
    + [small_open_lattice, plain_open_lattice] * 4
    + [crowded_open_lattice]
)


class Outcome(NamedTuple):
    """Scores are differences from the truth over their errors: NaN where it is not known, or where both are exact."""

    lattice: Lattice
    current: float
    density: float  # of one cell at random
    variance: float
    negative: bool  # whether the variance is
    seconds: float


def _score(value, error, truth, truth_error):
    if truth is None:
        return np.nan
    error = np.hypot(error, truth_error)
    if error <= _EXACT * abs(truth):
        return np.nan if abs(value - truth) <= _EXACT * abs(truth) else np.inf
    return float((value - truth) / error)


def judge(number, seed, longest):
    """Each case has a generator of its own, so that one can be repeated alone."""
    random = np.random.default_rng([seed, number])
    lattice, oracle = KINDS[number % len(KINDS)](random, longest)
    options = {"precision": 0.01} if random.random() < 0.3 else {}
    start = time.process_time()
    found = tt.measure(model_of(lattice), **options, seed=int(random.integers(2**63)), device="cpu")
    seconds = time.process_time() - start
    truth = oracle(lattice)
    cell = random.integers(lattice.length)
    density = None if truth.density is None else truth.density[cell]
    density_error = np.broadcast_to(truth.density_error, lattice.length)[cell]
    variance = found.current_variance.item()
    return Outcome(
        lattice=lattice,
        current=_score(found.current.item(), found.current_error.item(), truth.current, truth.current_error),
        density=_score(found.density[cell].item(), found.density_error[cell].item(), density, density_error),
        variance=_score(variance, found.current_variance_error.item(), truth.variance, truth.variance_error),
        negative=variance < 0,
        seconds=seconds,
    )


GROUPS = {
    "All": lambda lattice: True,
    "Lanes": lambda lattice: not lattice.is_ring,
    "Rings": lambda lattice: lattice.is_ring,
    f"Rings of {LONG} sites or more": lambda lattice: lattice.is_ring and lattice.length >= LONG,
    "Half-filled rings": lambda lattice: (
        lattice.is_ring and abs(lattice.holes - lattice.particles) <= 2 * lattice.size + 2
    ),
    "Rings filled to 5% or less": lambda lattice: lattice.is_ring and lattice.holes >= 0.95 * lattice.length,
    "Rings with site rates": lambda lattice: lattice.is_ring and lattice.site_rates is not None,
    "Rings that draw their species": lambda lattice: (
        lattice.is_ring and lattice.species is None and len(lattice.hop) > 1
    ),
}
QUANTITIES = "current", "density", "variance"


def scores_of(outcomes, quantity):
    scores = np.array([getattr(outcome, quantity) for outcome in outcomes])
    return scores[~np.isnan(scores)]


def table(outcomes):
    """In Markdown. For each quantity, the share of the scores that are within two errors."""
    lines = [
        "| Models | Number | Current | Density | Variance | Worst current | Negative variances |",
        "|---" * 7 + "|",
    ]
    for name, belongs in GROUPS.items():
        group = [outcome for outcome in outcomes if belongs(outcome.lattice)]
        coverages = [_coverage(scores_of(group, quantity)) for quantity in QUANTITIES]
        worst_current = abs(scores_of(group, "current")).max(initial=0)
        negatives = sum(outcome.negative for outcome in group)
        lines.append(f"| {name} | {len(group)} | {' | '.join(coverages)} | {worst_current:.1f} | {negatives} |")
    return "\n".join(lines)


def _coverage(scores):
    return f"{np.mean(abs(scores) < 2):.1%} of {len(scores)}" if len(scores) else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=1800)
    parser.add_argument("--longest", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    outcomes = []
    for number in range(options.models):
        outcome = judge(number, options.seed, options.longest)
        outcomes.append(outcome)
        scores = " ".join(f"{getattr(outcome, quantity):6.2f}" for quantity in QUANTITIES)
        print(f"{number:5} {scores} {outcome.seconds:6.2f} s  {model_of(outcome.lattice)}", file=sys.stderr)
    print(table(outcomes))


if __name__ == "__main__":
    main()
