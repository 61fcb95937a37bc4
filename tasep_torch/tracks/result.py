"""What `identify_tracks` returns."""

import csv
import io
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

import pandas as pd
import torch

from ..core.files import PathLike, new_file
from ..core.results import Result
from ..core.tables import format_table
from ..species.labelling import UNDETERMINED

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Method: TypeAlias = Literal["lattice", "free driving"]

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")  # how a cell starts that a spreadsheet would run
_NEGATIVE_NUMBER = re.compile(r"-\d+")


class Finding(NamedTuple):
    """What either method gives: the fields of `TrackLabels` that depend on it."""

    labels: torch.Tensor
    probability: torch.Tensor
    speed: torch.Tensor
    mix: torch.Tensor
    method: Method
    remark: str  # why there are no species, if there are none
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class TrackLabels(Result):
    """Each vehicle's species. Species are numbered from the fastest, and the tensors are on the CPU.

    Attributes:
        ids: The vehicles, in order of first appearance. A diagram's are numbered from the front.
        labels: [vehicles], each one's species, or −1 where that is undetermined.
        probability: [vehicles], of that label. NaN where it is undetermined.
        speed: [species], free speeds in the data's units. On a lattice, hop probabilities.
        mix: [species], the shares of the vehicles that were fitted.
        method: "lattice" or "free driving".
        seed: The seed that repeats this fit.
        reading: What was read, what was left out, and what was supposed. It is empty in a file of version 0.1.0.
    """

    ids: list[int | float | str]
    labels: torch.Tensor
    probability: torch.Tensor
    speed: torch.Tensor
    mix: torch.Tensor
    method: Method
    seed: int
    _remark: str  # printed in place of the table where there are no species
    _points: torch.Tensor  # [3, some rows] to plot: vehicle, time and position
    reading: str = ""

    @property
    def species_count(self) -> int:
        """The number of species, which is 0 if every vehicle is undetermined."""
        return len(self.speed)

    def to_frame(self) -> pd.DataFrame:
        """The vehicles as a table.

        Returns:
            The columns id, species and probability. The last two are missing where undetermined.
        """
        labels = pd.Series(self.labels.cpu().numpy(), dtype="Int64")
        species = labels.mask(labels == UNDETERMINED)
        return pd.DataFrame({"id": self.ids, "species": species, "probability": self.probability.cpu().numpy()})

    def csv_text(self) -> str:
        """The table of `to_frame` as CSV. An id that a spreadsheet would run as a formula gets a leading apostrophe."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["id", "species", "probability"])
        for name, label, probability in zip(self.ids, self.labels.tolist(), self.probability.tolist(), strict=True):
            cell = _not_a_formula(str(name))
            if label == UNDETERMINED:
                writer.writerow([cell, "", ""])
            else:
                writer.writerow([cell, label, f"{probability:.4f}"])
        return text.getvalue()

    def to_csv(self, path: PathLike) -> None:
        """Write `csv_text` to a file, in UTF-8.

        Args:
            path: A file that does not exist yet.
        """
        with new_file(path) as file:
            file.write(self.csv_text().encode())

    def plot(self) -> "Figure":
        """Draw the tracks as position against time, coloured by species.

        Returns:
            A Matplotlib figure.
        """
        from .. import plots

        vehicle, time, position = self._points.cpu()
        species = self.labels.cpu()[vehicle.long()]
        return plots.tracks(time.numpy(), position.numpy(), species.numpy())

    def __repr__(self) -> str:
        labelled = self.labels[self.labels != UNDETERMINED]
        undetermined = len(self.labels) - len(labelled)
        title = f"{self.species_count} species among {len(self.ids):,} vehicles, by {self.method}"
        title = f"{self.reading}\n{title}; {undetermined:,} undetermined".lstrip()
        if self.species_count == 0:
            return f"{title}\n{self._remark}"
        speed_name = "hop" if self.method == "lattice" else "speed"
        columns = {
            "species": range(self.species_count),
            "vehicles": labelled.bincount(minlength=self.species_count).tolist(),
            speed_name: self.speed.tolist(),
        }
        return f"{title}\n{format_table(columns)}"


def _not_a_formula(cell: str) -> str:
    if _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell):
        return "'" + cell
    return cell
