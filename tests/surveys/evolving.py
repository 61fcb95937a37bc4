"""Does `evolve` draw from the right distribution, on random lattices that lean towards the edges?

Run `python -m tests.surveys.evolving`. Small lattices are judged by the master equation, and long ones by a plain
stepper, by exact formulas, and by `simulate`, which has an engine of its own.
"""

from dataclasses import replace

import numpy as np
from scipy import stats

import tasep_torch as tt
from tests.oracles import plain_stepper
from tests.oracles.lattice_case import Lattice
from tests.oracles.master_equation import follow
from tests.support.lattices import batch_of, model_of
from tests.surveys import random_lattices as draw
from tests.surveys.exact_tests import (
    score_of_association,
    score_of_distribution,
    score_of_two_samples,
    upper_half,
)
from tests.surveys.scores import Survey

_ENOUGH_EVENTS = 50  # among all the lattices, for a mean to be about normal
_IMPOSSIBLE = 6  # a score that chance gives twice in a billion tries
_STEPPED_CELLS = 3e6  # cells × time × lattices, for the plain stepper in one case
_NEIGHBOURS = 1, 1, 2, 4, 8, 16, 32, 64  # distances between lattices, within a word or a vector and beyond
_MEANS = "density", "species_density", "mean_crossings"
_FIELDS = "cells", "crossings", *_MEANS, *(f"{name}_error" for name in _MEANS)


def _evolve(verdict, model, times, **options):
    verdict.case = model.settings() if model.longest_length < 20 else model, times, options
    states = tt.evolve(model, times, **options, device="cpu")
    return {name: getattr(states, name).numpy() for name in _FIELDS}


def _small_lattice(random, continuous):
    moves = draw.some_moves(random) if continuous and random.random() < 0.8 else ()
    return draw.small_lattice(random, continuous, moves)


def _times(random, continuous):
    count = random.integers(1, 4)
    if continuous:
        times = np.sort(10 ** random.uniform(-1.3, 1.1, count))
    else:
        times = np.sort(random.choice(np.arange(1, 25), count, replace=False))
    return [0] * (random.random() < 0.2) + times.tolist()


def _start(random, lattice):
    """As arguments: the usual one, a row, or a profile."""
    choice = random.random()
    if choice < 0.3:
        return {}
    if choice < 0.5 and lattice.size == 1:
        profile = np.clip(random.uniform(-0.2, 1.2, lattice.length), 0, 1)
        return {"initial_density": profile.tolist()}
    row = draw.random_row(random, lattice).tolist()
    if not lattice.is_ring and not lattice.continuous and random.random() < 0.5:
        row.append(0)
    return {"initial": row}


def _lattices(random):
    return int(random.integers(3000, 20_000))


def _judge_small(random, verdict, found, truth):
    """`found` holds the fields of one member."""
    moment = random.integers(len(truth.probabilities))
    for each, probabilities in enumerate(truth.probabilities):
        score = _score_of_rows(random, found["cells"][:, each], truth.cells, probabilities)
        verdict.require(not score > _IMPOSSIBLE, f"the distribution at time number {each} scores {score:.1f}")
        if each == moment:
            verdict.scores["states"] = score
    _judge_crossings(verdict, found, truth, moment)
    _judge_densities(random, verdict, found, truth.species_density[moment], moment)
    _judge_neighbours(random, verdict, found)


def _score_of_rows(random, rows, states, probabilities):
    digits = 4 ** np.arange(states.shape[1])
    codes = states @ digits
    order = codes.argsort()
    found = rows.astype(int) @ digits
    if not np.isin(found, codes).all():
        return np.inf
    counts = np.bincount(order[np.searchsorted(codes[order], found)], minlength=len(states))
    return score_of_distribution(random, counts, probabilities)


def _varies_enough(values):
    return len(values) - np.unique(values, return_counts=True)[1].max() >= _ENOUGH_EVENTS


