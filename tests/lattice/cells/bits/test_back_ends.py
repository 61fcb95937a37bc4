"""Triton gives the same integers as Numba, in every record of the cell bits."""

import numpy as np
import pytest
import torch

import tasep_torch as tt
from tasep_torch.lattice.cells.bits.coins import FIRST_DIGITS
from tasep_torch.lattice.cells.bits.stepper import CellBits
from tasep_torch.lattice.cells.bits.tape import BITS, LANES
from tests.support.cells import SEED, assert_same_records, blocks_of, legs_of, new_records, random_cells
from tests.support.lattices import CHANGING_MIX, PAPER, RATES

HOP = [0.9, 0.6]

# With the bits of a word that each lattice takes.
IN_PARALLEL_TIME = {
    "paper": (PAPER, 1),
    "one site": (tt.TASEP(1, 0.7, 0.6), 1),
    "exit apart, in the last word": (tt.TASEP(12, 0.8, HOP, CHANGING_MIX, mix_step=2, beta=0.3), 4),
    "round chances": (tt.TASEP(5, 1, [1, 0.75, 0.5]), 2),
    "ragged": (tt.TASEP([3, 4, 3], [0.2, 0.5, 1], 0.7, beta=[0.3, 0.1, 1]), 1),
    "long particles": (tt.TASEP(9, 0.9, HOP, site_rates=RATES[:9], particle_size=3), 4),
    "many species": (tt.TASEP(3, 0.9, np.linspace(0.3, 1, 5), beta=0.4), 8),
    "a lane to itself": (tt.TASEP(100, 0.9, 0.7, particle_size=7), 32),
    "ring": (tt.Ring(7, 3, HOP), 2),
    "ring that ends a word": (tt.Ring(8, 3, 0.6, site_rates=RATES[:8]), 8),
    "ring of long particles": (tt.Ring(11, 2, HOP, particle_size=3), 4),
}


def run_bits(model, bits, has_tallies=True, dtype=np.int8, steps=(2, 1, 2), *, device):
    """The records of each stepper, for blocks that lack a few lattices and have legs of their own."""
    members = np.arange(model.member_count)
    results = []
    for stepper in CellBits(model, SEED, torch.device(device)).steppers(members, np.full(len(members), bits)):
        blocks = blocks_of(model, stepper.members, [LANES * BITS // bits - 3])
        cells = random_cells(model, stepper.members, blocks, dtype).to(device)
        results.append(new_records(model, cells, blocks, model.species_count, has_tallies))
        updates = [np.roll(steps, block) + block for block in range(len(blocks.sets))]
        stepper.run(blocks, legs_of(model, updates), results[-1])
    return results


def assert_same_bits(with_triton, model, bits, **options):
    assert_same_records(with_triton(run_bits, model, bits, **options), run_bits(model, bits, **options, device="cpu"))


@pytest.mark.parametrize("name", IN_PARALLEL_TIME)
def test_triton_steps_the_same_bits(with_triton, name):
    assert_same_bits(with_triton, *IN_PARALLEL_TIME[name])


def test_triton_settles_long_races_alike(with_triton):
    """These hops are so rare that a race must outlast its first digits for one to happen."""
    model = tt.Ring(126, 60, 0.99 * 2.0**-FIRST_DIGITS)
    options = {"bits": 32, "has_tallies": False, "steps": (0, 0, 30)}
    ours, cpu = with_triton(run_bits, model, **options), run_bits(model, **options, device="cpu")
    assert not torch.equal(cpu[0].snapshots[:, 0], cpu[0].cells)
    assert all(torch.equal(own.cpu(), expected) for own, expected in zip(ours[0], cpu[0], strict=True))


def test_a_run_that_is_cut_into_many_launches_gives_the_same_integers(with_triton, monkeypatch):
    monkeypatch.setattr("tasep_torch.kernels.gpu.launch._SECONDS_BETWEEN_WAITS", 0)
    assert_same_bits(with_triton, tt.Ring(3, [1, 2], 0.75), 8, steps=(3, 0, 0), has_tallies=False, dtype=np.int32)
