"""Times as numbers. Dates, clock times and durations become seconds."""

import re
import warnings

import numpy as np
import pandas as pd

from .numbers import as_numbers, text_cells
from .table import Table, option

AS_THEY_ARE = "number"  # a `time_format`

_PACKED = re.compile("hhmmss(f*)")
_STOPWATCH = r"\d+(?::\d\d?){1,2}(?:[.,]\d*)?"
_SECONDS = 1, 60, 3600, 86400  # in a second, a minute, an hour and a day
_NOT_A_NUMBER = r"\d[-/:]\w|\d\.\d+\.\d"
_SAMPLE = 1000  # cells
_MOST_DECIMALS = 6


def as_times(table: Table, name: str, column: pd.Series, time_format: str | None) -> pd.Series:
    """In floats, with NaN for whatever is no time."""
    if column.dtype.kind in "mM":
        return _elapsed(column)
    if packed := _PACKED.fullmatch(time_format or ""):
        return _unpacked(as_numbers(table, name, column), decimals=len(packed[1]))
    if time_format not in (None, AS_THEY_ARE):
        cells = column.astype("string").str.strip()
        return _elapsed(pd.to_datetime(cells, format=time_format, errors="coerce", utc=True))
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)

    cells = text_cells(column.astype("string"))
    if not cells.iloc[:: len(cells) // _SAMPLE + 1].str.contains(_NOT_A_NUMBER).any():
        return as_numbers(table, name, column)
    codes, distinct = cells.factorize()  # since many vehicles share each time
    seconds = _read(table, name, pd.Series(distinct)).to_numpy(float)
    return pd.Series(seconds[codes], cells.index).reindex(column.index)


def _read(table: Table, name: str, cells: pd.Series) -> pd.Series:
    is_stopwatch = cells.str.fullmatch(_STOPWATCH)
    if not is_stopwatch.any():
        return _dates(table, name, cells.where(cells.str.contains(r"\d[-/.: ]")))
    if cells[is_stopwatch].str.count(":").max() == 1:
        table.notes.append(f"Column {name!r} is read as minutes and seconds.")
    return cells[is_stopwatch].map(stopwatch_seconds).reindex(cells.index)


def stopwatch_seconds(time: str) -> float:
    """From days:hours:minutes:seconds, or any end of that."""
    parts = reversed(time.replace(",", ".").split(":"))
    return sum(float(part) * unit for part, unit in zip(parts, _SECONDS, strict=False))


def _dates(table: Table, name: str, cells: pd.Series) -> pd.Series:
    """Day and month may be either way round, if only one way reads them all, or both keep the same intervals."""
    dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
    if dates.count() == cells.count():
        return _elapsed(dates)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that a date cannot have the order asked for
        month_first, day_first = (
            pd.to_datetime(cells, format="mixed", dayfirst=order, errors="coerce", utc=True) for order in (False, True)
        )
    leading = pd.to_numeric(cells.str.extract(r"^(\d\d?)[-/.]\d")[0]).astype(float)
    keeps_order = [(leading.isna() | (leading == part)).all() for part in (month_first.dt.month, day_first.dt.day)]
    if leading.isna().all() or keeps_order == [True, False]:
        return _elapsed(month_first)
    if keeps_order == [False, True] or _elapsed(month_first).equals(_elapsed(day_first)):
        return _elapsed(day_first)
    raise table.error(
        f"Column {name!r} has dates, such as {cells.dropna().iloc[0]!r}, whose day and month could be swapped",
        f"pass their pattern, as in {option('time_format', '%d/%m/%Y %H:%M:%S')}, or write the year first",
    )


def _elapsed(times: pd.Series) -> pd.Series:
    return (times - times.min()).dt.total_seconds()


def _unpacked(digits: pd.Series, decimals: int) -> pd.Series:
    """NaN where the minutes or the seconds pass 59."""
    hours, rest = divmod(digits / 10**decimals, 10_000)
    minutes, seconds = divmod(rest, 100)
    return (3600 * hours + 60 * minutes + seconds).where((minutes < 60) & (seconds < 60))


def packed_format(times: np.ndarray) -> str | None:
    """The `time_format` under which these numbers are times of day, written as digits alone, if there is one."""
    for decimals in range(_MOST_DECIMALS + 1):
        seconds = _unpacked(pd.Series(times), decimals)
        if seconds.notna().all() and seconds.max() < _SECONDS[-1]:
            return "hhmmss" + "f" * decimals
    return None
