"""What the fits have in common."""

import numpy as np
import pytest
import torch

import tasep_torch as tt

pytestmark = pytest.mark.parametrize("fit", [tt.fit_em, tt.fit_gibbs])
TRIALS = np.array([21, 22, 35, 20, 38, 33])


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "form",
    [
        list,
        read_only,
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(">u8"),
        lambda x: x[::-1].copy()[::-1],
        lambda x: torch.tensor(x, dtype=torch.float32, requires_grad=True),
        lambda x: torch.tensor(x).repeat_interleave(2)[::2],
    ],
)
def test_trials_in_any_form(fit, form):
    given = form(TRIALS)
    found = fit(given, 20, 2, seed=0)
    assert found.labels.tolist() == [0, 0, 1, 0, 1, 1]
    assert torch.equal(found.hop, fit(TRIALS, 20, 2, seed=0).hop)
    assert [int(x) for x in TRIALS] == (given if isinstance(given, list) else given.tolist())


def test_global_state_is_neither_used_nor_changed(fit):
    expected, state = fit(TRIALS, 20, 3, seed=2**40).hop, torch.get_rng_state()
    torch.set_default_dtype(torch.float64)
    try:
        assert torch.equal(fit(TRIALS, 20, 3, seed=2**40).hop, expected)
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_fit_prints_its_species(fit):
    assert "of 2 species to 6 particles\n" in repr(fit(TRIALS, 20, 2, seed=0))
    assert "[2] data sets" in repr(fit([TRIALS, TRIALS], 20, 2, seed=0))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"trials": [20, 25.5]}, ValueError, "trials holds 25.5; pass whole numbers"),
        ({"trials": [20, 2**24 + 0.5]}, ValueError, "trials holds 16777216.5"),
        ({"trials": [20, float("nan")]}, ValueError, "trials holds nan"),
        ({"trials": [20, float("inf")]}, ValueError, "trials holds inf"),
        ({"trials": [20, 19]}, ValueError, "trials holds 19, which is below hops=20.*add hops"),
        ({"trials": [20, 1e30]}, ValueError, "trials sum to over"),
        ({"trials": []}, ValueError, "trials.*no data"),
        ({"trials": np.zeros((0, 5))}, ValueError, "trials.*no data"),
        ({"trials": 25}, ValueError, r"trials.*pass \[particles\]"),
        ({"trials": [[20, 21], []]}, ValueError, "data set with no data"),
        ({"hops": [20, 20]}, ValueError, "hops has shape"),
        ({"hops": [20, 20, 20, 21, 5, 5]}, ValueError, "trials holds 20, which is below hops=21"),
        ({"hops": 2.5}, ValueError, "hops holds 2.5"),
        ({"trials": ["20"]}, TypeError, "trials.*numbers"),
        ({"trials": np.ma.masked_equal([20, 99], 99)}, ValueError, "trials has masked"),
        ({"trials": torch.tensor(25).expand(10**6, 10**6)}, MemoryError, "GiB.*fewer data sets"),
        ({"hops": 0}, ValueError, "hops is 0"),
        ({"species": 0}, ValueError, "species is 0"),
        ({"species": 65}, ValueError, "species is 65.*to 64"),
    ],
)
def test_bad_input_is_refused(fit, change, error, message):
    with pytest.raises(error, match=message):
        fit(**{"trials": TRIALS, "hops": 20, "species": 2, **change})
