"""A prediction that is a tiny difference of large states has no digits left, and the data may depend on them.

One stray case, long after an epidemic, is the usual example. Its log-probability is the logarithm of its mean, however
small that is. So a floor under the mean would change the posterior, and only the user can choose one.
"""

import torch

from .posterior import Posterior

_DRAWS = 32  # about half of the shakes raise a difference that has rounded to zero
_NOTICED = 0.1  # nats, on average
_AMPLIFIED = 100  # times the effect of scaling the path. Data that are merely precise notice both alike.


def require_no_cancellation(posterior: Posterior, draws: torch.Tensor, error: float) -> None:
    """Refuse a posterior whose draws, [coordinates, draws], turn on so small a relative error in each state."""
    points = draws[:, :_DRAWS]
    initial, theta = posterior.unpack(points)
    nuisance = points[posterior.layout.nuisance]
    path = posterior.solver.solve(initial, theta).states
    energy = posterior.likelihood.energy_of(path, theta, nuisance)

    def effect_of(change: torch.Tensor) -> torch.Tensor:
        rise = posterior.likelihood.energy_of(path + change, theta, nuisance) - energy
        return rise.abs().nan_to_num(nan=0, posinf=0).mean()

    errors = torch.where(path == path[0], 0, error * path)  # a state that has not moved is exact
    shakes = torch.randn(path.shape, generator=torch.Generator().manual_seed(0), device="cpu").to(path)
    effect_of_shaking = effect_of(errors * shakes)
    if effect_of_shaking > _NOTICED and effect_of_shaking > _AMPLIFIED * effect_of(errors):
        raise ValueError(
            "A prediction is lost in rounding: observe takes a tiny difference of large states, and the data depend on "
            "it. A stray case long after an epidemic does that to the diff of a running total. Add a background rate "
            "to what observe returns, as a parameter or a small number such as 0.01, or give that datum as NaN."
        )
