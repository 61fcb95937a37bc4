"""Infer an ODE's parameters from noisy observations of its states."""

from typing import Literal

import torch

from ..core.checks import Data, as_tensor, one_of
from ..core.devices import Device, choose_device
from ..core.random import Random, choose_seed
from .dynamics import Dynamics
from .events import DosesLike
from .gradient_matching.gaussian_process import KERNELS
from .gradient_matching.settings import PosterDensity
from .inference.arguments import FEWEST_TIMES, read_effort, read_prior, read_times
from .inference.driver import build_posterior, infer
from .inference.guesses import Guess, read_guess
from .inference.matching import find_starts
from .inference.report import as_fit
from .inference.without_solver import MOST_MATCHING_STEPS, infer_by_matching
from .likelihoods import LIKELIHOODS, Likelihood, Noise, NoisyStates, SigmaLike
from .priors import PriorLike, limit_unknowns, prior_of
from .result import ODEFit
from .systems import RightHandSide, has_positive_states, names_of_states

MOST_TIMES = 100_000  # the residuals at all of them are held for each point of a batch


@torch.inference_mode(False)
@torch.no_grad()
def fit_ode(
    f: RightHandSide,
    times: Data,
    observations: Data,
    *,
    prior: PriorLike,
    initial_prior: PriorLike | None = None,
    noise: Noise = "normal",
    sigma: SigmaLike = None,
    doses: DosesLike | None = None,
    switches: Data | None = None,
    guess: Guess | None = None,
    solver: bool = True,
    poster: PosterDensity | None = None,
    kernel: Literal["matern52", "rbf"] | None = None,
    chains: int | None = None,
    extensions: int = 10,
    time_limit: float | None = None,
    seed: int | None = None,
    device: Device = None,
) -> ODEFit:
    """Draw from the posterior of θ in dx/dt = f(t, x, θ), given noisy observations of the states.

    Gradient matching and a multistart Levenberg-Marquardt search find the modes. MCMC then samples the posterior, with
    the ODE solved for each proposal: by independence Metropolis, or failing that by t-preconditioned Crank-Nicolson.

    Args:
        f: The right-hand side, in plain torch. It takes a single time `t`, `x` of shape [..., states] and `theta` of
            shape [..., parameters], and returns the slopes in the shape of `x`.
        times: [times], in any order and spacing.
        observations: [times], [times, states] or [series, times, states], with NaN where there is none. Series share θ,
            and have initial states of their own.
        prior: A torch distribution over θ, [parameters], or a list or dict of single ones. A number is a known value.
        initial_prior: The same for the states at the first time, [states] or [series, states]. Weak if left out.
        noise: "normal", or "lognormal" for normal noise on the logarithms.
        sigma: The noise's sd: a number, a prior, or a list with one for each state. None is unknown, with a weak prior.
        doses: Rows of (time, state, amount), or a list of such rows for each series. Each adds its amount to a state,
            which is given by its index or its name. An observation at the same time is of the state before the dose.
        switches: The times at which `f` jumps. They are needed only if `f` cannot be compiled.
        guess: Values of θ for the search to start from, beside its own starts: [parameters], [guesses, parameters], or
            a dict with some of them by name.
        solver: False samples by gradient matching alone, with Hamiltonian Monte Carlo. That never solves the ODE, and
            is an approximation.
        poster: Sample the poster's form of gradient matching instead, which is far from the true posterior.
        kernel: Of gradient matching's Gaussian processes: "matern52", or "rbf", which is the default for the poster.
        chains: A multiple of 32. Chosen for the sampler and the device if left out.
        extensions: How often a run that has not converged is lengthened, by about a third each time. At most 30.
        time_limit: Seconds, after which the fit stops and gives the draws that it has.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one.

    Returns:
        The draws of θ, the initial states and the noise, with a report of the sampler.

    Raises:
        ConvergenceError: If the chains still disagree. Its `fit` holds the draws.
        ValueError: If `f` does not suit the priors or the data, if every path blows up, or if the ODE is too stiff.

    Example:
        >>> from torch.distributions import LogNormal
        >>> def decay(t, x, theta):
        ...     return -theta * x
        >>> data = [2.0, 1.2, 0.7, 0.5]
        >>> fit = tt.fit_ode(decay, [0, 1, 2, 3], data, prior={"rate": LogNormal(0, 1)}, sigma=0.05, seed=0)
        >>> list(fit.summary().index)
        ['rate', 'initial[0,0]']
        >>> round(fit.theta.mean().item(), 1)
        0.5
    """
    seed = choose_seed(seed)
    device = choose_device(device)
    effort = read_effort(chains, extensions, time_limit)
    make_likelihood = LIKELIHOODS[one_of("noise", noise, list(LIKELIHOODS))]
    default_kernel = "rbf" if poster else "matern52"
    process_kernel = one_of("kernel", kernel or default_kernel, list(KERNELS))
    given = as_tensor("observations", observations).to(device, torch.float64)
    data = _by_series(given)
    series, time_count, state_count = data.shape
    times = read_times(times, time_count, "observations", device)
    theta_prior, names = read_prior(f, prior, device)
    if initial_prior is None:
        limit_unknowns(theta_prior.size + series * state_count)

    guesses = read_guess(guess, theta_prior, names)
    dynamics = Dynamics.starting_at(f, times).with_events(doses, switches, names_of_states(f, state_count), series)

    ascending, order = times.sort(stable=True)
    sorted_data = data[:, order].permute(1, 2, 0).contiguous()
    likelihood = make_likelihood(ascending - ascending[0], sorted_data, sigma)
    states = _as_noisy_states(likelihood, sorted_data)
    if (poster or not solver) and states is not likelihood:
        raise ValueError(f"Gradient matching alone cannot fit noise={noise!r}; pass solver=True, and no poster.")
    if poster and (states.noise.size or time_count > MOST_MATCHING_STEPS):
        raise ValueError(f"The poster's density needs sigma as numbers, and at most {MOST_MATCHING_STEPS} times.")
    if initial_prior is None:
        initial = states.initial_prior(positive=has_positive_states(f))
    else:
        initial = prior_of("initial_prior", initial_prior, (series, state_count), device)

    random = Random(seed, device)
    posterior = build_posterior(
        dynamics,
        theta_prior=theta_prior,
        initial_prior=initial,
        series=series,
        likelihood=likelihood,
        random=random,
    )
    if solver and not poster:
        posterior, starts = find_starts(posterior, states, process_kernel, guesses, effort, random)
        draws = infer(posterior, starts, effort, random)
    else:
        draws = infer_by_matching(posterior, states, process_kernel, poster, effort, random)
    return as_fit(draws, parameters=names, times=times, data=data, series_given=given.ndim == 3, seed=seed).checked()


def _by_series(given: torch.Tensor) -> torch.Tensor:
    """The observations, checked, as [series, times, states]."""
    if not 1 <= given.ndim <= 3 or not given.numel():
        raise ValueError(
            f"observations has shape {list(given.shape)}; pass [times, states] or [series, times, states]."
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


def _as_noisy_states(likelihood: Likelihood, data: torch.Tensor) -> NoisyStates:
    """The data as gradient matching and the default initial prior read them.

    For any other likelihood, normal noise of unknown size stands in. That only starts the search, so it adds no bias.
    """
    if isinstance(likelihood, NoisyStates):
        return likelihood
    return NoisyStates(likelihood.times, data, sigma=None, logarithmic=False)
