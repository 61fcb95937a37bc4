"""The sampler within a fit: stopping it, and the solver's bias."""

import numpy as np
import pytest
import torch
from torch.distributions import LogNormal

import tasep_torch as tt
from tasep_torch.mcmc.watch import Watch
from tasep_torch.ode.inference import driver
from tests.support.odes import DECAY, TIMES, decay


@pytest.mark.parametrize(
    ("stage", "solver", "falls_back"),
    [
        ("pilot round 1", True, False),
        ("warm-up round 3", True, True),
        ("draw 6", True, False),
        ("warm-up step 20", False, False),
    ],
)
def test_ctrl_c_in_any_stage_gives_rough_draws(stage, solver, falls_back, monkeypatch):
    note = Watch.note

    def interrupting(self, text, points=None):
        note(self, text, points)
        if text.startswith(stage) and self.bar is not None:
            raise KeyboardInterrupt

    monkeypatch.setattr(Watch, "note", interrupting)
    if falls_back:
        monkeypatch.setattr("tasep_torch.mcmc.importance_sampling.Pilot.trusted", False)
    with pytest.warns(tt.FitWarning, match="stopped"):
        fit = tt.fit_ode(decay, TIMES, DECAY, prior=LogNormal(0, 1), sigma=0.1, solver=solver, seed=0)
    assert not fit.converged
    assert fit.theta.median().item() == pytest.approx(0.7, abs=0.15)


def test_the_solver_moves_no_mean_by_as_much_as_its_monte_carlo_error(monkeypatch):
    """The noise is tiny, and the data are few and far apart. The draws are reweighted to the exact solution."""
    runs = []
    sample = driver.sample_posterior
    monkeypatch.setattr(driver, "sample_posterior", lambda *arguments: runs.append(sample(*arguments)) or runs[-1])
    times = np.array([0.0, 2, 4, 6])
    data = 2 * np.exp(-0.7 * times)
    fit = tt.fit_ode(decay, times, data, prior=LogNormal(0, 1), initial_prior=2.0, sigma=1e-4, seed=0, device="cpu")

    points = runs[0].draws.values.flatten(1)
    posterior = runs[0].posterior
    rate = fit.theta.flatten()
    residuals = 2 * (-rate[:, None] * torch.tensor(times)).exp() - torch.tensor(data)
    exact_energy = (residuals / 1e-4).square().sum(1) / 2 + posterior.prior.energy(points)
    weights = (posterior.evaluate(points).energy - exact_energy).softmax(0)
    bias = (weights @ rate - rate.mean()) / rate.std()
    assert bias.abs() < 0.5 / fit.ess.sqrt()
