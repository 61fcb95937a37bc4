"""A continuous spread is taken neither for a few species nor for many."""

import numpy as np
import pytest

import tasep_torch as tt


@pytest.mark.parametrize(
    ("failures", "reason"),
    [
        (lambda random, size: random.negative_binomial(20, random.uniform(0.3, 0.9, size)), "continuum"),
        (lambda random, size: random.negative_binomial(20, random.beta(6, 3, size)), "continuum"),
        (lambda random, size: random.binomial(20, 0.5, size), "independent"),
        (lambda random, size: 3 * random.poisson(4, size), "No mixture"),
    ],
)
@pytest.mark.parametrize("particles", [3000, 10**6])
def test_no_species_are_invented(failures, reason, particles):
    found = tt.identify(20 + failures(np.random.default_rng(0), particles), 20, seed=0)
    assert not found.fits
    assert (found.labels == -1).all()
    assert reason in repr(found)


def test_more_species_are_told_from_a_continuum():
    random = np.random.default_rng(0)
    hop = np.stack([random.choice(np.linspace(0.2, 0.9, 8), 1000), random.triangular(0.1, 0.2, 0.9, 1000)])
    trials = 1000 + random.negative_binomial(1000, hop)
    found = tt.identify(trials, 1000, steps=2000, seed=0)
    assert found.more_species.tolist() == [True, False]
    assert found.continuum.tolist() == [False, True]
    assert not found.fits.any()
    assert "(0) hold more species than most_species=6: raise most_species" in repr(found)
    assert "raise most_species" in repr(tt.identify(trials[0], 1000, most_species=1, steps=2000, seed=0))
    assert tt.identify(trials[0], 1000, most_species=10, steps=2000, seed=0).species_count == 8
    assert tt.identify(trials[0], 1000, most_species=8, steps=2000, seed=0).species_count == 8
