"""Text files: tables of tracks as CSV, TSV or PeTrack's output, and space-time diagrams of 0s and 1s.

The first lines give the `Dialect`. Then pandas parses the file, once.
"""

import gzip
import io
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa

from .columns import Choices, candidates
from .dialect import WHITESPACE, Dialect, data_rows, find_dialect, is_comment, split

_LINES_TO_SEARCH = 5000  # for the header, since PeTrack writes a line of comment for each person
_LONGEST_LINE = 2**16  # characters that the search reads as one line, so that a file with no lines is not read whole
_ROWS_TO_TELL_A_DIAGRAM = 50

_TEXT = pd.ArrowDtype(pa.large_string())  # the quickest of the dtypes that keep a cell as it is written
_PETRACK_NAMES = ["id", "frame", "x", "y"]
_MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "#N/A", "#DIV/0!", "#VALUE!"]
_MISSING += [" " + mark for mark in _MISSING]  # a stray space may come in a file whose first lines have none

_EMPTY_CELLS = ["0", "0.0", "False", "FALSE", f"{0:.18e}"]  # the last is as NumPy writes it
_OCCUPIED_CELLS = ["1", "1.0", "True", "TRUE", f"{1:.18e}"]
_OCCUPANCY = dict.fromkeys(_EMPTY_CELLS, 0) | dict.fromkeys(_OCCUPIED_CELLS, 1)


def read_text(file: io.BufferedReader | gzip.GzipFile, path: Path, chosen: Choices) -> pd.DataFrame | np.ndarray:
    """The columns that could play a role, or a diagram."""
    with io.TextIOWrapper(file, encoding="utf-8-sig", errors="backslashreplace") as text:
        lines = _first_lines(text)
        if any("\0" in line for line in lines[:2]):
            raise ValueError(f"{path} is not UTF-8 text; save it as CSV in UTF-8, or give it the ending of its format.")
        dialect = find_dialect(lines, chosen)
        if dialect is None:
            raise ValueError(f"{path} has no rows of data.")
        if dialect.names:
            return _read_table(text, path, dialect, chosen)

        rows = data_rows(lines)
        cells = [split(row, dialect.separator) for row in rows[:_ROWS_TO_TELL_A_DIAGRAM]]
        if _is_diagram(cells):
            return _read_diagram(text, dialect, first_row=cells[0])
        is_petrack = any(is_comment(line) for line in lines) and len(cells[0]) >= len(_PETRACK_NAMES)
        if is_petrack:
            return _read_table(text, path, dialect._replace(names=_PETRACK_NAMES), chosen)
    raise ValueError(
        f"{path} has no header that names an id, a time and a position. It starts with {rows[0]!r}; "
        "name its columns with --id, --time and --position."
    )


def _first_lines(text: TextIO) -> list[str]:
    lines: list[str] = []
    while len(lines) < _LINES_TO_SEARCH and (line := text.readline(_LONGEST_LINE)):
        lines.append(line.rstrip("\r\n"))
    return lines


def _parse(text: TextIO, dialect: Dialect, **options: Any) -> pd.DataFrame:
    """The rows of data, with the columns numbered from 0."""
    # With skiprows or skipinitialspace pandas takes up to half as long again, so neither is used without need.
    text.seek(0)
    for _ in range(dialect.first_row):
        text.readline()
    return pd.read_csv(
        text,
        header=None,
        sep=r"\s+" if dialect.separator == WHITESPACE else dialect.separator,
        decimal=dialect.decimal,
        skipinitialspace=dialect.padded,
        **options,
    )


def _read_table(text: TextIO, path: Path, dialect: Dialect, chosen: Choices) -> pd.DataFrame:
    found = candidates(dialect.names, chosen)
    wanted = {name for names in found.values() for name in names}
    used = {column: name for column, name in enumerate(dialect.names) if name in wanted}
    if len(wanted) < len(used):
        raise ValueError(f"{path} has two columns of one name, among {dialect.names}; rename one.")
    # Ids and lanes stay text, so that "007" and "NA" are names like any other.
    textual = [column for column, name in used.items() if name in found["id"] + found["lane"]]
    table = _parse(
        text,
        dialect,
        usecols=list(used),
        dtype=dict.fromkeys(textual, _TEXT),
        keep_default_na=False,
        na_values={column: _MISSING for column in used if column not in textual},
    )
    for column in textual:
        table[column] = _as_names(table[column])
    return table.rename(columns=used)


def _as_names(column: pd.Series) -> pd.Categorical:
    """A column of text as categories, without the spaces around them. A name that is then empty is missing."""
    codes, written = column.factorize()
    stripped = pd.Index(np.asarray(written), dtype=str).str.strip()
    merged_codes, names = stripped.where(stripped != "").factorize()
    merged_codes = np.append(merged_codes, -1).astype(np.int32)  # so that the code −1, for missing, maps to itself
    return pd.Categorical.from_codes(merged_codes[codes], names, validate=False)


def _has_row_numbers(first_row: list[str]) -> bool:
    """As pandas writes them, under an empty name."""
    return first_row[0] == ""


def _is_diagram(cells: list[list[str]]) -> bool:
    """The first row may number the columns, so it is not judged."""
    first_column = 1 if _has_row_numbers(cells[0]) else 0
    return all(cell in _OCCUPANCY for row in cells[1:] for cell in row[first_column:])


def _read_diagram(text: TextIO, dialect: Dialect, first_row: list[str]) -> np.ndarray:
    cells = _parse(text, dialect, dtype=str)
    if not all(cell in _OCCUPANCY for cell in first_row):
        cells = cells.iloc[1:]
    if _has_row_numbers(first_row):
        cells = cells.iloc[:, 1:]
    return cells.dropna(how="all").map(_OCCUPANCY.get).to_numpy(float)
