"""Names and dates in the arguments of `fit_ode_mixture`."""

import datetime

import numpy as np
import pandas as pd
import pytest
from torch.distributions import Normal

import tasep_torch as tt
from tasep_torch.dynamic.dates import Calendar
from tasep_torch.dynamic.names import names_of_columns, plain_doses
from tests.support.mixtures import draw_growth
from tests.support.paths import VERSION_1

OPTIONS = {"prior": Normal(0, 1), "sigma": 0.01, "seed": 0}


def test_a_wide_table_with_a_dated_dose():
    days = np.arange(6)
    shares = 1 / (1 + np.exp(-(0.3 * days - 2 + 1.5 * (days > 2.5))))
    counts = pd.DataFrame({"old": 1 - shares, "new": shares}, pd.date_range("2024-02-27", periods=6))
    events = {"doses": [("2024-02-29 12:00", "new", 1.5)], "switches": [datetime.date(2024, 3, 1)]}
    fit = tt.fit_ode_mixture(
        tt.constant_growth, counts.index, (10_000 * counts).round(), components=tt.Counts(), **events, **OPTIONS
    )
    assert fit.theta.mean().item() == pytest.approx(0.3, abs=0.2 * fit.theta.std().item())
    assert fit.states == ("old", "new")
    table = fit.shares()
    assert list(table)[:2] == ["date", "component"]
    np.testing.assert_allclose(table.pivot_table("mean", "date", "component")[["old", "new"]], counts, atol=0.005)


def test_a_dict_of_initial_priors_names_the_components(tmp_path):
    times, sample = draw_growth(tt.Species(2, hops=20), 10, {"hop": [0.9, 0.4]})
    options = {"series": np.arange(len(times)) % 2 + 1, "initial_prior": {"cars": 0, "lorries": Normal(0, 3)}}
    fit = tt.fit_ode_mixture(tt.constant_growth, times, sample.data, components=tt.Species(2, 20), **options, **OPTIONS)
    assert fit.series == (1, 2)
    assert list(fit.summary().index)[1:] == ["initial[0,lorries]", "initial[1,lorries]", "hop[cars]", "hop[lorries]"]
    assert list(fit.shares())[:3] == ["time", "series", "component"]
    assert fit.dates is None
    with pytest.raises(TypeError, match="the data's times are numbers"):
        fit.plot(until="2024-01-01")
    fit.save(tmp_path / "fit.pt")
    assert repr(tt.load(tmp_path / "fit.pt")) == repr(fit)


def test_doses_take_dates_and_names_however_they_are_nested():
    calendar = Calendar.of("times", ["2024-01-01"])
    table = pd.DataFrame({"when": pd.to_datetime(["2024-01-03"]), "state": "b", "amount": 0.5})
    doses = [table, [], [(1, "x[0]", 2), (datetime.date(2024, 1, 2), 1, 2)]]
    assert plain_doses(doses, calendar, ["a", "b"]) == [[[2, 1, 0.5]], [], [[1, "x[0]", 2], [1, 1, 2]]]


@pytest.mark.parametrize("columns", [[0, 1], ["a", "a"]])
def test_positions_and_repeated_names_are_no_names(columns):
    assert names_of_columns(pd.DataFrame([[1, 2]], columns=columns)) is None


def test_columns_named_for_the_states_must_be_in_their_order():
    counts = pd.DataFrame(np.ones((3, 2)), columns=["predators", "prey"])
    with pytest.raises(ValueError, match="in that of f"):
        tt.fit_ode_mixture(tt.predator_prey, range(3), counts, components=tt.Counts(), **OPTIONS)


def test_a_file_of_the_first_release_gives_its_shares():
    old = tt.load(VERSION_1 / "ODEMixtureFit.pt")
    assert old.series is None
    np.testing.assert_allclose(old.shares().groupby("time")["mean"].sum(), 1)
