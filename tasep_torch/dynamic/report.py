"""What the draws of a fit say about the mixture: its weights, its components, and which item is of which."""

from collections.abc import Iterator
from typing import NamedTuple

import torch

from ..mcmc.chains import Chains, take
from ..ode.inference.report import PosteriorDraws
from .exact import ExactDensity, Latent
from .items import Parameters
from .likelihood import LaplaceSurrogate
from .links import as_log_weights
from .strays import Stray
from .windows import Windows

_DRAWS_FOR_LABELS = 128  # roughly. Each meets every item.


class MixtureReport(NamedTuple):
    weights: torch.Tensor  # [rows, components]
    times: torch.Tensor  # of the observed shares, counted from the origin
    probabilities: torch.Tensor  # [rows, components]
    components: Parameters  # each [chains, draws, components, ...]
    observed_shares: torch.Tensor  # [series, times, components], of each group's items
    observed_sizes: torch.Tensor  # [series, times], the number of those items
    stray: Stray | None = None


def report_mixture(draws: PosteriorDraws[LaplaceSurrogate], windows: Windows) -> MixtureReport:
    """The windows are over all the rows. Lone items have no shares to show but those of their window."""
    density = ExactDensity(draws.posterior)
    model = draws.posterior.likelihood.model
    snapshots: Chains[Latent] = draws.run.snapshots
    weights = _mean_weights(density, snapshots)
    some = take(snapshots, slice(None, None, max(len(snapshots.energy) // _DRAWS_FOR_LABELS, 1)))
    by_row = _expected_counts(density, some)

    grid = windows.grid if model.pooling.windows is None else windows.pooled
    counts = grid.by_time(grid.groups.sum_rows(by_row)).transpose(0, 1)
    return MixtureReport(
        weights=weights,
        times=grid.times,
        # An empty row has no shares of its own.
        probabilities=torch.where(by_row.any(1, keepdim=True), by_row / by_row.sum(1, keepdim=True), weights),
        components=_component_draws(draws, snapshots.by_products),
        observed_shares=counts / counts.sum(2, keepdim=True),
        observed_sizes=counts.sum(2),
    )


def _mean_weights(density: ExactDensity, chains: Chains[Latent]) -> torch.Tensor:
    """[rows, components]. The mean is taken at the nodes, and is then carried to the lone rows."""
    pooling = density.posterior.likelihood.model.pooling
    log_totals = [scores.log_softmax(1).logsumexp(2) for scores, _ in _scores_and_parameters(density, chains)]
    log_total = torch.stack(log_totals).logsumexp(0)
    return pooling.in_true_groups(log_total).softmax(1)[pooling.true_groups.of_row]


def _expected_counts(density: ExactDensity, chains: Chains[Latent]) -> torch.Tensor:
    """[rows, components]"""
    model = density.posterior.likelihood.model
    total = chains.energy.new_zeros(())
    for scores, parameters in _scores_and_parameters(density, chains):
        log_weights = as_log_weights(model.pooling.in_true_groups(scores))
        total = total + len(log_weights) * model.mixture.items.expected_counts(log_weights, parameters)
    return total / len(chains.energy)


def _scores_and_parameters(density: ExactDensity, chains: Chains[Latent]) -> Iterator[tuple[torch.Tensor, Parameters]]:
    """A batch of chains at a time. The scores are the noisy ones, in the groups of the surrogate's grid."""
    for points, latent in density.batches(chains.points, chains.by_products):
        scores, _ = density.noisy_scores(points, density.path_scores(points), latent)
        yield scores, density.parameters(points, latent)


def _component_draws(draws: PosteriorDraws[LaplaceSurrogate], latent: Latent) -> Parameters:
    """Conjugate parameters are too large to keep at every draw. Their snapshots are given as one chain."""
    mixture = draws.posterior.likelihood.model.mixture
    points = draws.run.values[draws.posterior.layout.other_nuisance]
    sampled = mixture.sampled_parameters(points.flatten(1))
    by_chain = {name: values.unflatten(0, points.shape[1:]) for name, values in sampled.items()}
    as_one_chain = {name: values.movedim(-1, 0)[None] for name, values in latent.conjugate.items()}
    return by_chain | as_one_chain
