"""Text files: tables of tracks as CSV, TSV or a simulator's output, and space-time diagrams.

The first lines give the `Dialect`. Then pandas parses the columns that are asked for, as a stream.
"""

import io
import itertools
import re
from collections.abc import Sequence
from typing import Any, TextIO

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa

from .alignment import check_narrow_rows, check_row_labels, check_wide_rows, has_row_labels
from .dialect import WHITESPACE, Dialect, find_dialect
from .numbers import MISSING, check_points, decimal_mark
from .roles import candidates
from .table import TEXTUAL_ROLES, Cells, Options, Source, Table, option

# What spreadsheets write. The first that is valid is right, where a guess from a few accents would garble some ids.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BYTES_TO_JUDGE = 2**24
_LINES_TO_SEARCH = 5000  # for the header, since PeTrack writes a line of comment for each person
_LONGEST_LINE = 2**16  # characters that the search reads as one line, so that a file with no lines is not read whole

_MOST_LINES_IN_CELLS = 0.01  # of all, for them to be remarks of several lines
_TEXT = pd.ArrowDtype(pa.string())  # the quickest of the dtypes that keep a cell as it is written
_CELL_OF_A_DIAGRAM = re.compile(r"\d(\.0*(e\+00)?)?|true|false|", re.IGNORECASE)
_ROWS_TO_TELL_A_DIAGRAM = 200
_WIDEST_TABLE = 4  # columns of small whole numbers that may be tracks, and not a diagram of species


def read_text(source: Source, options: Options) -> Table | np.ndarray:
    text = Text(source, options)
    if not options.columns and _is_diagram(text.dialect):
        return _read_diagram(text)
    return _TextTable(text, options).table


class Text:
    """A file whose encoding and dialect are known."""

    def __init__(self, source: Source, options: Options) -> None:
        self._source = source
        self._encoding = options.encoding or self._find_encoding()
        self.origin = source.origin if self._encoding == "utf_8" else f"{source.origin} ({self._encoding})"
        with source.open() as file:
            text = io.TextIOWrapper(file, self._encoding)
            lines = list(itertools.islice(iter(lambda: text.readline(_LONGEST_LINE), ""), _LINES_TO_SEARCH))
        if any("\0" in line for line in lines[:2]):
            raise not_text(source.origin)
        dialect = find_dialect([line.lstrip("\ufeff").rstrip("\n") for line in lines], options.columns)
        if dialect is None:
            raise ValueError(
                f"{self.origin} has no rows of data; pass a table with a row for each vehicle at each time."
            )
        self.dialect = dialect

    def _find_encoding(self) -> str:
        with self._source.open() as file:
            start = file.read(_BYTES_TO_JUDGE)
            start += file.readline(_LONGEST_LINE) + file.read(start.startswith(b"\xff\xfe"))  # to a character's end
        matches = charset_normalizer.from_bytes(start, cp_isolation=_ENCODINGS, threshold=np.inf, enable_fallback=False)
        possible = [encoding for match in matches for encoding in match.could_be_from_charset]
        if not possible:
            raise not_text(self._source.origin)
        return min(possible, key=_ENCODINGS.index)

    def parse(self, width: int, **options: Any) -> tuple[pd.DataFrame, dict[str, int]]:
        """The rows of data, with the columns numbered from 0, and how many lines were no rows, by their kind."""
        dialect = self.dialect
        with self._source.open() as file:
            rows = _Rows(io.TextIOWrapper(file, self._encoding), dialect, width)
            frame = pd.read_csv(
                rows,
                header=0,
                names=range(width),
                index_col=False,
                skip_blank_lines=False,
                sep=r"\s+" if dialect.separator == WHITESPACE else dialect.separator,
                skipinitialspace=dialect.padded,  # which takes longer, and so is used only at need
                **options,
            )
        if rows.lines - len(frame) > _MOST_LINES_IN_CELLS * rows.lines:
            raise ValueError(
                f"{rows.lines - len(frame):,} lines of {self.origin} lie inside quotes, as parts of single cells; "
                "remove the quotation mark that is not closed on its line."
            )
        return frame, {
            "behind a #, as comments": rows.comments,
            "inside a cell's quotes": max(rows.lines - len(frame), 0),
        }


def not_text(origin: str) -> ValueError:
    return ValueError(
        f"{origin} is not text throughout in UTF-8, UTF-16 or Windows-1252, or in the encoding that was given; "
        f"give it the ending of its format, or name its encoding, as with {option('encoding', 'cp1252')}."
    )


