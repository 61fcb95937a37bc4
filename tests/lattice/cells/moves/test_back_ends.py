"""Triton gives the same integers as Numba, in every record of the cell moves, and so does each of Numba's ways."""

import numpy as np
import pytest
import torch

import tasep_torch as tt
from tasep_torch.lattice.cells.moves.attempts import BURST, EVERY_BOND, KINDS, SWEEPS_BETWEEN_LOOKS
from tasep_torch.lattice.cells.moves.stepper import CellMoves
from tasep_torch.lattice.cells.records import REPLICAS
from tests.support.cells import SEED, STOPS, assert_same_records, blocks_of, legs_of, new_records, random_cells
from tests.support.lattices import CHANGING_MIX, CONTINUOUS, RATES

HOP = [0.9, 0.6]
OVERTAKE = [[0.2, 1], [0.3, 0]]

IN_CONTINUOUS_TIME = {
    "lane": tt.TASEP(5, 0.8, 1.0, beta=0.4, **CONTINUOUS),
    "one site": tt.TASEP(1, 0.8, HOP, **CONTINUOUS),
    "ragged": tt.TASEP([3, 5], 0.9, HOP, CHANGING_MIX, mix_step=2, attach=0.2, overtake=OVERTAKE, **CONTINUOUS),
    "long particles": tt.TASEP(
        7, 0.9, HOP, site_rates=RATES[:7], particle_size=3, back=[0.5, 1], attach=0.3, detach=[0.2, 0.1], **CONTINUOUS
    ),
    "many species": tt.TASEP(3, 2.0, np.linspace(0.3, 1, 5), attach=0.5, detach=np.linspace(1, 0.5, 5), **CONTINUOUS),
    "ring": tt.Ring(5, 3, HOP, back=[0.3, 0.2], overtake=OVERTAKE, **CONTINUOUS),
    "tiles": tt.TASEP(8, 2.0, HOP, site_rates=RATES[:8], particle_size=[1, 3], overtake=OVERTAKE, **CONTINUOUS),
    "ring of tiles": tt.Ring(8, 2, HOP, particle_size=3, attach=0.1, detach=0.1, overtake=OVERTAKE, **CONTINUOUS),
    "ring of long particles": tt.Ring(
        7, 2, HOP, particle_size=2, back=[0.5, 1], attach=0.3, detach=[0.2, 0.1], overtake=OVERTAKE, **CONTINUOUS
    ),
}


def run_moves(model, has_tallies=True, dtype=np.int8, looks=(2, 0, 1), *, device):
    members = np.arange(model.member_count)
    (stepper,) = CellMoves(model, SEED, torch.device(device)).steppers(members)
    if has_tallies:
        blocks = blocks_of(model, members, [REPLICAS])._replace(bonds=np.full(len(members), EVERY_BOND))
        updates = np.outer(SWEEPS_BETWEEN_LOOKS * model.flat("length", members).repeat(REPLICAS), looks)
    else:
        blocks = blocks_of(model, members, [9, 4])
        blocks = blocks._replace(bonds=blocks.bonds // (1 + blocks.indices % 2))
        updates = np.random.default_rng(0).integers([BURST + 8, 5, 5], size=(blocks.counts.sum(), len(STOPS)))
    cells = random_cells(model, members, blocks, dtype).to(device)
    records = new_records(model, cells, blocks, KINDS * stepper.tables.limits.shape[2], has_tallies)
    stepper.run(blocks, legs_of(model, updates), records)
    return [records]


def assert_same_moves(with_triton, model, **options):
    assert_same_records(with_triton(run_moves, model, **options), run_moves(model, **options, device="cpu"))


@pytest.mark.parametrize("name", IN_CONTINUOUS_TIME)
def test_triton_makes_the_same_moves(with_triton, name):
    assert_same_moves(with_triton, IN_CONTINUOUS_TIME[name])


@pytest.mark.parametrize("name", ["ragged", "ring of long particles"])
def test_triton_makes_the_same_moves_in_uneven_legs(with_triton, name):
    assert_same_moves(with_triton, IN_CONTINUOUS_TIME[name], has_tallies=False, dtype=np.int32)


@pytest.mark.parametrize(
    "model",
    [
        *IN_CONTINUOUS_TIME.values(),
        tt.TASEP([1, 200, 300], [0.2, 1, 3], HOP, attach=0.01, detach=[0.02, 0], back=0.3, **CONTINUOUS),
        tt.Ring([1, 200], 1, HOP, attach=0.02, detach=0.03, overtake=OVERTAKE, **CONTINUOUS),
    ],
)
def test_numba_gives_the_same_integers_in_any_way(model, monkeypatch):
    """Side by side or one lattice at a time, and by class or by limit."""

    def run():
        states = tt.evolve(model, [1, 1500], bond=0, lattices=20, seed=SEED, device="cpu")
        return torch.cat([states.cells.flatten(), states.crossings.flatten()])

    side_by_side = run()
    monkeypatch.setattr("tasep_torch.lattice.cells.moves.stepper._LONGEST_SIDE_BY_SIDE", 0)
    assert torch.equal(run(), side_by_side)
    monkeypatch.setattr("tasep_torch.lattice.cells.moves.stepper.has_classes", lambda _: False)
    assert torch.equal(run(), side_by_side)


def test_a_run_that_is_cut_into_many_launches_gives_the_same_integers(with_triton, monkeypatch):
    monkeypatch.setattr("tasep_torch.kernels.gpu.launch._SECONDS_BETWEEN_WAITS", 0)
    assert_same_moves(with_triton, IN_CONTINUOUS_TIME["lane"], looks=(5, 0, 1))
