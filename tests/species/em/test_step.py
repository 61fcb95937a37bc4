"""EM's iterations and their momentum, on both back ends."""

import numpy as np
import pytest
import torch
from scipy import optimize, special

import tasep_torch as tt
from tests.oracles.plain_em import log_joint, plain_em
from tests.support.simulated_trials import drawn_trials, trials_of


@pytest.mark.parametrize("iterations", [0, 1, 2, 30])
def test_iterations_are_those_of_plain_em(on_each_back_end, iterations):
    trials = trials_of([0.9, 0.6, 0.4], 200)[0].numpy()
    start = np.array([0.95, 0.7, 0.5])
    fit = on_each_back_end(tt.fit_em, trials, 20, 3, initial_hop=start, iterations=iterations, accelerate=False)
    hop, mix = plain_em(trials, 20, start, iterations)
    np.testing.assert_allclose(fit.hop.cpu(), hop, rtol=1e-11)
    np.testing.assert_allclose(fit.mix.cpu(), mix, rtol=1e-11)
    assert fit.iterations == iterations
    assert not fit.converged
    assert "Not converged" in repr(fit)


def test_the_likelihood_never_falls():
    trials = trials_of([0.7, 0.6], 300, 40)
    scores = torch.stack([tt.fit_em(trials, 20, 4, starts=1, iterations=n, seed=0).log_likelihood for n in range(150)])
    assert (scores.diff(dim=0) >= 0).all()
    assert (scores[-1] > scores[0]).all()


@pytest.mark.parametrize(("hop", "particles"), [([0.9, 0.6], 100), ([0.7, 0.66], 10**6)])
def test_the_maximum_is_reached(hop, particles):
    trials = trials_of(hop, particles)[0].numpy()
    values, counts = np.unique(trials, return_counts=True)

    def minus_log_likelihood(parameters):
        fast, slow, share = parameters
        return -counts @ special.logsumexp(log_joint(values, 20, [fast, slow], [share, 1 - share]), 1)

    precisely = {"xatol": 1e-8, "fatol": 1e-8}
    best = optimize.minimize(minus_log_likelihood, [*hop, 0.5], method="Nelder-Mead", options=precisely)
    fit = tt.fit_em(trials, 20, 2, seed=0)
    assert fit.converged
    assert fit.log_likelihood.item() == pytest.approx(-best.fun, abs=1e-4)
    np.testing.assert_allclose(fit.hop.cpu(), best.x[:2], atol=1e-4)


@pytest.mark.parametrize(("hop", "particles", "sets"), [([0.8, 0.6], 100, 5), ([0.05, 0.01], 600, 1)])
def test_triton_finds_the_same_fit(with_triton, hop, particles, sets):
    trials = trials_of(hop, particles, sets)
    by_triton = with_triton(tt.fit_em, trials, 20, 2, seed=0)
    by_numba = tt.fit_em(trials, 20, 2, seed=0, device="cpu")
    assert by_triton.converged.all()
    torch.testing.assert_close(by_triton.log_likelihood.cpu(), by_numba.log_likelihood, rtol=0, atol=1e-6)
    torch.testing.assert_close(by_triton.hop.cpu(), by_numba.hop, rtol=1e-4, atol=0)


@pytest.mark.parametrize(("species", "hop", "sets"), [(5, 0.6, 20), (19, 0.6, 5), (5, 0.02, 1)])
def test_triton_pads_the_species_and_the_bins_to_no_effect(with_triton, species, hop, sets):
    trials = drawn_trials([hop, hop / 1.2], (sets, 600))
    start = np.linspace(hop / 2, hop * 1.5, species)
    fit = with_triton(tt.fit_em, trials, 20, species, initial_hop=start, iterations=2, accelerate=False)
    for row in {0, sets - 1}:
        expected, _ = plain_em(trials[row], 20, start, 2)
        np.testing.assert_allclose(fit.hop[row].cpu().sort().values, np.sort(expected), rtol=1e-11)
