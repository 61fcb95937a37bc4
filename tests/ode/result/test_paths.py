"""Paths, live and loaded, against closed forms."""

import pickle

import numpy as np
import pytest
import torch
from torch.distributions import LogNormal, Normal

import tasep_torch as tt
from tests.support.odes import DECAY, NOISE, TIMES, decay

ORIGIN = 1900.1
DOSES = [
    [(ORIGIN, 0, 1.0), (ORIGIN + 2, 0, 3.0), (ORIGIN + 5, 0, 2.0), (ORIGIN + 7, 0, 4.0)],
    [(ORIGIN + 2.01, 0, 1.0)],
]


def dosed(times, rate, start, doses):
    """[draws, times]"""
    path = start[:, None] * np.exp(-np.outer(rate, times - ORIGIN))
    for time, _, amount in doses:
        path = path + amount * (times > time) * np.exp(-np.outer(rate, times - time))
    return path


def saved_and_loaded(fit, folder):
    fit.save(folder / "fit.pt")
    return tt.load(folder / "fit.pt", device="cpu")


def own_draws(fit):
    """θ of the draws whose paths are given, [parameters, draws]."""
    return fit._paths_theta.cpu().numpy()


def assert_within_a_fiftieth_of_the_sd(found, exact):
    """Nodes are tested at their middles, so allow twice that between them."""
    allowed = 2 * (0.02 * exact.std(0) + 3e-5 * np.abs(exact).max(0)) + 1e-9
    assert (np.abs(found.cpu().numpy() - exact) <= allowed).all()


@pytest.fixture(scope="module")
def fit():
    data = [dosed(ORIGIN + TIMES, np.array([0.7]), np.array([2.0]), doses)[0] + 0.1 * NOISE for doses in DOSES]
    priors = {"prior": LogNormal(0, 1), "initial_prior": 2, "sigma": 0.1}
    return tt.fit_ode(decay, ORIGIN + TIMES, np.stack(data)[..., None], doses=DOSES, **priors, seed=0)


@pytest.mark.parametrize("kind", ["live", "loaded with f", "pickled"])
def test_paths_and_forecasts_are_exact_across_doses(fit, kind, tmp_path):
    times = ORIGIN + np.array([9, 0, 1e-6, 2, 2 + 1e-6, 2.005, 2.02, 5, 5 + 1e-6, 7, 7.5, 2])
    f = decay if kind == "loaded with f" else None
    if kind == "loaded with f":
        fit = saved_and_loaded(fit, tmp_path)
    elif kind == "pickled":
        fit = pickle.loads(pickle.dumps(fit))
    (rate,) = own_draws(fit)
    for found, doses in zip(fit.path_draws(times, f).unbind(1), DOSES, strict=True):
        np.testing.assert_allclose(found[..., 0].cpu(), dosed(times, rate, np.full_like(rate, 2), doses), rtol=1e-5)


def test_a_loaded_fit_interpolates_across_doses(fit, tmp_path):
    loaded = saved_and_loaded(fit, tmp_path)
    assert (tmp_path / "fit.pt").stat().st_size < 3e6
    times = ORIGIN + np.concatenate([np.linspace(0, 5, 501), [1e-6, 2 + 1e-6, 2.005]])
    (rate,) = own_draws(loaded)
    for found, doses in zip(loaded.path_draws(times).unbind(1), DOSES, strict=True):
        assert_within_a_fiftieth_of_the_sd(found[..., 0], dosed(times, rate, np.full_like(rate, 2), doses))


def test_another_f_changes_only_the_forecast(fit, tmp_path):
    times = ORIGIN + np.array([1, 5, 6])
    for result in fit, saved_and_loaded(fit, tmp_path):
        held = result.path_draws(times, f=lambda t, x, theta: 0 * x)[:, 1]
        torch.testing.assert_close(held[:, :2].cpu(), fit.path_draws(times[:2])[:, 1].cpu(), rtol=1e-3, atol=0)
        torch.testing.assert_close(held[:, 2], held[:, 1], rtol=1e-5, atol=0)


