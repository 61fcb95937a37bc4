"""Infer an ODE's parameters from noisy observations of its states."""

from typing import Any

import torch

from ..core.checks import Data, as_tensor, one_of
from ..core.devices import Device, choose_device
from ..core.random import Random, choose_seed
from ..mcmc import hmc
from .dynamics import Dynamics
from .gradient_matching.density import Matching, PosterDensity
from .gradient_matching.gaussian_process import KERNELS
from .gradient_matching.target import WhitenedMatching
from .inference.driver import read_prior, read_times, report, report_solved, require_use
from .inference.multistart import explore, settle
from .inference.posterior import Posterior
from .inference.sample import Effort, sample, until_converged
from .likelihoods import NoisyStates
from .priors import PriorLike, limit_unknowns, prior_of
from .result import ODEFit
from .systems import NamedSystem, RightHandSide

# Gradient matching costs the cube of its grid.
_STEPS_TO_FIND_A_MODE = 120
MOST_MATCHING_STEPS = 320
MOST_TIMES = 100_000


@torch.inference_mode(False)
@torch.no_grad()
def fit_ode(
    f: RightHandSide,
    times: Data,
    observations: Data,
    *,
    prior: PriorLike,
    initial_prior: PriorLike = None,
    noise: str = "normal",
    sigma: PriorLike = None,
    solver: bool = True,
    poster: PosterDensity | None = None,
    kernel: str | None = None,
    chains: int | None = None,
    extensions: int = 10,
    seed: int | None = None,
    device: Device = None,
) -> ODEFit:
    """Draw from the posterior of θ in dx/dt = f(t, x, θ).

    Args:
        f: Plain torch. `t` is a single number, `x` is [..., states] and `theta` is [..., parameters].
        times: [times], in any order and spacing.
        observations: [times, states] or [series, times, states], with NaN where there is none. Series share θ.
        prior: A torch distribution over the parameters, or a list or dict of single ones. A number is a known value.
        initial_prior: The same for the states at the first time, [states] or [series, states]. Weak if left out.
        noise: "normal", or "lognormal" for normal noise on the logarithms.
        sigma: The noise's sd: a number, a prior, or a list with one for each state. None is unknown, with a weak prior.
        solver: False samples by gradient matching alone, which never solves the ODE and is an approximation.
        poster: Sample the poster's density instead, which is far from the true posterior.
        kernel: Of the Gaussian processes: "matern52", or "rbf", which is the poster's default.
        chains: A multiple of 32. Chosen for the sampler and the device if left out.
        extensions: How often a run that has not converged is lengthened, by a third each time.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one.

    Raises:
        ConvergenceError: If the chains still disagree. Its `fit` holds the draws.
    """
    seed, device, effort = choose_seed(seed), choose_device(device), Effort.of(chains, extensions)
    logarithmic = one_of("noise", noise, ["normal", "lognormal"]) == "lognormal"
    kernel = one_of("kernel", kernel or ("rbf" if poster else "matern52"), list(KERNELS))
    given = as_tensor("observations", observations).to(device, torch.float64)
    values = _check_observations(given, logarithmic)
    clock = read_times(times, values.shape[1], "observations", device)
    theta, names = read_prior(f, prior, device)
    if initial_prior is None:
        limit_unknowns(theta.size + len(values) * values.shape[2])
    ascending, order = clock.sort(stable=True)
    data = NoisyStates(ascending - ascending[0], values[:, order].permute(1, 2, 0).contiguous(), logarithmic, sigma)
    if poster and (data.noise.size or len(clock) > MOST_MATCHING_STEPS):
        raise ValueError(f"The poster's density needs sigma as numbers, and at most {MOST_MATCHING_STEPS} times.")

    if initial_prior is None:
        initial = data.initial_prior(positive=isinstance(f, NamedSystem) and f.positive)
    else:
        initial = prior_of("initial_prior", initial_prior, (len(values), values.shape[2]), device)
    posterior = Posterior(Dynamics(f, float(ascending[0])), theta, initial, len(values), data)
    random = Random(seed, device)
    require_use(posterior, random)
    if solver and not poster:
        fields = _by_solver(Matching(posterior, data, kernel, _STEPS_TO_FIND_A_MODE, None), names, effort, random)
    else:
        fields = _by_matching(Matching(posterior, data, kernel, MOST_MATCHING_STEPS, poster), names, effort, random)
    return ODEFit(**fields, times=clock, seed=seed, _series_given=given.ndim == 3, _data=values).checked()


