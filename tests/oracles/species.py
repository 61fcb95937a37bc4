"""Random data sets and diagrams, and their right answers. Nothing here uses `tasep_torch`."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

LEAST_GAP = 6  # sds of a particle, between species that are well apart
LEAST_SHARE = 0.01
WIDEST_RATIO = 1e6  # of speeds, unless the least gaps need more


class DataSet(NamedTuple):
    trials: np.ndarray
    hops: np.ndarray
    update: str
    species: np.ndarray  # each particle's, numbered fastest first
    hop: np.ndarray
    mix: np.ndarray


class Traffic(NamedTuple):
    """A run of the stepper. Its particles are numbered as they enter, or backwards from cell 0 of a ring."""

    occupant: np.ndarray  # [steps, cells], the particle whose rear is in each cell, or −1
    free: np.ndarray  # [steps − 1, cells], whether the way of the particle there was free
    size: int
    ring: bool


def log_uniform(random, low, high):
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def draw_trials(random, hops, hop, update):
    if update == "continuous":
        return random.gamma(hops, 1 / hop)
    return hops + random.negative_binomial(hops, hop)


def spaced_hops(random, count, hops, update, gap=LEAST_GAP):
    """At least `gap` sds apart, on the scale where each species has the sd 1 / (2 √hops)."""
    variety = random.choice([0.1, 0.5, 1])
    gaps = gap * np.exp(random.uniform(0, variety, count - 1))
    widest = np.sqrt(hops) * np.log(WIDEST_RATIO)
    gaps = gaps.clip(max=max(gap, widest / max(count - 1, 1)))
    positions = np.concatenate([[0], gaps.cumsum()]) / (2 * np.sqrt(hops))
    if update == "continuous":
        return log_uniform(random, 1e-9, 1e9) * np.exp(-2 * positions)
    fastest = random.choice([1, 0.999, random.uniform(0.3, 0.99), log_uniform(random, 1e-4, 0.3)])
    return 1 / np.cosh(np.arccosh(fastest**-0.5) + positions) ** 2


def species_apart(random, count, most_particles, gap=LEAST_GAP):
    """Species that are well apart and all present. About half of them have the least share."""
    update = str(random.choice(["parallel", "continuous"]))
    length = round(log_uniform(random, 10, 5000))
    particles = round(log_uniform(random, 100, most_particles))
    fewest_hops = length // 2 if random.random() < 0.3 else length
    hop = spaced_hops(random, count, fewest_hops, update, gap)
    common = random.random(count) < 0.5
    common[random.integers(count)] = True
    mix = np.full(count, LEAST_SHARE)
    mix[common] += random.dirichlet(np.ones(common.sum())) * (1 - mix.sum())
    species = random.choice(count, particles, p=mix)
    species[random.choice(particles, count, replace=False)] = np.arange(count)
    hops = random.integers(fewest_hops, length + 1, particles)
    return DataSet(draw_trials(random, hops, hop[species], update), hops, update, species, hop, mix)


def log_joint(trials, hops, hop, mix, update):
    """[particles, species]"""
    trials = np.asarray(trials)[:, None]
    hops = np.broadcast_to(hops, len(trials))[:, None]
    if update == "continuous":
        return np.log(mix) + stats.gamma.logpdf(trials, hops, scale=1 / hop)
    return np.log(mix) + stats.nbinom.logpmf(trials - hops, hops, hop)


def enumerate_gamma_labels(times, hops, species, eta_mix, eta_hop):
    """Every labelling, and the log of its joint density with the times, less the gamma law's constant."""
    times = np.array(times)
    hops = np.broadcast_to(hops, len(times))
    prior_time = eta_hop * (times / np.maximum(hops, 1)).min()
    labels = np.array(list(itertools.product(range(species), repeat=len(times))))
    members = labels[..., None] == np.arange(species)
    shape = eta_hop + hops @ members
    each = special.gammaln(shape) - shape * np.log(prior_time + times @ members)
    each += eta_hop * np.log(prior_time) - special.gammaln(eta_hop)
    each += special.gammaln(members.sum(1) + eta_mix) - special.gammaln(eta_mix)
    return labels, each.sum(1) - np.log(special.poch(species * eta_mix, len(times)))