def _judge_crossings(verdict, found, truth, moment):
    crossings = found["crossings"][:, moment]
    mean = truth.mean_crossings[moment]
    variance = truth.crossings_variance[moment]
    verdict.require(np.isclose(crossings.mean(), found["mean_crossings"][moment]), "mean_crossings is not their mean")
    if not _varies_enough(crossings):
        allowed = _IMPOSSIBLE * np.sqrt(variance / len(crossings)) + _IMPOSSIBLE / len(crossings) * (variance > 1e-12)
        verdict.require(abs(crossings.mean() - mean) <= allowed + 1e-9, f"nearly certain crossings are not {mean}")
        return
    verdict.scores["mean_crossings"] = (found["mean_crossings"][moment] - mean) / found["mean_crossings_error"][moment]
    squares = (crossings - mean) ** 2
    if np.ptp(crossings) > 1:  # or else the mean settles it
        verdict.scores["variance of crossings"] = (squares.mean() - variance) / stats.sem(squares)


def _judge_densities(random, verdict, found, species_density, moment):
    rows = found["cells"][:, moment]
    by_species = np.stack([(rows == species + 1).mean(0) for species in range(len(species_density))])
    verdict.require(np.allclose(by_species, found["species_density"][moment]), "species_density is not the cells' mean")
    for name, truth in ("density", species_density.sum(0)), ("species_density", species_density):
        places = np.flatnonzero(np.minimum(truth, 1 - truth) * len(rows) >= _ENOUGH_EVENTS)
        if len(places):
            scores = (found[name][moment] - truth).flat[places] / found[f"{name}_error"][moment].flat[places]
            verdict.scores[name] = random.choice(scores)


def _feature(random, found):
    """A yes or no for each lattice, which depends on its whole history."""
    history = np.c_[found["cells"].reshape(len(found["cells"]), -1)[:, -200:], found["crossings"]]
    return upper_half(history @ random.integers(1, 1000, history.shape[1]))


