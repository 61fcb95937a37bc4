"""How a text file is laid out, as far as its first lines show.

General sniffers guess from the punctuation alone. The header of a table of tracks can be recognised by what it says:
it is the line that names an id, a time and a position. That also finds it below a title, or inside a comment.
"""

import csv
import itertools
import re
from collections.abc import Mapping
from typing import NamedTuple

from .roles import candidates, main_roles
from .table import Role

WHITESPACE = " "  # as a separator, any run of spaces and tabs
NUMBER = r"[-+−]?[.,]?\d"  # how a number starts, or a date

_SEPARATORS = ("\t", ";", ",", "|", WHITESPACE)  # the later ones also occur inside cells
_ROLES = 3  # an id, a time and a position
_FEWEST_ROLES = 2  # in a header. One usual name may be chance.
_ROWS_TO_CHECK = 8  # below a header
_BEFORE_THE_NAMES = re.compile(r"^(?:[#*%\s]+|\$\w+:)")  # a comment's sign, or the name of one of Vissim's tables


class Dialect(NamedTuple):
    """What a parser needs to know of a text file."""

    names: list[str]  # of the columns. Where there is no header, their numbers from 1.
    rows: list[list[str]]  # the cells of the first rows of data
    first_row: int  # the number of lines before the data
    separator: str
    padded: bool  # whether spaces follow separators
    headings: list[list[str]]  # rows of further names or units, between the header and the data
    has_header: bool


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


def find_dialect(lines: list[str], chosen: Mapping[Role, str]) -> Dialect | None:
    """From a file's first lines. None if they hold no data."""
    by_name = {role: name for role, name in chosen.items() if not name.isdecimal()}
    header = _header_by_its_roles(lines, by_name) or _header_above_the_numbers(lines)
    if header is None:
        return None
    below = [number for number in range(header.line + 1, len(lines)) if not is_blank(lines[number])]
    data = list(itertools.dropwhile(lambda number: not _is_data(lines[number], header.separator), below))
    if not data:
        return None
    separator = header.separator
    if separator == "\t" and len(_split(lines[data[0]], "\t")) == 1:  # PeTrack's header need not be spaced as its rows
        separator = WHITESPACE
    rows = [_split(lines[number], separator) for number in data if _is_data(lines[number], separator)]
    return Dialect(
        names=header.names or [str(number + 1) for number in range(max(map(len, rows)))],
        rows=rows,
        first_row=data[0],
        separator=separator,
        padded=any(separator + " " in lines[number] for number in data),
        headings=[_split(lines[number], separator) for number in below[: -len(data)] if lines[number][0] != "#"],
        has_header=bool(header.names),
    )


def is_blank(line: str) -> bool:
    return not line.strip(' \t;,|"')


def _split(line: str, separator: str) -> list[str]:
    """One line's cells."""
    if separator == WHITESPACE:
        line = line.replace("\t", " ").strip()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _is_data(line: str, separator: str) -> bool:
    """Whether some cell is a number. A line that starts with # is a comment, unless that may begin an id such as #7."""
    cells = _split(line, WHITESPACE if separator == "\t" else separator)
    return not re.match(r"#(\W|$)", line) and any(
        re.match(NUMBER + "|True$|False$", cell, re.IGNORECASE) for cell in cells
    )


def _header_by_its_roles(lines: list[str], chosen: Mapping[Role, str]) -> _Header | None:
    """The first line that names the most roles."""
    best = None
    roles_to_beat = _FEWEST_ROLES - 1
    for number, line in enumerate(lines):
        if not re.search(r"[^\W\d_]", line):
            continue
        for separator in _SEPARATORS:
            names = _split(line if line.startswith("\t") else _BEFORE_THE_NAMES.sub("", line), separator)
            if re.match(r"#[,;|]", line):  # a column of that name
                names = _split(line, separator)
            if len(names) < _FEWEST_ROLES or any(re.fullmatch(r"[-+]?\d*[.,]\d+", name) for name in names):
                continue
            _, *numeric = roles = main_roles(candidates(names, chosen))
            header = _Header(number, separator, names)
            count = sum(map(bool, roles))
            if count > roles_to_beat and _fits_the_rows(header, [columns[0] for columns in numeric if columns], lines):
                if count == _ROLES:
                    return header
                best = header
                roles_to_beat = count
    return best


def _fits_the_rows(header: _Header, numeric: list[int], lines: list[str]) -> bool:
    """A title may use the same words as a header, but the rows below neither fill it nor put numbers under them."""
    if lines[header.line].startswith("#"):
        return True
    below = (line for line in lines[header.line + 1 :] if not is_blank(line) and not line.startswith("# "))
    rows = [_split(row, header.separator) for row in itertools.islice(below, _ROWS_TO_CHECK)]
    if any(len(row) >= sum(map(bool, header.names)) for row in rows):
        return True
    return all(any(column < len(row) and re.match(NUMBER, row[column]) for column in numeric) for row in rows)


def _header_above_the_numbers(lines: list[str]) -> _Header | None:
    """The first of the lines of words just above the data that are as wide. It has no names if there is none."""
    filled = [number for number, line in enumerate(lines) if not is_blank(line)]
    uncommented = [number for number in filled if not lines[number].startswith("#")]
    if not uncommented:
        return None
    last = lines[uncommented[-1]]
    separator = next((separator for separator in _SEPARATORS if separator in last.strip()), ",")
    rows = {number: _split(lines[number], separator) for number in uncommented}
    data = [number for number, cells in rows.items() if len(cells) > 1 and _is_data(lines[number], separator)]
    if data and candidates(rows[data[0]], {})["time"]:  # its other names are the numbers of vehicles
        return _Header(data[0], separator, rows[data[0]])
    if not data:
        return None
    width = len(rows[data[0]])
    above = (number for number in reversed(uncommented) if number < data[0])
    headings = list(itertools.takewhile(lambda number: abs(len(rows[number]) - width) <= 1 < len(rows[number]), above))
    if not headings:
        return _Header(data[0] - 1, separator, [])
    return _Header(headings[-1], separator, rows[headings[-1]])
