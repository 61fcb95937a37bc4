"""Sums in a fixed order are right, and depend on nothing but their terms."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import pad

from tasep_torch.core.devices import choose_device
from tasep_torch.lattice.ordered_sums import ordered_mean, ordered_sum

lists_of_terms = st.lists(st.floats(0, 1e20), min_size=1, max_size=70)


@given(lists_of_terms)
def test_a_sum_is_right_and_leaves_its_terms_alone(terms):
    values = torch.tensor(terms, dtype=torch.float64, device=choose_device(None))
    assert ordered_sum(values, 0).item() == pytest.approx(math.fsum(terms), rel=1e-15)
    assert ordered_mean(values, 0).item() == pytest.approx(math.fsum(terms) / len(terms), rel=2e-15)
    assert values.tolist() == terms


@given(lists_of_terms, st.integers(0, 70), st.integers(-3, 2))
def test_a_sum_has_the_same_bits_in_any_tensor(terms, zeros, dimension):
    values = torch.tensor(terms, dtype=torch.float64)
    padded = pad(values, (0, zeros)).to(choose_device(None))
    sums = ordered_sum(padded.expand(2, 3, -1).movedim(-1, dimension).contiguous(), dimension)
    assert sums.tolist() == [[ordered_sum(values, 0).item()] * 3] * 2
