import numpy as np
from scipy import linalg

import tasep_torch as tt


def test_solve_ode_matches_a_matrix_exponential():
    matrix = np.array([[-0.1, 2], [-2, -0.3]])
    times = [5, 1, 2.5, 2.5, 11]
    starts = np.array([[1, 0], [2, 3]])
    path = tt.solve_ode(lambda t, x, theta: x @ x.new_tensor(matrix).T * theta, times, starts, [1.0])
    exact = [[linalg.expm(matrix * (t - min(times))) @ start for t in times] for start in starts]
    np.testing.assert_allclose(path.cpu(), exact, atol=1e-7)
