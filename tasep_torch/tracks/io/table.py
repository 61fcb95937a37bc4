"""What every container becomes, and what a user can say of it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import IO, Literal, NamedTuple, TypeAlias

import pandas as pd

Role: TypeAlias = Literal["id", "time", "position", "x", "y", "latitude", "longitude", "lane", "link", "run"]
Cells: TypeAlias = dict[int, pd.Series]  # by the number of the column, from 0

TEXTUAL_ROLES = "id", "lane", "link", "run"


class Options(NamedTuple):
    """As in `identify_tracks`."""

    columns: Mapping[Role, str]  # a name, or a number from 1
    table: str | None = None
    time_format: str | None = None
    decimal: str | None = None
    encoding: str | None = None


class Source(NamedTuple):
    """Bytes that can be read from their start, as often as needed."""

    origin: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass
class Table:
    """Named columns, which are read only on demand.

    Attributes:
        origin: Where it comes from, in words.
        read: Takes the columns that are to stay text, and those that may be numbers.
        decimal: The mark of its numbers, if that is known.
        headings: The cells of any rows between its header and its data, such as units.
        notes: Sentences on what has been left out, or supposed.
    """

    origin: str
    names: list[str]
    read: Callable[[Sequence[int], Sequence[int]], Cells]
    decimal: str | None = None
    headings: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    @staticmethod
    def of_frame(origin: str, frame: pd.DataFrame) -> "Table":
        """Each level of the index that has a name is a column too."""
        levels = [level for level, name in enumerate(frame.index.names) if name is not None]
        columns = [pd.Series(frame.index.get_level_values(level)) for level in levels]
        columns += [column.reset_index(drop=True) for _, column in frame.items()]
        names = [str(column.name) for column in columns]
        return Table(origin, names, lambda textual, others: {number: columns[number] for number in (*textual, *others)})

    def error(self, cause: str, remedy: str) -> ValueError:
        return ValueError(f"{cause}; {remedy}. The columns of {self.origin} are {self.names}.")

    def note_left_out(self, count: int, rows: str) -> None:
        if count:
            self.notes.append(f"Left out {count:,} {'row' if count == 1 else 'rows'} {rows}.")


def option(name: str, value: str) -> str:
    """As it is written on the command line, and in Python."""
    quoted = f"'{value}'" if set(value) & set(" *%()\\$;") else value
    return f"--{name.replace('_', '-')} {quoted} (in Python, {name}={value!r})"
