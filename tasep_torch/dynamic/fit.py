"""Infer an ODE from a mixture whose weights it drives.

`free_weights` first fits the mixture with no ODE, and `assignment` gives each component its state. From there the
driver is that of `fit_ode`. Its likelihood is a Laplace surrogate, which delayed acceptance makes exact: see
`likelihood`.
"""

import math

import torch
from torch.distributions import LogNormal

from ..core.checks import Data
from ..core.devices import Device, choose_device, require_memory
from ..core.random import Random, choose_seed
from ..ode.dynamics import Dynamics
from ..ode.events import DosesLike
from ..ode.inference.arguments import read_effort, read_prior, read_times
from ..ode.inference.driver import build_posterior, infer
from ..ode.inference.guesses import Guess, read_guess
from ..ode.inference.posterior import Posterior
from ..ode.inference.report import as_fit
from ..ode.priors import Prior, PriorLike, limit_unknowns, noise_prior_of, prior_of
from ..ode.systems import RightHandSide, names_of_states
from .assignment import Candidate, Order, assign_components
from .components.base import Family, require_family
from .free_weights import FreeFit, fit_free_weights
from .groups import group_rows, number_series
from .items import Parameters
from .late_arrivals import first_log_shares, weak_initial_prior
from .likelihood import LaplaceSurrogate, MixtureModel
from .links import Link, NoiseAveragedSoftmax, helmert_basis, is_logarithmic
from .mixture import Mixture
from .report import report_mixture
from .result import ODEMixtureFit

