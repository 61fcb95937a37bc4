import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from dateutil.tz import tzoffset
from hypothesis import given
from hypothesis import strategies as st

from tasep_torch.dynamic.dates import Calendar, are_dates
from tests.support.paths import ROOT

DAYS = [14, 0, 14, 3, 40]  # the clocks of Europe and America change in between
DATES = pd.Timestamp("2022-03-02") + pd.to_timedelta(DAYS, "D")
IN_LONDON = DATES.tz_localize("Europe/London")
SPELLINGS = ["%Y-%m-%d", " %Y/%m/%d ", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%A, %d %B %Y"]
SPELLINGS += ["%b %dth, %Y", "%d%b%Y", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p", "%G-W%V-%u"]
FORMS = {
    **{unit: DATES.to_numpy().astype(f"datetime64[{unit}]") for unit in ("D", "s", "ns")},
    **{spelling: list(DATES.strftime(spelling)) for spelling in SPELLINGS},
    "dates": list(DATES.date),
    "scalars": list(DATES.to_numpy()),
    "zone": pd.Series(IN_LONDON),
    "nameless zone": DATES.tz_localize(tzoffset(None, -5 * 3600)),
    "offsets": [date.isoformat() for date in IN_LONDON],
    "periods": DATES.to_period("D"),
    "arrow": pd.Series(DATES.date, dtype="date32[pyarrow]"),
    "categories": pd.Categorical(DATES.strftime("%Y-%m-%d")),
    "mixed": ["16/03/2022", datetime.date(2022, 3, 2), "2022-03-16", DATES[3], "11/04/2022"],
}


def read(values):
    calendar = Calendar.of("times", values)
    return calendar.dates(calendar.days("times", values))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_days(form):
    calendar = Calendar.of("times", FORMS[form])
    assert calendar.days("times", FORMS[form]).tolist() == DAYS
    assert calendar.days("until", "2022-03-12").tolist() == [10]


@given(
    dates=st.lists(st.dates(datetime.date(1990, 1, 1), datetime.date(2060, 1, 1)), min_size=1, max_size=4),
    spelling=st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d-%m-%y", "%m-%d-%y", "%d %b %y", "%Y.%m.%d"]),
)
def test_text_is_read_rightly_or_refused(dates, spelling):
    try:
        outcome = list(read([date.strftime(spelling) for date in dates]).date)
    except ValueError as error:
        outcome = str(error)
    assert outcome == dates or "could be" in outcome


def test_a_month_of_days_is_not_taken_for_years():
    dates = pd.date_range("2022-04-01", periods=30)
    assert list(read(dates.strftime("%d/%m/%y"))) == list(dates)


@pytest.mark.parametrize(
    "months", [["2022-01", "2022-03"], ["Jan 2022", "March 2022"], np.array(["2022-01", "2022-03"], "datetime64[M]")]
)
def test_a_month_stands_for_its_first_day(months):
    assert list(read(months)) == [pd.Timestamp("2022-01-01"), pd.Timestamp("2022-03-01")]


def test_dates_come_back_in_their_zone_and_over_centuries():
    assert list(read(IN_LONDON)) == list(IN_LONDON)
    assert Calendar.of("times", IN_LONDON).days("times", IN_LONDON.tz_convert("Asia/Tokyo")).tolist() == DAYS
    old = [datetime.date(1690, 1, 8), datetime.date(2020, 2, 4)]
    assert list(read(old).date) == old


def test_instants_keep_their_intervals_when_the_clocks_change():
    hours = pd.date_range("2022-10-29 22:00", periods=8, freq="h", tz="Europe/London")
    for values in hours, [hour.isoformat() for hour in hours]:
        np.testing.assert_allclose(24 * Calendar.of("times", values).days("times", values), range(8))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01/02/2022", "01/03/2022"], "could be 01 February 2022 or 02 January 2022"),
        (["13/02/2022", "02/14/2022"], "'02/14/2022', which is no full date, or is not spelled like the others"),
        (["2022-02-13", "2022-03"], "'2022-03', which is no full date"),
        (["2022-02-13", "2022-02-30"], "'2022-02-30'"),
        (["2022-02-13", None], "missing date"),
        (["2022-02-13", 5], "holds 5 among its dates"),
        (["2022-02-13T10:00Z", "2022-02-14T11:00"], "with a time zone and times without"),
        (np.array([["2022-02-13"], ["2022-02-14"]]), "flat list"),
    ],
)
def test_doubtful_dates_are_refused(values, message):
    with pytest.raises((ValueError, TypeError), match=message):
        read(values)


@pytest.mark.parametrize("numbers", [None, 3, range(3), [0.5], np.arange(3), pd.Series([1, 2], dtype="Int64")])
def test_numbers_are_no_dates(numbers):
    assert not are_dates(numbers)


def test_a_fit_to_numbers_does_not_import_pandas():
    script = (
        "import sys, torch, tasep_torch as tt\n"
        "tt.fit_ode_mixture(tt.constant_growth, range(3), [[90, 10], [70, 30], [40, 60]], components=tt.Counts(), "
        "prior=torch.distributions.Normal(0, 1), sigma=0.1, seed=0).weight_paths([4])\n"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
