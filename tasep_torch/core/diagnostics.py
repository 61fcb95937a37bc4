"""Summaries of draws, [..., chains, draws, parameters].

R-hat and ESS follow Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), as ArviZ's do. These take a whole
batch at once, on its device, where ArviZ loops over it in Python. With under four draws they are NaN.
"""

import math

import torch
from torch.nn.functional import pad

from .checks import number

_FEWEST_DRAWS = 4


def interval(draws: torch.Tensor, level: float) -> torch.Tensor:
    """[..., parameters, 2], the central interval that holds `level` of the draws."""
    level = number("level", level, 0, 1)
    return quantiles(draws.flatten(-3, -2).mT, (1 - level) / 2, (1 + level) / 2)


def r_hat(draws: torch.Tensor) -> torch.Tensor:
    """[..., parameters], rank-normalised split R-hat: the higher of the draws' and the folded draws'."""
    halves = _halves(draws)
    if draws.shape[-2] < _FEWEST_DRAWS:
        return halves.new_full(halves.shape[:-2], torch.nan)
    folded = (halves - quantiles(halves.flatten(-2), 0.5)[..., None]).abs()
    ratios = []
    for values in (halves, folded):
        within, pooled = _variances(_normal_scores(values))
        ratios.append(torch.where(pooled > 0, pooled / within, 1))
    return torch.maximum(*ratios).sqrt()


def ess(draws: torch.Tensor) -> torch.Tensor:
    """[..., parameters], the bulk effective sample size."""
    halves = _halves(draws)
    if draws.shape[-2] < _FEWEST_DRAWS:
        return halves.new_full(halves.shape[:-2], torch.nan)
    scores = _normal_scores(halves)
    chains, length = scores.shape[-2:]
    within, pooled = (variance[..., None] for variance in _variances(scores))
    power = torch.fft.rfft(scores - scores.mean(-1, keepdim=True), 2 * length).abs().square().mean(-2)
    correlation = 1 - (within - torch.fft.irfft(power)[..., :length] / length) / pooled
    correlation[..., 0] = 1
    # Geyer's sequence: sums of pairs of lags are positive and falling, and beyond that there is only noise.
    pairs = correlation[..., : length // 2 * 2].unflatten(-1, (-1, 2)).sum(-1)
    time = 2 * pairs.cummin(-1).values.clamp(min=0).sum(-1) - 1
    total = chains * length
    return torch.where(pooled[..., 0] > 0, total / time.clamp(min=1 / math.log10(total)), total)


def quantiles(values: torch.Tensor, *levels: float) -> torch.Tensor:
    """Over the last dimension. `torch.quantile` refuses large tensors."""
    ascending = _sort(values)[0]
    place = values.new_tensor(levels) * (values.shape[-1] - 1)
    return torch.lerp(ascending[..., place.floor().long()], ascending[..., place.ceil().long()], place.frac())


def _halves(draws: torch.Tensor) -> torch.Tensor:
    """[..., parameters, 2 chains, draws // 2]"""
    chains, half = draws.movedim(-1, -3), draws.shape[-2] // 2
    return torch.cat([chains[..., :half], chains[..., draws.shape[-2] - half :]], -2)


def _normal_scores(chains: torch.Tensor) -> torch.Tensor:
    ascending, order = _sort(chains.flatten(-2).contiguous())
    count = order.shape[-1]
    # Ties share their mean rank, so every rank is a multiple of a half, and one table holds all their scores.
    ranks = torch.arange(2 * count - 1, dtype=chains.dtype, device=chains.device) / 2 + 1
    table = torch.special.ndtri((ranks - 3 / 8) / (count + 1 / 4))
    places = torch.arange(count, device=chains.device)
    rises = ascending[..., 1:] != ascending[..., :-1]
    first_tied = torch.where(pad(rises, (1, 0)), places, 0).cummax(-1).values
    last_tied = torch.where(pad(rises, (0, 1)), places, count - 1).flip(-1).cummin(-1).values.flip(-1)
    scores = table.take(first_tied + last_tied)
    return torch.empty_like(scores).scatter_(-1, order, scores).view(chains.shape)


def _sort(values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Along the last dimension, with the order. On a CPU NumPy's vectorised sort is several times quicker."""
    if values.device.type != "cpu" or values.dtype not in (torch.float32, torch.float64):
        return values.sort()
    order = torch.from_numpy(values.detach().numpy().argsort())
    return values.gather(-1, order), order


def _variances(chains: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Within chains, and of the whole posterior."""
    within, length = chains.var(-1).mean(-1), chains.shape[-1]
    return within, within * (length - 1) / length + chains.mean(-1).var(-1)
