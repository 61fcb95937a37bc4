"""Dates in any of the forms that Python, NumPy and pandas have."""

import datetime
from typing import Any

import numpy as np
import pandas as pd

from .spellings import read_spellings


def read_dates(name: str, values: Any) -> pd.DatetimeIndex:
    """One date or a flat list of them, without a time zone or in a single one. A period stands for its start."""
    if np.ndim(values) > 1:
        raise ValueError(f"{name} has shape {list(np.shape(values))}; pass a flat list of dates.")
    column = pd.Series(values if np.ndim(values) else np.atleast_1d(values))
    codes, distinct = column.factorize()
    if (codes < 0).any():
        raise ValueError(f"{name} has a missing date; leave out the rows that have none.")
    if not isinstance(distinct, pd.DatetimeIndex):
        distinct = _in_one_zone(name, _timestamps(name, list(distinct)))
    return distinct.as_unit("us")[codes]  # nanoseconds would overflow in 292 years


def zone_for(dates: pd.DatetimeIndex) -> str | None:
    """The zone on whose clock to count. Dates that differ in their time of day are instants, and UTC skips no hour."""
    if dates.tz is None:
        return None
    if not _share_a_time_of_day(dates.tz_localize(None)):
        return "UTC"
    try:
        return str(pd.Timestamp(0, tz=str(dates.tz)).tz)
    except (KeyError, ValueError):  # the zone has no name that a file could hold
        return None


def _timestamps(name: str, values: list[Any]) -> list[pd.Timestamp]:
    texts = [value for value in values if isinstance(value, str)]
    spelled = read_spellings(name, texts, are_all=len(texts) == len(values))
    stamps = []
    for value in values:
        if isinstance(value, str):
            stamps.append(spelled[value])
        elif isinstance(value, pd.Period):
            stamps.append(value.start_time)
        elif isinstance(value, datetime.date | np.datetime64):
            stamps.append(pd.Timestamp(value))
        else:
            raise TypeError(f"{name} holds {value!r} among its dates; pass only dates, or only numbers.")
    return stamps


def _in_one_zone(name: str, stamps: list[pd.Timestamp]) -> pd.DatetimeIndex:
    """Text gives each date its own offset from UTC, which changes with the season."""
    zones = {str(stamp.tz) for stamp in stamps}
    if len(zones) == 1:
        return pd.DatetimeIndex(stamps)
    local = pd.DatetimeIndex([stamp.tz_localize(None) for stamp in stamps])
    if _share_a_time_of_day(local):
        return local
    if any(stamp.tz is None for stamp in stamps):
        raise ValueError(f"{name} has times with a time zone and times without; give all of them one, or none.")
    return pd.to_datetime(stamps, utc=True)


def _share_a_time_of_day(local: pd.DatetimeIndex) -> bool:
    return (local - local.normalize()).nunique() == 1
