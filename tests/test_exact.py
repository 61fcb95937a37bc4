"""The closed forms, against published values and the brute-force chain."""

import numpy as np
import pytest
from markov_chain import stationary
from scipy import stats

import tasep_torch as tt
from tasep_torch import exact

CONTINUOUS = {"update": "continuous"}


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (lambda: exact.open_current(1, 0.8, hop=0.6), 0.3428571428571429),
        (lambda: exact.open_current(20, 0.8, hop=0.6), 0.1950410002950844),
        (lambda: exact.open_current(3000, 0.2, 0.5, 0.6), 1 / 7),
        (lambda: exact.open_current(200, 0.8, 0.8, 0.75), 0.251406),
        (lambda: exact.open_current(None, [0.2, 0.9, 0.8], [0.9, 0.2, 0.8], 0.75), [0.154930, 0.154930, 0.25]),
        (lambda: exact.open_current(None, 1, 1, 1), 0.5),
        (lambda: exact.bulk_density([0.2, 0.9, 0.8], [0.9, 0.2, 0.9], 0.75), [0.225352, 0.774648, 0.5]),
        (lambda: exact.bulk_density([0.2, 0.9, 0.8], [0.9, 0.2, 0.9], **CONTINUOUS), [0.2, 0.8, 0.5]),
        (lambda: exact.open_current(8, 0.75, 0.4, **CONTINUOUS), 0.242629599819),
        (lambda: exact.open_current(5000, 1, 1, **CONTINUOUS), 5002 / 20002),
        (lambda: exact.open_current(None, [0.1, 1], 1, particle_size=3, **CONTINUOUS), [0.075, 0.133975]),
        (lambda: exact.open_profile(10)[[0, 4, 9]], [0.71428571, 0.51500357, 0.28571429]),
        (lambda: exact.ring_current(tt.Ring(10, 4, [0.9, 0.6], species=[0, 1, 0, 1])), 0.4 * 0.5429290327262),
        (
            lambda: exact.ring_current(tt.Ring(10, 4, [0.9, 0.6], species=[0, 1, 0, 1], **CONTINUOUS)),
            0.4 * 0.4623006388249,
        ),
        (lambda: exact.ring_current(tt.Ring([100, 1000], [30, 300], 0.75)), [0.196927, 0.195968]),
        (lambda: exact.ring_current(tt.Ring(10, [0, 3, 7, 10], 1)), [0, 0.3, 0.3, 0]),
        (lambda: exact.ring_current(tt.Ring(20, 4, particle_size=3, **CONTINUOUS)), 8 / 55),
        (lambda: exact.fundamental_diagram(0.3, 0.75), 0.195862),
        (lambda: exact.fundamental_diagram(0.2, particle_size=3, **CONTINUOUS), 0.2 * 0.4 / 0.6),
        (lambda: exact.ring_current_variance(10, 5), 0.04253450351334),
        (lambda: exact.trials_probability([19, 20, 33], 20, 0.6), stats.nbinom.pmf([-1, 0, 13], 20, 0.6)),
        (lambda: exact.step_scaling(200, 200, **CONTINUOUS), [800, 2.51984 * 200 ** (1 / 3)]),
        (lambda: exact.step_scaling(200, 200, 0.6), [1087.304, 2.74988 * 200 ** (1 / 3)]),
        (lambda: exact.slow_bond_bounds(0.5), [0.2, 0.25]),
    ],
)
def test_published_values(found, expected):
    np.testing.assert_allclose(found(), expected, rtol=4e-6, atol=1e-12)


@pytest.mark.parametrize("update", ["parallel", "continuous"])
@pytest.mark.parametrize(("alpha", "beta", "hop"), [(0.1, 0.1, 0.7), (0.9, 0.2, 1.0), (0.6, 0.8, 0.3)])
def test_open_currents_match_the_chain(update, alpha, beta, hop):
    current, _ = stationary(6, [hop], alpha=alpha, beta=beta, continuous=update == "continuous")
    assert exact.open_current(6, alpha, beta, hop, update=update).item() == pytest.approx(current, rel=1e-10)


def test_a_long_lattice_on_the_coexistence_line_keeps_its_digits():
    assert exact.open_current(20_000, 0.1, 0.1, **CONTINUOUS).item() == pytest.approx(0.09 * (1 - 1 / 20_000), rel=1e-7)
