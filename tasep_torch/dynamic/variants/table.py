"""A surveillance table as counts: a row for each date and region, and a column for each variant."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..components.base import MOST_COMPONENTS
from .cells import is_blank, read_counts, read_names, read_times
from .columns import Role, find_columns

LUMP_RARE_VARIANTS = "lump the rare variants, as with variants.where(variants.isin(common), 'other')"

_MOST_NAMED = 8  # in a sentence


class VariantCounts(NamedTuple):
    counts: pd.DataFrame  # whose index has the level "date", and "region" if there are any
    omissions: list[str]  # a sentence on each thing that was left out
    notes: list[str]  # on how the rest was read

    @property
    def times(self) -> pd.Index:
        return self.counts.index.get_level_values("date")

    @property
    def regions(self) -> np.ndarray | None:
        if "region" not in self.counts.index.names:
            return None
        return self.counts.index.get_level_values("region").to_numpy(object)


def read_table(table: pd.DataFrame, chosen: Mapping[Role, Hashable | None]) -> VariantCounts:
    """`chosen` has the columns that the user named. The order of the rows changes nothing."""
    columns = find_columns(table, chosen)
    is_whole, omissions = _whole_rows(columns)
    rows = pd.DataFrame({"date": read_times(columns["date"][is_whole])})
    labels: list[Role] = ["region", "variant"] if "region" in columns else ["variant"]
    for role in labels:
        rows[role] = read_names(columns[role][is_whole])
    rows["count"] = read_counts(columns["count"][is_whole]) if "count" in columns else 1.0

    for role in labels:
        totals = rows.groupby(role, observed=True)["count"].sum()
        unseen = list(totals.index[totals == 0])
        if unseen:
            omissions.append(f"Each {role} that has no sequences was left out: {_listed(unseen)}.")
            rows = rows[~rows[role].isin(unseen)]
    _require_variants(list(rows["variant"].unique()))

    sums = rows.groupby(["date", *labels], observed=True)["count"].sum()
    counts = sums.unstack("variant", fill_value=0).sort_index().sort_index(axis=1)
    counts.columns = list(counts.columns)
    notes = []
    if "count" not in columns:
        notes.append("Each row was read as one sequence.")
    elif len(sums) < len(rows):
        notes.append(f"Rows with the same {', '.join(['date', *labels[:-1]])} and variant were added up.")
    return VariantCounts(counts, omissions, notes)


def _whole_rows(columns: Mapping[Role, pd.Series]) -> tuple[pd.Series, list[str]]:
    """Which rows lack nothing, and sentences on the others."""
    is_whole = pd.Series(True, columns["date"].index)
    omissions = []
    for role, column in columns.items():
        is_lacking = is_whole & is_blank(column)
        is_whole &= ~is_lacking
        if not is_whole.any():
            raise ValueError(f"No whole row has a {role} in column {column.name!r}; fill it in, or drop the column.")
        if is_lacking.any():
            fate = "count as zeros" if role == "count" else "were left out"
            omissions.append(
                f"Rows with no {role} in column {column.name!r} {fate}: {is_lacking.sum():,} of {len(column):,}, "
                f"the first at position {is_lacking.argmax():,}. Fill it in if that is wrong."
            )
    return is_whole, omissions


def _require_variants(names: list[str]) -> None:
    if len(names) < 2:
        raise ValueError(f"The variants that have sequences are {names}; pass counts of at least two.")
    if len(names) > MOST_COMPONENTS:
        raise ValueError(f"table has {len(names):,} variants, and a fit takes {MOST_COMPONENTS}; {LUMP_RARE_VARIANTS}.")


def _listed(names: list[str]) -> str:
    shown = ", ".join(names[:_MOST_NAMED])
    return shown if len(names) <= _MOST_NAMED else f"{shown} and {len(names) - _MOST_NAMED:,} more"
