"""Infer an ODE from a mixture whose weights it drives."""

import math
from typing import Any

import torch
from torch.distributions import Distribution, LogNormal

from ..core.checks import Data
from ..core.devices import Device, choose_device, require_memory, slices
from ..core.random import Random, choose_seed
from ..mcmc.run import Draws
from ..ode.dynamics import Dynamics
from ..ode.grids import Interpolation
from ..ode.inference.driver import read_prior, read_times, report_solved, require_use
from ..ode.inference.multistart import settle
from ..ode.inference.posterior import Posterior
from ..ode.inference.sample import Effort, sample
from ..ode.priors import Prior, PriorLike, limit_unknowns, noise_prior_of, part_of, prior_of
from ..ode.systems import RightHandSide
from .assignment import assign, find_components
from .components.base import Family, require_family
from .groups import group_rows, number_series
from .items import Items
from .laplace import Mixture
from .late_arrivals import first_log_shares, weak_initial_prior
from .likelihood import MixedStates
from .links import Link, NoiseAveragedSoftmax, is_logarithmic
from .result import ODEMixtureFit

_DRAWS_FOR_LABELS = 128


@torch.inference_mode(False)
@torch.no_grad()
def fit_ode_mixture(
    f: RightHandSide,
    times: Data,
    data: Data,
    *,
    components: Family,
    prior: PriorLike,
    series: Data | None = None,
    initial_prior: PriorLike | None = None,
    link: Link = "softmax",
    sigma: PriorLike | None = None,
    chains: int | None = None,
    extensions: int = 10,
    seed: int | None = None,
    device: Device = None,
) -> ODEMixtureFit:
    """Draw from the posterior of θ, where dx/dt = f(t, x, θ), y(t) ~ N(x(t), σ²) and the weights are softmax(y(t)).

    Args:
        f: As for `fit_ode`, with one state for each component.
        times: [rows], in any order. Rows of one time and series share their y.
        data: [rows, ...], as the components take it.
        components: `Counts()`, `Gaussians(k)`, `Topics(k)`, `Species(k, hops)`, or your own `Components`.
        prior: As for `fit_ode`.
        series: [rows], names or numbers. Series share θ, and are numbered in the sorted order of their names.
        initial_prior: Of the states at the first time, [states] or [series, states]. Weak if left out.
        link: "softmax", or "proportional" for weights in proportion to the states, with the noise on their logarithms.
        sigma: The noise's sd: a number or a prior. LogNormal(−2, 1) if left out.
        chains: As for `fit_ode`.
        extensions: As for `fit_ode`.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one.

    Raises:
        ConvergenceError: If the chains still disagree. Its `fit` holds the draws.
    """
    seed, device, effort = choose_seed(seed), choose_device(device), Effort.of(chains, extensions)
    require_family(components)
    logarithmic, random = is_logarithmic(link), Random(seed, device)
    rows = components.read(data).to(device)
    clock = read_times(times, len(rows), "data", device)
    groups = group_rows(clock, number_series(series, len(rows), device), components.count_items(rows))
    items = components.bind(rows, groups)
    theta, names = read_prior(f, prior, device)
    noise = noise_prior_of(LogNormal(clock.new_tensor(-2), 1) if sigma is None else sigma, 1, device)
    shape = groups.series_count, items.component_count
    given_initial = None if initial_prior is None else prior_of("initial_prior", initial_prior, shape, device)
    unknowns = theta.size + noise.size + (given_initial.size if given_initial else math.prod(shape))
    limit_unknowns(unknowns)
    mixture = _mixture_of(items)
    limit_unknowns(unknowns + mixture.prior.size)
    average = NoiseAveragedSoftmax(mixture.count, device) if groups.pooled else None

    scores, parameters = find_components(mixture, random)
    size = 8 * 3000 * sum(values.numel() for values in parameters.values())
    require_memory(size, device, "The chains' components", "pass fewer components, or a smaller vocabulary")
    if given_initial is None:
        log_shares = first_log_shares(items, parameters)

    def build(ordered: Mixture, contrasts: torch.Tensor, point: torch.Tensor, order: tuple[int, ...]) -> Posterior:
        initial = given_initial or weak_initial_prior(f, logarithmic, log_shares[:, order])
        states = MixedStates(groups.times, ordered, noise, logarithmic, average, contrasts, point)
        posterior = Posterior(Dynamics(f, float(clock.min())), theta, initial, groups.series_count, states)
        require_use(posterior, random)
        return posterior

    posterior, points = assign(build, mixture, scores, parameters, random)
    draws = sample(posterior, settle(posterior, points), effort, random)

    fields = report_solved(posterior, draws, names)
    fields |= _report_items(posterior, draws, fields, items, clock - clock.min())
    return ODEMixtureFit(
        **fields,
        times=clock.min() + groups.times,
        seed=seed,
        _series_given=series is not None,
        _logarithmic=logarithmic,
    ).checked()


def _mixture_of(items: Items) -> Mixture:
    device = items.rows.device
    priors, parts = items.priors(), []
    for name, prior in priors.items():
        shape = (
            prior.batch_shape + prior.event_shape if isinstance(prior, Distribution) else torch.as_tensor(prior).shape
        )
        parts.append(part_of(f"The prior of {name}", prior, (items.component_count, *shape[1:]), device))
    return Mixture(items, items.component_count, Prior(parts, device), tuple(priors))


def _report_items(
    posterior: Posterior,
    draws: Draws,
    fields: dict[str, Any],
    items: Items,
    since: torch.Tensor,
) -> dict[str, Any]:
    """The fields that an `ODEMixtureFit` adds."""
    groups = items.groups
    states = posterior.observations
    assert isinstance(states, MixedStates)
    misfit, own, _, noise, _, *conjugate = draws.snapshots.extras
    log_weights = states.noisy_states(misfit, own, noise)[0]
    weights = log_weights.exp().mean(0).T[groups.of_row]
    if states.average:
        paths = fields["_paths"].log() if states.logarithmic else fields["_paths"]
        curve = states.average(paths, fields["_paths_sigma"]).mean(-1).log()
        for rows in slices(len(since), 36 + curve[0].numel(), since.device):
            scores = Interpolation(fields["_nodes"], since[rows])(curve)
            weights[rows] = scores.take_along_dim(groups.series_of_row[rows, None, None], 2)[..., 0].softmax(1)

    some = slice(None, None, max(own.shape[1] // _DRAWS_FOR_LABELS, 1))
    parameters = states.parameters(own[:, some], tuple(values[..., some] for values in conjugate))
    probabilities, counts = items.membership(weights, log_weights[some], parameters)
    seen = groups.sum_rows(counts)

    sampled = states.mixture.parameters(draws.values[posterior.solved + states.noise.size :].flatten(1))
    sampled = {name: sampled[name].unflatten(0, draws.values.shape[1:]) for name in states.mixture.names}
    return {
        "weights": weights,
        "probabilities": probabilities,
        "labels": probabilities.argmax(1),
        "components": {name: values[None] for name, values in states.parameters(own, tuple(conjugate)).items()}
        | sampled,
        "_data": (seen / seen.sum(1, keepdim=True)).unflatten(0, (-1, groups.series_count)).transpose(0, 1),
    }
