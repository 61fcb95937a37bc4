"""Which roles a column could play, to judge by its name."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from .table import Role

Candidates: TypeAlias = dict[Role, list[int]]  # the numbers of columns, from 0

SUBJECTS = {"vehicle", "veh", "car", "person", "pers", "ped", "pedestrian", "agent", "walker"}
SUBJECTS |= {"track", "particle", "object", "obj", "trajectory", "traj"}


def _of_subjects(*names: str) -> set[str]:
    return {subject + name for subject in ("", *SUBJECTS) for name in names}


def _coordinate(axis: str) -> set[str]:
    before = {word + axis for word in ("pos", "position", "local", "start", "center", "centre", "coord")}
    after = {axis + word for word in ("pos", "position", "center", "centre", "coord")}
    return before | after | _of_subjects(axis)


# As `plain` spells them.
_USUAL_NAMES: dict[Role, set[str]] = {
    "id": {"name"} | SUBJECTS | _of_subjects("id", "no", "nr", "number"),
    "time": {"time", "t", "timestamp", "datetime", "seconds", "timesteptime", "simtime", "simsec", "positiont"}
    | {"frame", "fr", "frameid", "frameno", "framenumber", "step", "timestep"},
    "position": {"s", "distance", "cell", "site"} | _of_subjects("position", "pos"),
    "x": _coordinate("x") | {"easting"},
    "y": _coordinate("y") | {"northing"},
    "latitude": _of_subjects("latitude", "lat"),
    "longitude": _of_subjects("longitude", "lon", "lng", "long"),
    "lane": _of_subjects("lane", "laneid", "laneno", "laneindex", "lanenumber"),
    "link": _of_subjects("link", "linkid", "linkno", "lanelinkno", "edge", "edgeid"),
    "run": {word + ending for word in ("run", "simrun", "recording", "replicate") for ending in ("", "id", "no")},
}
_LAST_RESORTS: dict[Role, set[str]] = {"time": {"globaltime", "date"}, "x": {"globalx"}, "y": {"globaly"}}

_PLACES: tuple[tuple[Role, ...], ...] = ("position",), ("x", "y"), ("latitude", "longitude")
# As in "x/m", "time (s)" and "pos_km", or the number of one of Vadere's processors.
_UNIT = re.compile(r"\s*[/(\[].*|[_ ](m|cm|mm|km|ft|px|s|sec|ms|deg)$|-pid\d+$")


def candidates(names: Sequence[str], chosen: Mapping[Role, str]) -> Candidates:
    """A chosen column plays no other role, and a chosen kind of position rules out the others."""
    found = {role: _named(names, name) for role, name in chosen.items()}
    taken = {number for numbers in found.values() for number in numbers}
    free = {number: plain(name) for number, name in enumerate(names) if number not in taken}
    is_place_chosen = any(role in chosen for roles in _PLACES for role in roles)
    ruled_out = {role for roles in _PLACES if is_place_chosen and not chosen.keys() & roles for role in roles}
    for role, usual in _USUAL_NAMES.items():
        if role not in chosen:
            meant = usual if usual & set(free.values()) else _LAST_RESORTS.get(role, set())
            found[role] = [number for number, name in free.items() if name in meant and role not in ruled_out]
    return found


def main_roles(found: Candidates) -> list[list[int]]:
    """The candidates for the id, the time and the position."""
    return [found["id"], found["time"], found["position"] + found["x"] + found["latitude"]]


def _named(names: Sequence[str], chosen: str) -> list[int]:
    """By its very name, or else in any letter case, or else by its number."""
    for spelling in str, _caseless:
        numbers = [number for number, name in enumerate(names) if spelling(name) == spelling(chosen)]
        if numbers:
            return numbers
    return [int(chosen) - 1] if chosen.isdecimal() and 1 <= int(chosen) <= len(names) else []


def _caseless(name: str) -> str:
    return name.strip().lower()


def plain(name: str) -> str:
    """Without case, unit or punctuation."""
    return re.sub(r"[\W_]", "", _UNIT.sub("", _caseless(name)))


def is_usual(name: str, role: Role) -> bool:
    return plain(name) in _USUAL_NAMES[role]
