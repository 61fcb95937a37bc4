"""What `evolve` refuses."""

import numpy as np
import pytest

import tasep_torch as tt

LANE = tt.TASEP(6, 0.5, [0.9, 0.6], update="continuous")
LONG = LANE.replace(particle_size=2)
LANES = LANE.replace(length=[4, 6])
RING = tt.Ring(6, 1, particle_size=3)
STIFF = LANE.replace(site_rates=[1, 1e9, 1, 1, 1, 1])

REFUSALS = [
    (LANE, {"times": [0, 5, 3]}, "out of order: 3.0 comes after 5.0"),
    (LANE, {"times": -1}, "times holds -1"),
    (LANE, {"times": [1, np.nan]}, "times holds nan"),
    (LANE, {"times": np.inf}, "times holds inf"),
    (LANE, {"times": []}, "flat list"),
    (LANE, {"times": [[1, 2]]}, "flat list"),
    (RING, {"times": 2.5}, "whole steps"),
    (RING, {"times": 2**32}, "at most 4,294,967,295 steps"),
    (LANE, {"initial": [0, 1, 3, 0, 0, 0]}, "holds 3, and hop has 2 species"),
    (LANE, {"initial": [0, 1, 257, 0, 0, 0]}, "holds 257"),
    (LANE, {"initial": [0, -1, 0, 0, 0, 0]}, "holds -1"),
    (LANE, {"initial": [0, np.nan, 0, 0, 0, 0]}, "holds nan"),
    (LANE, {"initial": [0.5] * 6}, "pass initial_density"),
    (LANE, {"initial": 1}, "one number"),
    (LANE, {"initial": [0] * 7}, "has 7 cells.*pass 6 cells"),
    (LANE, {"initial": [0]}, "has 1 cells"),
    (tt.TASEP(6, 0.5), {"initial": [0] * 5}, "pass 6 or 7 cells"),
    (tt.Step(6), {"initial": [0] * 6}, "13 cells, for the sites from -6 to 6"),
    (LANE, {"initial": np.zeros((0, 6))}, "at least one number"),
    (LANE, {"initial": np.zeros((4, 3, 6))}, r"\[lattices, cells\].*-1, :\]"),
    (LANES, {"initial": np.zeros((5, 6))}, r"\[lattices, 2, cells\]"),
    (LANE, {"initial": np.zeros((4, 6)), "lattices": 5}, "initial has rows for 4"),
    (LANES, {"initial": [0, 0, 0, 0, 1, 0]}, "past the end of a member that has 4 cells"),
    (LONG, {"initial": [[0] * 6, [1, 0, 1, 2, 0, 0]]}, "overlap in initial, at cells 2 and 3 of lattice 1"),
    (LONG, {"initial": [0, 1, 1, 0, 2, 2]}, "every covered cell is marked"),
    (RING, {"initial": [0, 1, 0, 0, 0, 1]}, "cells 5 and 1, round the ring. Keep"),
    (RING, {"initial": [1, 0, 0, 0, 1, 1]}, "every covered cell is marked"),
    (tt.Ring(2, 0, particle_size=3), {"initial": [0, 1]}, "overlap"),
    (tt.Step(2, particle_size=3), {"initial": [1, 0, 1, 0, 0]}, "sites -2 and 0"),
    (LANE, {"initial": [0] * 6, "initial_density": 0.5}, "pass one start"),
    (LANE, {"initial_density": 1.5}, "holds 1.5"),
    (LANE, {"initial_density": [0.1, 0.2]}, "has 2 cells"),
    (LANE, {"initial_density": np.zeros((2, 6))}, "pass initial_species_density"),
    (LANES, {"initial_density": [0.5] * 6}, "past the end of a shorter member"),
    (LANE, {"initial_species_density": [0.1, 0.2]}, r"\[2, 1\] for the same chances"),
    (LANE, {"initial_species_density": [[0.6], [0.6]]}, "adds up to 1.2 in one cell"),
    (LONG, {"initial_density": 0.6}, "adds up to 1.2 over 2 cells"),
    (RING, {"initial_density": [0.6, 0, 0, 0, 0, 0.6]}, "adds up to 1.2 over 3 cells"),
    (tt.Ring(5, 1, particle_size=2), {"initial_density": 0.5}, "can be drawn up to 0.8"),
    (LANE, {"lattices": 0}, "lattices is 0"),
    (LANES, {"lattices": (5, 3)}, r"the shape \[lattices, 2\]"),
    (LANES, {"lattices": (2,)}, "the number for each member"),
    (LANES, {"bond": 4}, "from 0 to 3"),
    (LANE, {"bond": -1}, "bond is -1"),
    (LANE, {"bond": [1, 2]}, "one for each member"),
    (LANE, {"times": 1e14}, r"One lattice would take .* shorter lattice\.$"),
    (STIFF, {"times": 1e6}, "the fastest sets the cost"),
    (LANE, {"times": 1e10, "lattices": 10**9, "keep_cells": False}, "in all"),
    (tt.Step(5, update="continuous"), {"times": 1e12}, "pass earlier times"),
    (tt.Step(2, site_rates=[0.5, 1]), {"times": 4e8}, "One lattice would take"),
    (tt.Step(2**30), {}, "pass a shorter length"),
]


@pytest.mark.parametrize(("model", "options", "message"), REFUSALS, ids=[case[-1] for case in REFUSALS])
def test_bad_input_names_its_cause(model, options, message):
    with pytest.raises(ValueError, match=message):
        tt.evolve(model, **{"times": 1} | options)


def test_a_wrong_kind_of_argument_is_named():
    with pytest.raises(TypeError, match="pass a TASEP"):
        tt.evolve([0, 1], 1)
    with pytest.raises(TypeError, match="times is None"):
        tt.evolve(LANE, None)
    with pytest.raises(TypeError, match="keep_cells"):
        tt.evolve(LANE, 1, keep_cells="no")


def test_a_job_that_would_not_fit_is_refused():
    with pytest.raises(MemoryError, match="keep_cells=False"):
        tt.evolve(tt.TASEP(10**5, 0.5), range(100), lattices=10**9)
    with pytest.raises(MemoryError, match="fewer times"):
        tt.evolve(tt.TASEP(10**9, 0.5), range(10**4), keep_cells=False)
