"""Working across many short rows gives what torch gives along each."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tasep_torch.species.short_rows import ascending_order, running_counts, running_totals

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
shapes = st.tuples(st.sampled_from([1, 7, 1500]), st.integers(1, 18))


def digits(shape):
    return torch.randint(10, shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("convert", [lambda x: x, lambda x: x > 4, lambda x: 1 / x.double(), lambda x: x.float().log()])
@given(shapes)
def test_the_order_is_that_of_a_stable_sort(convert, shape):
    values = convert(digits((2, *shape))).transpose(0, 1)
    assert torch.equal(ascending_order(values.to(DEVICE)).cpu(), values.argsort(stable=True))


@given(shapes)
def test_running_counts_start_again_in_each_row(shape):
    mask = digits(shape) > 4
    assert torch.equal(running_counts(mask.to(DEVICE)).cpu(), mask.cumsum(1))


@given(shapes)
def test_running_totals_go_down_the_first_axis(shape):
    values = digits((*shape, 3)).double()
    assert torch.equal(running_totals(values.to(DEVICE)).cpu(), values.cumsum(0))
