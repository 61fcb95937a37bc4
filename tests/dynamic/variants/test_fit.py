import io

import numpy as np
import pandas as pd
import pytest
import torch
from matplotlib.dates import date2num
from torch.distributions import Normal

import tasep_torch as tt
from tests.oracles.logistic_regression import logistic_regression
from tests.support.mixtures import assert_mean_and_sd

DATES = pd.date_range("2022-03-07", periods=12, freq="7D", tz="Europe/London")
DAYS = 7 * np.arange(12)
VARIANTS = ["sigma", "$B_$", "_C"]  # names that a summary or a plot could mistake
OPTIONS = {"sigma": 1e-3, "seed": 0}


def draw_counts(initial):
    options = {"components": tt.Counts(300), "seed": 0, "device": "cpu"}
    counts = tt.draw_ode_mixture(tt.constant_growth, DATES, initial, [0.08, 0.13], **options).data.numpy()
    return pd.DataFrame(counts, DATES.rename("date"), VARIANTS)


def tidy(counts):
    return counts.melt(var_name="variant", value_name="count", ignore_index=False).query("count > 0")


COUNTS = draw_counts([0, -1, -4])
TABLE = tidy(COUNTS)


@pytest.fixture(scope="module")
def fit():
    """The second region begins late, and a row has no variant."""
    late = tidy(draw_counts([0, -2, -3])[4:])
    unassigned = TABLE[:1].assign(region="West", variant=None)
    table = pd.concat([TABLE.assign(region="West"), late.assign(region="$East_$"), unassigned])
    with pytest.warns(tt.FitWarning, match="Rows with no variant"):
        return tt.fit_variants(table, reference="_C", **OPTIONS)


def test_the_defaults_match_logistic_regression():
    fit = tt.fit_variants(TABLE, **OPTIONS)
    assert fit.reference == COUNTS.sum().idxmax()
    assert fit.states == (fit.reference, *fit.parameters)
    assert_mean_and_sd(fit.theta, *logistic_regression(DAYS, COUNTS[list(fit.states)]), within=0.15)
    assert list(fit.shares()) == ["date", "variant", "mean", "lower", "upper"]


def test_the_default_prior_follows_a_fast_clock():
    years = DAYS / 365
    fit = tt.fit_variants(tidy(COUNTS.set_axis(pd.Index(2022 + years, name="time"))), **OPTIONS)
    assert_mean_and_sd(fit.theta, *logistic_regression(years, COUNTS[list(fit.states)]), within=0.15)
    assert "per unit of time" in repr(fit)


def test_priors_go_by_name():
    initial = {"_C": Normal(0, 10), "sigma": 0, "$B_$": Normal(0, 10)}
    fit = tt.fit_variants(TABLE, prior={"_C": 0.13, "$B_$": Normal(0, 1)}, initial_prior=initial, **OPTIONS)
    assert list(fit.summary().index) == ["$B_$", "initial[0,$B_$]", "initial[0,_C]"]
    assert abs(fit.theta[..., 0].mean() - 0.08) < 4 * fit.theta[..., 0].std() < 0.02


def test_an_ode_of_ones_own_has_the_variants_in_sorted_order():
    def f(t, x, theta):
        return theta * x.new_tensor([0.08, 0.13, 0])

    fit = tt.fit_variants(TABLE, f=f, prior={"scale": Normal(0, 3)}, **OPTIONS)
    assert fit.states == tuple(sorted(VARIANTS))
    assert fit.reference is None
    assert abs(fit.theta.mean() - 1) < 4 * fit.theta.std() < 0.3


def test_a_sparse_line_list_keeps_its_own_dates():
    dates = pd.date_range("2022-01-01", periods=200)
    is_new = np.random.default_rng(0).logistic(100, 20, len(dates)) < np.arange(len(dates))
    fit = tt.fit_variants(pd.DataFrame({"date": dates, "clade": np.where(is_new, "new", "old")}), **OPTIONS)
    assert list(fit.dates) == list(dates)
    assert fit.plot().axes[0].get_title("right") == ""
    assert "Each row was read as one sequence." in repr(fit)


