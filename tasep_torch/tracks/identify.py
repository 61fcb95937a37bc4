"""From trajectories to each vehicle's species: read the source, choose the method, and build the result."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from ..core.checks import Data, as_tensor, one_of, whole_number
from ..core.devices import Device, choose_device
from ..core.files import PathLike
from ..core.random import choose_seed
from ..lattice.diagrams.following import exits
from ..lattice.diagrams.reading import Diagram, read_diagram
from ..species.count.identify import identify
from ..species.em.fit import fit_em
from ..species.labelling import UNDETERMINED, Labelling
from .checks import Checked, checked_tracks
from .free_driving import by_free_driving
from .io.containers import open_file
from .io.table import Options, Role, Table
from .lattice_counts import LatticeCounts
from .result import Finding, TrackLabels
from .speed_mixture import MOST_SPECIES_TO_FIND

_MOST_SPECIES_GIVEN = 2 * MOST_SPECIES_TO_FIND
_POINTS_TO_PLOT = 200_000  # trades the size of a result against the detail of its picture


def identify_tracks(
    source: pd.DataFrame | PathLike | Data,
    *,
    species: int | None = None,
    id: str | int | None = None,
    time: str | int | None = None,
    position: str | int | None = None,
    x: str | int | None = None,
    y: str | int | None = None,
    latitude: str | int | None = None,
    longitude: str | int | None = None,
    lane: str | int | None = None,
    run: str | int | None = None,
    table: str | None = None,
    time_format: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    seed: int | None = None,
    device: Device = None,
) -> TrackLabels:
    """Tell how many species of vehicle or walker there are, and which each is.

    A space-time diagram, or tracks that move from cell to cell as on a lattice, go to `identify` with each vehicle's
    hops and trials. On continuous tracks, the speeds that vehicles choose are fitted by a mixture, whose number of
    species is found from the data. A vehicle that was always held up may stay undetermined.

    A column is given by its name, or by its number from 1. One that is left out is found by its usual names.

    Args:
        source: A DataFrame with a row for each vehicle at each time, a space-time diagram [steps, cells], or the path
            of a file of either: text, a workbook, Parquet, SQLite, SUMO's XML or `.npy`, packed or not.
        species: How many there are, up to 12. Found from the data if left out.
        id: The column that names the vehicle.
        time: The column of times or frames.
        position: The column of the distance along the road. Pass "*" if each vehicle has a column of its own.
        x: The column of the first of two coordinates, in place of `position`.
        y: The column of the second.
        latitude: The column of degrees north, in place of `position`. Speeds are then in metres.
        longitude: The column of degrees east.
        lane: The column that names the lane. The data need not have one.
        run: The column that tells apart recordings whose ids or times start again. Pass "restarts" if there is
            none, and they follow one another in the table.
        table: The sheet of a workbook, the table of a database or the file in a zip, if there are several.
        time_format: A pattern of `strptime`, or "hhmmss" or "hhmmssfff" for a time of day that is written as digits
            alone, or "number" for times that are right as they are, although they seem to jump.
        decimal: "." or ",", where the numbers do not show which it is.
        encoding: That of a text file, if it is not UTF-8, UTF-16 or Windows-1252.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to fit a lattice's species. The GPU if there is one.

    Returns:
        Each vehicle's species and its probability, and each species' speed and share.

    Raises:
        ValueError: If the file is damaged, if no column holds the id, the time or the position, or if the data can be
            read in more than one way. The message names the option that settles it.

    Example:
        >>> import pandas as pd
        >>> speeds = [30, 20] * 10
        >>> rows = [(car, 60 * car + t, speed * t) for car, speed in enumerate(speeds) for t in range(30)]
        >>> found = tt.identify_tracks(pd.DataFrame(rows, columns=["id", "time", "x"]), seed=0)
        >>> found.labels[:4].tolist()
        [0, 1, 0, 1]
    """
    seed = choose_seed(seed)
    device = choose_device(device)
    if species is not None:
        species = whole_number("species", species, high=_MOST_SPECIES_GIVEN)
    columns: dict[Role, str | int | None] = {
        "position": position,
        "x": x,
        "y": y,
        "latitude": latitude,
        "longitude": longitude,
        "id": id,
        "time": time,
        "lane": lane,
        "run": run,
    }
    options = Options(
        columns={role: str(name) for role, name in columns.items() if name is not None},
        table=table,
        time_format=time_format,
        decimal=None if decimal is None else one_of("decimal", decimal, [".", ","]),
        encoding=encoding,
    )
    content = _open(source, options)
    if isinstance(content, Table):
        return _label_tracks(checked_tracks(content, options), species, seed, device)
    return _label_diagram(read_diagram(content), species, seed, device)


def _open(source: pd.DataFrame | PathLike | Data, options: Options) -> Table | Data:
    if isinstance(source, pd.DataFrame):
        return Table.of_frame("the table", source)
    if isinstance(source, str | os.PathLike):
        source = open_file(Path(source), options)
    if options.columns and not isinstance(source, Table):
        frame = pd.DataFrame(as_tensor("source", source).numpy(force=True))
        return Table.of_frame("the array", frame.rename(columns=lambda number: number + 1))
    return source


def _label_tracks(checked: Checked, species: int | None, seed: int, device: torch.device) -> TrackLabels:
    tracks = checked.tracks
    if checked.counts is None:
        finding = by_free_driving(tracks, species, seed)
    else:
        finding = _by_lattice(checked.counts, species, seed, device)
    vehicle, time, x, y = _some_rows(tracks.vehicle, tracks.time, tracks.x, tracks.y)
    points = np.stack([vehicle, time, max(x, y, key=np.ptp)])
    return _result(checked.ids, finding, seed, points, checked.reading)


def _label_diagram(diagram: Diagram, species: int | None, seed: int, device: torch.device) -> TrackLabels:
    finding = _by_lattice(LatticeCounts(diagram.hops, diagram.trials), species, seed, device)
    step, cell = np.nonzero(diagram.rears)
    points = _some_rows(_particle_numbers(diagram, step), step, cell)
    steps, cells = diagram.rears.shape
    kind = "a ring" if diagram.ring else "an open lane"
    reading = f"Read a space-time diagram of {steps:,} steps and {cells:,} cells, as {kind}."
    return _result(list(range(len(diagram.hops))), finding, seed, points, [reading])


def _by_lattice(counts: LatticeCounts, species: int | None, seed: int, device: torch.device) -> Finding:
    fit: Labelling
    if species is None:
        fit = identify(counts.trials, counts.hops, seed=seed, device=device)
    else:
        fit = fit_em(counts.trials, counts.hops, species, seed=seed, device=device)
    present = fit.mix > 0
    return Finding(
        labels=fit.labels.cpu(),
        probability=torch.where(fit.labels == UNDETERMINED, torch.nan, fit.probabilities.amax(-1)).cpu(),
        speed=fit.hop[present].cpu(),
        mix=fit.mix[present].cpu(),
        method="lattice",
        remark=repr(fit),
    )


def _particle_numbers(diagram: Diagram, step: np.ndarray) -> np.ndarray:
    """Whose each marked cell is, row after row. A particle's number is how many are ahead of it, or have gone."""
    occupied = diagram.rears
    gone = np.concatenate([[0], exits(occupied).cumsum()])
    last_in_row = occupied.sum(1).cumsum() - 1
    ahead = last_in_row[step] - np.arange(len(step))
    numbers = gone[step] + ahead
    return diagram.numbers[numbers % len(diagram.numbers)] if diagram.ring else numbers


def _some_rows(*columns: np.ndarray) -> np.ndarray:
    stride = len(columns[0]) // _POINTS_TO_PLOT + 1
    return np.stack([column[::stride] for column in columns], dtype=float)


def _result(
    ids: list[int | float | str], finding: Finding, seed: int, points: np.ndarray, reading: list[str]
) -> TrackLabels:
    return TrackLabels(
        ids=ids,
        labels=finding.labels,
        probability=finding.probability,
        speed=finding.speed,
        mix=finding.mix,
        method=finding.method,
        seed=seed,
        _remark=finding.remark,
        _points=torch.from_numpy(points),
        reading="\n".join([*reading, *finding.notes]),
    )
