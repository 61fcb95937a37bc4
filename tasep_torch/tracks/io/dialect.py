"""How a text file is laid out, as far as its first lines show.

General sniffers guess from the punctuation alone. The header of a table of tracks can be recognised by what it says:
it is the line that names an id, a time and a position. That also finds it below a title, or inside a comment.
"""

import csv
import itertools
import re
from typing import NamedTuple

from .columns import Choices, candidates

WHITESPACE = " "  # as a separator, any run of spaces and tabs

_SEPARATORS = ("\t", ";", ",", "|", WHITESPACE)  # the later ones also occur inside cells
_ROLES = 3  # an id, a time and a position
_FEWEST_ROLES = 2  # in a header. One usual name may be chance, and with two the error can say which is missing.
_ROWS_TO_CHECK = 5  # below a header


class Dialect(NamedTuple):
    """What a parser needs to know of a text file."""

    names: list[str]  # of the columns; none if there is no header
    first_row: int  # the number of lines before the data
    separator: str
    decimal: str
    padded: bool  # whether spaces follow separators


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


def find_dialect(lines: list[str], chosen: Choices) -> Dialect | None:
    """From a file's first lines. None if they hold no data."""
    header = _find_header(lines, chosen)
    below_header = header.line + 1 if header else 0
    rows = data_rows(lines[below_header:])
    if not rows:
        return None
    separator = header.separator if header else _separator_in(rows[-1])
    # PeTrack's header need not be spaced as its rows are.
    if separator == "\t" and len(split(rows[0], "\t")) < _ROLES:
        separator = WHITESPACE
    has_decimal_commas = separator != "," and any(re.search(r"\d,\d", row) for row in rows)
    return Dialect(
        names=header.names if header else [],
        first_row=lines.index(rows[0], below_header),
        separator=separator,
        decimal="," if has_decimal_commas else ".",
        padded=any(separator + " " in row for row in rows),
    )


def data_rows(lines: list[str]) -> list[str]:
    return [line for line in lines if _has_data(line)]


def is_comment(line: str) -> bool:
    return line.startswith("#")


def split(line: str, separator: str) -> list[str]:
    """One line's cells."""
    if separator == WHITESPACE:
        return line.split()
    cells = next(csv.reader([line], delimiter=separator), [])
    return [cell.strip() for cell in cells]


def _has_data(line: str) -> bool:
    return bool(line.strip(' \t;,|"')) and not is_comment(line)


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
            header = _Header(number, separator, names=split(line.lstrip("# "), separator))
            roles = _count_roles(header.names, chosen)
            if roles > roles_to_beat and (is_comment(line) or _fits_the_rows(header, lines)):
                if roles == _ROLES:
                    return header
                best = header
                roles_to_beat = roles
    return best


def _count_roles(names: list[str], chosen: Choices) -> int:
    found = candidates(names, chosen)
    positions = found["position"] + found["x"]
    return sum(1 for columns in (found["id"], found["time"], positions) if columns)


def _fits_the_rows(header: _Header, lines: list[str]) -> bool:
    """A title may use the same words as a header, but then the rows below do not split into as many cells."""
    named_columns = sum(1 for name in header.names if name)
    below = filter(_has_data, itertools.islice(lines, header.line + 1, None))
    widths = [len(split(row, header.separator)) for row in itertools.islice(below, _ROWS_TO_CHECK)]
    return not widths or max(widths) >= named_columns
