"""Dates that are written as text.

Every spelling is tried on the whole column, which is read only if all those that fit give the same dates. So the day
and the month are never guessed.
"""

import re
from contextlib import suppress
from datetime import datetime

import pandas as pd

Reading = dict[str, pd.Timestamp]  # by the text

# As `_fields` leaves a date.
_SHORT_YEAR_FIRST = ["%y %m %d", "%y %b %d"]
_OF_DAYS = ["%Y %m %d", "%Y %b %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%b %d %Y"]
_OF_DAYS += ["%d %m %y", "%m %d %y", "%d %b %y", "%b %d %y", *_SHORT_YEAR_FIRST]
_OF_MONTHS = ["%Y %m", "%Y %b", "%m %Y", "%b %Y"]

# Days of the month that are mistaken for years, as in 17/04/22, scatter over up to 30 of them.
_LONGEST_WITH_SHORT_YEAR_FIRST = pd.Timedelta(days=20 * 365)

_TIME_OF_DAY = re.compile(r"[\sT]\s*(?=\d\d?:\d\d)")
_FIELD = re.compile(r"\d+|[^\W\d_]+")
_FILLERS = {"mon", "tue", "wed", "thu", "fri", "sat", "sun", "st", "nd", "rd", "th", "of"}
_LETTERS_OF_A_MONTH = 3


def read_spellings(name: str, texts: list[str], are_all: bool) -> Reading:
    """ISO dates may stand among those of one other spelling. `are_all` is whether the column holds nothing else."""
    iso = _iso_dates(texts)
    others = [text for text in texts if text not in iso]
    if not others:
        return iso

    # Among full dates, one without its day is incomplete, and not the first of the month.
    spellings = _OF_DAYS + _OF_MONTHS if are_all and not iso else _OF_DAYS
    attempts = {spelling: _read_until_failure(others, spelling) for spelling in spellings}
    readings = [
        dates for spelling, dates in attempts.items() if len(dates) == len(others) and _is_sane(dates, spelling)
    ]
    if not readings:
        obstacle = others[min(max(map(len, attempts.values())), len(others) - 1)]
        raise ValueError(
            f"{name} holds {obstacle!r}, which is no full date, or is not spelled like the others; "
            "write it as in 2024-01-31, or leave out its rows."
        )
    _require_agreement(name, readings)
    return iso | readings[0]


def _iso_dates(texts: list[str]) -> Reading:
    dates = {}
    for text in texts:
        with suppress(ValueError):
            dates[text] = pd.Timestamp(datetime.fromisoformat(text.strip()))
    return dates


def _read_until_failure(texts: list[str], spelling: str) -> Reading:
    dates = {}
    with suppress(ValueError):
        for text in texts:
            date, *time_of_day = _TIME_OF_DAY.split(text.strip(), maxsplit=1)
            day = datetime.strptime(_fields(date), spelling).date()
            dates[text] = pd.Timestamp(" ".join([day.isoformat(), *time_of_day]))
    return dates


def _fields(date: str) -> str:
    """Such as "17 apr 2022", from "Sunday, 17th April 2022"."""
    fields = [field if field.isdigit() else field[:_LETTERS_OF_A_MONTH] for field in _FIELD.findall(date.lower())]
    return " ".join(field for field in fields if field not in _FILLERS)


def _is_sane(dates: Reading, spelling: str) -> bool:
    if spelling not in _SHORT_YEAR_FIRST:
        return True
    return max(dates.values()) - min(dates.values()) < _LONGEST_WITH_SHORT_YEAR_FIRST


def _require_agreement(name: str, readings: list[Reading]) -> None:
    first, *rivals = readings
    for rival in rivals:
        for text, date in first.items():
            if rival[text] != date:
                raise ValueError(
                    f"{name} holds {text!r}, which could be {date:%d %B %Y} or {rival[text]:%d %B %Y}; "
                    "write the dates as in 2024-01-31, or convert them with pd.to_datetime(dates, format=...)."
                )
