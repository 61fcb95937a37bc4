"""How a text file is laid out, as far as its first lines show.

General sniffers guess from the punctuation alone. The header of a table of tracks can be recognised by what it says:
it is the line that names an id, a time and a position. That also finds it below a title, or inside a comment.
"""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .columns import Choices, candidates

WHITESPACE = " "  # as a separator, any run of spaces and tabs
NUMBER = r"[-+]?[.,]?\d"  # how a number starts, or a date

_SEPARATORS = ("\t", ";", ",", "|", WHITESPACE)  # the later ones also occur inside cells
_ROLES = 3  # an id, a time and a position
_FEWEST_ROLES = 2  # in a header. One usual name may be chance, and with two the error can say which is missing.
_ROWS_TO_CHECK = 5  # below a header
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")


class Dialect(NamedTuple):
    """What a parser needs to know of a text file."""

    names: list[str]  # of the columns; none if there is no header
    rows: list[list[str]]  # the cells of the first rows of data
    first_row: int  # the number of lines before the data
    separator: str
    padded: bool  # whether spaces follow separators


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]
    numeric: list[int]  # the columns of the time and the position


def find_dialect(lines: list[str], chosen: Choices) -> Dialect | None:
    """From a file's first lines. None if they hold no data."""
    header = _find_header(lines, chosen)
    below_header = header.line + 1 if header else 0
    rows = list(_data_rows(lines, header))
    if not rows:
        return None
    separator = header.separator if header else _separator_in(rows[-1])
    # PeTrack's header need not be spaced as its rows are.
    if separator == "\t" and len(_split(rows[0], "\t")) < _ROLES:
        separator = WHITESPACE
    return Dialect(
        names=header.names if header else [],
        rows=[_split(row, separator) for row in rows],
        first_row=lines.index(rows[0], below_header),
        separator=separator,
        padded=any(separator + " " in row for row in rows),
    )


def decimal_mark(cells: Iterable[str]) -> str:
    """A comma only if some number shows it, as 30,5 does and 1,234 does not."""
    thousands = re.compile(with_thousands(","))
    shown = any(not thousands.fullmatch(cell) for cell in filter(_DECIMAL_COMMA.fullmatch, cells))
    return "," if shown else "."


def with_thousands(mark: str) -> str:
    """The pattern of a number in which this mark could separate thousands."""
    return rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([.,]\d*)?"


def is_comment(line: str) -> bool:
    return line.startswith("#")


def _split(line: str, separator: str) -> list[str]:
    """One line's cells."""
    if separator == WHITESPACE:
        line = line.replace("\t", " ").strip()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _data_rows(lines: list[str], header: _Header | None) -> Iterator[str]:
    """The lines below the header that are neither empty nor comments."""
    for line in itertools.islice(lines, header.line + 1 if header else 0, None):
        if not line.strip(' \t;,|"'):
            continue
        if not is_comment(line) or (header and _only_looks_like_a_comment(line, header)):
            yield line


def _only_looks_like_a_comment(line: str, header: _Header) -> bool:
    """As does a row that starts with an id such as #7."""
    cells = _split(line, header.separator)
    return cells[0] != "#" and all(_is_number(cells, column) for column in header.numeric)


def _is_number(cells: list[str], column: int) -> bool:
    return column < len(cells) and re.match(NUMBER, cells[column]) is not None


def _separator_in(row: str) -> str:
    for separator in _SEPARATORS:
        if separator in row.strip():
            return separator
    return ","


def _find_header(lines: list[str], chosen: Choices) -> _Header | None:
    """The first line that names the most roles."""
    best = None
    roles_to_beat = _FEWEST_ROLES - 1
    for number, line in enumerate(lines):
        if not re.search("[a-zA-Z]", line):
            continue
        for separator in _SEPARATORS:
            names = _split(line.lstrip("# "), separator)
            found = candidates(names, chosen)
            positions = found["position"] + found["x"]
            roles = sum(1 for columns in (found["id"], found["time"], positions) if columns)
            numeric = [names.index(name) for name in found["time"][:1] + positions[:1]]
            header = _Header(number, separator, names, numeric)
            if roles > roles_to_beat and (is_comment(line) or _fits_the_rows(header, lines)):
                if roles == _ROLES:
                    return header
                best = header
                roles_to_beat = roles
    return best


def _fits_the_rows(header: _Header, lines: list[str]) -> bool:
    """A title may use the same words as a header, but the rows below neither fill it nor put numbers under them."""
    below = itertools.islice(_data_rows(lines, header), _ROWS_TO_CHECK)
    rows = [_split(row, header.separator) for row in below]
    named_columns = sum(1 for name in header.names if name)
    if any(len(row) >= named_columns for row in rows):
        return True
    return all(any(_is_number(row, column) for column in header.numeric) for row in rows)
