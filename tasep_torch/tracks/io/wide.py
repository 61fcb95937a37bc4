"""Tables with columns for each vehicle, such as x1 and x2, turned into tables with rows for each."""

import re

import pandas as pd

from .roles import SUBJECTS, candidates, plain
from .table import Options, Table

EVERY_OTHER_COLUMN = "*"  # as the position

_NUMBER = re.compile(r"\d+")


def stacked(table: Table, options: Options) -> tuple[Table, Options]:
    """The same, if it is no such table."""
    times = candidates(table.names, options.columns)["time"]
    by_stem = _by_stem(table.names, times, takes_every=options.columns.get("position") == EVERY_OTHER_COLUMN)
    stems = [stem for stem, numbers in by_stem.items() if len(numbers) > 1]
    found = candidates(stems, {role: name for role, name in options.columns.items() if role != "time"})
    used = [stems[stem] for role, numbers in found.items() if role not in ("id", "time", "run") for stem in numbers]
    if not (used and times):
        return table, options

    cells = table.read([], [*times, *(number for stem in used for number in by_stem[stem].values())])
    parts = {
        vehicle: pd.DataFrame({stem: cells[by_stem[stem][vehicle]] for stem in used if vehicle in by_stem[stem]})
        for vehicle in by_stem[used[0]]
    }
    frame = pd.concat(parts, names=["id", None]).dropna(how="all")
    for number in reversed(times):
        frame.insert(0, table.names[number], cells[number][frame.index.get_level_values(1)].array, True)
    long = Table.of_frame(f"{table.origin}, stacked by vehicle", frame)
    long.decimal = table.decimal
    long.notes = table.notes
    chosen = dict(options.columns)
    if "time" in chosen:  # perhaps by a number, which has changed
        chosen["time"] = table.names[times[0]]
    return long, options._replace(columns=chosen)


def _by_stem(names: list[str], times: list[int], takes_every: bool) -> dict[str, dict[str, int]]:
    """Each vehicle's column, under what is left of its name without the vehicle's number."""
    if takes_every:
        return {EVERY_OTHER_COLUMN: {name: number for number, name in enumerate(names) if name and number not in times}}
    by_stem: dict[str, dict[str, int]] = {}
    for number, name in enumerate(names):
        if vehicle := _NUMBER.search(name):
            stem = _NUMBER.sub("", name, count=1).strip(" _.-")
            by_stem.setdefault("position" if plain(stem) in SUBJECTS else stem, {})[vehicle[0]] = number
    return by_stem
