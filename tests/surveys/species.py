"""A survey of the species fits and of diagram counting, on random cases that lean towards the edges.

Run it as `python -m tests.surveys.species`. Case `n` of each part is the same in every run with one seed.
"""

import argparse
import time
import warnings
from collections import defaultdict
from typing import NamedTuple

import numpy as np

import tasep_torch as tt
from tests.oracles import species as oracle

ONE_POINT = 0.01 + 1e-12
SAME_MAXIMUM = 0.5  # nats
CLOSE_GAP = 4  # sds
STEPS = 20_000  # of identify's chain, as in a batch of 15
MEMBERS_TO_COUNT = 5  # a species with fewer is not expected to be told from another's tail


class Outcome(NamedTuple):
    check: str
    passed: bool


def fits(random, most_particles, gap=oracle.LEAST_GAP):
    """Every fit of one data set whose species are well apart."""
    count = int(random.integers(2, 9))
    data = oracle.species_apart(random, count, most_particles, gap)
    options = {"update": data.update, "seed": int(random.integers(2**63)), "device": "cpu"}
    em = tt.fit_em(data.trials, data.hops, count, **options)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        gibbs = tt.fit_gibbs(data.trials, data.hops, count, **options)
    found = tt.identify(data.trials, data.hops, most_species=10, steps=STEPS, **options)

    by_em = oracle.matched_accuracy(em.labels.numpy(), data.species)
    by_gibbs = oracle.matched_accuracy(gibbs.labels.numpy(), data.species)
    by_truth = oracle.matched_accuracy(oracle.labels_knowing_the_truth(data), data.species)
    reached = em.log_likelihood > oracle.likelihood_near_the_truth(data) - SAME_MAXIMUM
    yield Outcome("Gibbs labels within one point of EM", abs(by_gibbs - by_em) <= ONE_POINT)
    as_numbered = np.mean(gibbs.labels.numpy() == data.species) - np.mean(em.labels.numpy() == data.species)
    yield Outcome("The same with the species as numbered, and not paired", abs(as_numbered) <= ONE_POINT)
    yield Outcome("Gibbs chains agree", bool(gibbs.converged))
    yield Outcome("EM reaches the maximum next to the truth", bool(reached))
    yield Outcome("EM labels within two points of the rule that knows the truth", by_em >= by_truth - 2 * ONE_POINT)
    yield Outcome("identify raises no alarm on a true mixture", bool(found.fits))
    if np.bincount(data.species).min() >= MEMBERS_TO_COUNT:
        yield Outcome("identify counts species of five or more particles", int(found.species_count) == count)


def close_fits(random, most_particles):
    """The same for species so close that a few particles may be another species' tail."""
    for check, passed in fits(random, most_particles, gap=CLOSE_GAP):
        yield Outcome(f"From {CLOSE_GAP} sds apart: {check}", passed)


