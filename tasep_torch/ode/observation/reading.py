"""The user's observations and their kinds of noise, checked."""

from collections.abc import Sequence
from typing import TypeAlias

import torch

from ...core.checks import one_of
from .noise import LogNormalNoise, Noise
from .record import NOISES, NoiseName, name_of

NoiseLike: TypeAlias = NoiseName | Noise | Sequence[NoiseName | Noise]
"""A kind of noise, or a list with one for each column."""

MOST_TIMES = 100_000  # the residuals at all of them are held for each point of a batch
FEWEST_TIMES = 3  # two would fix only an initial state and one slope


def read_data(given: torch.Tensor) -> torch.Tensor:
    """[series, times, columns]"""
    if not 1 <= given.ndim <= 3 or not given.numel():
        raise ValueError(
            f"observations has shape {list(given.shape)}; pass [times, columns] or [series, times, columns]."
        )
    data = given if given.ndim == 3 else given.reshape(1, len(given), -1)
    if data.shape[1] > MOST_TIMES:
        raise ValueError(f"observations has over {MOST_TIMES:,} times; average neighbouring ones.")
    if data.isinf().any():
        raise ValueError("observations holds infinity; mark missing values as NaN.")
    time_has_a_value = (~data.isnan()).any(2).any(0)
    if time_has_a_value.sum() < FEWEST_TIMES:
        raise ValueError(f"There are too few points: observations has values at under {FEWEST_TIMES} times; pass more.")
    return data


def read_noises(noise: NoiseLike, data: torch.Tensor) -> tuple[Noise, ...]:
    """One for each column, which must be able to give that column's data."""
    columns = data.unbind(-1)
    entries = noise if isinstance(noise, list | tuple) else [noise] * len(columns)
    if len(entries) != len(columns):
        raise ValueError(
            f"noise has {len(entries)} entries, but observations has {len(columns)} columns; pass one for each column."
        )
    noises = tuple(_read_noise(entry) for entry in entries)
    for kind, column in zip(noises, columns, strict=True):
        _require_possible(kind, column[~column.isnan()])
    return noises


def _read_noise(entry: object) -> Noise:
    if isinstance(entry, Noise):
        return entry
    if isinstance(entry, type) and issubclass(entry, Noise):
        raise TypeError(f"noise is the class {entry.__name__}; pass an instance, as in {entry.__name__}().")
    if not isinstance(entry, str):
        raise TypeError(f"noise is {entry!r}; pass one of {list(NOISES)}, or an instance of a subclass of Noise.")
    return NOISES[one_of("noise", entry, list(NOISES))]


def _require_possible(noise: Noise, values: torch.Tensor) -> None:
    if isinstance(noise, LogNormalNoise) and (values <= 0).any():
        raise ValueError(
            f"observations holds {float(values[values <= 0][0]):g}, but log-normal noise needs positive data; "
            "pass noise='normal', or mark such values as NaN."
        )
    is_no_count = (values < 0) | (values % 1 != 0)
    if noise.discrete and is_no_count.any():
        raise ValueError(
            f"observations holds {float(values[is_no_count][0])}, but {name_of(noise)} noise needs counts: whole "
            "numbers from 0 up. Pass the raw counts and scale the prediction in observe, or mark such values as NaN."
        )
