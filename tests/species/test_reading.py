"""The forms in which the fits take their data, and what they refuse."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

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


@pytest.mark.parametrize(
    "form",
    [
        lambda x: pd.DataFrame({"trials": x}),
        *[
            lambda x, dtype=dtype: pd.DataFrame({"trials": x}, dtype=dtype)
            for dtype in ("Int64", "UInt8", "Float64", "int64[pyarrow]", "double[pyarrow]", "category", "Sparse[int]")
        ],
        lambda x: torch.tensor(x).to_sparse(),
        lambda x: sparse.coo_array(x),
        lambda x: list(torch.tensor(x, dtype=torch.float32, requires_grad=True)),
    ],
)
def test_columns_and_sparse_arrays_are_one_data_set(fit, form):
    expected = fit(TRIALS, 20, 2, seed=0)
    assert torch.equal(fit(form(TRIALS), 20, 2, seed=0).hop, expected.hop)
    assert torch.equal(fit(form(TRIALS), form(np.full(6, 20)), 2, seed=0).hop, expected.hop)


def test_a_wide_table_is_read_as_its_array(fit):
    table = pd.DataFrame([TRIALS, TRIALS + 3]).astype({0: "Int64", 1: "Float64", 2: "int32[pyarrow]"})
    assert torch.equal(fit(table, 20, 2, seed=0).hop, fit([TRIALS, TRIALS + 3], 20, 2, seed=0).hop)


def test_one_fit_plots_any_data_set_that_it_classified(fit):
    labelled = fit(TRIALS, 20, 2, seed=0).classify([TRIALS, TRIALS, TRIALS + 100], 20)
    assert labelled.plot(2).axes[0].patches[0].get_x() == 119.5
    with pytest.raises(ValueError, match="data_set is 3"):
        labelled.plot(3)


def test_global_state_is_neither_used_nor_changed(fit):
    expected = fit(TRIALS, 20, 3, seed=2**40).hop
    state = torch.get_rng_state()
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
        ({"trials": [20, 25.5]}, ValueError, 'update="continuous"'),
        ({"trials": np.int8([50, 60]), "hops": 300}, ValueError, "trials holds 50, which is below hops=300"),
        ({"trials": torch.tensor([2048.0]).half(), "hops": 2049}, ValueError, "below hops=2049"),
        ({"trials": TRIALS[:, None]}, ValueError, "6 data sets of one particle each.*reshape"),
        ({"trials": pd.DataFrame({"a": TRIALS, "b": TRIALS})}, ValueError, "2 named columns.*the one column"),
        ({"trials": pd.DataFrame({"a": [20, None]}, dtype="Int64")}, ValueError, "pd.NA.*dropna"),
        ({"trials": pd.Series([20, None], dtype="double[pyarrow]")}, ValueError, "pd.NA.*dropna"),
        ({"update": "sequential"}, ValueError, "update is 'sequential'; pass 'parallel' or 'continuous'"),
        ({"trials": [1.5, -1], "update": "continuous"}, ValueError, "trials holds -1.0; pass the time"),
        ({"trials": [1.5, 0], "update": "continuous"}, ValueError, "trials holds 0.0; pass the time"),
        ({"trials": [1.5, np.nan], "update": "continuous"}, ValueError, "trials holds nan"),
        ({"hops": 0}, ValueError, "hops is 0"),
        ({"species": 0}, ValueError, "species is 0"),
        ({"species": 65}, ValueError, "species is 65.*to 64"),
    ],
)
def test_bad_input_is_refused(fit, change, error, message):
    with pytest.raises(error, match=message):
        fit(**{"trials": TRIALS, "hops": 20, "species": 2, **change})
