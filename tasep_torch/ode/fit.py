"""Infer an ODE's parameters from noisy observations of its paths."""

from typing import Literal

import torch

from ..core.checks import Data, as_tensor, one_of
from ..core.devices import Device, choose_device
from ..core.random import Random, choose_seed
from .dynamics import Dynamics
from .events import DosesLike
from .gradient_matching.gaussian_process import KERNELS
from .gradient_matching.settings import PosterDensity
from .inference.arguments import read_effort, read_prior, read_times
from .inference.driver import build_posterior, infer
from .inference.guesses import Guess, read_guess
from .inference.matching import find_starts
from .inference.report import as_fit
from .inference.without_solver import MOST_MATCHING_STEPS, infer_by_matching
from .initial.reading import InitialPriorLike
from .likelihoods import NoisyStates
from .model import Model, read_model
from .observation import Observe
from .observation.reading import NoiseLike, read_data
from .observation.sigma import SigmaLike
from .priors import PriorLike
from .result import ODEFit
from .systems import RightHandSide


@torch.inference_mode(False)
@torch.no_grad()
def fit_ode(
    f: RightHandSide,
    times: Data,
    observations: Data,
    *,
    prior: PriorLike,
    initial_prior: InitialPriorLike | None = None,
    start_time: float | None = None,
    observe: Observe | None = None,
    noise: NoiseLike = "normal",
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
    """Draw from the posterior of θ in dx/dt = f(t, x, θ), given noisy observations of its paths.

    Gradient matching and a multistart Levenberg-Marquardt search find the modes. MCMC then samples the posterior, with
    the ODE solved for each proposal: by independence Metropolis, or failing that by t-preconditioned Crank-Nicolson.

    Args:
        f: The right-hand side, in plain torch. It takes a single time `t`, `x` of shape [..., states] and `theta` of
            shape [..., parameters], and returns the slopes in the shape of `x`.
        times: [times], in any order and spacing.
        observations: [times], [times, columns] or [series, times, columns], with NaN where there is none. The columns
            are the states, unless `observe` is given. Series share θ, and have initial states of their own.
        prior: A torch distribution over θ, [parameters], or a list or dict of single ones. A number is a known value.
        initial_prior: The same for the states at the start, [states] or [series, states]. The keys of a dict name the
            states. An entry may be a function from `theta`, [..., parameters], to that state, [...]. Weak if left out.
        start_time: When the ODE starts. The first of `times` if left out.
        observe: `observe(t, x, theta)` predicts the data from whole paths. `t` is [times]: the distinct times in rising
            order, after any earlier `start_time`. `x` is [..., times, states], and `theta` is [..., 1, parameters]. It
            returns [..., times, columns], or one row fewer, as a `diff` does, for all times but the first. With it,
            `initial_prior` gives the number of states.
        noise: "normal", "lognormal" for normal noise on the logarithms, "poisson", "negative_binomial", or a `Noise` of
            your own. Or a list with one for each column.
        sigma: The noise's sd. For the negative binomial, the variance is mean + sigma × mean². A number, a prior, a
            list with one for each column, or an array like `observations`. None is unknown, with a weak prior.
        doses: Rows of (time, state, amount), or a list of such rows for each series. Each adds its amount to a state,
            which is given by its index or its name. An observation at the same time is of the state before the dose.
        switches: The times at which `f` jumps. They are needed only if `f` cannot be compiled.
        guess: Values of θ for the search to start from, beside its own starts: [parameters], [guesses, parameters], or
            a dict with some of them by name.
        solver: False samples by gradient matching alone, with Hamiltonian Monte Carlo. That is an approximation, which
            a few solves then check.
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
        ConvergenceError: If the chains still disagree, if many paths cannot be solved, or if the check of
            `solver=False` fails. Its `fit` holds the draws.
        ValueError: If `f` does not suit the priors or the data, or if every path blows up.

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
    default_kernel = "rbf" if poster else "matern52"
    process_kernel = one_of("kernel", kernel or default_kernel, list(KERNELS))
    given = as_tensor("observations", observations).to(device, torch.float64)
    data = read_data(given)
    times = read_times(times, data.shape[1], "observations", device)
    theta_prior, names = read_prior(f, prior, device)
    guesses = read_guess(guess, theta_prior, names)
    model = read_model(
        Dynamics.starting_at(f, times, start_time),
        times,
        data,
        theta_prior=theta_prior,
        initial_prior=initial_prior,
        observe=observe,
        noise=noise,
        sigma=sigma,
        doses=doses,
        switches=switches,
    )
    matched_states = _states_for_matching_alone(model, poster) if poster or not solver else None

    random = Random(seed, device)
    posterior = build_posterior(
        model.dynamics,
        theta_prior=theta_prior,
        initial_prior=model.initial_prior,
        series=len(data),
        likelihood=model.likelihood,
        random=random,
    )
    if matched_states is None:
        posterior, starts = find_starts(posterior, model.states, process_kernel, guesses, effort, random)
        draws = infer(posterior, starts, effort, random)
    else:
        draws = infer_by_matching(posterior, matched_states, names, process_kernel, poster, effort, random)
    fit = as_fit(draws, parameters=names, times=times, data=data, series_given=given.ndim == 3, seed=seed, model=model)
    return fit.checked()


def _states_for_matching_alone(model: Model, poster: PosterDensity | None) -> NoisyStates:
    """Refuse what gradient matching cannot fit."""
    dynamics = model.dynamics
    noise_names = model.observations.noise_names
    features = {
        "observe": model.observer.observe is not None,
        f"noise={noise_names[0]!r}": noise_names[0] not in ("normal", "lognormal"),
        "several kinds of noise": len(set(noise_names)) > 1,
        "a sigma for each point": model.observations.scales is not None,
        "doses": any(dynamics.doses),
        "a start_time before the data": len(model.observer.times) > model.observations.data.shape[1],
        "an initial state that is a function of theta": bool(dynamics.initial_functions),
        "a known start of 0 or less under log-normal noise": model.states is not model.likelihood,
    }
    for feature, is_used in features.items():
        if is_used:
            raise ValueError(f"Gradient matching alone cannot fit {feature}; pass solver=True, and no poster.")
    assert model.states is not None
    if poster and (model.states.noise.size or len(model.states.times) > MOST_MATCHING_STEPS):
        raise ValueError(f"The poster's density needs sigma as numbers, and at most {MOST_MATCHING_STEPS} times.")
    return model.states
