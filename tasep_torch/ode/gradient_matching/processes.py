"""Give each state of each series its Gaussian process, also where the data say little or nothing about it.

All is on the data's scale, which is logarithmic under log-normal noise. Time runs from 0 to 1.
"""

from typing import NamedTuple

import torch
from torch.nn.functional import one_hot

from ...core.devices import like
from ..inference.posterior import Posterior
from ..likelihoods import NoisyStates
from ..priors import CentreAndWidth
from .gaussian_process import Fineness, Hyperparameters, choose_hyperparameters
from .settings import MatchingSettings, given_by_state

_NOISE_REACH = 4  # of the sds that are tried for an unknown noise, in widths of its prior
_FALLBACK_LENGTH = 0.3  # of the span, where no series has enough values to choose one
_SMALLEST_STATE = 1e-300  # keeps its logarithm finite


class Processes(NamedTuple):
    mean: torch.Tensor  # [states, series]
    amplitude: torch.Tensor  # [states, series]
    length: torch.Tensor  # [states, series]
    sigma: torch.Tensor  # [states], the noise's sd


def initial_prior_as_normal(posterior: Posterior, data: NoisyStates) -> CentreAndWidth:
    """The prior of the initial states, as a normal on the data's scale: each [states, series].

    An initial state may be a function of θ. So each coordinate of θ is moved in turn, and then all the others at once.
    """
    theta_size = posterior.theta_prior.size
    coordinates = torch.arange(posterior.layout.ode.stop, device=data.times.device)
    moves = one_hot(coordinates.clamp(max=theta_size), theta_size + 1).double()
    initial, _ = posterior.unpack(torch.cat([0 * moves[:, :1], moves, -moves], 1))
    if data.logarithmic:
        initial = initial.clamp(min=_SMALLEST_STATE).log()
    high, low = initial[..., 1:].chunk(2, -1)
    return CentreAndWidth(initial[..., 0], (high - low).norm(dim=-1) / 2)


def fit_processes(data: NoisyStates, initial: CentreAndWidth, kernel: str, settings: MatchingSettings) -> Processes:
    """By maximum marginal likelihood where a state is seen, and by its initial prior and the others where it is not."""
    mean = torch.zeros_like(data.values[0])
    if settings.fits_mean:
        data_mean = data.values.nanmean(0)
        mean = torch.where(data_mean.isnan(), initial.centre, data_mean)

    found = _most_likely(data, mean, kernel, settings.fineness)
    amplitude = torch.where(found.amplitude > 0, found.amplitude, _fallback_amplitude(data, initial))
    typical_length = float(found.length.nanmedian().nan_to_num(_FALLBACK_LENGTH))
    length = found.length.nan_to_num(typical_length)
    if settings.given is not None:
        span = float(data.times[-1])
        length = given_by_state("length_scale", settings.given.length_scale, length * span) / span
        amplitude = given_by_state("amplitude", settings.given.amplitude, amplitude)
    return Processes(mean, amplitude, length, _sigma_of_every_state(data, found.sigma, amplitude))


def _most_likely(data: NoisyStates, mean: torch.Tensor, kernel: str, fineness: Fineness) -> Hyperparameters:
    option_count = fineness.sigmas if data.noise.size else 1
    coordinates = torch.linspace(-_NOISE_REACH, _NOISE_REACH, option_count, **like(mean))
    return choose_hyperparameters(
        kernel,
        times=data.times / float(data.times[-1]),
        values=data.values - mean,
        sigmas=data.noise.values(coordinates.expand(data.noise.size, -1)),
        sigma_energy=coordinates**2 / 2,
        fineness=fineness,
    )


def _fallback_amplitude(data: NoisyStates, initial: CentreAndWidth) -> torch.Tensor:
    """The spread of the state's data in all series. For a state that is never seen, the size of its initial prior."""
    spread = data.spread[:, None]
    if data.logarithmic:
        size_of_prior = torch.ones_like(initial.centre)  # a factor of e
    else:
        size_of_prior = torch.maximum(initial.width, initial.centre.abs())
    is_never_seen = data.counts[:, None] == 0
    return torch.where(is_never_seen & (size_of_prior > 0), size_of_prior, spread)


def _sigma_of_every_state(data: NoisyStates, sigma: torch.Tensor, amplitude: torch.Tensor) -> torch.Tensor:
    """The slack is scaled by the noise, so an unseen state needs one too. It gets the usual share of its amplitude."""
    is_seen = data.counts > 0
    mean_amplitude = amplitude.mean(1)
    usual_share = (sigma / mean_amplitude)[is_seen].median()
    return torch.where(is_seen, sigma, usual_share * mean_amplitude)