def test_the_plot_shows_both_sides_of_a_dose(fit, tmp_path):
    curve = saved_and_loaded(fit, tmp_path).plot(until=ORIGIN + 8, f=decay).axes[0].lines[0]
    assert np.diff(curve.get_ydata()).max() == pytest.approx(4, abs=1e-3)


def test_a_loaded_fit_has_a_brief_pulse_and_a_lag_that_no_datum_shows(tmp_path):
    """The second state is a pulse that has died away in a hundredth of the span. The third starts at a time in θ."""

    def f(t, x, theta):
        rate = theta[..., 0]
        pulse = 100.0 * ((t >= 2.03) & (t < 2.04)) - 500 * x[..., 1]
        return torch.stack([-rate * x[..., 0], pulse, (t > rate) + 0 * x[..., 2]], -1)

    data = np.stack([DECAY, DECAY * np.nan, DECAY * np.nan], 1)
    fit = tt.fit_ode(f, TIMES, data, prior=LogNormal(0, 1), initial_prior=[2, 0, 0], sigma=0.1, seed=0)
    loaded = saved_and_loaded(fit, tmp_path)
    times = np.concatenate([np.linspace(0, 5, 101), np.linspace(0.6, 0.8, 101), np.linspace(2.02, 2.06, 101)])
    found = loaded.path_draws(times).cpu().numpy()
    pulse = 0.2 * (np.exp(-500 * (times - 2.04).clip(0)) - np.exp(-500 * (times - 2.03).clip(0)))
    assert np.abs(found[..., 1] - pulse).max() < 1e-4
    (rate,) = own_draws(loaded)
    assert np.abs(found[..., 2] - (times - rate[:, None]).clip(0)).max() < 0.04 * rate.std()


def test_paths_that_no_file_could_hold_need_f(tmp_path, monkeypatch):
    monkeypatch.setattr("tasep_torch.ode.result.tabulation._MOST_NODES", 40)
    fit = tt.fit_ode(decay, [0, 0.1, 0.2, 0.3, 100], [2, 1.2, 0.7, 0.4, 0], prior=LogNormal(1, 1), sigma=0.1, seed=0)
    loaded = saved_and_loaded(fit, tmp_path)
    with pytest.raises(ValueError, match=r"not stored.*pass the ODE as f"):
        loaded.paths([0.5])
    torch.testing.assert_close(loaded.paths([0.5], f=decay).mean, fit.paths([0.5]).mean.cpu())


def test_paths_do_not_follow_a_variable_that_changes_after_the_fit():
    factor = 1.0
    fit = tt.fit_ode(lambda t, x, theta: -factor * theta * x, TIMES, DECAY, prior=LogNormal(0, 1), seed=0)
    before = fit.paths([1, 9]).mean
    factor = 2.0
    assert torch.equal(fit.paths([1, 9]).mean, before)


def test_a_forecast_counts_the_paths_that_blow_up():
    data = 1 / (1 - 0.1 * TIMES) + 0.1 * NOISE
    priors = {"prior": Normal(0, 1), "initial_prior": 1, "sigma": 0.1}
    fit = tt.fit_ode(lambda t, x, theta: theta * x**2, TIMES, data, **priors, seed=0)
    (rate,) = own_draws(fit)
    time = 1 / np.sort(rate)[-101:-99].mean()
    lasting = 1 / (1 - rate[rate * time < 1] * time)
    with pytest.warns(tt.FitWarning, match="100 of 1,000 paths blow up") as caught:
        band = fit.paths([6, time], level=0.8)
    assert [warning.filename for warning in caught] == [__file__]
    assert band.mean[0].isfinite().all()
    assert [band.lower[1].item(), band.upper[1].item()] == pytest.approx(np.quantile(lasting, [0.1, 0.9]), rel=1e-2)