def _check_observations(given: torch.Tensor, logarithmic: bool) -> torch.Tensor:
    """As [series, times, states]."""
    if not 1 <= given.ndim <= 3 or not given.numel():
        raise ValueError(
            f"observations has shape {list(given.shape)}; pass [times, states] or [series, times, states]."
        )
    values = given if given.ndim == 3 else given.reshape(1, len(given), -1)
    if values.shape[1] > MOST_TIMES:
        raise ValueError(f"observations has over {MOST_TIMES:,} times; average neighbouring ones.")
    if values.isinf().any():
        raise ValueError("observations holds infinity; mark missing values as NaN.")
    if logarithmic and (values <= 0).any():
        raise ValueError(
            f"observations holds {float(values[values <= 0][0]):g}, but log-normal noise needs positive data; "
            "pass noise='normal', or mark such values as NaN."
        )
    if (~values.isnan()).any(2).any(0).sum() < 3:
        raise ValueError("There are too few points: observations has values at under 3 times; pass more.")
    return values


def _by_solver(matching: Matching, names: tuple[str, ...], effort: Effort, random: Random) -> dict[str, Any]:
    posterior, data = matching.posterior, matching.data
    smoothed = matching.smoothed(data.times.new_zeros(posterior.theta.size))
    matched = matching.to_standard(matching.find_mode(smoothed, precise=False)[0])
    found = settle(posterior, matched[None]).points
    # Gradient matching may have missed the mode, as when a state is unseen, or found one of several.
    guess = matching.to_standard(smoothed)
    guess[: posterior.theta.size] = torch.nan
    if posterior.initial.size == posterior.initial.count:
        guess[posterior.theta.size : posterior.solved][~data.seen.any(0).T.flatten()] = torch.nan
    guess[posterior.solved :] = found[0, posterior.solved :]
    guesses = guess.repeat(48, 1)
    guesses[3::4, : posterior.solved] = torch.nan
    posterior.use_steps(8)
    modes = settle(posterior, torch.cat([found, explore(posterior, guesses, random)]))
    return report_solved(posterior, sample(posterior, modes, effort, random), names)


def _by_matching(matching: Matching, names: tuple[str, ...], effort: Effort, random: Random) -> dict[str, Any]:
    posterior, size = matching.posterior, matching.theta.size
    starts = random.normal(1 if matching.data.seen.any(0).all() else 6, size)
    starts[0] = 0
    rough = [matching.find_mode(matching.smoothed(start), precise=False) for start in starts]
    mode, local = matching.find_mode(min(rough, key=lambda found: float(found[1].energy))[0], precise=True)
    if not local.energy.isfinite():
        raise ValueError("f is not finite near the data; check f, and that prior covers the right values.")
    target = WhitenedMatching(matching, mode, local, random)
    chains = effort.chains or (1024 if random.device.type == "cuda" else 64)
    draws = until_converged(hmc.sample(target, sum(target.sizes), chains, random), effort.extensions)
    _, initial, noise = draws.values.split([size, posterior.initial.count, target.noise.size])
    some = draws.snapshots.points
    theta, _, sigma, _ = target.unwhiten(some)
    return report(posterior, draws, names, initial.movedim(0, -1), noise) | {
        "_nodes": matching.nodes,
        "_paths": target.paths(some).permute(2, 1, 0, 3),
        "_paths_theta": posterior.theta.values(theta),
        "_paths_sigma": target.noise.values(sigma),
    }
