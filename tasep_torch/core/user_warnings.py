"""Warnings that point at the user's own line."""

import inspect
import warnings

# Torch's decorators stand between the user's call and ours.
_NOT_THE_USERS = (__name__.partition(".")[0], "torch")


class FitWarning(RuntimeWarning):
    """A fit has found a reason to doubt its model, its priors, its draws or a forecast."""


def warn_user(sentence: str, category: type[Warning]) -> None:
    """However deep in the package this is called."""
    level = 1
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] in _NOT_THE_USERS:
        frame = frame.f_back
        level += 1
    warnings.warn(sentence, category, stacklevel=level)
