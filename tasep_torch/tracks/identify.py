"""From trajectories to each vehicle's species: read the source, choose the method, and build the result."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from ..core.checks import Data, whole_number
from ..core.devices import Device, choose_device
from ..core.files import PathLike
from ..core.random import choose_seed
from ..lattice.diagrams.following import exits
from ..lattice.diagrams.reading import Diagram, read_diagram
from ..species.count.identify import identify
from ..species.em.fit import fit_em
from ..species.labelling import UNDETERMINED, Labelling
from .free_driving import by_free_driving
from .geometry import Tracks, tracks_of
from .io.columns import Choices, Role, select
from .io.containers import read_file
from .lattice_counts import LatticeCounts, lattice_counts
from .result import Finding, TrackLabels
from .speed_mixture import MOST_SPECIES_TO_FIND

_MOST_SPECIES_GIVEN = 2 * MOST_SPECIES_TO_FIND
_POINTS_TO_PLOT = 200_000  # trades the size of a result against the detail of its picture


def identify_tracks(
    source: pd.DataFrame | PathLike | Data,
    *,
    species: int | None = None,
    id: str | None = None,
    time: str | None = None,
    position: str | None = None,
    x: str | None = None,
    y: str | None = None,
    lane: str | None = None,
    seed: int | None = None,
    device: Device = None,
) -> TrackLabels:
    """Tell how many species of vehicle or walker there are, and which each is.

    A space-time diagram, or tracks that move from cell to cell as on a lattice, go to `identify` with each vehicle's
    hops and trials. On continuous tracks, the speeds at which vehicles drive freely are fitted by a gamma mixture,
    whose number of species is chosen by BIC. A vehicle that was always held up may stay undetermined.

    Args:
        source: A DataFrame with a row for each vehicle at each time, a space-time diagram [steps, cells] of 0s and 1s,
            or the path of a file of either: text, Parquet, SUMO's floating-car XML or `.npy`, with or without gzip.
        species: How many there are, up to 12. Found from the data if left out.
        id: The column that names the vehicle. Every column is found by its usual names if left out.
        time: The column of times or frames.
        position: The column of the distance along the lane.
        x: The column of the first of two coordinates, in place of `position`.
        y: The column of the second.
        lane: The column that names the lane. The data need not have one.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to fit. The GPU if there is one.

    Returns:
        Each vehicle's species and its probability, and each species' speed and share.

    Raises:
        ValueError: If the file is damaged, if no column holds the id, the time or the position, or if two columns that
            disagree could hold one of them.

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
    columns: dict[Role, str | None] = {"id": id, "time": time, "position": position, "x": x, "y": y, "lane": lane}
    chosen = {role: name for role, name in columns.items() if name is not None}
    content = _read(source, chosen)
    if isinstance(content, pd.DataFrame):
        return _label_tracks(tracks_of(content), species, seed, device)
    return _label_diagram(read_diagram(content), species, seed, device)


def _read(source: pd.DataFrame | PathLike | Data, chosen: Choices) -> pd.DataFrame | Data:
    """A table with the columns of `select`, or else a diagram."""
    if isinstance(source, pd.DataFrame):
        has_named_index = any(source.index.names)
        return select(source.reset_index() if has_named_index else source, chosen)
    if isinstance(source, str | os.PathLike):
        return read_file(Path(source), chosen)
    return source


def _label_tracks(tracks: Tracks, species: int | None, seed: int, device: torch.device) -> TrackLabels:
    counts = lattice_counts(tracks)
    if counts is None:
        finding = by_free_driving(tracks, species, seed, device)
    else:
        finding = _by_lattice(counts, species, seed, device)
    # A saved result can hold only plain values.
    ids = [name if type(name) in (int, float, str) else str(name) for name in tracks.ids.tolist()]
    return _result(ids, finding, seed, _points_to_plot(tracks.vehicle, tracks.time, tracks.position))


def _label_diagram(diagram: Diagram, species: int | None, seed: int, device: torch.device) -> TrackLabels:
    finding = _by_lattice(LatticeCounts(diagram.hops, diagram.trials), species, seed, device)
    step, cell = np.nonzero(diagram.rears)
    points = _points_to_plot(_particle_numbers(diagram, step), step, cell)
    return _result(list(range(len(diagram.hops))), finding, seed, points)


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


def _points_to_plot(vehicle: np.ndarray, time: np.ndarray, position: np.ndarray) -> torch.Tensor:
    stride = len(vehicle) // _POINTS_TO_PLOT + 1
    return torch.from_numpy(np.stack([vehicle[::stride], time[::stride], position[::stride]], dtype=float))


def _result(ids: list[int | float | str], finding: Finding, seed: int, points: torch.Tensor) -> TrackLabels:
    return TrackLabels(
        ids=ids,
        labels=finding.labels,
        probability=finding.probability,
        speed=finding.speed,
        mix=finding.mix,
        method=finding.method,
        seed=seed,
        _remark=finding.remark,
        _points=points,
    )
