"""Moving results, and picking lattices from a run."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

import tasep_torch as tt
from tests.support.paths import VERSION_1
from tests.support.stored import DIGESTS

SHAPE = (4, 3)
NUMBERS = np.arange(12).reshape(SHAPE)
MODELS = {
    "lane": (tt.TASEP([5, 12, 8], 0.7, [0.9, 0.6]), {"particles": 7}),
    "ring": (tt.Ring(15, [3, 7, 5], [0.9, 0.6]), {"hops": 9}),
}
MASKS = st.lists(st.booleans(), min_size=4, max_size=4)
INDICES = basic_indices(SHAPE) | st.lists(st.integers(-4, 3), min_size=1, max_size=5) | MASKS


def run_of(name="lane"):
    model, rows = MODELS[name]
    return tt.simulate(model, **rows, lattices=SHAPE, seed=0, device="cpu")


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    if dataclasses.is_dataclass(value):
        value = vars(value)  # with its cached properties
    return [tensor for item in value.values() for tensor in tensors_in(item)] if isinstance(value, dict) else []


@pytest.mark.parametrize("name", DIGESTS)
def test_every_tensor_of_a_result_moves(name):
    result = tt.load(VERSION_1 / f"{name}.pt", device="cpu")
    count = len(tensors_in(result))
    for cached in "probabilities", "ess", "r_hat":
        getattr(result, cached, None)
    moved = result.to("meta")
    assert type(moved) is type(result)
    assert [tensor.device.type for tensor in tensors_in(moved)] == ["meta"] * count
    assert {tensor.device.type for tensor in tensors_in(result)} == {"cpu"}
    pd.testing.assert_frame_equal(result.cpu().to_frame(), result.to_frame())


def test_a_move_needs_a_device():
    with pytest.raises(ValueError, match="device is 'abacus'"):
        run_of().to("abacus")
    with pytest.raises(TypeError, match="keeps its dtypes"):
        run_of().to(torch.float32)


@given(name=st.sampled_from(list(MODELS)), index=INDICES)
def test_a_part_is_the_lattices_that_numpy_would_pick(tmp_path_factory, name, index):
    run = run_of(name)
    numbers = np.asarray(NUMBERS[index])
    path = tmp_path_factory.mktemp("part") / "part.pt"
    run[index].save(path)
    part = tt.load(path, device="cpu")
    assert np.array_equal(part.lattice_numbers, numbers)
    assert np.array_equal(part.exit_time, run.exit_time.numpy().reshape(12, 7)[numbers])
    rows = run.to_frame().set_index("lattice").loc[numbers.ravel()].reset_index()
    pd.testing.assert_frame_equal(part.to_frame(), rows)
    assert "Run of" in repr(part)
    for position, number in enumerate(numbers.ravel()):
        assert torch.equal(part.diagram(position), run.diagram(number))


def test_a_part_of_a_part_shows_its_own_traffic():
    part = run_of()[1:, ::2][torch.tensor([False, False, True])][0, -1]
    assert part.plot().axes[0].get_title("left") == "Lattice 11"
    occupied = part.diagram()[:, 0] > 0
    assert part.diagram().shape == (part.exit_time[-1] + 1, 8 + 1)
    assert occupied[part.entry_time.long()].all()
    assert not occupied[: part.entry_time[0]].any()


def test_a_run_is_a_sequence_of_lattices():
    run = run_of()
    assert len(run) == 4
    assert [int(lattice.lattice_numbers) for row in run for lattice in row] == list(range(12))
    assert run[0, 0]
    with pytest.raises(TypeError, match="single lattice"):
        len(run[0, 0])
    with pytest.raises(ValueError, match="no lattices"):
        run[:0].diagram()
    for index in 4, (0, 0, 0), "trials", [True, False]:
        with pytest.raises(IndexError, match=r"shape \[4, 3\].*for particles"):
            run[index]
