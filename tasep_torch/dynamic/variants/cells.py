"""The values in a surveillance table's columns: names, counts and dates."""

import unicodedata
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from ..dates.reading import read_dates

_TOTALS = {"total", "totals", "grand total", "sum", "all"}
_YEAR = r"(19|20)\d\d"


def is_blank(column: pd.Series) -> pd.Series:
    """Whether each cell is missing, or holds only white space."""
    blanks = [value for value in column.dropna().unique() if isinstance(value, str) and not value.strip()]
    return column.isna() | column.isin(blanks)


def read_names(column: pd.Series) -> pd.Categorical:
    """As text, in the order of the column's categories if it has any, and otherwise sorted. Unused ones are dropped."""
    codes, distinct = column.factorize(sort=True)
    names = [_name_of(value) for value in distinct]
    in_order = list(dict.fromkeys(names))
    if not isinstance(column.dtype, pd.CategoricalDtype):
        in_order.sort()
    _refuse_totals(column.name, in_order)
    _refuse_twins(column.name, in_order)
    return pd.Categorical(names, in_order)[codes]


def _refuse_totals(heading: Hashable, names: list[str]) -> None:
    totals = [name for name in names if name.lower() in _TOTALS]
    if totals and len(names) > 1:
        raise ValueError(
            f"Column {heading!r} holds {totals[0]!r}, whose rows would count the others' sequences again; "
            "leave them out, or rename them if they are no totals."
        )


def _refuse_twins(heading: Hashable, names: list[str]) -> None:
    """They may be one region that was typed in two ways, or two alleles."""
    first_spellings: dict[str, str] = {}
    for name in names:
        first = first_spellings.setdefault(name.casefold(), name)
        if first != name:
            raise ValueError(
                f"Column {heading!r} holds {first!r} and {name!r}, which differ only in letter case; "
                "spell them alike if they are the same, or rename one if they are not."
            )


def _name_of(value: Any) -> str:
    if isinstance(value, float | np.floating) and value.is_integer():  # a gap turns whole numbers into floats
        value = int(value)
    return " ".join(unicodedata.normalize("NFC", str(value)).split())


def read_counts(column: pd.Series) -> np.ndarray:
    counts = _as_numbers(column)
    is_count = np.isfinite(counts) & (counts >= 0) & (counts == counts.round())
    if not is_count.all():
        raise ValueError(
            f"Column {column.name!r} holds {column[~is_count].tolist()[0]!r}; pass numbers of sequences, which are "
            "whole and not negative, and not shares. If a mark parts the thousands, give it to pd.read_csv."
        )
    return counts


def read_times(column: pd.Series) -> pd.DatetimeIndex | np.ndarray:
    """Dates, or else days."""
    name = f"Column {column.name!r}"
    if column.dtype.kind == "m":
        return (column / pd.Timedelta(days=1)).to_numpy(float)
    spelled = pd.Series([_name_of(value) for value in column.unique()])
    _refuse_numbered_weeks(name, spelled)
    if spelled.str.fullmatch(_YEAR + r"[01]\d[0-3]\d").all():  # pandas reads 20240131 as a number
        return read_dates(name, column.map(_name_of))
    if np.isnan(_as_numbers(spelled)).any():
        return read_dates(name, column)
    return _as_numbers(column)


def _refuse_numbered_weeks(name: str, spelled: pd.Series) -> None:
    """As days, they would leap at each new year. And week 2024-05 would pass for May."""
    separator = r"\W?" if "week" in name.lower() else ""
    if spelled.str.fullmatch(_YEAR + separator + r"[0-5]\d").all():
        raise ValueError(
            f"{name} holds {spelled[0]!r}, which could be a year and a week, or a year and a month; "
            "write a week as in 2024-W05, or give each row a date."
        )


def _as_numbers(column: pd.Series) -> np.ndarray:
    """NaN for what is none."""
    if not pd.api.types.is_numeric_dtype(column):
        column = pd.to_numeric(column.astype(str).str.strip(), errors="coerce")
    return column.to_numpy(float, na_value=np.nan)
