"""The clock of a fit to dated rows, which counts days since the first date."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import torch

from ...core.checks import Data, is_instance

if TYPE_CHECKING:
    import pandas as pd

Dates: TypeAlias = datetime.date | str | Sequence[datetime.date | str]
"""Or an array, index or column of dates, timestamps or periods."""

_DAY = np.timedelta64(86_400_000_000, "us")


def are_dates(values: object) -> bool:
    """Whether they are meant as dates. Text is, and reading it may yet fail."""
    if isinstance(values, list | tuple):
        return any(map(_is_date, values))
    if isinstance(values, torch.Tensor):
        return False
    array = np.asarray(values)
    if array.dtype == object:
        return any(map(_is_date, array.flat))
    return array.dtype.kind in "MU"


def _is_date(value: object) -> bool:
    return isinstance(value, str | datetime.date | np.datetime64) or is_instance(value, "pandas", "Period")


@dataclass(frozen=True)
class Calendar:
    """Days are counted on the local clock of `zone`, so daily data stay whole days apart when the clocks change."""

    start: str  # day 0, in ISO form
    zone: str | None = None

    @staticmethod
    def of(name: str, values: Any) -> "Calendar | None":
        """The one that starts at the earliest of these dates. None if they are numbers."""
        if not are_dates(values):
            return None
        from .reading import read_dates, zone_for

        dates = read_dates(name, values)
        zone = zone_for(dates)
        return Calendar(_local(dates, zone).min().isoformat(), zone)

    def days(self, name: str, values: Any) -> torch.Tensor:
        """[dates], on the clock."""
        from .reading import read_dates

        local = _local(read_dates(name, values), self.zone)
        return torch.from_numpy((local.to_numpy() - np.datetime64(self.start)) / _DAY)

    def dates(self, days: torch.Tensor) -> "pd.DatetimeIndex":
        """In the zone that they came in."""
        local = self.local_dates(days)
        return local.tz_localize(self.zone, ambiguous=np.ones(len(local), bool), nonexistent="shift_forward")

    def local_dates(self, days: torch.Tensor) -> "pd.DatetimeIndex":
        import pandas as pd

        elapsed = (days.cpu().numpy() * _DAY.astype(float)).round().astype(_DAY.dtype)
        return pd.DatetimeIndex(np.datetime64(self.start) + elapsed)

    def text(self, day: float) -> str:
        """For a message."""
        date = self.local_dates(torch.tensor([day], dtype=torch.float64, device="cpu"))[0]
        return str(date).removesuffix(" 00:00:00")


def _local(dates: "pd.DatetimeIndex", zone: str | None) -> "pd.DatetimeIndex":
    if zone is not None and dates.tz is not None:
        dates = dates.tz_convert(zone)
    return dates.tz_localize(None)


def on_clock(name: str, times: Any, calendar: Calendar | None) -> Data:
    """Dates as days. Numbers are on the clock already."""
    if not are_dates(times):
        return times
    if calendar is None:
        raise TypeError(f"{name} holds dates or text, but the data's times are numbers; pass numbers on their clock.")
    return calendar.days(name, times)
