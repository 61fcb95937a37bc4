"""Plots of what `observe` makes of the paths."""

import numpy as np
import pytest
import torch
from torch.distributions import LogNormal

import tasep_torch as tt
from tests.support.odes import decay

# The data have no noise, so that the curves are known. A fit notices that.
pytestmark = pytest.mark.filterwarnings("ignore::tasep_torch.FitWarning")

DAYS = np.arange(1.0, 9.0)
RATE = 0.3


def losses(t, x, theta):
    return -x.diff(dim=-2)


def doubled(t, x, theta):
    return 2 * x


def weighted_by_day(t, x, theta):
    return x * torch.arange(9).to(x)[:, None]


def amount(times):
    return 1000 * np.exp(-RATE * times)


def fit_through(observe, data):
    options = {"prior": LogNormal(-1, 1), "initial_prior": {"left": 1000}, "sigma": 0.01, "start_time": 0, "seed": 0}
    return tt.fit_ode(decay, DAYS, data, observe=observe, **options)


def curve_of(figure):
    return figure.axes[0].lines[0].get_data()


def test_a_difference_is_shown_at_the_spacing_of_the_data(tmp_path):
    fit = fit_through(losses, amount(DAYS - 1) - amount(DAYS))
    assert (fit.states, fit.columns) == (("left",), ("column 0",))
    assert fit.paths([0, 0.5]).mean[:, 0].tolist() == pytest.approx(amount(np.array([0, 0.5])), rel=1e-3)
    fit.save(tmp_path / "fit.pt")
    loaded = tt.load(tmp_path / "fit.pt", device="cpu")
    for figure, last in (fit.plot(12.5), 12), (loaded.plot(), 8), (loaded.plot(12, f=decay, observe=losses), 12):
        times, mean = curve_of(figure)
        assert times.tolist() == list(range(1, last + 1))
        np.testing.assert_allclose(mean, amount(times - 1) - amount(times), rtol=1e-3)
    with pytest.raises(ValueError, match="holds no code; pass its observe"):
        loaded.plot(12, f=decay)


def test_a_function_of_each_time_alone_is_shown_as_a_smooth_curve():
    times, mean = curve_of(fit_through(doubled, 2 * amount(DAYS)).plot(until=10))
    assert np.diff(times, prepend=0).max() < 0.05
    np.testing.assert_allclose(mean, 2 * amount(times), rtol=1e-3)


def test_a_function_that_needs_the_datas_times_is_shown_at_them():
    fit = fit_through(weighted_by_day, DAYS * amount(DAYS))
    np.testing.assert_allclose(curve_of(fit.plot())[1], DAYS * amount(DAYS), rtol=1e-3)
    with pytest.raises(ValueError, match=r"observe failed .* leave out until"):
        fit.plot(until=10)
