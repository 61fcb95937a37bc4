import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tasep_torch.ode.grids import Interpolation


@pytest.mark.parametrize("node_count", [9, 200])
def test_interpolation_is_exact_for_quintics(node_count):
    nodes = torch.linspace(0, 1, node_count).double() ** 1.3
    times = torch.linspace(0, 1, 77).double()
    torch.testing.assert_close(Interpolation(nodes, times)(nodes**5 - nodes), times**5 - times)


@given(sizes=st.lists(st.integers(2, 9), min_size=1, max_size=4))
def test_no_polynomial_spans_a_break(sizes):
    """Piece k runs from k to k + 1, and has a polynomial of its own, of as high a degree as its nodes can give."""

    def polynomial(piece, times):
        return piece + (times - piece) ** min(sizes[piece] - 1, 5)

    nodes = [piece + torch.linspace(0, 1, size).double() for piece, size in enumerate(sizes)]
    times = [piece + torch.tensor([1e-6, 0.3, 0.9, 1]).double() for piece in range(len(sizes))]
    values = torch.cat([polynomial(piece, own) for piece, own in enumerate(nodes)])
    exact = torch.cat([polynomial(piece, own) for piece, own in enumerate(times)])
    interpolation = Interpolation(torch.cat(nodes), torch.cat(times))
    torch.testing.assert_close(interpolation(values), exact)
    torch.testing.assert_close(interpolation.matrix() @ values, exact)
