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

from .alignment import check_narrow_rows, check_row_labels, check_wide_rows, has_row_labels
from .columns import Choices, candidates
from .dialect import WHITESPACE, Dialect, decimal_mark, find_dialect, is_comment, with_thousands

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

        cells = dialect.rows[:_ROWS_TO_TELL_A_DIAGRAM]
        if _is_diagram(cells):
            return _read_diagram(text, dialect, first_row=cells[0])
        is_petrack = any(is_comment(line) for line in lines) and len(cells[0]) >= len(_PETRACK_NAMES)
        if is_petrack:
            unnamed = [""] * (len(cells[0]) - len(_PETRACK_NAMES))
            return _read_table(text, path, dialect._replace(names=_PETRACK_NAMES + unnamed), chosen)
    raise ValueError(
        f"{path} has no header that names an id, a time and a position. It starts with {lines[dialect.first_row]!r}; "
        "name its columns with --id, --time and --position."
    )


def _first_lines(text: TextIO) -> list[str]:
    lines: list[str] = []
    while len(lines) < _LINES_TO_SEARCH and (line := text.readline(_LONGEST_LINE)):
        lines.append(line.rstrip("\r\n"))
    return lines


class _BelowHeader(io.TextIOBase):
    """The rest of a file, below a header of our own. With `usecols`, only a header makes pandas pad short rows."""

    def __init__(self, header: str, rest: TextIO) -> None:
        self._unread = header + "\n"
        self._rest = rest

    def read(self, size: int | None = -1, /) -> str:
        start = self._unread
        self._unread = ""
        return start + self._rest.read(-1 if size is None else size)


def _parse(text: TextIO, dialect: Dialect, width: int | None = None, **options: Any) -> pd.DataFrame:
    """The rows of data, with the columns numbered from 0. Short rows are padded to `width`, if that is given."""
    # With skiprows or skipinitialspace pandas takes up to half as long again, so neither is used without need.
    text.seek(0)
    for _ in range(dialect.first_row):
        text.readline()
    source: TextIO | _BelowHeader = text
    if width is not None:
        source = _BelowHeader(dialect.separator.join(map(str, range(width))), text)
        options.update(names=range(width), index_col=False)
    return pd.read_csv(
        source,
        header=None if width is None else 0,
        sep=r"\s+" if dialect.separator == WHITESPACE else dialect.separator,
        skipinitialspace=dialect.padded,
        **options,
    )


def _read_table(text: TextIO, path: Path, dialect: Dialect, chosen: Choices) -> pd.DataFrame:
    found = candidates(dialect.names, chosen)
    wanted = {name for names in found.values() for name in names}
    used = {column: name for column, name in enumerate(dialect.names) if name in wanted}
    if len(wanted) < len(used):
        raise ValueError(f"{path} has two columns of one name, among {dialect.names}; rename one.")
    check_narrow_rows(path, dialect, used)
    labels = [0] if has_row_labels(path, dialect, found) else []
    used = {column + len(labels): name for column, name in used.items()}
    named_width = len(labels) + len(dialect.names)
    width = max(named_width, *map(len, dialect.rows)) + 1  # one more shows wider rows further down
    surplus = list(range(named_width, width))

    # Ids and lanes stay text, so that "007" and "NA" are names like any other.
    textual = [column for column, name in used.items() if name in found["id"] + found["lane"]]
    numeric = [column for column in used if column not in textual]
    decimal = decimal_mark(row[column] for row in dialect.rows for column in numeric if column < len(row))
    table = _parse(
        text,
        dialect,
        width,
        usecols=labels + list(used) + surplus,
        dtype=dict.fromkeys(labels + textual + surplus, _TEXT),
        decimal=decimal,
        keep_default_na=False,
        na_values=dict.fromkeys(numeric, _MISSING),
    )
    if labels:
        check_row_labels(path, table[0])
    check_wide_rows(path, table[surplus], ends_in_number=named_width - 1 in numeric)
    for column in numeric:
        _refuse_thousands(table[column], used[column], mark="," if decimal == "." else ".")
    for column in textual:
        table[column] = _as_names(table[column])
    return table[list(used)].rename(columns=used)


def _refuse_thousands(column: pd.Series, name: str, mark: str) -> None:
    if pd.api.types.is_numeric_dtype(column):
        return
    unparsed = [isinstance(cell, str) for cell in column.to_numpy()]  # pandas parses each chunk of rows by itself
    cells = column[unparsed].astype(_TEXT).str.strip()
    grouped = cells[cells.str.fullmatch(with_thousands(mark))]
    if len(grouped):
        raise ValueError(
            f"Column {name!r} holds {grouped.iloc[0]!r}, in which {mark!r} may separate thousands and not decimals; "
            "save the numbers with decimal points, and with no thousands separators."
        )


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
