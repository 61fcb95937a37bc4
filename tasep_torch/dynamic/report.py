"""What the draws of a fit say about the mixture: its weights, its components, and which item is of which."""

from typing import NamedTuple

import torch

from ..core.devices import slices
from ..mcmc.chains import take
from ..mcmc.delayed_acceptance import WithLatent
from ..ode.grids import Interpolation
from ..ode.inference.report import PosteriorDraws
from ..ode.inference.surrogate import SurrogateTerms
from ..ode.result.paths import PathDraws
from .correction import Latent
from .groups import Grid
from .items import Parameters
from .likelihood import LaplaceSurrogate
from .links import NoiseAveragedSoftmax

_DRAWS_FOR_LABELS = 128  # roughly. Each meets every item.
_INTERVALS_FOR_WEIGHTS = 256  # at least, since weights turn more sharply than the states that set them
_NUMBERS_TO_INTERPOLATE = 36  # for each time, to find the weights of its six nodes


class MixtureReport(NamedTuple):
    weights: torch.Tensor  # [rows, components]
    times: torch.Tensor  # of the observed shares, counted from the origin
    probabilities: torch.Tensor  # [rows, components]
    components: Parameters  # each [chains, draws, components, ...]
    observed_shares: torch.Tensor  # [series, times, components], of each group's items
    observed_sizes: torch.Tensor  # [series, times], the number of those items


def report_mixture(draws: PosteriorDraws[LaplaceSurrogate], elapsed: torch.Tensor) -> MixtureReport:
    """`elapsed` is each row's time, counted from the first."""
    surrogate = draws.posterior.likelihood
    model = surrogate.model
    groups = model.mixture.items.groups
    snapshots: WithLatent[SurrogateTerms, Latent] = draws.run.snapshots.by_products
    terms = snapshots.surrogate
    log_weights = surrogate.log_weights(terms.residuals, terms.nuisance, snapshots.latent.z)
    if model.average is None:
        weights = log_weights.exp().mean(0).T[groups.of_row]
    else:
        paths = draws.paths.tabulated(_INTERVALS_FOR_WEIGHTS)
        weights = _weights_at_own_times(paths, model.logarithmic, model.average, model.grid, elapsed)

    some = slice(None, None, max(len(log_weights) // _DRAWS_FOR_LABELS, 1))
    parameters = surrogate.correction().parameters(terms.nuisance[:, some], take(snapshots.latent.conjugate, some))
    by_row = model.mixture.items.expected_counts(log_weights[some], parameters)
    counts = groups.sum_rows(by_row)
    shares = counts / counts.sum(1, keepdim=True)
    return MixtureReport(
        weights=weights,
        times=model.grid.times,
        probabilities=torch.where(by_row.any(1, keepdim=True), by_row / by_row.sum(1, keepdim=True), weights),
        components=_component_draws(draws, snapshots.latent),
        observed_shares=model.grid.by_time(shares).transpose(0, 1),
        observed_sizes=model.grid.by_time(counts.sum(1)).T,
    )


def _weights_at_own_times(
    paths: PathDraws, logarithmic: bool, average: NoiseAveragedSoftmax, grid: Grid, elapsed: torch.Tensor
) -> torch.Tensor:
    """[rows, components]: the mean weights at each row's very time, and not at its window's."""
    scores = paths.states.log() if logarithmic else paths.states
    mean_scores = average(scores, paths.sigma).mean(-1).log()  # [nodes, components, series]
    weights = mean_scores.new_empty(len(elapsed), mean_scores.shape[1])
    for rows in slices(len(elapsed), _NUMBERS_TO_INTERPOLATE + mean_scores[0].numel(), elapsed.device):
        of_every_series = Interpolation(paths.nodes, elapsed[rows])(mean_scores)
        of_own_series = of_every_series.take_along_dim(grid.series_of_row[rows, None, None], 2)[..., 0]
        weights[rows] = of_own_series.softmax(1)
    return weights


def _component_draws(draws: PosteriorDraws[LaplaceSurrogate], latent: Latent) -> Parameters:
    """Conjugate parameters are too large to keep at every draw. Their snapshots are given as one chain."""
    mixture = draws.posterior.likelihood.model.mixture
    points = draws.run.values[draws.posterior.layout.other_nuisance]
    sampled = mixture.sampled_parameters(points.flatten(1))
    by_chain = {name: values.unflatten(0, points.shape[1:]) for name, values in sampled.items()}
    as_one_chain = {name: values.movedim(-1, 0)[None] for name, values in latent.conjugate.items()}
    return by_chain | as_one_chain
