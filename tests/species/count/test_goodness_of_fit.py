"""Trials of the wrong shape are refused, and those of the right shape are not, however they were cut short."""

import numpy as np
import pytest

import tasep_torch as tt

UNEQUAL_HOPS = {
    "equal": lambda random, shape: np.full(shape, 40),
    "one odd": lambda random, shape: np.tile(np.where(np.arange(shape[1]) == 0, 41, 40), (shape[0], 1)),
    "spread": lambda random, shape: random.integers(20, 61, shape),
}


@pytest.mark.parametrize("kind", UNEQUAL_HOPS)
def test_the_shape_is_checked_whatever_the_hops(kind):
    random = np.random.default_rng(0)
    hops = UNEQUAL_HOPS[kind](random, (5, 1000))
    options = {"steps": 2000, "seed": 0}
    assert tt.identify(hops + 10 * random.binomial(hops, 0.05), hops, **options).wrong_shape.all()
    assert tt.identify(hops + random.binomial(hops, 0.5), hops, **options).wrong_shape.all()
    assert tt.identify(random.gamma(3 * hops), hops, update="continuous", **options).wrong_shape.all()
    assert tt.identify(hops + random.negative_binomial(hops, 0.6), hops, **options).fits.all()


@pytest.mark.parametrize("stop", ["after given trials", "at a hop or a deadline"])
def test_a_million_particles_raise_no_alarm_however_they_are_stopped(stop):
    random = np.random.default_rng(0)
    hop = random.choice([0.9, 0.5], 10**6)
    deadline = random.integers(1, 60, len(hop))
    hops = np.zeros(len(hop), int)
    trials = np.zeros(len(hop), int)
    for step in range(60):
        going = step < deadline
        if stop == "at a hop or a deadline":
            going &= hops < 20
        hops[going & (random.random(len(hop)) < hop)] += 1
        trials[going] += 1
    found = tt.identify(trials, hops, steps=2000, seed=0)
    assert found.species_count == 2


@pytest.mark.parametrize("particles", [5000, 50_000])
@pytest.mark.parametrize(
    "failures",
    [
        lambda random, hops: random.negative_binomial(hops, 0.7) + 10 * random.binomial(hops, 0.02),
        lambda random, hops: random.negative_binomial(hops / 4, 0.2),
    ],
)
def test_noise_in_each_hop_is_neither_species_nor_a_continuum(failures, particles):
    random = np.random.default_rng(1)
    hops = random.integers(5, 60, (3, particles))
    found = tt.identify(hops + failures(random, hops), hops, steps=2000, seed=0)
    assert found.wrong_shape.all()
    assert not found.continuum.any()
