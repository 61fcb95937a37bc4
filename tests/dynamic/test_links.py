import numpy as np
import pytest
from scipy import linalg

from tasep_torch.core.devices import CPU
from tasep_torch.dynamic.links import helmert_basis


@pytest.mark.parametrize("count", [2, 3, 32])
def test_the_helmert_basis_is_scipys(count):
    np.testing.assert_allclose(helmert_basis(count, CPU), linalg.helmert(count), atol=1e-15)
