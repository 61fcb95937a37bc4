"""The floating-car data of the traffic simulator SUMO: XML in which each <timestep> holds <vehicle>s and <person>s.

It is read as a stream, into compact columns, since the tree of a large file would not fit in memory.
"""

from array import array
from xml.parsers import expat

import numpy as np
import pandas as pd

from .clocks import stopwatch_seconds
from .table import Options, Source, Table

_MISSING_CODE = -1  # as in a pandas Categorical


def read_sumo(source: Source, _: Options) -> Table:
    """The columns id, lane, time, x, y and pos, less those that nobody has."""
    records = _Records()
    parser = expat.ParserCreate()
    parser.StartElementHandler = records.add_element
    with source.open() as file:
        parser.ParseFile(file)
    if not records.times:
        raise ValueError(
            f"{source.origin} has no <vehicle> or <person> in a <timestep>; pass SUMO's floating-car output."
        )
    table = Table.of_frame(source.origin, records.to_frame().dropna(axis=1, how="all"))
    table.note_left_out(records.passengers, "of persons who ride in a vehicle")
    return table


class _Records:
    """The elements so far. An id or a lane is kept as a code: its number in order of first appearance."""

    def __init__(self) -> None:
        self.now: float | None = None
        self.passengers = 0
        self.times = array("d")
        self.coordinates = {"x": array("d"), "y": array("d"), "pos": array("d")}
        self.ids = array("i")
        self.lanes = array("i")
        self.code_of_id: dict[tuple[str, str], int] = {}
        self.code_of_lane: dict[str, int] = {}

    def add_element(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "timestep":
            self.now = stopwatch_seconds(attributes.get("time", "nan"))
        elif tag == "person" and attributes.get("vehicle"):
            self.passengers += 1
        elif tag in ("vehicle", "person") and self.now is not None and "id" in attributes:
            self.times.append(self.now)
            for name, column in self.coordinates.items():
                column.append(float(attributes.get(name, "nan")))
            self.ids.append(self.code_of_id.setdefault((tag, attributes["id"]), len(self.code_of_id)))
            lane = attributes.get("lane")
            self.lanes.append(self.code_of_lane.setdefault(lane, len(self.code_of_lane)) if lane else _MISSING_CODE)

    def to_frame(self) -> pd.DataFrame:
        """A person and a vehicle may have the same id."""
        names = [
            f"person {name}" if tag == "person" and ("vehicle", name) in self.code_of_id else name
            for tag, name in self.code_of_id
        ]
        columns = {
            "id": pd.Categorical.from_codes(np.asarray(self.ids), names),
            "lane": pd.Categorical.from_codes(np.asarray(self.lanes), list(self.code_of_lane)),
            "time": np.asarray(self.times),
        }
        return pd.DataFrame(columns | {name: np.asarray(column) for name, column in self.coordinates.items()})