class _Rows(io.TextIOBase):
    """A file's data without its comments, below a header of our own. Only that makes pandas pad short rows."""

    def __init__(self, text: TextIO, dialect: Dialect, width: int) -> None:
        for _ in range(dialect.first_row):
            text.readline(_LONGEST_LINE)
        self._text = text
        self._header = dialect.separator.join(map(str, range(width))) + "\n"
        ids_have_hashes = np.mean([row[0].startswith("#") for row in dialect.rows]) > 1 / 2
        self._comment = re.compile(r"^#\W.*\n?" if ids_have_hashes else r"^#.*\n?", re.MULTILINE)
        self.comments = 0
        self.lines = 0

    def read(self, size: int | None = -1, /) -> str:
        lines = (self._text.read(-1 if size is None else size) + self._text.readline()).removeprefix("\ufeff")
        if "#" in lines:
            lines, comments = self._comment.subn("", lines)
            lines = lines or "\n"  # since nothing would mean the end
            self.comments += comments
        self.lines += lines.count("\n") + (lines[-1:] not in "\n")
        header, self._header = self._header, ""
        return header + lines


class _TextTable:
    def __init__(self, text: Text, options: Options) -> None:
        self._text = text
        dialect = text.dialect
        found = candidates(dialect.names, options.columns)
        self._labels = int(has_row_labels(text.origin, dialect, found))
        numeric = [number for role, numbers in found.items() if role not in TEXTUAL_ROLES for number in numbers]
        cells = (cell for number in numeric or range(len(dialect.names)) for cell in self._first_cells(number))
        self.table = Table(text.origin, dialect.names, self._read, options.decimal or decimal_mark(cells))
        self.table.headings = {cell for row in dialect.headings for cell in row}
        self.table.note_left_out(len(dialect.headings), "of headings or units")

    def _first_cells(self, number: int) -> list[str]:
        column = number + self._labels
        return [row[column] for row in self._text.dialect.rows if column < len(row)]

    def _read(self, textual: Sequence[int], others: Sequence[int]) -> Cells:
        table, dialect, labels = self.table, self._text.dialect, self._labels
        check_narrow_rows(table.origin, dialect, sorted({*textual, *others}))
        for number in others:
            check_points(table, table.names[number], self._first_cells(number))
        named_width = labels + len(dialect.names)
        width = max(named_width, *map(len, dialect.rows)) + 1  # one more shows wider rows further down
        surplus = list(range(named_width, width))
        # Ids and lanes stay text, so that "007" and "NA" are names like any other.
        as_names = [number + labels for number in textual]
        as_numbers = [number + labels for number in others]
        frame, left_out = self._text.parse(
            width,
            usecols=sorted({*range(labels), *as_names, *as_numbers, *surplus}),
            dtype=dict.fromkeys([*range(labels), *as_names], _TEXT) | dict.fromkeys(surplus, "category"),
            decimal=table.decimal or ".",
            keep_default_na=False,
            na_values=dict.fromkeys(as_numbers, MISSING),
        )
        if labels:
            check_row_labels(table.origin, frame[0])
        check_wide_rows(table.origin, frame[surplus], ends_in_number=named_width - 1 in as_numbers)
        for kind, count in left_out.items():
            table.note_left_out(count, kind)
        return {number: frame[number + labels] for number in (*textual, *others)}


def _numbers_its_columns(dialect: Dialect) -> bool:
    """As pandas and R do."""
    first_row = [cell for cell in dialect.rows[0] if cell]
    return len(first_row) > 2 and first_row == list(map(str, range(len(first_row))))


def _numbers_its_rows(dialect: Dialect) -> bool:
    return (dialect.names if dialect.has_header else dialect.rows[0])[0] == ""


def _is_diagram(dialect: Dialect) -> bool:
    """Each cell is 0, or the number of a species, and no column is named as in a table of tracks."""
    rows = dialect.rows[_numbers_its_columns(dialect) : _ROWS_TO_TELL_A_DIAGRAM]
    cells = {cell for row in rows for cell in row[_numbers_its_rows(dialect) :]}
    is_wide = len(dialect.names) > _WIDEST_TABLE or cells <= {"0", "1"}
    return is_wide and not candidates(dialect.names, {})["time"] and all(map(_CELL_OF_A_DIAGRAM.fullmatch, cells))


def _read_diagram(text: Text) -> np.ndarray:
    cells, _ = text.parse(max(map(len, text.dialect.rows)), dtype=str)
    cells = cells.iloc[int(_numbers_its_columns(text.dialect)) :, int(_numbers_its_rows(text.dialect)) :]
    cells = cells.dropna(how="all").dropna(axis=1, how="all")
    return cells.map(lambda cell: {"true": 1, "false": 0}.get(str(cell).lower(), cell)).to_numpy(float)
