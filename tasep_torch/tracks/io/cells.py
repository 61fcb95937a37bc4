"""Read the cells of the columns that have a role, and leave out the rows that are no data."""

import numpy as np
import pandas as pd

from .clocks import as_times
from .dialect import NUMBER
from .numbers import as_numbers, text_cells
from .roles import Candidates, plain
from .table import TEXTUAL_ROLES, Cells, Table

_FOOTERS = {"total", "totals", "grand total", "sum", "average", "mean"}


def read_cells(table: Table, found: Candidates, time_format: str | None) -> Cells:
    """Names as categories, and all else as floats."""
    textual = [number for role, numbers in found.items() if role in TEXTUAL_ROLES for number in numbers]
    numeric = [number for numbers in found.values() for number in numbers if number not in textual]
    written = table.read(textual, numeric)
    values = {number: as_names(written[number]) for number in textual}
    for number in numeric:
        name, column = table.names[number], written[number]
        is_time = number in found["time"]
        values[number] = as_times(table, name, column, time_format) if is_time else as_numbers(table, name, column)

    headings = _headings(table, written, {number: values[number] for number in numeric}, found["time"])
    table.note_left_out(len(headings), "of headings or units")
    totals = _totals(values[found["id"][0]])
    table.note_left_out(len(totals), "of totals")
    left_out = headings.union(totals)
    return {number: column.drop(left_out) for number, column in values.items()} if len(left_out) else values


def as_names(column: pd.Series) -> pd.Series:
    """As categories. Text loses the spaces around it, and is missing if it is then empty."""
    is_coded = isinstance(column.dtype, pd.CategoricalDtype)
    codes, written = (column.cat.codes.to_numpy(), column.cat.categories) if is_coded else column.factorize()
    names = pd.Index(np.asarray(written))
    if pd.api.types.infer_dtype(names) == "string":
        stripped = names.str.strip()
        if not stripped.equals(names) or "" in names:
            merged, names = stripped.where(stripped != "").factorize()
            codes = np.append(merged, -1).astype(np.int32)[codes]  # so that the code −1, for missing, maps to itself
    return pd.Series(pd.Categorical.from_codes(codes, names, validate=False), column.index)


def _headings(table: Table, written: Cells, numbers: Cells, times: list[int]) -> pd.Index:
    """The rows that have words and no number. Any other cell that cannot be read is an error."""
    headings = pd.Index([], int)
    for column, values in numbers.items():
        if not values.hasnans:
            continue
        words = text_cells(written[column][values.isna()].astype("string"))
        is_beside_number = pd.concat([other[words.index] for other in numbers.values()], axis=1).notna().any(axis=1)
        is_data = is_beside_number | words.str.match(NUMBER)
        if is_data.any() or (len(words) and not values.count()):
            kind = (
                "times in it, or pass their --time-format" if column in times else "numbers in it, written in one way"
            )
            word = words.iloc[is_data.argmax()]
            raise table.error(f"Column {table.names[column]!r} holds {word!r}", f"keep only {kind}")
        _check_same_header(table, column, words)
        headings = headings.union(words.index)
    return headings


def _check_same_header(table: Table, column: int, words: pd.Series) -> None:
    """Two exports that were joined must have their columns in one order, and in the same units."""
    name = table.names[column]
    names = {plain(other) for other in table.names}
    for row, word in words[words.index > len(words)].drop_duplicates().items():
        is_repeat = word.lower() == name.lower() or word in table.headings
        if not is_repeat and (table.headings or plain(word) in names):
            raise table.error(
                f"Row {row + 1} of the data is a second header, with {word!r} under {name!r}",
                "give both parts the same columns, in one order and in the same units",
            )


def _totals(ids: pd.Series) -> pd.Index:
    """A spreadsheet's last row may hold them."""
    last = ids.last_valid_index()
    return pd.Index([last] if last is not None and str(ids[last]).strip(" :").lower() in _FOOTERS else [], int)
