"""How a fit tells the user what it has found."""

from ...core.user_warnings import FitWarning, warn_user


def warn(sentence: str) -> None:
    warn_user(sentence, FitWarning)
