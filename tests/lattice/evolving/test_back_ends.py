"""`evolve` gives the same states on Triton as on Numba, from both cell engines."""

import numpy as np
import pytest
import torch

import tasep_torch as tt
from tests.support.lattices import CHANGING_MIX, each_update

FIELDS = "cells", "crossings", "species_density", "density_error", "mean_crossings", "mean_crossings_error"
HOP = [0.9, 0.6]


def assert_same_states(with_triton, model, times, **options):
    ours = with_triton(tt.evolve, model, times, seed=1, **options)
    cpu = tt.evolve(model, times, seed=1, device="cpu", **options)
    assert cpu.crossings.any()
    for name in FIELDS:
        assert torch.equal(getattr(ours, name).cpu(), getattr(cpu, name)), name


@each_update
def test_a_batch_with_a_drawn_start_is_the_same_on_triton(with_triton, update):
    lanes = tt.TASEP(4, [0.5, 0.8], HOP, CHANGING_MIX, mix_step=1, update=update)
    assert_same_states(with_triton, lanes, [0, 1, 2], initial_density=0.5, bond=[1, 3], lattices=9)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="the interpreter would take hours")
@each_update
@pytest.mark.parametrize(("length", "size", "species"), [(20, 1, 2), (1000, 1, 1), (3000, 1, 2), (300, 10, 5)])
def test_a_large_job_is_the_same_on_a_gpu(with_triton, update, length, size, species):
    lanes = tt.TASEP(length, [0.3, 0.8], np.linspace(0.9, 0.6, species), particle_size=size, update=update)
    assert_same_states(with_triton, lanes, [1, 1000], initial_density=0.5 / size, lattices=200_000 // length)
