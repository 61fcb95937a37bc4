"""What a fit finds in its residuals and its priors, and that it is silent when the model is right."""

import numpy as np
import pytest
from scipy import stats
from torch.distributions import HalfNormal, LogNormal, Normal, Uniform

import tasep_torch as tt
from tests.support.odes import decay
from tests.surveys import fit_checks as survey

TIMES = np.linspace(0, 5, 40)
# Normal quantiles in a shuffled order, so that the noise has its nominal size whatever the seed.
NOISE = np.random.default_rng(0).permutation(stats.norm.ppf((np.arange(40) + 0.5) / 40))
PATH = 2 * np.exp(-0.7 * TIMES)
DATA = PATH + 0.1 * NOISE
MISSED_DOSE = DATA + (TIMES > 2) * np.exp(-0.7 * (TIMES - 2))


def fit_decay(data=DATA, times=TIMES, **options):
    return tt.fit_ode(decay, times, data, **{"prior": {"rate": LogNormal(0, 1)}, "seed": 0} | options)


@pytest.mark.filterwarnings("ignore::tasep_torch.FitWarning")
@pytest.mark.parametrize(
    ("options", "finding"),
    [
        ({"sigma": 0.03}, r"residuals of x\[0\] are at least 3\.\d times .* larger sigma"),
        ({"sigma": 1.0}, r"residuals of x\[0\] are at most 0\.2\d? times .* smaller sigma"),
        ({"sigma": Uniform(0, 0.03)}, "at least .* Widen the prior of sigma"),
        ({"data": np.round(500 * PATH * np.exp(0.3 * NOISE)), "noise": "poisson"}, "overdispersed"),
        ({"data": MISSED_DOSE}, r"stay on one side .* near time 2\."),
        ({"prior": {"rate": LogNormal(-1.5, 0.1)}}, "prior of rate: .* prior lies near 0.223, .* entry in prior"),
        ({"initial_prior": Normal(1, 0.1), "sigma": 0.1}, r"prior of initial\[0,0\]: .* entry in initial_prior"),
        ({"sigma": LogNormal(-6, 0.3)}, r"prior of sigma\[0\]: .* entry in sigma"),
        ({"prior": {"rate": Uniform(0, 0.55)}, "sigma": 0.1}, "prior of rate: .* piled against its bound of 0.55,"),
        ({"data": 1 + 0.05 * TIMES + 0.03 * NOISE, "prior": HalfNormal(1), "sigma": 0.03}, "its bound of 0,"),
    ],
)
def test_a_fault_is_named(options, finding):
    with pytest.warns(tt.FitWarning, match=finding):
        fit_decay(**options)


@pytest.mark.parametrize(
    "options",
    [
        {"prior": Uniform(0, 1e4), "sigma": HalfNormal(1e3)},
        {"data": 1 + 0.1 * NOISE, "prior": HalfNormal(100)},
    ],
    ids=["the thin end of a flat prior", "a rate that is truly on its bound"],
)
def test_what_is_no_fault(options):
    assert fit_decay(**options).warnings == ()


def test_a_finding_names_its_column_and_series_and_is_issued_once_and_kept(tmp_path):
    data = np.stack([np.stack([DATA, DATA], 1), np.stack([DATA, MISSED_DOSE], 1)])
    data[:, 1::4] = np.nan
    shuffled = np.random.default_rng(0).permutation(len(TIMES))
    with pytest.warns(tt.FitWarning) as caught:
        fit = fit_decay(data[:, shuffled], TIMES[shuffled], initial_prior={"left": 2, "right": 2})
    assert [(str(warning.message), warning.filename) for warning in caught] == [(*fit.warnings, __file__)]
    assert fit.warnings[0].startswith("The data of right stay")
    assert "of series 1" in fit.warnings[0]
    fit.save(tmp_path / "fit.pt")
    assert f"Warning: {fit.warnings[0]}" in repr(tt.load(tmp_path / "fit.pt"))


@pytest.mark.parametrize(("columns", "points", "cases"), [(1, 10, 1000), (1, 100, 1000), (10, 20, 200)])
def test_right_models_seldom_have_a_finding(columns, points, cases):
    random = np.random.default_rng(0)
    count = sum(survey.lines_have_a_finding(columns, points, random) for _ in range(cases))
    assert count <= stats.binom.isf(1e-4, cases, 0.005)
