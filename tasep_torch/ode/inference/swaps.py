"""The mirror images of a mode, in which two parameters have traded their values.

Two rates in a chain often fit about as well in either order. Pharmacologists call that *flip-flop*. The order that the
prior likes less can have a basin that few random starts find, and still hold enough mass to sway an sd.
"""

import torch

from ..priors import Prior

_MOST_SWAPS = 15  # all the pairs of six parameters
_MOST_RISE = 12  # nats of the prior's energy, beyond which an image that fits as well has no mass to speak of


def swapped(prior: Prior, mode: torch.Tensor) -> torch.Tensor:
    """Starts, [starts, coordinates], from a mode that begins with the coordinates of θ, whose prior this is."""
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
    return starts[energies[1:] < energies[0] + _MOST_RISE]
