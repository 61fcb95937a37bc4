import pytest
import torch

from tasep_torch.ode.grids import Interpolation


@pytest.mark.parametrize("node_count", [9, 200])
def test_interpolation_is_exact_for_quintics(node_count):
    nodes = torch.linspace(0, 1, node_count).double() ** 1.3
    times = torch.linspace(0, 1, 77).double()
    torch.testing.assert_close(Interpolation(nodes, times)(nodes**5 - nodes), times**5 - times)
