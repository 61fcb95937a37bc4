"""The floating-car data of the traffic simulator SUMO: XML in which each <timestep> holds a <vehicle> for each one.

It is read as a stream, into compact columns, since the tree of a large file would not fit in memory.
"""

from array import array
from io import BufferedIOBase
from pathlib import Path
from xml.parsers import expat

import numpy as np
import pandas as pd

_MISSING_CODE = -1  # as in a pandas Categorical
_SECONDS = (1, 60, 3600, 86400)  # in a second, a minute, an hour and a day


def read_sumo(file: BufferedIOBase, path: Path) -> pd.DataFrame:
    """The columns id, lane, time, x, y and pos, less those that no vehicle has."""
    records = _Records()
    parser = expat.ParserCreate()
    parser.StartElementHandler = records.add_element
    parser.ParseFile(file)
    if not records.times:
        raise ValueError(f"{path} has no <vehicle> in a <timestep>; pass SUMO's floating-car output.")
    return records.to_frame().dropna(axis=1, how="all")


class _Records:
    """The <vehicle> elements so far. An id or a lane is kept as a code: its number in order of first appearance."""

    def __init__(self) -> None:
        self.now: float | None = None
        self.times = array("d")
        self.coordinates = {"x": array("d"), "y": array("d"), "pos": array("d")}
        self.codes = {"id": array("i"), "lane": array("i")}
        self.code_of: dict[str, dict[str, int]] = {"id": {}, "lane": {}}

    def add_element(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "timestep":
            self.now = _seconds(attributes.get("time", "nan"))
        elif tag == "vehicle" and self.now is not None:
            self.times.append(self.now)
            for name, column in self.coordinates.items():
                column.append(float(attributes.get(name, "nan")))
            for name, codes in self.codes.items():
                if name in attributes:
                    code_of = self.code_of[name]
                    codes.append(code_of.setdefault(attributes[name], len(code_of)))
                else:
                    codes.append(_MISSING_CODE)

    def to_frame(self) -> pd.DataFrame:
        columns = {}
        for name, codes in self.codes.items():
            columns[name] = pd.Categorical.from_codes(np.asarray(codes), list(self.code_of[name]))
        columns["time"] = np.asarray(self.times)
        for name, column in self.coordinates.items():
            columns[name] = np.asarray(column)
        return pd.DataFrame(columns)


def _seconds(time: str) -> float:
    """SUMO may write a time as days:hours:minutes:seconds."""
    parts = reversed(time.split(":"))
    return sum(float(part) * unit for part, unit in zip(parts, _SECONDS, strict=False))
