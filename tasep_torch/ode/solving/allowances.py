"""What the compiled step and the libraries' solvers allow alike. Each takes numbers, arrays or a graph's values."""

from typing import Any

_GAP_BY_TIME = 1e-13
_GAP_BY_END = 1e-18
_GAP_BY_ORIGIN = 2e-15


def gap_at(time: Any, end: Any, origin: Any) -> Any:
    """How far from a switch f is surely on one side of it: just beyond rounding. Times count from the origin."""
    return _GAP_BY_TIME * time + _GAP_BY_ORIGIN * abs(origin) + _GAP_BY_END * end


def allowed_error(size: Any, peak: Any, highest: Any, tolerance: Any, floor: Any) -> Any:
    """Of a state in one step, from its size, its peak so far, and the highest peak of any state."""
    return tolerance * (size + floor * (peak + tolerance * highest))
