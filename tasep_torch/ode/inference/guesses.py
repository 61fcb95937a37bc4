"""The user's starting values."""

from collections.abc import Mapping
from typing import TypeAlias

import torch

from ...core.checks import Data, as_tensor
from ..priors import Prior

Guess: TypeAlias = Data | Mapping[str, float]

MOST_GUESSES = 100  # each gives several starts of the search

_ROUNDING = 1e-6  # of a value or of its prior's width, which leaves room for a number that was given in float32


def read_guess(guess: Guess | None, theta_prior: Prior, names: tuple[str, ...]) -> torch.Tensor:
    """[guesses, coordinates of θ], in standard coordinates, with NaN where the search is to choose."""
    no_guesses = theta_prior.log_scale.new_zeros(0, theta_prior.size)
    if guess is None:
        return no_guesses
    given = _by_name(guess, names) if isinstance(guess, Mapping) else as_tensor("guess", guess)
    rows = torch.atleast_2d(given).to(no_guesses)
    if rows.ndim != 2 or rows.shape[1] != len(names) or not 0 < len(rows) <= MOST_GUESSES:
        raise ValueError(
            f"guess has shape {list(given.shape)}; pass one value for each of {list(names)}, up to {MOST_GUESSES} "
            "such rows, or a dict with some of them by name."
        )
    for row in rows:
        _require_inside(row, theta_prior, names)
    return torch.stack([locate_given(theta_prior, row) for row in rows])


def _by_name(guess: Mapping[str, float], names: tuple[str, ...]) -> torch.Tensor:
    """[parameters], with NaN for those that are not named."""
    row = torch.full((len(names),), torch.nan, dtype=torch.float64, device="cpu")
    for name, given in guess.items():
        if name not in names:
            raise ValueError(f"guess has the key {name!r}, which names no parameter; pass some of {list(names)}.")
        value = as_tensor("guess", given)
        if value.numel() != 1:
            raise ValueError(f"guess has {value.numel()} values for {name}; pass one number.")
        row[names.index(name)] = value.item()
    return row


def locate_given(prior: Prior, values: torch.Tensor) -> torch.Tensor:
    """The point that has these values, [count]. A coordinate is NaN if it depends on a value that is."""
    one, other = (prior.locate(torch.where(values.isnan(), fill, values)) for fill in prior.values_at([0, 1]).T)
    return torch.where(one == other, one, torch.nan)


def _require_inside(values: torch.Tensor, prior: Prior, names: tuple[str, ...]) -> None:
    is_open = values.isnan()
    middle, width = prior.middle_and_width()
    point = prior.locate(torch.where(is_open, middle, values))
    reached = prior.values(point[:, None])[:, 0]
    is_reached = (reached - values).abs() <= _ROUNDING * (reached.abs() + width)
    for index in (~is_open & ~is_reached).nonzero()[:, 0].tolist():
        start = f"guess has {float(values[index]):g} for {names[index]}"
        if width[index] == 0:
            raise ValueError(f"{start}, which prior fixes at {float(middle[index]):g}; pass that value.")
        raise ValueError(f"{start}, which is not inside the support of its prior; pass a value that the prior allows.")
