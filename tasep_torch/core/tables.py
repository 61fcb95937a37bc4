"""Tables as text."""

from collections.abc import Mapping, Sequence
from typing import Any


def format_table(columns: Mapping[str, Sequence[Any]]) -> str:
    """Columns under their names, aligned to the right."""
    aligned = [_aligned([name, *column]) for name, column in columns.items()]
    return "\n".join("  ".join(row).rstrip() for row in zip(*aligned, strict=True))


def _aligned(column: Sequence[Any]) -> list[str]:
    texts = [f"{value:.4g}" if isinstance(value, float) else str(value) for value in column]
    width = max(map(len, texts))
    return [text.rjust(width) for text in texts]