def labels_knowing_the_truth(data):
    return log_joint(data.trials, data.hops, data.hop, data.mix, data.update).argmax(1)


def matched_accuracy(labels, species):
    """The share of labels that are right, once the fitted species are paired with the true ones in the best way."""
    count = max(labels.max(), species.max()) + 1
    table = np.zeros((count, count))
    np.add.at(table, (labels, species), 1)
    return table[optimize.linear_sum_assignment(table, maximize=True)].sum() / len(labels)


def likelihood_near_the_truth(data, steps=10):
    """The log-likelihood after plain EM from the true labels, which a search must reach."""
    members = np.eye(len(data.hop))[data.species]
    for _ in range(steps):
        hop = (data.hops @ members) / (data.trials @ members)
        hop = hop if data.update == "continuous" else hop.clip(max=1)
        joint = log_joint(data.trials, data.hops, hop, members.mean(0), data.update)
        members = special.softmax(joint, 1)
    return special.logsumexp(joint, 1).sum()


def step_lane(random, length, alpha, hop, size):
    """An open lane, until particles with these hop probabilities have all passed."""
    cells = np.full(length + 1, -1)
    rows = [cells]
    frees = []
    entered = 0
    while entered < len(hop) or (cells >= 0).any():
        blocked = np.zeros(len(cells), bool)
        for ahead in range(1, size + 1):
            blocked[:-ahead] |= cells[ahead:] >= 0
        free = (cells >= 0) & ~blocked
        moves = free & (random.random(len(cells)) < hop[cells])
        moves[-1] = True
        after = np.where(moves, -1, cells)
        after[1:][moves[:-1]] = cells[:-1][moves[:-1]]
        if entered < len(hop) and (cells[:size] < 0).all() and random.random() < alpha:
            after[0] = entered
            entered += 1
        cells = after
        rows.append(cells)
        frees.append(free)
    return Traffic(np.array(rows), np.array(frees), size, ring=False)


def step_ring(random, length, hop, size, steps):
    """A ring from a random start, with particles of these hop probabilities."""
    spare = np.sort(random.integers(0, length - size * len(hop) + 1, len(hop)))
    places = -(spare + size * np.arange(len(hop))) % length
    occupant = np.full((steps + 1, length), -1)
    frees = np.zeros((steps, length), bool)
    for step in range(steps + 1):
        occupant[step, places] = np.arange(len(hop))
        if step < steps:
            free = (np.roll(places, 1) - places - 1) % length >= size
            frees[step, places] = free
            moves = free & (random.random(len(hop)) < hop)
            places = np.where(moves, places + 1, places) % length
    return Traffic(occupant, frees, size, ring=True)


def possible_counts(traffic, rows=slice(None), cells=slice(None)):
    """A reader may count the last cells of a window, which a particle out of sight can block, only if it is right."""
    return [true_counts(traffic, rows, cells, left_out) for left_out in (1, traffic.size)]


def true_counts(traffic, rows=slice(None), cells=slice(None), left_out=1):
    """The hops and trials of each particle that a window shows, in all but a lane's last cells."""
    occupant = traffic.occupant[rows, cells]
    free = traffic.free[rows, cells][: len(occupant) - 1]
    in_sight = occupant.shape[1] - (0 if traffic.ring else left_out)
    before = occupant[:-1, :in_sight]
    hopped = (before >= 0) & (occupant[1:, :in_sight] != before)
    shown = np.unique(occupant[occupant >= 0])
    total = traffic.occupant.max() + 1
    hops = np.bincount(before[hopped], minlength=total)
    trials = np.bincount(before[free[:, :in_sight]], minlength=total)
    return hops[shown], trials[shown]


def covered_cells(traffic):
    """The diagram with every cell of each particle marked."""
    rears = traffic.occupant >= 0
    covered = rears.copy()
    for ahead in range(1, traffic.size):
        shifted = np.roll(rears, ahead, 1)
        if not traffic.ring:
            shifted[:, :ahead] = False
        covered |= shifted
    return covered