def misfits(random, most_particles):
    """What `identify` says of data that no few species explain."""
    particles = round(oracle.log_uniform(random, 1000, most_particles))
    update = str(random.choice(["parallel", "continuous"]))
    options = {"seed": int(random.integers(2**63)), "steps": STEPS, "device": "cpu"}
    length = round(oracle.log_uniform(random, 20, 2000))
    odd_one_out = np.where(np.arange(particles) == 0, length + 1, length)
    unequal = random.integers(length // 2, length * 3 // 2 + 1, particles)
    kinds_of_hops = [np.full(particles, length), odd_one_out, unequal]
    hops = kinds_of_hops[random.integers(len(kinds_of_hops))]

    stalls = random.integers(3, 21) * random.poisson(random.uniform(1, 4) * hops / length)
    yield Outcome("identify refuses failures in stalls", not tt.identify(hops + stalls, hops, **options).fits)

    spread_hops = random.integers(5, 60, 3 * particles)
    hop = random.uniform(0.5, 0.9)
    failures = random.negative_binomial(spread_hops, hop) + random.integers(8, 21) * random.binomial(spread_hops, 0.02)
    found = tt.identify(spread_hops + failures, spread_hops, **options)
    yield Outcome("identify refuses stalls among ordinary failures, with 5 to 60 hops", not found.fits)

    regular = random.gamma(3 * hops, 1) if update == "continuous" else hops + random.binomial(hops, 0.5)
    found = tt.identify(regular, hops, update=update, **options)
    yield Outcome("identify refuses hops that are too regular", bool(found.wrong_shape))

    count = int(random.integers(7, 13))
    hop = oracle.spaced_hops(random, count, hops.min(), update)
    trials = oracle.draw_trials(random, hops, random.choice(hop, particles), update)
    found = tt.identify(trials, hops, update=update, **options)
    yield Outcome("identify says that 7 to 12 species are more than 6", bool(found.more_species))

    alpha, beta = random.uniform(1, 4, 2)
    spread = 0.1 + 0.85 * random.beta(alpha, beta, particles)
    found = tt.identify(oracle.draw_trials(random, hops, spread, update), hops, update=update, **options)
    yield Outcome("identify does not take a continuum for more species", not found.more_species)
    yield Outcome("identify calls a continuum one", bool(found.continuum))


def diagrams(random, most_particles):
    """One lane, a window of it, and one ring, each of one or two species."""
    size = int(random.choice([1, 1, 2, 3, 10]))
    particles = round(oracle.log_uniform(random, 20, min(most_particles, 400)))
    hop = random.choice(random.choice([0.3, 0.6, 0.9, 0.99], 2), particles)
    length = round(oracle.log_uniform(random, 2 * size + 6, 200))
    lane = oracle.step_lane(random, length, random.choice([0.1, 0.5, 1]), hop, size)
    yield from _counts("a lane", lane)

    steps = len(lane.occupant)
    rows = slice(random.integers(steps // 3), steps - random.integers(steps // 3))
    cells = slice(random.integers(length // 4 + 1), length + 1 - random.integers(length // 4 + 1))
    yield from _counts("a window", lane, rows, cells)

    holes = round(particles * oracle.log_uniform(random, 0.1, 10))
    ring = oracle.step_ring(random, size * particles + holes, hop, size, round(oracle.log_uniform(random, 100, 2000)))
    yield from _counts("a ring", ring)

    counts = {"a window": oracle.true_counts(lane, rows, cells), "a ring": oracle.true_counts(ring)}
    for name, (hops, trials) in counts.items():
        found = tt.identify(trials, hops, steps=STEPS, seed=0, device="cpu")
        yield Outcome(f"identify raises no alarm on {name}", bool(found.fits))


def _counts(name, traffic, rows=slice(None), cells=slice(None)):
    possible = oracle.possible_counts(traffic, rows, cells)
    if traffic.ring:
        first_row = traffic.occupant[0]
        backwards = np.roll(first_row[::-1], 1)
        order = backwards[backwards >= 0]
        hops, trials = possible[0]
        possible = [(hops[order], trials[order])]

    def is_right(diagram, **options):
        try:
            counted = tt.count_hops(diagram[rows, cells], **options)
        except ValueError:
            return False
        return any(np.array_equal(counted, expected) for expected in possible)

    def is_near(diagram):
        hops, trials = tt.count_hops(diagram[rows, cells])
        total_trials = int(trials.sum())
        estimate = int(hops.sum()) / total_trials
        hop = np.array([true_hops.sum() / true_trials.sum() for true_hops, true_trials in possible])
        return (abs(estimate - hop) <= np.sqrt(hop * (1 - hop) / total_trials)).any()

    rears = traffic.occupant >= 0
    told = {"particle_size": traffic.size, "ring": traffic.ring}
    yield Outcome(f"count_hops on {name}, with the options given", is_right(rears, **told))
    yield Outcome(f"count_hops on {name}, by default", is_right(rears))
    yield Outcome(f"count_hops on {name}, by default, has the mean hop to a standard error", is_near(rears))
    if traffic.size > 1:
        yield Outcome(f"count_hops on {name} with all cells marked", is_right(oracle.covered_cells(traffic), **told))


PARTS = {"fits": fits, "misfits": misfits, "diagrams": diagrams, "close_fits": close_fits}


def survey(part, cases, seed=0, most_particles=10_000):
    """For each check, whether each case that it applies to passed, by the case's number."""
    results = defaultdict(dict)
    for case in range(cases):
        random = np.random.default_rng([seed, list(PARTS).index(part), case])
        for check, passed in PARTS[part](random, most_particles):
            results[check][case] = passed
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=400, help="how many cases")
    parser.add_argument("--close-fits", type=int, default=100)
    parser.add_argument("--misfits", type=int, default=100)
    parser.add_argument("--diagrams", type=int, default=300)
    parser.add_argument("--most-particles", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    print("| Check | Cases | Passed | First cases that did not |\n|---|---|---|---|")
    for part in PARTS:
        for check, passed in survey(part, getattr(options, part), options.seed, options.most_particles).items():
            failed = [str(case) for case, ok in passed.items() if not ok]
            print(f"| {check} | {len(passed)} | {sum(passed.values())} | {', '.join(failed[:8])} |", flush=True)
    print(f"\n{time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
