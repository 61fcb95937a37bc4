"""Triton gives the same numbers as Numba."""

import numpy as np
import pytest
import torch

import tasep_torch as tt
from tasep_torch.core.devices import CPU
from tasep_torch.lattice.last_passage.geometry import geometry_of
from tasep_torch.lattice.last_passage.plan import Plan
from tasep_torch.lattice.last_passage.records import Lattices, Walk
from tasep_torch.lattice.last_passage.state import LatticeState
from tests.support.lattices import CHANGING_MIX, CONTINUOUS, PAPER, RATES, fields, simulate_rows

MODELS_FOR_TRITON = [
    tt.TASEP(9, 0.5, [0.9, 0.4], beta=0.3, site_rates=RATES[:9], particle_size=3, **CONTINUOUS),
    tt.TASEP([5, 7, 6], [0.2, 0.5, 1], [0.9, 0.4], CHANGING_MIX, mix_step=4, beta=[0.3, 0.1, 1]),
    tt.TASEP([70, 100, 66], 0.9, [0.9, 0.4], CHANGING_MIX, mix_step=30, particle_size=10),
    tt.TASEP(90, 0.9, [0.9, 0.4], particle_size=37, site_rates=RATES[:90], **CONTINUOUS),
    tt.TASEP(8192 + 3, 0.9, [0.9, 0.8], particle_size=5, beta=0.01),
    tt.Step(40, [0.9, 0.4], site_rates=RATES[:40], particle_size=2),
    tt.Ring(12, [4, 5, 7], [0.9, 0.4]),
    tt.Ring(83, [35, 40, 41], [0.9, 0.4], site_rates=RATES[:83], particle_size=2, **CONTINUOUS),
    tt.Ring(8200, 8198, 0.7),
    tt.TASEP([6, 7, 5], 0.9, [0.9, 0.4, 1], species_beta=[0.2, 1, 0.5], species_site_rates=RATES[:21].reshape(3, 7)),
]


@pytest.mark.parametrize(
    ("model", "particles", "lattices"),
    [
        (PAPER, 12, 300),
        (tt.TASEP(1, 1, 1), 3, 1),
        (tt.TASEP(32, 0.3, [1, 0.5, 0.2], [0.2, 0.5, 0.3]), 5, 130),
        (tt.TASEP(33, 0.9, np.linspace(0.3, 1, 11)), 6, 70),
        (tt.TASEP(7, 1e-7, [1e-6, 1e-9]), 6, 200),
        (tt.TASEP(130, 0.5, [1e-6, 0.5]), 4, 5),
        (tt.TASEP(1000, 0.8, [0.9, 0.6]), 4, 3),
        (tt.TASEP(8192 + 40, 0.8, [0.6, 0.61]), 4, 2),
    ],
)
def test_triton_gives_the_same_integers(with_triton, model, particles, lattices):
    seed = 2**63 + 2**32 + model.length if model.length > 1 else 1
    ours = with_triton(tt.simulate, model, particles, lattices, seed=seed)
    assert torch.equal(fields(ours), fields(tt.simulate(model, particles, lattices, seed=seed, device="cpu")))


def test_triton_launches_very_long_lattices_in_turns(with_triton, monkeypatch):
    monkeypatch.setattr("tasep_torch.lattice.last_passage.gpu.layout._MOST_BLOCKS", 128)
    monkeypatch.setattr("tasep_torch.lattice.last_passage.gpu.launch._THREADS_IN_FLIGHT", 256)
    model = tt.TASEP(4097, 0.8, 0.5)
    ours = with_triton(tt.simulate, model, 2, 3, seed=0)
    assert torch.equal(fields(ours), fields(tt.simulate(model, 2, 3, seed=0, device="cpu")))


@pytest.mark.parametrize("model", MODELS_FOR_TRITON, ids=range(len(MODELS_FOR_TRITON)))
def test_triton_gives_the_same_runs(with_triton, model):
    is_short = np.max(model.length) < 1000  # the interpreter is slow
    rows = 6 if is_short else 3
    lattices = (1, 3) if is_short else 1
    ours = with_triton(simulate_rows, model, rows, lattices, seed=9)
    cpu = simulate_rows(model, rows, lattices, seed=9, device="cpu")
    assert torch.equal(fields(ours), fields(cpu))
    assert torch.equal(ours.exit_time.cpu(), cpu.exit_time)


