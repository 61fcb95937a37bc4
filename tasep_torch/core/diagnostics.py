"""Summaries of MCMC draws, which are [..., chains, draws, parameters].

Split R-hat and the effective sample size follow Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), as ArviZ's
do, and suit a few long chains. With under four draws they are NaN. Nested R-hat suits many short ones. All take a
whole batch at once, on its device, where ArviZ loops over it in Python.
"""

import math
from typing import NamedTuple

import torch
from torch.nn.functional import pad

from .checks import number

_ONE_SD_QUANTILES = (0.1587, 0.8413)
_FEWEST_DRAWS = 4  # each half of a chain needs two for its variance
_LARGEST_SCORE = 4  # sds. Unclipped, one far draw could hide any disagreement in the variance that it adds.


def interval(draws: torch.Tensor, level: float) -> torch.Tensor:
    """[..., parameters, 2], the central interval that holds `level` of the draws."""
    level = number("level", level, 0, 1)
    return quantiles(draws.flatten(-3, -2).mT, (1 - level) / 2, (1 + level) / 2)


def r_hat(draws: torch.Tensor) -> torch.Tensor:
    """[..., parameters], rank-normalised split R-hat: the higher of the draws' and the folded draws'."""
    halves = _split_chains(draws)
    if draws.shape[-2] < _FEWEST_DRAWS:
        return halves.new_full(halves.shape[:-2], torch.nan)
    median = quantiles(halves.flatten(-2), 0.5)[..., None]
    folded = (halves - median).abs()
    return torch.maximum(_variance_ratio(halves), _variance_ratio(folded)).sqrt()


def nested_r_hat(draws: torch.Tensor, superchains: int) -> torch.Tensor:
    """[..., parameters], nested R-hat (Margossian and others, 2024): the higher of the draws' and the folded draws'.

    Consecutive chains form superchains, each of which started from one point. It sets the variance of their means
    against the variance within them. So it falls as the chains forget their start and as draws pile up, however short
    each chain is.
    """
    scores = _scores_by_superchain(draws, superchains).clamp_(-_LARGEST_SCORE, _LARGEST_SCORE)
    ratio = torch.maximum(_between_over_within(scores), _between_over_within(scores.abs()))
    return (1 + ratio).sqrt().nan_to_num(nan=math.inf, posinf=math.inf)


def sd_error(draws: torch.Tensor, superchains: int) -> torch.Tensor:
    """[..., parameters], the Monte Carlo error of the sd over the sd, from how the superchains differ on it.

    Nothing is clipped, so it is large where a few far draws carry much of the variance.
    """
    variances = _scores_by_superchain(draws, superchains).square_().mean(-1)
    return (variances.std(-1) / math.sqrt(superchains) / 2).nan_to_num(nan=math.inf)


def ess(draws: torch.Tensor) -> torch.Tensor:
    """[..., parameters], the bulk effective sample size."""
    halves = _split_chains(draws)
    if draws.shape[-2] < _FEWEST_DRAWS:
        return halves.new_full(halves.shape[:-2], torch.nan)
    scores = _normal_scores(halves)
    chains, length = scores.shape[-2:]
    variances = _variances(scores)
    power = torch.fft.rfft(scores - scores.mean(-1, keepdim=True), 2 * length).abs().square().mean(-2)
    autocovariance = torch.fft.irfft(power)[..., :length] / length
    correlation = 1 - (variances.within[..., None] - autocovariance) / variances.pooled[..., None]
    correlation[..., 0] = 1

    # Geyer's sequence: sums of pairs of lags are positive and falling, and beyond that there is only noise.
    pairs = correlation[..., : length // 2 * 2].unflatten(-1, (-1, 2)).sum(-1)
    correlation_time = 2 * pairs.cummin(-1).values.clamp(min=0).sum(-1) - 1
    total = chains * length
    shortest_time = 1 / math.log10(total)  # Stan's limit for antithetic chains
    return torch.where(variances.pooled > 0, total / correlation_time.clamp(min=shortest_time), total)


def quantiles(values: torch.Tensor, *levels: float) -> torch.Tensor:
    """[..., levels], over the last dimension. `torch.quantile` refuses large tensors."""
    ascending, _ = _sort(values)
    place = values.new_tensor(levels) * (values.shape[-1] - 1)
    return torch.lerp(ascending[..., place.floor().long()], ascending[..., place.ceil().long()], place.frac())


def robust_sd(values: torch.Tensor) -> torch.Tensor:
    """[...], along the last dimension: half the width of the interval that would hold ±1 sd of a normal."""
    low, high = quantiles(values, *_ONE_SD_QUANTILES).unbind(-1)
    return (high - low) / 2


def _scores_by_superchain(draws: torch.Tensor, superchains: int) -> torch.Tensor:
    """[..., parameters, superchains, draws of each], in sds from the mean of them all."""
    chains = draws.movedim(-1, -3)
    pooled = chains.flatten(-2)
    centred = pooled - pooled.mean(-1, keepdim=True)
    sd = torch.linalg.vector_norm(centred, dim=-1, keepdim=True) / math.sqrt(pooled.shape[-1] - 1)
    return centred.div_(sd).unflatten(-1, (superchains, -1))


def _split_chains(draws: torch.Tensor) -> torch.Tensor:
    """[..., parameters, 2 × chains, draws // 2], with each half of a chain as a chain."""
    chains = draws.movedim(-1, -3)
    length = draws.shape[-2]
    half = length // 2
    return torch.cat([chains[..., :half], chains[..., length - half :]], -2)


def _normal_scores(chains: torch.Tensor) -> torch.Tensor:
    """Each value replaced by the normal quantile of its rank among all the chains' values, with Blom's offset."""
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


class _Variances(NamedTuple):
    within: torch.Tensor  # the mean of the chains' own
    pooled: torch.Tensor  # the estimate of the whole posterior's


def _variances(chains: torch.Tensor) -> _Variances:
    length = chains.shape[-1]
    within = chains.var(-1).mean(-1)
    between = chains.mean(-1).var(-1)
    return _Variances(within, pooled=within * (length - 1) / length + between)


def _variance_ratio(chains: torch.Tensor) -> torch.Tensor:
    """The square of R-hat for the normal scores, which is one for a constant."""
    variances = _variances(_normal_scores(chains))
    return torch.where(variances.pooled > 0, variances.pooled / variances.within, 1)


def _between_over_within(groups: torch.Tensor) -> torch.Tensor:
    """For standardised values, whose squares lose no precision. `torch.var` is several times slower."""
    count = groups.shape[-1]
    means = groups.mean(-1)
    variances = (torch.linalg.vector_norm(groups, dim=-1).square() - count * means.square()).clamp(min=0) / (count - 1)
    return means.var(-1) / variances.mean(-1)
