"""The closed forms, against published values and the master equation of small lattices."""

import mpmath
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import tasep_torch as tt
from tasep_torch import exact
from tests.oracles import closed_forms, master_equation, plain_stepper
from tests.oracles.lattice_case import Lattice
from tests.support.lattices import model_of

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
        (lambda: exact.open_current(2000, 1, 1, 1), 0.5),
        (lambda: exact.open_current(100, 1, hop=1 - 1e-7), 0.4999975),
        (lambda: exact.open_current(7, [0, 0.5, 0], [0.5, 0, 0]), [0, 0, 0]),
        (lambda: exact.open_current(None, [0, 0.5, 0], [0.5, 0, 0]), [0, 0, 0]),
        (lambda: exact.bulk_density([0, 0.5, 0], [0.5, 0, 0], 0.75), [0, 1, 0]),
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
        (lambda: exact.fundamental_diagram(torch.linspace(0, 0.1, 2), 0.5, particle_size=10), [0, 0]),
        (lambda: exact.trials_probability(5.5, 5, 0.5), 0),
        (lambda: exact.slow_bond_bounds(0), [0, 0]),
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
def test_open_currents_match_the_master_equation(update, alpha, beta, hop):
    lattice = Lattice(6, (hop,), alpha=alpha, beta=beta, continuous=update == "continuous")
    current = master_equation.solve(lattice).current
    assert exact.open_current(6, alpha, beta, hop, update=update).item() == pytest.approx(current, rel=1e-10)


def test_a_long_lattice_on_the_coexistence_line_keeps_its_digits():
    assert exact.open_current(20_000, 0.1, 0.1, **CONTINUOUS).item() == pytest.approx(0.09 * (1 - 1 / 20_000), rel=1e-7)


def current_in_many_digits(length, alpha, beta, hop, continuous):
    """The matrix product as a sum over walks on a half line, with no rescaling."""
    with mpmath.workdps(150):
        p = mpmath.mpf(hop)
        a = p / alpha - 1
        b = p / beta - 1
        q = 1 if continuous else 1 - p
        walks = [1] + [0] * (length + 1)
        for _ in range(length):
            before = walks[0]
            middle = [walks[h - 1] + (1 + q) * walks[h] + q * walks[h + 1] for h in range(1, length + 1)]
            origin = (a + b + 1 + q) * walks[0] + (q - a * b) * walks[1]
            walks = [origin, *middle, 0]
        normalisation = walks[0] if continuous else walks[0] + p * before
        return float(p * before / normalisation)


probabilities = st.sampled_from([1e-6, 0.01, 0.5, 1 - 1e-9, 1.0]) | st.floats(0.01, 1)


@given(st.integers(1, 120), probabilities, probabilities, probabilities, st.sampled_from(["parallel", "continuous"]))
def test_open_currents_keep_their_digits(length, alpha, beta, hop, update):
    expected = current_in_many_digits(length, alpha, beta, hop, update == "continuous")
    assert exact.open_current(length, alpha, beta, hop, update=update).item() == pytest.approx(expected, rel=1e-8)


def test_long_lattices_are_near_the_limit():
    grid = [0.01, 0.5, 0.9, 0.999, 1]
    alpha, beta, hop = np.meshgrid(grid, grid, grid)
    limit = exact.open_current(None, alpha, beta, hop)
    np.testing.assert_allclose(exact.open_current(3000, alpha, beta, hop), limit, rtol=1e-3)


def test_a_shock_costs_a_long_parallel_lattice_little():
    assert exact.open_current(20_000, 0.5, 0.5, 0.9).item() == pytest.approx(0.2 / 0.65, rel=1 / 20_000)


def test_the_default_device_does_not_matter():
    with torch.device("meta"):
        assert exact.trials_probability(20, 20, 0.5).item() == pytest.approx(0.5**20)


@pytest.mark.parametrize(
    ("lattice", "formula"),
    [
        (Lattice(9, (0.9, 0.4), particles=4, species=(0, 1, 0, 0)), closed_forms.ring),
        (Lattice(9, (1, 0.4), (0.7, 0.3), particles=3, size=2), closed_forms.ring),
        (Lattice(9, (2, 0.4), (0.7, 0.3), particles=3, continuous=True), closed_forms.ring),
        (Lattice(6, alpha=0.2, beta=0.2, continuous=True), closed_forms.open_lattice),
        (Lattice(6, (2,), alpha=0.2, beta=1.7, continuous=True), closed_forms.open_lattice),
        (Lattice(6, alpha=1, beta=0.65, continuous=True), closed_forms.open_lattice),
    ],
)
def test_the_surveys_formulas_match_the_master_equation(lattice, formula):
    found = formula(lattice)
    chain = master_equation.solve(lattice)
    np.testing.assert_allclose(found.current, chain.current, rtol=1e-9)
    np.testing.assert_allclose(found.variance, chain.variance, rtol=1e-9)
    np.testing.assert_allclose(found.species_density, chain.species_density, rtol=1e-9)


@given(st.integers(0, 3), st.integers(0, 3), st.integers(1, 2), st.floats(0, 2))
def test_the_current_with_backward_hops_solves_the_master_equation(particles, holes, size, back):
    length = max(particles * size + holes, 1)
    lattice = Lattice(length, (0.8,), particles=particles, size=size, back=(back,), continuous=True)
    expected = master_equation.solve(lattice).current
    assert float(exact.ring_current(model_of(lattice))) == pytest.approx(expected, abs=1e-12)