@pytest.mark.parametrize("index", [0, 3, 4, 6, 7, 9])
def test_triton_gives_the_same_sums(with_triton, index):
    model = MODELS_FOR_TRITON[index]

    def two_segments(device):
        members = np.arange(model.member_count)
        plan = Plan(geometry_of(model), members, seed=1)
        sets = torch.from_numpy(members).to(device)
        state = LatticeState.start(plan, Lattices(numbers=sets + 5, sets=sets))
        profile = isinstance(model, tt.TASEP) or model.site_rates is not None
        state.advance(1)
        segment = state.advance(2 if model.longest_length > 1000 else 6, 2, profile, total_trials=not profile)
        records = segment.particle_counts, segment.stays, segment.blocked, segment.total_trials
        results = [state.history, state.last_row * state.in_row(), segment.checkpoint_times, *records]
        return [result.cpu() for result in results if result is not None]

    for ours, cpu in zip(with_triton(two_segments), two_segments(CPU), strict=True):
        assert torch.equal(ours, cpu)


@pytest.mark.parametrize(
    "model",
    [
        tt.TASEP([7, 5], 0.9, [0.9, 0.4, 1], beta=0.2, particle_size=2, **CONTINUOUS),
        tt.TASEP(36, 0.9, 0.8, site_rates=RATES[:36], particle_size=3, **CONTINUOUS),
        tt.Ring(9, [3, 4], [0.9, 0.4], site_rates=RATES[:9], particle_size=2, **CONTINUOUS),
        tt.Ring(36, 34, 0.9, site_rates=RATES[:36], **CONTINUOUS),
    ],
    ids=["unequal lanes", "wide lane", "unequal rings", "wide ring"],
)
def test_triton_walks_back_to_the_same_sums(with_triton, model):
    rows = 4

    def walked(device):
        members = np.arange(model.member_count)
        plan = Plan(geometry_of(model), members, seed=1)
        sets = torch.from_numpy(members.repeat(32)).to(device)
        state = LatticeState.start(plan, Lattices(numbers=torch.arange(len(sets), device=device), sets=sets))
        state.advance(1)
        tape = state.advance(rows, tape=True).tape
        random = np.random.default_rng(0)

        def drawn(*shape):
            return torch.from_numpy(random.normal(size=shape)).to(device)

        by_site = model.species_count, model.longest_length
        walk = Walk(
            first_row=1,
            end_row=1 + rows,
            tape=tape,
            species=state.species,
            waiting_weights=drawn(len(members), *by_site),
            blocked_weights=drawn(len(members), *by_site),
            row_adjoints=drawn(*state.last_row.shape) * state.in_row(),
            history_adjoints=drawn(*state.history.shape),
            entry_sums=drawn(len(sets)),
            hop_sums=drawn(len(sets), *by_site),
        )
        state.walk_back(walk)
        return [walk.row_adjoints * state.in_row(), walk.history_adjoints, walk.entry_sums, walk.hop_sums]

    for ours, cpu in zip(with_triton(walked), walked(CPU), strict=True):
        torch.testing.assert_close(ours.cpu(), cpu, rtol=1e-12, atol=1e-12)


def test_triton_gives_the_same_measurement(with_triton, monkeypatch):
    monkeypatch.setattr("tasep_torch.lattice.last_passage.stationary.martingale._FEWEST_ROWS_IN_A_STEP", 4)
    ring = tt.Ring(5, [2, 3], 0.5)
    ours = with_triton(tt.measure, ring, precision=0.1, seed=0)
    cpu = tt.measure(ring, precision=0.1, seed=0, device="cpu")
    assert_same_measurement(ours, cpu)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="it tests a GPU's own arithmetic")
@pytest.mark.parametrize(
    "model",
    [
        tt.TASEP([20, 17, 20], [0.8, 0.1, 0.4], [0.9, 0.6, 0.3], **CONTINUOUS),
        tt.Ring(10, 3, [0.9, 0.6], site_rates=RATES[:10]),
    ],
    ids=["lanes", "drawn species"],
)
def test_a_gpu_adds_up_a_measurement_to_the_same_bits(model):
    ours = tt.measure(model, precision=0.01, seed=0, device="cuda")
    assert_same_measurement(ours, tt.measure(model, precision=0.01, seed=0, device="cpu"))


def assert_same_measurement(ours, cpu):
    for name, expected in vars(cpu).items():
        if isinstance(expected, torch.Tensor):
            assert torch.equal(getattr(ours, name).cpu(), expected), name
