"""What ArviZ is given, against a straight line, whose leave-one-out densities have a closed form."""

import numpy as np
import pytest
from scipy import stats
from torch.distributions import Normal

import tasep_torch as tt
from tests.support.odes import NOISE, TIMES
from tests.support.paths import VERSION_1

arviz = pytest.importorskip("arviz")
pytestmark = pytest.mark.filterwarnings("ignore:::arviz")

SIGMA = 0.3
DATA = np.where(np.arange(len(TIMES)) == 4, np.nan, 1 + 0.5 * TIMES + SIGMA * NOISE)[::-1]
HAS_DATUM = ~np.isnan(DATA)
POINT_TIMES = TIMES[::-1][HAS_DATUM]


def line(t, x, theta):
    return theta + 0 * x


def halved(t, x, theta):
    return x / 2


def fit_line(**options):
    return tt.fit_ode(line, TIMES[::-1], DATA, prior={"slope": Normal(0, 1)}, sigma=SIGMA, seed=0, **options)


@pytest.fixture(scope="module")
def fit():
    return fit_line(initial_prior=Normal(0, 4), observe=halved)


def test_loo_is_exact(fit):
    covariance = (16 + np.outer(POINT_TIMES, POINT_TIMES)) / 4 + SIGMA**2 * np.eye(len(POINT_TIMES))
    precision = np.linalg.inv(covariance)
    variances = 1 / precision.diagonal()
    exact = stats.norm.logpdf(variances * (precision @ DATA[HAS_DATUM]), scale=np.sqrt(variances))

    data = fit.to_arviz()
    loo = arviz.loo(data, pointwise=True)
    found = loo.loo_i if arviz.__version__.startswith("0.") else loo.elpd_i
    weights = np.exp(-data.log_likelihood["observations"].values)
    errors = weights.mean(1).std(0) / weights.mean((0, 1)) / np.sqrt(len(weights))  # from the scatter of the chains
    assert (np.abs(found.values - exact) < 4 * errors).all()


def test_compare_prefers_the_right_model(fit):
    with pytest.warns(tt.FitWarning):
        wrong = fit_line(initial_prior=3)
    assert arviz.loo(wrong.to_arviz(), pointwise=True).pareto_k[-1] < 0.7  # at the start, which is known
    table = arviz.compare({"wrong": wrong.to_arviz(), "right": fit.to_arviz()})
    assert list(table.index) == ["right", "wrong"]


def test_the_groups_share_their_draws_and_points(fit, monkeypatch):
    monkeypatch.setattr("tasep_torch.ode.result.inference_data._NUMBERS_IN_A_GROUP", 20_000)
    data = fit.to_arviz()
    np.testing.assert_array_equal(data.observed_data["observations"], DATA[HAS_DATUM])
    np.testing.assert_array_equal(data.constant_data["point_time"], POINT_TIMES)
    replicates = data.posterior_predictive["observations"]
    assert replicates.dims == ("chain", "draw", "point")
    assert replicates.size < 40_000

    mean = (data.posterior["initial"].values[..., 0] + data.posterior["slope"].values[..., None] * POINT_TIMES) / 2
    exact = stats.norm.logpdf(DATA[HAS_DATUM], mean, SIGMA)
    np.testing.assert_allclose(data.log_likelihood["observations"], exact, atol=1e-7)
    assert stats.kstest((replicates.values - mean).ravel() / SIGMA, "norm").pvalue > 1e-4


def test_a_loaded_fit_needs_its_code_only_for_the_pointwise_groups(fit, tmp_path):
    fit.save(tmp_path / "fit.pt")
    loaded = tt.load(tmp_path / "fit.pt", device="cpu")
    assert "observed_data" in loaded.to_arviz()
    assert "log_likelihood" not in loaded.to_arviz()
    with pytest.raises(ValueError, match="pass its observe"):
        loaded.to_arviz(line)
    with pytest.warns(tt.FitWarning, match="pass the fit's own f"):
        assert "log_likelihood" not in loaded.to_arviz(lambda t, x, theta: 2 * theta + 0 * x, halved)
    found = loaded.to_arviz(line, halved).log_likelihood["observations"]
    np.testing.assert_allclose(found, fit.to_arviz().log_likelihood["observations"], atol=1e-7)


@pytest.mark.parametrize("name", ["ODEFit", "ODEMixtureFit"])
def test_a_file_of_the_first_release_gives_its_posterior(name):
    old = tt.load(VERSION_1 / f"{name}.pt", device="cpu")
    np.testing.assert_array_equal(old.to_arviz().posterior["sigma"], old.sigma)