def test_the_names_are_kept(fit):
    assert fit.series == ("$East_$", "West")
    assert list(fit.dates) == list(DATES)
    summary = fit.summary()
    assert (abs(summary.loc[["$B_$", "sigma"], "mean"] - [-0.05, -0.13]) < 4 * summary["sd"][:2]).all()
    assert summary.loc["initial[West,sigma]", "mean"] == pytest.approx(fit.initial[..., 1, 2].mean().item())
    for line in "By region: $East_$, West", "2022-03-07, which is day 0", "per day, against _C", "Warning: Rows with":
        assert line in repr(fit)


def test_arviz_gets_the_names(fit):
    pytest.importorskip("arviz")
    initial = fit.to_arviz().posterior["initial"].sel(region="West", variant="sigma")
    np.testing.assert_array_equal(initial, fit.initial[..., 1, 2].cpu())


def test_the_table_of_shares_is_that_of_the_draws(fit, monkeypatch):
    monkeypatch.setattr("tasep_torch.ode.result.timeline._NUMBERS_FOR_BANDS", 30_000)  # a few dates at once
    table = fit.shares(until="2022-06-08", level=0.8)
    assert list(table) == ["date", "region", "variant", "mean", "lower", "upper"]
    assert [f"{date:%m-%d}" for date in table["date"].unique()[-4:]] == ["05-23", "05-30", "06-06", "06-08"]
    own = table.query("region == 'West' and variant == 'sigma'")
    draws = fit.path_draws(own["date"]).softmax(-1)[:, 1, :, 2].cpu().numpy()
    np.testing.assert_allclose(own[["mean", "lower", "upper"]].T, [draws.mean(0), *np.quantile(draws, [0.1, 0.9], 0)])
    assert len(table.merge(TABLE.assign(region="West").reset_index())) == len(TABLE)


def test_a_loaded_fit_keeps_its_calendar_and_forecasts(fit, tmp_path):
    fit.save(tmp_path / "fit.pt")
    loaded = tt.load(tmp_path / "fit.pt")
    assert repr(loaded) == repr(fit)
    pd.testing.assert_frame_equal(loaded.shares(until="2022-07-01"), fit.shares(until=116))
    torch.testing.assert_close(loaded.paths(DATES[-1:]).mean, fit.paths([77]).mean)


def test_the_plot_has_names_as_text_and_a_date_axis(fit):
    figure = fit.plot(until="2022-07-01")
    figure.savefig(io.BytesIO(), dpi=20)  # as mathematics, the names would fail here
    assert [text.get_text() for text in figure.legends[0].get_texts()][:3] == list(fit.states)
    assert [panel.get_title("left") for panel in figure.axes] == list(fit.series)
    west = figure.axes[1]
    assert west.get_title("right") == "forecast"
    assert west.get_xlim() == pytest.approx(date2num(pd.to_datetime(["2022-03-07", "2022-07-01"])), abs=1)
    dots = west.collections[-2].get_offsets()
    np.testing.assert_allclose(dots, np.stack([date2num(DATES.tz_localize(None)), COUNTS["$B_$"] / 300], 1))


def test_times_that_a_fit_cannot_give_are_refused(fit):
    with pytest.raises(ValueError, match="pass dates from 2022-03-07 on"):
        fit.weight_paths(["2022-01-01"])
    with pytest.raises(ValueError, match="only one of them"):
        fit.shares([3], until=5)


def test_a_fit_that_did_not_converge_is_described_too(fit, monkeypatch):
    def failing(*arguments, **options):
        raise tt.ConvergenceError("The chains disagree.", fit)

    monkeypatch.setattr("tasep_torch.dynamic.variants.fit.fit_ode_mixture", failing)
    with pytest.raises(tt.ConvergenceError) as caught:
        tt.fit_variants(TABLE, reference="sigma", prior={"_C": Normal(0, 1)})
    assert caught.value.fit.reference == "sigma"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reference": "D"}, "reference is 'D'"),
        ({"reference": "_C", "prior": {"_C": Normal(0, 1)}}, "or another reference"),
        ({"initial_prior": {"_C": 0, "B": 0, "sigma": 0}}, "pass exactly"),
        ({"f": lambda t, x, theta: x}, "pass prior"),
        ({"table": tidy(COUNTS[:2])}, "only 2 of its dates"),
        ({"table": pd.concat(TABLE.assign(region=n) for n in range(170))}, "513 unknowns.*lump.*at most 165 regions"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        tt.fit_variants(**{"table": TABLE, **change})
