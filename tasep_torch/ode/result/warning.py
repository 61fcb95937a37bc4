"""How a fit tells the user what it has found."""

from ...core.user_warnings import warn_user


class FitWarning(RuntimeWarning):
    """A fit of an ODE has found a reason to doubt its model, its priors, its draws or a forecast."""


def warn(sentence: str) -> None:
    warn_user(sentence, FitWarning)
