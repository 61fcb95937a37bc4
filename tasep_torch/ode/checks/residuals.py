"""Whether the residuals contradict the noise: by their size, or by running in one direction for stretches of time."""

import math
from typing import NamedTuple

import torch

_LEVEL = 0.0025  # of all the tests together. The median over draws may double it.
_TESTS_PER_COLUMN = 3  # too large, too small, and runs

# Many data can prove a departure that is too slight to matter.
_NOTABLE_FACTOR = 1.2
_NOTABLE_CORRELATION = 0.2


class Column(NamedTuple):
    """The points of one column that have data, series by series, and in the order of time."""

    name: str
    noise: str  # its kind
    sigma_is_known: bool
    series: torch.Tensor  # [points]
    times: torch.Tensor  # [points]
    residuals: torch.Tensor  # [draws, points], standard normal under the model. NaN if the noise cannot give them.


def check_residuals(columns: list[Column]) -> list[str]:
    """At most one finding for each, since one fault can cause the next.

    Under a noise that is too large, the draws stray far from the data, which makes runs. And a misfit that makes runs
    also inflates the residuals.
    """
    level = _LEVEL / (_TESTS_PER_COLUMN * len(columns))
    findings = [
        _check_too_small(column, level) or _check_runs(column, level) or _check_too_large(column, level)
        for column in columns
    ]
    return [finding for finding in findings if finding is not None]


def _check_runs(column: Column, level: float) -> str | None:
    """By the correlation of neighbours, whose variance is exact, and whose Fisher transform is nearly normal."""
    residuals = column.residuals
    are_neighbours = column.series.diff() == 0
    pairs = int(are_neighbours.sum())
    if not pairs:
        return None
    points = residuals.shape[1]
    products = residuals[:, 1:] * residuals[:, :-1] * are_neighbours
    correlation = (products.sum(1) / residuals.square().sum(1)).median()
    variance = pairs / (points * (points + 2))
    chance = torch.special.ndtr(-correlation.atanh() * math.sqrt(1 / variance - 2))
    if not (chance < level and correlation > _NOTABLE_CORRELATION):
        return None

    worst = products.mean(0).argmax()
    place = f"time {float(column.times[worst]):g}"
    if column.series.any():
        place += f" of series {int(column.series[worst])}"
    return (
        f"The data of {column.name} stay on one side of the fit for stretches of time, most of all near {place}: "
        f"neighbouring residuals have a correlation of {float(correlation):.2f}, over {points:,} points. "
        "Look at plot(), and check f for a missing term, and doses for a missing dose."
    )


class _Size(NamedTuple):
    factor: float  # the root mean square
    chance_of_less: float  # by the χ² distribution

    @staticmethod
    def of(residuals: torch.Tensor) -> "_Size":
        points = residuals.shape[1]
        squares = residuals.square().sum(1).median()
        chance_of_less = torch.special.gammainc(squares.new_tensor(points / 2), squares / 2)
        return _Size(math.sqrt(squares / points), float(chance_of_less))


def _check_too_small(column: Column, level: float) -> str | None:
    size = _Size.of(column.residuals)
    if not (size.chance_of_less < level and size.factor < 1 / _NOTABLE_FACTOR):
        return None
    return (
        f"The residuals of {column.name} are at most {size.factor:.2g} times as large as its noise should make them, "
        f"over {len(column.times):,} points, so the posterior is too wide. {_remedy(column, needs_more_noise=False)}"
    )


def _check_too_large(column: Column, level: float) -> str | None:
    size = _Size.of(column.residuals)
    if not (size.chance_of_less > 1 - level and size.factor > _NOTABLE_FACTOR):
        return None
    return (
        f"The residuals of {column.name} are at least {size.factor:.2g} times as large as its noise allows, "
        f"over {len(column.times):,} points, so the posterior is too narrow. {_remedy(column, needs_more_noise=True)}"
    )


def _remedy(column: Column, needs_more_noise: bool) -> str:
    if column.noise == "poisson" and needs_more_noise:
        return "If plot() follows the data, the counts are overdispersed: pass noise='negative_binomial'."
    if column.noise == "poisson" or (column.noise == "negative_binomial" and not column.sigma_is_known):
        return "Check that the data are raw counts, and not totals, rates or averages."
    if not column.sigma_is_known:
        return "Widen the prior of sigma, or pass another kind of noise."
    if needs_more_noise:
        return "If plot() follows the data, pass a larger sigma, or leave it out to have it fitted."
    return "Pass a smaller sigma, or leave it out to have it fitted."
