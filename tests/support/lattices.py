"""What the tests of lattices share."""

import numpy as np
import torch
from hypothesis import strategies as st

import tasep_torch as tt

PAPER = tt.TASEP(length=20, alpha=0.8, hop=[0.9, 0.6], mix=[0.5, 0.5])
probability = st.one_of(st.just(1.0), st.floats(0.05, 1))
seeds = st.integers(0, 2**64 - 1)


def fields(run):
    return torch.stack([run.trials, run.species, run.entry_time, run.exit_time]).cpu().long()


def assert_within_errors(stats, name, expected):
    value, error = (getattr(stats, name + ending).cpu().numpy() for ending in ("", "_error"))
    # With 32 replicas the error is itself uncertain, so 4.7 of them are as rare as 4 true ones.
    assert (abs(value - np.asarray(expected)) <= 4.7 * error + 1e-12).all(), (name, value, expected, error)


def slow_bond(length, rate):
    return (1,) * (length - 1) + (rate,)