# The default prior of σ is log-normal. Its median, 0.14, shakes each weight by about that share of itself.
_MEAN_LOG_SIGMA = -2
_SD_LOG_SIGMA = 1
_COPIES_OF_COMPONENTS = 3000  # roughly, in the chains and the snapshots of a run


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
    doses: DosesLike | None = None,
    switches: Data | None = None,
    guess: Guess | None = None,
    chains: int | None = None,
    extensions: int = 10,
    time_limit: float | None = None,
    seed: int | None = None,
    device: Device = None,
) -> ODEMixtureFit:
    """Draw from the posterior of θ, where dx/dt = f(t, x, θ) drives the weights of a mixture.

    The weights at time t are softmax(y), with y ~ N(x(t), σ²). The components' parameters are inferred too. MCMC runs
    as in `fit_ode`, on a Laplace approximation of the items' likelihood, and delayed acceptance makes its draws exact.

    Args:
        f: As for `fit_ode`, with one state for each component.
        times: [rows], in any order. Rows of one time and series share their y. If most items have a time to
            themselves, neighbouring times are pooled into windows, which is an approximation.
        data: [rows, ...], as the components take it.
        components: `Counts()`, `Gaussians(k)`, `Topics(k)`, `Species(k, hops)`, or your own `Components`.
        prior: Of θ, as for `fit_ode`.
        series: [rows], names or numbers. Series share θ, and are numbered in the sorted order of their names.
        initial_prior: Of the states at the first time, [states] or [series, states]. Weak if left out.
        link: "softmax", or "proportional" for weights in proportion to the states, with the noise on their logarithms.
        sigma: The noise's sd: a number or a prior. LogNormal(−2, 1) if left out.
        doses: Amounts that are added to the states, as for `fit_ode`.
        switches: The times at which `f` jumps, as for `fit_ode`.
        guess: Values of θ to start from, as for `fit_ode`. They are tried once each component has its state.
        chains: A multiple of 32. Chosen for the sampler and the device if left out.
        extensions: How often a run that has not converged is lengthened, by about a third each time. At most 30.
        time_limit: Seconds, after which the fit stops and gives the draws that it has.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one.

    Returns:
        The draws of θ, the initial states, σ and the components, with each row's weights and likeliest component.

    Raises:
        ConvergenceError: If the chains still disagree. Its `fit` holds the draws.
        ValueError: If the data do not suit the components, or for the reasons that `fit_ode` has.

    Example:
        >>> from torch.distributions import Normal
        >>> counts = [[900, 100], [770, 230], [550, 450], [310, 690]]
        >>> fit = tt.fit_ode_mixture(
        ...     tt.constant_growth, [0, 1, 2, 3], counts, components=tt.Counts(), prior=Normal(0, 2), sigma=0.05, seed=0
        ... )
        >>> round(fit.theta.mean().item(), 1)
        1.0
        >>> fit.weights.shape
        torch.Size([4, 2])
    """
    seed = choose_seed(seed)
    device = choose_device(device)
    effort = read_effort(chains, extensions, time_limit)
    require_family(components)
    logarithmic = is_logarithmic(link)
    rows = components.read(data).to(device)
    row_times = read_times(times, len(rows), "data", device)
    groups = group_rows(row_times, number_series(series, len(rows), device), components.count_items(rows))
    items = components.bind(rows, groups)

    theta_prior, names = read_prior(f, prior, device)
    guesses = read_guess(guess, theta_prior, names)
    state_names = names_of_states(f, items.component_count)
    dynamics = Dynamics.starting_at(f, row_times).with_events(doses, switches, state_names, groups.series_count)
    noise = _read_noise_prior(sigma, row_times)
    initial_shape = (groups.series_count, items.component_count)
    given_initial = None if initial_prior is None else prior_of("initial_prior", initial_prior, initial_shape, device)
    unknowns = theta_prior.size + noise.size + (given_initial.size if given_initial else math.prod(initial_shape))
    limit_unknowns(unknowns)
    mixture = Mixture.of(items)
    limit_unknowns(unknowns + mixture.prior.size)
    average = NoiseAveragedSoftmax(items.component_count, device) if groups.pooled else None
    model = MixtureModel(mixture=mixture, noise=noise, logarithmic=logarithmic, average=average)

    random = Random(seed, device)
    free_fit = fit_free_weights(mixture, random)
    _require_room_for(free_fit.parameters, device)
    if given_initial is None:
        log_shares = first_log_shares(items, free_fit.parameters)

    def posterior_for(order: Order) -> Posterior[LaplaceSurrogate]:
        return build_posterior(
            dynamics,
            theta_prior=theta_prior,
            initial_prior=given_initial or weak_initial_prior(f, logarithmic, log_shares[:, order]),
            series=groups.series_count,
            likelihood=_surrogate_about(free_fit.in_order(list(order)), model),
            random=random,
        )

    best = assign_components(posterior_for, free_fit, effort.deadline, random)
    draws = infer(best.posterior, _with_guesses(best, guesses), effort, random)

    origin = row_times.min()
    report = report_mixture(draws, elapsed=row_times - origin)
    ode_fit = as_fit(
        draws,
        parameters=names,
        times=origin + groups.times,
        data=report.observed_shares,
        series_given=series is not None,
        seed=seed,
    )
    return ODEMixtureFit(
        **vars(ode_fit),
        weights=report.weights,
        probabilities=report.probabilities,
        labels=report.probabilities.argmax(1),
        components=report.components,
        _logarithmic=logarithmic,
    ).checked()


def _with_guesses(best: Candidate, guesses: torch.Tensor) -> torch.Tensor:
    """The search's starts, and its best one again with each of the user's values of θ."""
    theta = best.posterior.layout.theta
    guessed = best.starts[:1].repeat(len(guesses), 1)
    guessed[:, theta] = torch.where(guesses.isnan(), guessed[:, theta], guesses)
    return torch.cat([best.starts, guessed])


def _read_noise_prior(sigma: PriorLike | None, times: torch.Tensor) -> Prior:
    if sigma is None:
        sigma = LogNormal(times.new_tensor(_MEAN_LOG_SIGMA), _SD_LOG_SIGMA)
    return noise_prior_of(sigma, 1, times.device)


def _require_room_for(parameters: Parameters, device: torch.device) -> None:
    numbers = sum(values.numel() for values in parameters.values())
    size = _COPIES_OF_COMPONENTS * numbers * torch.float64.itemsize
    require_memory(size, device, "The chains' components", "pass fewer components, or a smaller vocabulary")


def _surrogate_about(free_fit: FreeFit, model: MixtureModel) -> LaplaceSurrogate:
    mixture, point = model.mixture.locate(free_fit.parameters)
    contrasts = free_fit.scores @ helmert_basis(mixture.items.component_count, point.device).T
    return LaplaceSurrogate(model._replace(mixture=mixture), contrasts, point)