def test_a_long_ring_with_backward_hops_nears_the_fundamental_diagram():
    back = np.array([0, 0.5, 3])
    options = {"particle_size": 2, **CONTINUOUS}
    finite = exact.ring_current(tt.Ring(1000, 200, 2, back=back[:, None], **options))
    # The share of gaps that are open is H / (H + N − 1) here, and H / (H + N) in the limit.
    np.testing.assert_allclose(exact.fundamental_diagram(0.2, 2, back=back, **options), finite * 799 / 800)
    with pytest.raises(ValueError, match="back is a move in continuous time"):
        exact.fundamental_diagram(0.2, 0.5, back=0.1)


@pytest.mark.parametrize(
    "rates",
    [
        {"overtake": [[0, 1], [0, 0]]},
        {"back": 0.1},
        {"attach": 1},
        {"detach": 1},
        {"species_site_rates": np.ones((2, 5))},
    ],
    ids=lambda rates: next(iter(rates)),
)
def test_a_ring_without_a_formula_is_refused(rates):
    with pytest.raises(ValueError, match=next(iter(rates))):
        exact.ring_current(tt.Ring(5, 2, [1, 0.5], species=[0, 1], **rates, **CONTINUOUS))


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("kind", [{"alpha": 0.6}, {"particles": 2, "species": (0, 1)}])
def test_the_surveys_stepper_matches_the_master_equation(kind, continuous):
    lattice = Lattice(
        6, (0.9, 0.5), (0.3, 0.7), size=2, site_rates=(1, 0.5, 1, 0.3, 1, 1), continuous=continuous, **kind
    )
    stepped = plain_stepper.run(lattice, 300, seed=0)
    chain = master_equation.solve(lattice)
    assert abs(stepped.current - chain.current) < 4.5 * stepped.current_error
    assert abs(stepped.variance - chain.variance) < 4.5 * stepped.variance_error
    assert (abs(stepped.density - chain.density) < 4.5 * stepped.density_error).all()


def species_ring(hop, **options):
    return tt.exact.ring_current(tt.Ring(11, 4, hop, species=[0, 1, 0, 1], **options))


@pytest.mark.parametrize(
    ("formula", "point"),
    [
        (lambda x: tt.exact.open_current(7, *x), [0.3, 0.5, 0.8]),
        (lambda x: tt.exact.open_current(30, [x[0], 0.9], hop=x[1], update="continuous"), [0.3, 1.5]),
        (lambda x: tt.exact.open_current(None, *x), [0.7, 0.9, 0.6]),
        (lambda x: tt.exact.open_current(None, *x, update="continuous", particle_size=10), [0.1, 0.9, 0.6]),
        (lambda x: tt.exact.bulk_density(*x), [0.6, 0.2, 0.8]),
        (lambda x: tt.exact.bulk_density(*x, update="continuous"), [0.2, 0.6, 0.8]),
        (species_ring, [0.9, 0.6]),
        (lambda x: species_ring(x, update="continuous"), [1.0, 1.0]),
        (lambda x: tt.exact.ring_current(tt.Ring(9, [0, 1, 4], x[0], back=x[1], update="continuous")), [0.9, 0.2]),
        (lambda x: tt.exact.fundamental_diagram(*x, particle_size=2), [0.2, 0.7]),
        (lambda x: tt.exact.fundamental_diagram(x[0], x[1], back=x[2], update="continuous"), [0.2, 0.7, 0.1]),
        (lambda x: tt.exact.trials_probability([1, 3, 3.5, 9], 3, x[0]), [0.4]),
        (tt.exact.slow_bond_bounds, [0.1, 0.5]),
    ],
)
def test_a_formulas_gradient_is_that_of_its_differences(formula, point):
    assert torch.autograd.gradcheck(formula, torch.tensor(point, dtype=torch.float64, requires_grad=True))


@pytest.mark.parametrize("length", [None, 1, 6])
@pytest.mark.parametrize("point", [[0.3, 0.5, 1.0], [0.0, 0.5, 0.8]], ids=["certain hops", "shut entry"])
def test_at_the_end_of_a_range_the_currents_gradient_is_the_inner_one(length, point):
    def gradient(rates):
        rates = rates.requires_grad_()
        return torch.autograd.grad(tt.exact.open_current(length, *rates), rates)[0]

    at_end = torch.tensor(point, dtype=torch.float64)
    torch.testing.assert_close(gradient(at_end.clamp(1e-8, 1 - 1e-8)), gradient(at_end), atol=1e-5, rtol=0)


def test_certain_trials_have_the_slopes_of_their_polynomials():
    hop = torch.ones(4, requires_grad=True)
    tt.exact.trials_probability([2, 3, 4, 7], 3, hop).sum().backward()
    assert hop.grad.tolist() == [0, 3, -3, 0]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda x: species_ring([0.5, 1 + x]), "where a hop is certain"),
        (lambda x: species_ring([0.5, 1], back=x, update="continuous"), "no formula in back"),
    ],
)
def test_where_a_formula_has_no_gradient_backward_says_so(formula, message):
    current = formula(torch.zeros((), requires_grad=True))
    with pytest.raises(RuntimeError, match=message):
        current.backward()
