"""The mirror images of a mode, in which two parameters have traded their values.

Two rates in a chain often fit about as well in either order. Pharmacologists call that *flip-flop*. The order that the
prior likes less can have a basin that few random starts find, and still hold enough mass to sway an sd.
"""

import torch

from .tempering import TemperedFit

_MOST_SWAPS = 15  # all the pairs of six parameters
_MOST_SCALED = 20  # unknowns, of which θ comes first
_MOST_RISE = 12  # nats of the prior's energy, beyond which an image that fits as well has no mass to speak of


def swapped(fit: TemperedFit, mode: torch.Tensor) -> torch.Tensor:
    """Starts, [starts, coordinates], from a mode of θ and the initial states."""
    prior = fit.posterior.theta_prior
    values = prior.values(mode[: prior.size, None])[:, 0]
    _, widths = prior.middle_and_width()
    by_value = [index for index in values.argsort().tolist() if widths[index] > 0]
    # Those nearest in value come first, as the likeliest to be mistaken for each other.
    pairs = [pair for gap in range(1, len(by_value)) for pair in zip(by_value, by_value[gap:], strict=False)]
    pairs = pairs[:_MOST_SWAPS]

    starts = mode.repeat(len(pairs), 1)
    for start, (one, other) in zip(starts, pairs, strict=True):
        traded = values.clone()
        traded[[one, other]] = values[[other, one]]
        start[: prior.size] = prior.locate(traded)
    energies = prior.energy(torch.cat([mode[None], starts])[:, : prior.size].T)
    is_plausible = energies[1:] < energies[0] + _MOST_RISE
    if not is_plausible.any():
        return starts[:0]
    log_ratios = torch.stack([(values[one] / values[other]).abs().log() for one, other in pairs])
    return _with_amplitude_restored(fit, starts[is_plausible], log_ratios[is_plausible].nan_to_num(0, 0, 0))


def _with_amplitude_restored(fit: TemperedFit, starts: torch.Tensor, log_ratios: torch.Tensor) -> torch.Tensor:
    """A swap scales the path by the ratio of the two rates, and a descent would undo the swap to mend that.

    So whichever positive unknown fits best, such as a dose or a volume, is first scaled by that ratio or its inverse.
    """
    log_scale = fit.posterior.prior.log_scale[: starts.shape[1]]
    (positive,) = log_scale.nonzero(as_tuple=True)
    moves = (1 / log_scale).diag()[positive[:_MOST_SCALED]]
    options = starts[:, None] + log_ratios[:, None, None] * torch.cat([0 * starts[:1], moves, -moves])
    best = fit.energy(options.flatten(0, 1)).view(len(starts), -1).argmin(1)
    return options.take_along_dim(best[:, None, None], 1)[:, 0]
