"""Numbers as people write them: with either decimal mark, and with separators between the thousands."""

import re
from collections.abc import Iterable

import pandas as pd

from .table import Table, option

MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "-", "#N/A", "#DIV/0!", "#VALUE!"]

_OTHER_MARK = {".": ",", ",": "."}
_SPACES = " '’\u00a0\u202f"
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # as 1,234 is
_WHOLE = re.compile(r"[-+]?\d{1,3}")


def _number(decimal: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{_OTHER_MARK[decimal]}{_SPACES}]\d{{3}})+"
    return rf"[-+]?(?:(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"


def decimal_mark(cells: Iterable[str]) -> str | None:
    """That which some number shows, as 30,5 does and 1,234 does not. A comma, if both are shown."""
    marked = {cell for cell in cells if "," in cell or "." in cell}
    for mark in ",", ".":
        own = re.compile(_number(mark))
        other = re.compile(_number(_OTHER_MARK[mark]))
        if any(own.fullmatch(cell) and not other.fullmatch(cell) for cell in marked):
            return mark
    return None


def check_points(table: Table, name: str, cells: list[str]) -> None:
    """Where 993 is followed by 1.031, and no number shows the mark, the parser's decimal point would be a guess."""
    unclear = [cell for cell in cells if _EITHER_WAY.fullmatch(cell)]
    if table.decimal is None and unclear and any(_WHOLE.fullmatch(cell) and cell != "0" for cell in cells):
        raise _unclear(table, name, unclear[0])


def _unclear(table: Table, name: str, cell: str) -> ValueError:
    mark = "," if "," in cell else "."
    return table.error(
        f"Column {name!r} holds {cell!r}, in which {mark!r} may separate thousands or decimals",
        f"pass {option('decimal', _OTHER_MARK[mark])} for thousands, or {option('decimal', mark)} for decimals",
    )


def text_cells(column: pd.Series) -> pd.Series:
    """Those that are strings, without the spaces around them, and that do not stand for a missing value."""
    if column.dtype == object:  # the parser reads each chunk of rows by itself, so some may be numbers
        column = column[[isinstance(cell, str) for cell in column.to_numpy()]]
    cells = column.dropna().astype("string").str.strip()
    return cells[~cells.isin(MISSING)]


def as_numbers(table: Table, name: str, column: pd.Series) -> pd.Series:
    """In floats, with NaN for whatever is no number."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    cells = text_cells(column)
    numbers = pd.to_numeric(column.astype(object).mask(column.index.isin(cells.index)), errors="coerce").astype(float)
    cells = cells.str.replace("−", "-")
    decimal = table.decimal or decimal_mark(cells.unique())
    if decimal is None and cells.str.contains(r"^[-+]?\d+,\d{3}$").any():
        raise _unclear(table, name, cells[cells.str.contains(",")].iloc[0])
    decimal = decimal or "."
    cells = cells[cells.str.fullmatch(_number(decimal))]
    digits = cells.str.replace(f"[{_OTHER_MARK[decimal]}{_SPACES}]", "", regex=True).str.replace(decimal, ".")
    numbers[cells.index] = digits.astype(float)
    return numbers
