"""Which cell belongs to which name, where a text file's rows and its header differ in width."""

import pandas as pd

from .dialect import NUMBER, WHITESPACE, Dialect
from .roles import Candidates


def has_row_labels(origin: str, dialect: Dialect, found: Candidates) -> bool:
    """Whether each row starts with a label that the header does not name, as R's `write.table` has it."""
    if any(len(row) != len(dialect.names) + 1 for row in dialect.rows):
        return False
    labels = [row[0] for row in dialect.rows]
    if len(set(labels)) < len(labels):
        return False
    in_use = {number for numbers in found.values() for number in numbers}
    counts_up = any(labels == [str(first + row) for row in range(len(labels))] for first in (0, 1))
    # A vehicle has many rows, and a time or a position does not count the rows.
    belies_first_name = 0 in found["id"] or (0 in in_use and counts_up)
    if any(row[-1] for row in dialect.rows):
        return belies_first_name
    could_be_labels = belies_first_name or all(label.isdigit() for label in labels)
    if could_be_labels and len(dialect.names) - 1 not in in_use:
        raise ValueError(
            f"{origin} has rows with one more cell than its header: either each starts with a row label, or each ends "
            "with a separator. Add a name to the header, at its start or at its end."
        )
    return False


def check_row_labels(origin: str, labels: pd.Series) -> None:
    """The first rows alone may mislead: in a crowd they can all be of different people."""
    if not labels[labels != ""].is_unique:
        raise ValueError(
            f"{origin} has rows with one more cell than its header, and their first cells repeat, unlike row labels. "
            "Add a name to the header, at its start or at its end."
        )


def check_narrow_rows(origin: str, dialect: Dialect, used: list[int]) -> None:
    """Between spaces, a header longer than every row may have names of two words, which move the names after them."""
    width = max(len(row) for row in dialect.rows)
    follows_unknown_word = used != list(range(len(used)))
    if dialect.separator == WHITESPACE and width < len(dialect.names) and follows_unknown_word:
        raise ValueError(
            f"{origin} has rows of {width} cells under the {len(dialect.names)} names {dialect.names}; "
            "put names of several words in quotes, and remove those that have no column."
        )


def check_wide_rows(origin: str, surplus: pd.DataFrame, ends_in_number: bool) -> None:
    """Refuse cells beyond the header's last name, since a cell too many further left may have pushed them there.

    A remark is harmless if the header `ends_in_number`, as it cannot have come from that column.
    """
    for column in surplus.columns[:1] if ends_in_number else surplus.columns:
        cells = surplus[column]
        filled = cells != ""
        if not filled.any():
            continue
        cells = cells[filled].astype(str).str.strip()
        suspect = cells[cells.str.match(NUMBER) if ends_in_number else cells != ""]
        if len(suspect):
            raise ValueError(
                f"{origin} has more cells than its header has names: row {suspect.index[0] + 1} of the data has "
                f"{suspect.iloc[0]!r} left over. Name every column, also one of row labels, "
                "and put cells that hold the separator in quotes. If a row holds a whole track, as in pNEUMA, "
                "the manual's page on trajectories has a recipe."
            )
