"""Tables as text."""

from collections.abc import Mapping, Sequence
from typing import Any


def format_table(columns: Mapping[str, Sequence[Any]]) -> str:
    cells = [
        [name, *(f"{value:.4g}" if isinstance(value, float) else str(value) for value in column)]
        for name, column in columns.items()
    ]
    widths = [max(map(len, column)) for column in cells]
    rows = zip(*cells, strict=True)
    return "\n".join(
        "  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows
    )
