"""From trajectories to a table of species."""

import csv
import io
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch

from ..core.checks import whole_number
from ..core.devices import Device, choose_device
from ..core.files import PathLike, new_file
from ..core.random import choose_seed
from ..core.results import Result
from ..core.tables import format_table
from ..lattice.diagrams import Diagram, read_diagram
from ..species.count.identify import identify
from ..species.em.fit import fit_em
from ..species.labelling import UNDETERMINED
from .free_driving import MOST_SPECIES, by_free_driving
from .geometry import tracks_of
from .io.columns import select
from .io.reading import read_file
from .lattice_counts import lattice_counts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINTS_TO_PLOT = 200_000
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")


@dataclass(frozen=True, eq=False, repr=False)
class TrackLabels(Result):
    """Each vehicle's species, fastest first. The tensors are on the CPU.

    Attributes:
        ids: The vehicles, in order of first appearance. A diagram's are numbered from the front.
        labels: [vehicles], −1 where undetermined.
        probability: [vehicles], of that label. NaN where undetermined.
        speed: [species], free speeds in the data's units. On a lattice, hop probabilities.
        mix: [species], the shares of the vehicles that were fitted.
        method: "lattice" or "free driving".
        seed: The seed that repeats this fit.
    """

    ids: list[Any]
    labels: torch.Tensor
    probability: torch.Tensor
    speed: torch.Tensor
    mix: torch.Tensor
    method: str
    seed: int
    _remark: str
    _points: torch.Tensor  # [3, some rows]: vehicle, time and place

    @property
    def species_count(self) -> int:
        return len(self.speed)

    def to_frame(self) -> pd.DataFrame:
        """The columns id, species and probability. The last two are missing where undetermined."""
        species = pd.Series(self.labels.cpu().numpy(), dtype="Int64")
        return pd.DataFrame(
            {"id": self.ids, "species": species.mask(species < 0), "probability": self.probability.cpu().numpy()}
        )

    def csv_text(self) -> str:
        """An id that a spreadsheet would run as a formula gets a leading apostrophe."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["id", "species", "probability"])
        for name, label, chance in zip(
            map(str, self.ids), self.labels.tolist(), self.probability.tolist(), strict=True
        ):
            risky = _FORMULA.match(name) and not re.fullmatch(r"-\d+", name)
            writer.writerow(["'" * bool(risky) + name, *((label, f"{chance:.4f}") if label >= 0 else ("", ""))])
        return text.getvalue()

    def to_csv(self, path: PathLike) -> None:
        with new_file(path) as file:
            file.write(self.csv_text().encode())

    def plot(self) -> "Figure":
        """The tracks, coloured by species."""
        from .. import plots

        vehicle, time, place = self._points.cpu()
        return plots.tracks(time.numpy(), place.numpy(), self.labels.cpu()[vehicle.long()].numpy())

    def __repr__(self) -> str:
        unknown, *sizes = (self.labels + 1).bincount(minlength=self.species_count + 1).tolist()
        title = (
            f"{self.species_count} species among {len(self.ids):,} vehicles, by {self.method}; {unknown:,} undetermined"
        )
        table = {
            "species": range(len(sizes)),
            "vehicles": sizes,
            "hop" if self.method == "lattice" else "speed": self.speed.tolist(),
        }
        return f"{title}\n{format_table(table) if sizes else self._remark}"


def identify_tracks(
    source: Any,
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

    Args:
        source: A DataFrame with a row for each vehicle at each time, a 0/1 space-time diagram, or a file of either.
        species: How many there are. Found from the data if left out.
        id: The column that names the vehicle. This and the next are found by their usual names if left out.
        time: The column of times or frames.
        position: The column of distance along the lane.
        x: Or the columns of two coordinates.
        y: The second.
        lane: The column that names the lane.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to fit. The GPU if there is one.
    """
    seed, device = choose_seed(seed), choose_device(device)
    species = None if species is None else whole_number("species", species, high=2 * MOST_SPECIES)
    chosen = {"id": id, "time": time, "position": position, "x": x, "y": y, "lane": lane}
    if isinstance(source, pd.DataFrame):
        source = select(source.reset_index() if any(source.index.names) else source, chosen)
    elif isinstance(source, str | os.PathLike):
        source = read_file(Path(source), chosen)

    if isinstance(source, pd.DataFrame):
        tracks = tracks_of(source)
        ids, counts = tracks.ids.tolist(), lattice_counts(tracks)
        points = np.stack([column[:: len(column) // _POINTS_TO_PLOT + 1] for column in tracks[:3]])
    else:
        diagram = read_diagram(source)
        counts = diagram.hops, diagram.trials
        ids = list(range(len(diagram.hops)))
        points = _points_of(diagram)
    if counts is None:
        found, remark = (
            by_free_driving(tracks, species, seed, device),
            "No vehicle was seen to drive freely for long enough.",
        )
        fields = [torch.from_numpy(values) for values in found]
    else:
        fit = (
            fit_em(counts[1], counts[0], species, seed=seed, device=device)
            if species
            else identify(counts[1], counts[0], seed=seed, device=device)
        )
        chance = torch.where(fit.labels == UNDETERMINED, torch.nan, fit.probabilities.amax(-1))
        fields, remark = (
            [values.cpu() for values in (fit.labels, chance, fit.hop[fit.mix > 0], fit.mix[fit.mix > 0])],
            repr(fit),
        )
    labels, probability, speed, mix = fields
    ids = [name if type(name) in (int, float, str) else str(name) for name in ids]
    method = "free driving" if counts is None else "lattice"
    return TrackLabels(ids, labels, probability, speed, mix, method, seed, remark, torch.from_numpy(points))


def _points_of(diagram: Diagram) -> np.ndarray:
    """A particle's number is how many are ahead of it, or have gone."""
    occupied = diagram.rears
    gone = np.concatenate([[0], (occupied[:-1, -1] & ~occupied[1:, -1]).cumsum()])
    step, cell = np.nonzero(occupied)
    number = gone[step] + occupied.sum(1).cumsum()[step] - 1 - np.arange(len(step))
    if diagram.ring:
        number = diagram.numbers[number % len(diagram.numbers)]
    return np.stack([number, step, cell])[:, :: len(step) // _POINTS_TO_PLOT + 1].astype(float)