def _judge_neighbours(random, verdict, found):
    feature = _feature(random, found)
    distance = random.choice(_NEIGHBOURS)
    pairs = feature[: len(feature) // (2 * distance) * 2 * distance].reshape(-1, 2, distance)
    if len(pairs):
        verdict.scores["neighbours"] = score_of_association(random, pairs[:, 0].ravel(), pairs[:, 1].ravel())


def _small(random, verdict, lattice):
    times = _times(random, lattice.continuous)
    options = _start(random, lattice)
    if random.random() < 0.7:
        options["bond"] = int(random.integers(lattice.length))
    found = _evolve(verdict, model_of(lattice), times, **options, lattices=_lattices(random), seed=draw.seed(random))
    _judge_small(random, verdict, found, follow(lattice, times, **options))
    if len(times) > 1 and lattice.mix_step is None:
        _judge_path(random, verdict, found, lattice, times)


def _judge_path(random, verdict, found, lattice, times):
    """Those that were in one state at the last time but one must go on as from that start."""
    before = found["cells"][:, -2]
    went_this_way = (before == before[0]).all(1)
    truth = follow(lattice, [times[-1] - times[-2]], initial=before[0])
    ends = found["cells"][went_this_way, -1]
    verdict.scores["paths"] = _score_of_rows(random, ends, truth.cells, truth.probabilities[0])


def small_parallel(random, verdict, longest):
    _small(random, verdict, _small_lattice(random, continuous=False))


def small_continuous(random, verdict, longest):
    _small(random, verdict, _small_lattice(random, continuous=True))


def changing_mix(random, verdict, longest):
    continuous = random.random() < 0.5
    moves = draw.some_moves(random) if continuous and random.random() < 0.5 else ()
    lane = draw.small_lattice(random, continuous, moves, is_ring=False)
    mixes = tuple(draw.shares(random, len(lane.hop)) for _ in range(random.integers(2, 5)))
    _small(random, verdict, replace(lane, mix=mixes, mix_step=float(random.choice([0.7, 1, 2, 2.5, 5]))))


def long_particles_from_a_profile(random, verdict, longest):
    """Each cell must get its chance of each species. How the cells depend on one another is left open."""
    lattice = _small_lattice(random, continuous=random.random() < 0.5)
    while lattice.size == 1:
        lattice = _small_lattice(random, lattice.continuous)
    room = (lattice.length - lattice.size + 1) / lattice.length if lattice.is_ring else 1
    shape = len(lattice.hop), lattice.length
    profile = random.random(shape) * (random.random(shape) < 0.8)
    profile *= room / lattice.size / max(profile.sum(0).max(), 1)
    options = {"initial_species_density": profile, "lattices": _lattices(random), "seed": draw.seed(random)}
    found = _evolve(verdict, model_of(lattice), [0, 3], **options)
    _judge_densities(random, verdict, found, profile, moment=0)
    _judge_neighbours(random, verdict, found)
    _judge_path(random, verdict, found, lattice, [0, 3])


def ragged_batch(random, verdict, longest):
    """Members that differ in their length, size and rates. One is judged, and its independence of the next."""
    first = _small_lattice(random, continuous=random.random() < 0.5)
    members = [first]
    while len(members) < 3:
        moves = draw.some_moves(random) if first.continuous and random.random() < 0.7 else ()
        other = draw.small_lattice(random, first.continuous, moves, first.is_ring)
        if len(other.hop) == len(first.hop):
            members.append(other if random.random() < 0.7 else first)
    members = [replace(member, species=None, beta=member.beta or None) for member in members]
    times = _times(random, first.continuous)
    rows = [draw.random_row(random, member) for member in members] if random.random() < 0.5 else None
    width = max(member.length for member in members)
    options = {} if rows is None else {"initial": [np.pad(row, (0, width - len(row))).tolist() for row in rows]}
    found = _evolve(verdict, batch_of(members), times, **options, lattices=_lattices(random), seed=draw.seed(random))

    chosen = random.integers(len(members))
    truth = follow(members[chosen], times, initial=rows and rows[chosen])
    cells = truth.cells.shape[1]
    verdict.require(not found["cells"][:, chosen, :, cells:].any(), "there are particles past a short member's end")
    _judge_small(random, verdict, _member(found, chosen, cells), truth)
    features = [_feature(random, _member(found, member, width)) for member in (chosen, chosen - 1)]
    verdict.scores["members"] = score_of_association(random, *features)


def _member(found, member, cells):
    fields = {
        name: field[:, member] if name in ("cells", "crossings") else field[member] for name, field in found.items()
    }
    return {name: field if "crossings" in name else field[..., :cells] for name, field in fields.items()}


def continued(random, verdict, longest):
    """Under another model, and half of the time with the same seed."""
    first = _small_lattice(random, continuous=random.random() < 0.5)
    moves = draw.some_moves(random) if first.continuous else ()
    other = draw.with_rates(random, first, draw.rates if first.continuous else draw.probabilities, first.is_ring, moves)
    second = first if random.random() < 0.3 else other
    seed = draw.seed(random)
    start = _start(random, first)
    times = _times(random, first.continuous)
    earlier = _evolve(verdict, model_of(first), times, **start, lattices=_lattices(random), seed=seed)
    later_times = times if random.random() < 0.5 else _times(random, first.continuous)
    seed = seed if random.random() < 0.5 else draw.seed(random)
    found = _evolve(verdict, model_of(second), later_times, initial=earlier["cells"][:, -1], seed=seed)
    _judge_small(random, verdict, found, follow(second, later_times, initial=follow(first, times, **start)))


def _long_lattice(random, longest, continuous, is_ring, moves=()):
    """Often a few sites from a whole number of words."""
    length = draw.between(random, 30, longest)
    if random.random() < 0.4:
        length = max(length // 32, 1) * 32 + int(random.integers(-1, 2))
    species = int(random.choice([1, 2, 2, 3, 5]))
    size = int(random.choice([1, 1, 1, 2, 3, 10]))
    lattice = Lattice(length, mix=draw.shares(random, species), size=size, continuous=continuous)
    return draw.with_rates(random, lattice, draw.ordinary if continuous else draw.probabilities, is_ring, moves)


def _judge_long(random, verdict, ours, theirs, size):
    """Each is the rows at one time, and the crossings."""
    (our_rows, our_crossings), (their_rows, their_crossings) = ours, theirs
    verdict.scores["crossings, long"] = score_of_two_samples(random, our_crossings, their_crossings)
    weights = np.arange(our_rows.shape[1])
    summaries = {
        "centre of mass, long": lambda rows: rows.astype(int) @ weights,
        "blocked particles, long": lambda rows: ((rows[:, :-size] > 0) & (rows[:, size:] > 0)).sum(1),
    }
    for name, summary in summaries.items():
        verdict.scores[name] = score_of_two_samples(random, summary(our_rows), summary(their_rows))
    # Cells that shared their random numbers would widen or narrow this, and leave every mean as it is.
    sums = [rows.astype(int) @ (weights % 2) for rows in (our_rows, their_rows)]
    middle = np.concatenate(sums).mean()
    verdict.scores["spread, long"] = score_of_two_samples(random, *(abs(each - middle) for each in sums))
    for value in range(max(our_rows.max(), their_rows.max()) + 1):
        shares = (our_rows == value).mean(0), (their_rows == value).mean(0)
        # The arcsine makes the variance the same at every density, and a little less near 0 and 1.
        distances = (
            2 * np.diff(np.arcsin(np.sqrt(shares)), axis=0)[0] / np.sqrt(1 / len(our_rows) + 1 / len(their_rows))
        )
        verdict.require(abs(distances).max() < _IMPOSSIBLE + 1, f"cell {abs(distances).argmax()} is wrong")


def _last(found):
    return found["cells"][:, -1], found["crossings"][:, -1]


def long_from_a_row(random, verdict, longest):
    continuous = random.random() < 0.4
    moves = draw.some_moves(random) if continuous and random.random() < 0.8 else ()
    lattice = _long_lattice(random, longest, continuous, random.random() < 0.5, moves)
    row = draw.random_row(random, lattice)
    lattices = int(random.choice([70, 150, 500]))
    most_time = _STEPPED_CELLS / lattices / lattice.length / (3 if continuous else 1)
    time = draw.between(random, 2, max(most_time, 2))
    bond = int(random.choice([0, lattice.length - 1, random.integers(lattice.length)]))
    options = {"initial": row, "bond": bond, "lattices": lattices, "seed": draw.seed(random)}
    found = _evolve(verdict, model_of(lattice), [time // 2, time], **options)
    theirs = plain_stepper.follow_cells(lattice, [row] * lattices, time, bond, draw.seed(random))
    _judge_long(random, verdict, _last(found), theirs, lattice.size)
    _judge_neighbours(random, verdict, found)


def step(random, verdict, longest):
    """The stepper's lane is so much longer than the part that is shown that its ends do not matter."""
    shown = _long_lattice(random, max(longest // 20, 30), random.random() < 0.5, is_ring=True)
    time = draw.between(random, 2, 3 * shown.length if shown.size == 1 else 40)
    margin = shown.size * (2 * time + 20)
    origin = shown.length + margin
    factors = np.pad(shown.rates() / np.array(shown.hop)[:, None], ((0, 0), (origin, margin)), constant_values=1)
    lane = replace(shown, length=factors.shape[1], alpha=0, site_rates=None, species_site_rates=factors)
    lattices = int(np.clip(_STEPPED_CELLS / time / lane.length, 60, 1000))
    rows = np.zeros((lattices, lane.length), int)
    jam = rows[:, origin :: -shown.size]
    jam[:] = random.choice(len(lane.hop), jam.shape, p=lane.mix) + 1
    bond = int(random.integers(min(time // 2, shown.length)))
    rows, crossings = plain_stepper.follow_cells(lane, rows, time, origin + bond, draw.seed(random))

    arguments = {name: getattr(shown, name) for name in ("length", "hop", "mix", "site_rates", "species_site_rates")}
    model = tt.Step(**arguments, particle_size=shown.size, update="continuous" if shown.continuous else "parallel")
    found = _evolve(verdict, model, [time], bond=bond, lattices=lattices, seed=draw.seed(random))
    _judge_long(random, verdict, _last(found), (rows[:, margin : origin + shown.length + 1], crossings), shown.size)


def long_lane_against_simulate(random, verdict, longest):
    """From empty, until particles have come through."""
    continuous = random.random() < 0.3
    length = draw.between(random, 30, max(longest / (10 if continuous else 2), 30))
    lane = Lattice(length, mix=draw.shares(random, int(random.integers(1, 4))), continuous=continuous)
    lane = draw.with_rates(random, replace(lane, size=int(random.choice([1, 1, 3]))), draw.ordinary, is_ring=False)
    model = model_of(replace(lane, alpha=lane.alpha or 1, beta=lane.beta or None))
    lattices = max(int(2e4 / length), 64)
    particles = 40
    run = tt.simulate(model, particles=particles + length, lattices=lattices, seed=draw.seed(random), device="cpu")
    left = run.exit_time.numpy() - (0 if continuous else 1)  # a parallel lane's extra cell takes one step more
    time = np.median(left[: lattices // 4, particles // 2]).round()
    found = _evolve(verdict, model, [time], lattices=lattices, seed=draw.seed(random))
    rows, crossings = _last(found)
    others = slice(lattices // 4, None)  # which had no say in the time
    their_crossings = (left[others] <= time).sum(1)
    their_entries = (run.entry_time[others].numpy() <= time).sum(1)
    entries = (rows[:, :length] > 0).sum(1) + crossings
    verdict.scores["crossings, long"] = score_of_two_samples(random, crossings, their_crossings)
    if their_entries.max() < particles + length:
        verdict.scores["entries, long"] = score_of_two_samples(random, entries, their_entries)


def long_from_a_profile(random, verdict, longest):
    """A ring's cells stay independent under all the moves, if its species are alike."""
    length = draw.between(random, 30, longest)
    hop, back, attach, detach, overtake = random.uniform(0.1, 1, 5) * [1, 1, 0.1, 0.1, 1]
    moves = {"back": (back, back), "attach": attach, "detach": (detach, detach)}
    moves["overtake"] = (0, overtake), (overtake, 0)
    ring = Lattice(length, (hop, hop), draw.shares(random, 2), continuous=True, **moves)
    at_first = random.uniform(0.05, 0.95)
    time = random.uniform(0.5, 10)
    options = {"initial_density": np.full(length, at_first), "lattices": 1000, "seed": draw.seed(random)}
    found = _evolve(verdict, model_of(ring), [time], **options)

    in_the_end = attach / (attach + detach)
    density = in_the_end + (at_first - in_the_end) * np.exp(-(attach + detach) * np.linspace(0, time, 1001))
    crossings = (hop - back) * np.trapezoid(density * (1 - density), dx=time / 1000)
    verdict.scores["mean_crossings"] = (found["mean_crossings"][0] - crossings) / found["mean_crossings_error"][0]
    _judge_densities(random, verdict, found, np.outer(ring.mix, np.full(length, density[-1])), 0)
    pairs = found["cells"][:, 0, : length // 2 * 2].reshape(-1, 2)
    shares = np.append(1 - density[-1], np.multiply(ring.mix, density[-1]))
    counts = np.bincount(pairs @ [3, 1], minlength=9)
    verdict.scores["pairs of cells, long"] = score_of_distribution(random, counts, np.outer(shares, shares).ravel())


SURVEY = Survey(
    kinds=[small_parallel, small_continuous] * 4
    + [changing_mix, ragged_batch, continued, long_from_a_row] * 2
    + [long_particles_from_a_profile, step, long_lane_against_simulate, long_from_a_profile],
    description=__doc__,
    usual_count=2000,
    usual_longest=3000,
)

if __name__ == "__main__":
    SURVEY.run_from_the_command_line()
