"""From an ODE's states to a mixture's weights.

The weights are the softmax of *scores*. Under the link "softmax" the scores are the states. Under "proportional" they
are the states' logarithms, so that the weights are in proportion to the states.
"""

from typing import Literal, TypeAlias, get_args

import torch

from ..core.checks import one_of

Link: TypeAlias = Literal["softmax", "proportional"]

_LEAST_ABUNDANCE = 1e-300  # keeps the score of a state that has died out finite


def is_logarithmic(link: Link) -> bool:
    """Whether the scores are the logarithms of the states. An unknown link is refused."""
    return one_of("link", link, list(get_args(Link))) == "proportional"


def scores_of(path: torch.Tensor, logarithmic: bool) -> torch.Tensor:
    """The solver's error can take an abundance that has died out just below zero."""
    return path.clamp(min=_LEAST_ABUNDANCE).log() if logarithmic else path


def as_log_weights(scores: torch.Tensor) -> torch.Tensor:
    """[chains, components, groups], as `Items` take them, from scores [groups, components, chains]."""
    return scores.log_softmax(1).permute(2, 1, 0)


def helmert_basis(count: int, device: torch.device) -> torch.Tensor:
    """[count − 1, count]: orthonormal rows that span the differences between scores, which are all a softmax sees.

    Row k compares the first k scores with the next: it is (1, ..., 1, −k, 0, ..., 0) / √(k (k + 1)). The coordinates of
    scores in this basis are their *contrasts*.
    """
    k = torch.arange(1, count, dtype=torch.float64, device=device)[:, None]
    column = torch.arange(count, device=device)
    ones = (column < k).double()
    return torch.where(column == k, -k, ones) / (k * (k + 1)).sqrt()
