"""The master equation, which judges the engines, against results that are known exactly and the other oracles."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import tasep_torch as tt
from tests.oracles import forms_with_moves, plain_stepper
from tests.oracles.lattice_case import Lattice
from tests.oracles.master_equation import follow, solve
from tests.support.lattices import model_of


def assert_close(found, expected):
    np.testing.assert_allclose(found, np.broadcast_to(expected, np.shape(found)), rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("size", [1, 2])
def test_an_asep_ring_has_every_arrangement_equally_often(size):
    particles, holes = 3, 4
    length = particles * size + holes
    truth = solve(Lattice(length, (1.5,), particles=particles, size=size, back=(0.4,), continuous=True))
    arrangements = math.comb(holes + particles - 1, particles - 1)
    headways = [math.comb(holes - gap + particles - 2, particles - 2) / arrangements for gap in range(holes + 1)]
    current = 1.1 * (1 - headways[0]) * particles / length
    assert_close(truth.current_profile, current)
    assert_close(truth.headways, np.pad(headways, (0, length - holes - 1)))
    assert_close(truth.blocked, headways[0] * particles / length)
    assert_close(truth.travel_time, particles / current)


def test_the_variance_on_a_symmetric_ring():
    truth = solve(Lattice(7, particles=3, back=(1,), continuous=True))
    assert_close(truth.current, 0)
    assert_close(truth.variance, 2 * 3 * 4 / 6 / 7**2)


def test_a_symmetric_lane_has_a_straight_profile_and_spohns_correlations():
    # An entrance with no way back is a full reservoir, and the exit is an empty one.
    truth = solve(Lattice(5, alpha=1, back=(1,), continuous=True))
    place = np.arange(1, 6) / 6
    assert_close(truth.density, 1 - place)
    assert_close(truth.current, 1 / 6)
    assert_close(np.triu(truth.correlation, 1), np.triu(-np.outer(place, 1 - place) / 5, 1))


def test_langmuir_kinetics_that_match_the_ends_leave_the_cells_independent():
    truth = solve(Lattice(5, alpha=0.3, beta=0.7, attach=0.06, detach=(0.14,), continuous=True))
    assert_close(truth.correlation, 0.21 * np.eye(5))
    assert_close(truth.current_profile, 0.21)
    assert_close(truth.travel_time, 5 * 0.3 / (0.3 * 0.7 + 5 * 0.06 * 0.7))


def test_long_particles_that_attach_to_a_ring_are_a_gas_of_hard_rods():
    truth = solve(Lattice(9, size=3, particles=1, attach=0.6, detach=(0.3,), continuous=True))
    ways = np.array([9 / (9 - 2 * rods) * math.comb(9 - 2 * rods, rods) for rods in range(4)])
    assert_close(truth.density, np.average(range(4), weights=ways * 2.0 ** np.arange(4)) / 9)


@pytest.mark.parametrize("size", [1, 2])
def test_overtaking_on_a_full_ring_is_a_tasep_among_the_other_species(size):
    ring = Lattice(5 * size, (1, 1), particles=5, species=(0, 0, 1, 1, 1), size=size, continuous=True)
    truth = solve(replace(ring, overtake=((0, 2), (0, 0))))
    assert_close(truth.species_current, np.array([1, -1]) * 2 * 2 * 3 / (5 * 4))
    assert_close(truth.density, 1 / size)


def test_first_class_particles_do_not_see_the_second_class():
    ring = Lattice(6, (1, 1), particles=4, species=(0, 1, 1, 0), overtake=((0, 1), (0, 0)), continuous=True)
    truth = solve(ring)
    assert_close(truth.species_current[0], 2 * 4 / 30)
    assert_close(truth.current, 4 * 2 / 30)


def test_ends_that_depend_on_chance_are_averaged():
    ring = Lattice(2, (1, 1), (0.3, 0.7), attach=1, detach=(0, 0), continuous=True)
    truth = solve(ring)
    assert truth.ends_by_chance
    assert_close(truth.species_density, [[0.3], [0.7]])
    assert not solve(replace(ring, attach=None, particles=1)).ends_by_chance


def test_a_lone_particle_walks_by_skellams_law():
    ring = Lattice(40, (1.5,), particles=1, back=(0.5,), continuous=True)
    evolution = follow(ring, [0, 2], bond=0)
    walk = stats.skellam(3, 1)
    assert_close(evolution.density[1], walk.pmf(np.arange(40)) + walk.pmf(np.arange(40) - 40))
    assert_close(evolution.mean_crossings, [0, walk.sf(0)])
    assert_close(evolution.crossings_variance, [0, walk.sf(0) * walk.cdf(0)])


@pytest.mark.parametrize("continuous", [False, True])
def test_an_evolution_ends_in_the_stationary_state(continuous):
    lane = Lattice(3, (0.9, 0.6), (0.4, 0.6), alpha=0.7, species_beta=(0.5, 1), continuous=continuous)
    evolution = follow(lane, [150, 151], initial_density=[0.5, 0, 1], bond=1)
    truth = solve(lane)
    assert_close(evolution.species_density[1], truth.species_density)
    assert_close(np.diff(evolution.mean_crossings), truth.current)
    assert_close(np.diff(evolution.crossings_variance), truth.variance)


@pytest.mark.parametrize("mix_step", [2, 2.5])
def test_a_certain_lane_evolves_as_its_diagram_shows(mix_step):
    lane = Lattice(4, (1, 1), ((1, 0), (0, 1), (1, 0), (0, 1)), alpha=1, mix_step=mix_step)
    for size in 1, 2:
        sized = replace(lane, size=size)
        diagram = tt.simulate(model_of(sized), particles=9, seed=0).diagram(0)[:12].cpu()
        evolution = follow(sized, range(12))
        assert_close(evolution.probabilities @ evolution.cells, diagram)


CLASSES = (0, 2, 2), (0, 0, 2), (0, 0, 0)
IMPURITY = (0, 0.7), (0, 0)


@pytest.mark.parametrize(
    ("formula", "lattice"),
    [
        (forms_with_moves.asep_ring, Lattice(9, (0.5,), particles=3, size=2, back=(1.2,))),
        (forms_with_moves.asep_ring, Lattice(7, (2,), particles=4, back=(2,))),
        (forms_with_moves.independent_cells, Lattice(4, (2, 2), (0.3, 0.7), attach=0.2, detach=(0.5, 0.5))),
        (forms_with_moves.independent_cells, Lattice(5, (2,), alpha=0.3, beta=1.2, back=(0.5,))),
        (forms_with_moves.independent_cells, Lattice(5, alpha=0.2, beta=0.8, attach=0.1, detach=(0.4,))),
        (forms_with_moves.symmetric_lane, Lattice(5, (2,), alpha=0.3, beta=1.2, back=(2,), attach=0.1, detach=(0.3,))),
        (forms_with_moves.asep_lane, Lattice(6, (2,), alpha=0.3, beta=0.2, back=(0.9,))),
        (forms_with_moves.asep_lane, Lattice(5, alpha=0.3, beta=2, back=(0.4,))),
        (forms_with_moves.colour_blind_lane, Lattice(4, (1, 1), (0.3, 0.7), alpha=0.2, beta=0.65, overtake=IMPURITY)),
        (forms_with_moves.ring_of_classes, Lattice(6, (2, 2, 2), particles=4, species=(0, 1, 2, 1), overtake=CLASSES)),
        (
            forms_with_moves.ring_with_an_impurity,
            Lattice(7, (2, 0.5), particles=4, species=(1, 0, 0, 0), overtake=IMPURITY),
        ),
    ],
)
def test_the_formulas_for_long_lattices_agree(formula, lattice):
    lattice = replace(lattice, continuous=True)
    chain = solve(lattice)
    for name, value in formula(lattice)._asdict().items():
        if value is not None:
            assert_close(value, getattr(chain, name.removeprefix("total_")))


@pytest.mark.parametrize("kind", [{"alpha": 0.6}, {"particles": 2, "species": (0, 1)}])
def test_the_stepper_agrees_with_every_move(kind):
    moves = {"overtake": ((0, 0.9), (0.2, 0)), "back": (0.4, 0.1), "attach": 0.3, "detach": (0.1, 0.3)}
    lattice = Lattice(6, (0.9, 0.5), (0.3, 0.7), size=2, continuous=True, **moves, **kind)
    start = [1, 0, 2, 0, 0, 0]
    rows, crossings = plain_stepper.follow_cells(lattice, [start] * 20_000, time=2, bond=2, seed=0)
    evolution = follow(lattice, [2], initial=start, bond=2)
    shares = evolution.species_density[0]
    found = np.stack([(rows == 1).mean(0), (rows == 2).mean(0)])
    assert (abs(found - shares) < 4.5 * np.sqrt(shares * (1 - shares) / len(rows))).all()
    assert abs(crossings.mean() - evolution.mean_crossings) < 4.5 * np.sqrt(evolution.crossings_variance / len(rows))
