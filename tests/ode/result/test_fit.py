import numpy as np
import pytest
import torch
from torch.distributions import LogNormal, Normal

import tasep_torch as tt
from tasep_torch.ode.inference.sample import sample_posterior
from tests.support.odes import DECAY, TIMES, decay
from tests.support.paths import VERSION_1


@pytest.fixture(scope="module")
def fit():
    """Of two series, in reversed time, with a parameter that hardly matters."""

    def f(t, x, theta):
        return -theta[..., :1] * x + 1e-6 * theta[..., 1:]

    data = np.stack([DECAY, 2 * DECAY])[:, ::-1, None]
    with torch.inference_mode():
        return tt.fit_ode(f, TIMES[::-1], data, prior={"rate": LogNormal(0, 1), "leak": Normal(0, 1)}, seed=0)


def test_the_summary(fit):
    assert fit.uninformed == ["leak"]
    assert "Barely narrowed from the prior: leak" in repr(fit)
    unknowns = ["rate", "leak", "initial[0,0]", "initial[1,0]", "sigma[0]"]
    assert list(fit.summary().index) == unknowns
    assert list(fit.to_frame()) == unknowns
    assert (fit.r_hat < 1.01).all()
    assert (fit.ess > 5000).all()


def test_the_paths(fit):
    band = fit.paths([0, 1, 20])
    assert band.mean.shape == (2, 3, 1)
    assert ((band.lower < band.mean) & (band.mean < band.upper)).all()
    assert band.mean[:, 0, 0].tolist() == pytest.approx([2, 4], abs=0.2)
    assert len(fit.plot(until=8).axes) == 2
    with pytest.raises(ValueError, match="before the data"):
        fit.paths([-1])


def test_arviz_gets_chains_and_draws(fit):
    pytest.importorskip("arviz")
    rate = fit.to_arviz().posterior["rate"]
    assert rate.dims == ("chain", "draw")
    np.testing.assert_array_equal(rate, fit.theta[..., 0].cpu())


def test_the_acceptance_rate_is_the_share_of_draws_that_moved(fit):
    assert fit.sampler.kernel == "independence Metropolis"
    assert not fit.sampler.fell_back
    moved = fit.theta[..., 0].diff(dim=1) != 0
    unseen_share = 1 / fit.theta.shape[1]  # the move to each chain's first draw
    assert fit.sampler.acceptance_rate == pytest.approx(moved.double().mean().item(), abs=unseen_share)


def test_the_samplers_report_is_printed_and_saved(fit, tmp_path):
    assert repr(fit).splitlines()[-1].startswith("Sampler: independence Metropolis, ")
    assert repr(fit).endswith(f"{fit.sampler.solver_steps} solver steps")
    fit.save(tmp_path / "fit.pt")
    assert tt.load(tmp_path / "fit.pt").sampler == fit.sampler


@pytest.mark.parametrize("name", ["ODEFit", "ODEMixtureFit"])
def test_a_file_of_the_first_release_has_no_report(name):
    old = tt.load(VERSION_1 / f"{name}.pt")
    assert old.sampler is None
    assert "Sampler" not in repr(old)


def test_a_stopped_fit_is_returned_with_a_warning_however_few_its_draws(monkeypatch):
    def stopped_at_once(*arguments):
        posterior, run, fell_back = sample_posterior(*arguments)
        return posterior, run._replace(values=run.values[..., :1], stopped=True), fell_back

    monkeypatch.setattr("tasep_torch.ode.inference.driver.sample_posterior", stopped_at_once)
    with pytest.warns(tt.FitWarning, match="stopped before it had converged"):
        fit = tt.fit_ode(decay, TIMES, DECAY, prior=LogNormal(0, 1), seed=0)
    assert fit.sampler.stopped
    assert not fit.converged
    assert "NOT CONVERGED" in repr(fit)
    assert fit.summary()["ess"].tolist() == [0, 0, 0]
    assert fit.paths([1.0]).mean.isfinite().all()
