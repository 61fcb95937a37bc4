"""From columns to tracks that can be believed. Whatever is left out is reported, and what is unclear is refused."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from .io.clocks import AS_THEY_ARE, packed_format
from .io.columns import columns_of, is_once_at_a_time
from .io.table import Options, Role, Table, option
from .lattice_counts import LatticeCounts, lattice_counts
from .paths import NO_LANE, Tracks, find_jumps, in_order, read_only, runs_by_restarts

_Values = dict[Role, pd.Series]

RESTARTS = "restarts"  # as the run, for recordings that follow one another in a file

_PAUSE = 8  # usual steps of time
_USUAL_MOVE = 2  # the factor within which a move is like those around it
_FEWEST_ROWS = 3  # that a column must leave in each track on average, to be worth proposing
_MOST_ROWS_TO_PROPOSE_FROM = 10**6


class Checked(NamedTuple):
    tracks: Tracks
    ids: list[int | float | str]
    counts: LatticeCounts | None  # if the tracks are a lattice
    reading: list[str]


def checked_tracks(table: Table, options: Options) -> Checked:
    has_restarts = options.columns.get("run") == RESTARTS and RESTARTS not in table.names
    if has_restarts:
        options = options._replace(columns={role: name for role, name in options.columns.items() if role != "run"})
    values, roles = columns_of(table, options)
    values = _complete_rows(table, values)
    if has_restarts:
        values["run"] = _runs_by_restarts(values)
    vehicle, ids, runs = _vehicles(values)
    order = in_order(vehicle, read_only(values["time"].to_numpy()))
    tracks = _tracks_of(values, vehicle, runs).only(order)
    tracks.starts_afresh[:] = np.append(True, tracks.vehicle[1:] != tracks.vehicle[:-1])
    if not tracks.is_planar:
        tracks = _links_apart(tracks, values["link"].cat.codes.to_numpy()[order] if "link" in values else None)
    tracks = _once_at_a_time(table, tracks, values, ids)

    counts = lattice_counts(tracks)
    if counts is None:
        if options.time_format is None:
            _check_clock(table, tracks)
        tracks = _without_jumps(table, tracks)
        _note_own_clocks(table, tracks)
    read = f"Read {len(tracks.time):,} rows of {len(ids):,} vehicles from {table.origin}: {roles}."
    return Checked(tracks, ids, counts, [read, *table.notes])


def _complete_rows(table: Table, values: _Values) -> _Values:
    is_there = [np.isfinite(values[role].to_numpy()) for role in values.keys() & {"time", "x", "y"}]
    is_there.append(values["id"].cat.codes.to_numpy() >= 0)
    is_complete = np.logical_and.reduce(is_there)
    if not is_complete.any():
        raise table.error("No row has an id, a time and a position", "check which column is which")
    if is_complete.all():
        return values
    table.note_left_out(
        int(np.sum(~is_complete & np.logical_or.reduce(is_there))), "without an id, a time or a position"
    )
    return {role: column[is_complete] for role, column in values.items()}


def _runs_by_restarts(values: _Values) -> pd.Series:
    runs = runs_by_restarts(values["id"].cat.codes.to_numpy(np.int64, copy=True), values["time"].to_numpy(copy=True))
    return pd.Series(runs + 1, values["id"].index, "category")


def _vehicles(values: _Values) -> tuple[np.ndarray, list[int | float | str], np.ndarray]:
    """Each row's vehicle, in order of first appearance, and each vehicle's id and run."""
    names = values["id"].cat.categories
    keys = values["id"].cat.codes.to_numpy()
    if "run" in values:
        keys = keys + len(names) * (values["run"].cat.codes.to_numpy(np.int64) + 1)
    vehicle, distinct = pd.factorize(keys)
    runs, own_names = np.divmod(distinct.astype(np.int64), len(names))
    # A saved result can hold only plain values.
    ids = [name if type(name) in (int, float, str) else str(name) for name in names[own_names].tolist()]
    if len(np.unique(own_names)) < len(ids):
        run_names = ["", *values["run"].cat.categories]
        ids = [f"{run_names[run]}/{name}" for run, name in zip(runs, ids, strict=True)]
    return vehicle.astype(np.int32), ids, runs.astype(np.int32)


def _tracks_of(values: _Values, vehicle: np.ndarray, runs: np.ndarray) -> Tracks:
    """Not yet in order."""
    rows = len(vehicle)
    lane = np.full(rows, NO_LANE, np.int32)
    if "lane" in values:
        lane[:] = values["lane"].cat.codes
    return Tracks(
        vehicle=vehicle,
        time=values["time"].to_numpy(),
        x=values["x"].to_numpy(),
        y=values["y"].to_numpy() if "y" in values else np.zeros(rows),
        lane=lane,
        starts_afresh=np.empty(rows, bool),
        runs=runs,
        is_planar="y" in values,
    )


def _once_at_a_time(table: Table, tracks: Tracks, values: _Values, ids: list[int | float | str]) -> Tracks:
    is_repeat = np.append(False, (tracks.time[1:] == tracks.time[:-1]) & (tracks.vehicle[1:] == tracks.vehicle[:-1]))
    (repeats,) = np.nonzero(is_repeat)
    if not len(repeats):
        return tracks
    elsewhere = repeats[tracks.step_lengths(repeats) > 0]
    if len(elsewhere):
        row = elsewhere[0]
        cause = f"The id {ids[tracks.vehicle[row]]!r} is in two places at one time, {tracks.time[row]:.15g}"
        raise table.error(cause, _what_would_settle_it(table, values))
    table.note_left_out(len(repeats), "that repeat another")
    return tracks.only(~is_repeat)


def _what_would_settle_it(table: Table, values: _Values) -> str:
    """Try each column as the run, as the id and as a finer time."""
    rows = pd.DataFrame(values).iloc[:_MOST_ROWS_TO_PROPOSE_FROM].drop_duplicates()
    remedies = {}
    for number, whole in table.read(range(len(table.names)), []).items():
        column = whole.reindex(rows.index).astype("string")
        name = table.names[number] if table.names.count(table.names[number]) == 1 else str(number + 1)
        as_time = pd.to_numeric(column, errors="coerce").astype(float)
        if column.groupby(rows["id"], observed=True).nunique().sum() * _FEWEST_ROWS <= len(rows):
            if is_once_at_a_time([column, rows["time"]]) and column.nunique() > rows["id"].nunique():
                remedies[option("id", name)] = column.nunique()
            elif is_once_at_a_time([column, rows["id"], rows["time"]]):
                remedies[option("run", name)] = column.nunique()
        elif as_time.corr(rows["time"], method="spearman") > 0.99 and is_once_at_a_time([as_time, rows["id"]]):
            remedies[option("time", name)] = len(rows)
    if remedies:
        return f"pass {min(remedies, key=remedies.__getitem__)}, which tells those rows apart"
    restarts = _runs_by_restarts(values)
    if _FEWEST_ROWS * restarts.nunique() <= values["id"].nunique():
        return f"if the file holds {restarts.nunique()} recordings, one after another, pass {option('run', RESTARTS)}"
    return (
        "give each vehicle an id of its own, add a column for the recording and pass it as --run, or refine the times"
    )


def _check_clock(table: Table, tracks: Tracks) -> None:
    """A clock jumps where time passes for nobody, and those who were moving make just one usual step."""
    steps = tracks.some_steps()
    if not len(steps):
        return
    durations = np.diff(tracks.time)
    (before,) = np.nonzero(durations > _PAUSE * np.median(durations[steps - 1]))
    rows = before[(before > 0) & (before + 2 < len(tracks.time))] + 1
    rows = rows[~(tracks.starts_afresh[rows - 1] | tracks.starts_afresh[rows] | tracks.starts_afresh[rows + 1])]
    moves = np.stack([tracks.step_lengths(rows + shift) for shift in (-1, 0, 1)])
    rows = rows[moves.max(0, initial=0) < _USUAL_MOVE * moves.min(0, initial=np.inf)]
    if not len(rows):
        return
    times = np.unique(tracks.time)
    jumps = rows[times.searchsorted(tracks.time[rows]) - times.searchsorted(tracks.time[rows - 1]) <= _PAUSE]
    if len(np.unique(tracks.vehicle[jumps])) > 1:
        before, after = tracks.time[jumps[0] - 1 : jumps[0] + 1]
        remedy = f"pass {option('time_format', AS_THEY_ARE)} if the times are right as they are"
        if packed := packed_format(times):
            remedy = f"pass {option('time_format', packed)} for a time of day that jumps at each minute, or {remedy}"
        cause = f"The time jumps from {before:.15g} to {after:.15g}, while the traffic makes one usual step"
        raise table.error(cause, remedy)


def _links_apart(tracks: Tracks, links: np.ndarray | None) -> Tracks:
    """Where a position starts again on each link, or on each lane, they are laid end to end with room between them."""
    sections = tracks.lane if links is None else links
    (changes,) = np.nonzero(np.diff(sections[1:]) != 0)
    changes = changes[~tracks.starts_afresh[changes + 1] & ~tracks.starts_afresh[changes + 2]] + 2
    x = tracks.x
    turns_back = (x[changes] - x[changes - 1]) * (x[changes - 1] - x[changes - 2]) < 0
    if not turns_back.sum() > len(changes) / 4 and (links is None or len(changes)):
        return tracks
    tracks.starts_afresh[1:] |= np.diff(sections) != 0
    return tracks._replace(x=read_only(x + 2 * np.ptp(x) * sections))


def _without_jumps(table: Table, tracks: Tracks) -> Tracks:
    spikes, leaps = find_jumps(tracks)
    leaps = leaps[~tracks.starts_afresh[leaps]]
    tracks.starts_afresh[leaps] = True
    if len(leaps):
        first = f"from {tracks.x[leaps[0] - 1]:g} to {tracks.x[leaps[0]]:g}"
        table.notes.append(f"A position leaps {len(leaps):,} times, first {first}. No speed is measured across a leap.")
    if not len(spikes):
        return tracks
    table.note_left_out(len(spikes), f"with a position far from its neighbours, such as {tracks.x[spikes[0]]:g}")
    return tracks.only(np.delete(np.arange(len(tracks.time)), spikes))


def _note_own_clocks(table: Table, tracks: Tracks) -> None:
    first = np.searchsorted(tracks.vehicle, np.arange(len(tracks.runs)))
    starts = pd.DataFrame({"run": tracks.runs, "time": tracks.time[first], "x": tracks.x[first], "y": tracks.y[first]})
    if starts.duplicated().mean() > 1 / 2:
        table.notes.append(
            "Most tracks start at one place and time. If each has its own clock, then who is held up cannot be seen, "
            "and those vehicles will be mislabelled."
        )
