"""Random roads whose traffic Eclipse SUMO simulates, so that each vehicle's type is known."""

import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

_LIMIT = 30.0
_PIECES = 4  # edges of one road
_POINTS = 25  # in an edge's shape


class Road(NamedTuple):
    lanes: int
    length: float
    turning: float  # the largest angle by which it leaves its first heading, in radians
    limits: tuple  # of each edge
    flow: float  # vehicles an hour in each lane
    vehicles: int
    speeds: tuple  # that the types want, from the fastest
    spreads: tuple
    shares: tuple
    keeps_ratio: bool  # whether a lower limit slows all types by one factor, or caps them at one speed
    joining: float  # the share of the vehicles that enter halfway
    following: str  # SUMO's model
    start: str  # the speed of an entering vehicle
    step: float


def draw_road(random):
    types = int(random.choice([1, 2, 2, 3]))
    speeds = 32 * np.cumprod([1, *random.uniform(0.62, 0.78, types - 1)])
    limits = np.full(_PIECES, _LIMIT)
    if random.random() < 0.5:
        first = random.integers(_PIECES)
        limits[first : first + random.integers(1, 3)] = random.choice([14, 19, 24])
    return Road(
        lanes=int(random.integers(1, 4)),
        length=float(random.choice([500, 1000, 2000])),
        turning=float(random.choice([0, 0.8, 2])),
        limits=tuple(limits.tolist()),
        flow=float(np.exp(random.uniform(np.log(150), np.log(1600))).round()),
        vehicles=int(random.choice([80, 200, 400])),
        speeds=tuple(speeds.round(1).tolist()),
        spreads=tuple(random.uniform(0.02, 0.1, types).round(3).tolist()),
        shares=tuple(random.dirichlet(np.full(types, 6)).round(3).tolist()),
        keeps_ratio=bool(random.random() < 0.5),
        joining=float(random.choice([0, 0, 0, 0.3])),
        following=str(random.choice(["Krauss", "Krauss", "IDM"])),
        start=str(random.choice(["max", "max", "desired", "0"])),
        step=float(random.choice([0.5, 1])),
    )


def simulate(road, random):
    """A table with the columns id, time, x, y, lane, speed and type, which is 0 for the fastest."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (_network(road) | {"routes.xml": _routes(road, random)}).items():
            Path(folder, name).write_text(text)
        for command in (
            "netconvert -n nodes.xml -e edges.xml -o net.xml",
            f"sumo -n net.xml -r routes.xml --fcd-output fcd.csv --step-length {road.step} --seed 1",
        ):
            subprocess.run([*command.split(), "-X", "never"], cwd=folder, check=True, capture_output=True)
        table = pd.read_csv(Path(folder, "fcd.csv"), sep=";").dropna(subset="vehicle_id")
    table.columns = [name.partition("_")[2] for name in table.columns]
    return table[["id", "time", "x", "y", "lane", "speed", "type"]].astype({"id": int, "type": int})


def _network(road):
    along = np.linspace(0, 1, _PIECES * _POINTS, endpoint=False)
    steps = np.exp(1j * road.turning * np.sin(2 * np.pi * along)) * road.length / len(along)
    points = np.append(0, steps.cumsum())
    nodes = [f'<node id="n{n}" x="{point.real}" y="{point.imag}"/>' for n, point in enumerate(points[::_POINTS])]
    edges = []
    for n, limit in enumerate(road.limits):
        shape = " ".join(f"{point.real},{point.imag}" for point in points[n * _POINTS : (n + 1) * _POINTS + 1])
        speed = limit if road.keeps_ratio or limit < _LIMIT else 2 * _LIMIT
        edges.append(
            f'<edge id="e{n}" from="n{n}" to="n{n + 1}" numLanes="{road.lanes}" speed="{speed}" shape="{shape}"/>'
        )
    return {"nodes.xml": f"<nodes>{''.join(nodes)}</nodes>", "edges.xml": f"<edges>{''.join(edges)}</edges>"}


def _routes(road, random):
    lines = []
    for number, (speed, spread) in enumerate(zip(road.speeds, road.spreads, strict=True)):
        mean = speed / _LIMIT if road.keeps_ratio else 1
        factor = f"normc({mean},{mean * spread},{mean * (1 - 3 * spread)},{mean * (1 + 3 * spread)})"
        wish = "" if road.keeps_ratio else f'desiredMaxSpeed="{speed}"'
        lines.append(f'<vType id="{number}" speedFactor="{factor}" {wish} carFollowModel="{road.following}"/>')
    starts = random.exponential(3600 / road.flow / road.lanes, road.vehicles).cumsum()
    types = random.choice(len(road.speeds), road.vehicles, p=np.divide(road.shares, sum(road.shares)))
    for number, (start, kind) in enumerate(zip(starts, types, strict=True)):
        edges = " ".join(f"e{n}" for n in range(_PIECES // 2 * (random.random() < road.joining), _PIECES))
        lines.append(
            f'<vehicle id="{number}" type="{kind}" depart="{start:.2f}" departSpeed="{road.start}" departLane="random">'
            f'<route edges="{edges}"/></vehicle>'
        )
    return f"<routes>{''.join(lines)}</routes>"
