"""The time between a diagram's rows."""

from ...core.checks import number

_SHORTEST_INTERVAL = 1e-30  # far beyond any use; the bounds keep a diagram's steps finite
_LONGEST_INTERVAL = 1e30


def check_interval(interval: float) -> float:
    """The argument `interval`, as a plain number."""
    return number("interval", interval, _SHORTEST_INTERVAL, _LONGEST_INTERVAL)
