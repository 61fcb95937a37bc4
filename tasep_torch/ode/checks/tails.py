"""Whether the posterior goes on beyond the draws, as it does where a thin ridge bends away from the sampler.

A sampler cannot tell that from its own draws, but an optimiser can follow the ridge. Each coordinate of θ is held just
beyond its outermost draw, and at its median, while the rest are fitted. Laplace's approximation then gives the ratio of
the marginal densities at the two places.
"""

import math
from collections.abc import Sequence

import torch

from ...mcmc.levenberg_marquardt import Quadratic, minimise
from ..inference.gauss_newton import GaussNewton
from ..inference.posterior import Posterior
from .solves import Verdict

_MOST_UNKNOWNS = 40  # the cost grows as the fourth power of their number
_DRAWS_FOR_MEDIANS = 4096
_ITERATIONS = 10
_TOLERANCE = 0.2  # nats

# In the coordinate's sds.
_BEYOND = 0.2
_HOLD = 0.1  # the width of the spring that holds it
_TAIL_LENGTH = 0.5  # over which a density that is still high is taken to last
_DENSITY_AT_THE_MEDIAN = 1 / math.sqrt(math.tau)

# Shares of the variance that are missing. Beyond 30,000 exact draws of a normal it is 0.0005.
_NOTABLE_VARIANCE = 0.025
_WRONG_VARIANCE = 0.1


def judge_tails(posterior: Posterior, draws: torch.Tensor, names: Sequence[str]) -> Verdict:
    """Of draws [coordinates, draws] from the posterior. The names are those of θ."""
    if posterior.prior.size > _MOST_UNKNOWNS or posterior.surrogate is not None:
        return Verdict()
    missing = _missing_variance(posterior, draws)
    is_cut = missing > _NOTABLE_VARIANCE
    if not is_cut.any():
        return Verdict()
    middle, moved = posterior.theta_prior.values(torch.stack([0 * is_cut, is_cut], 1).to(draws)).T
    culprits = [name for name, differs in zip(names, (moved != middle).tolist(), strict=True) if differs]
    sentence = (
        f"The posterior goes on beyond the draws of {', '.join(culprits)}, so their sds and intervals are too small. "
        "That happens where the data fix only a combination of parameters; write f in terms of that combination, "
        "or narrow their priors."
    )
    return Verdict(failure=sentence) if missing.max() > _WRONG_VARIANCE else Verdict(findings=(sentence,))


def _missing_variance(posterior: Posterior, draws: torch.Tensor) -> torch.Tensor:
    """[coordinates of θ]: roughly the share of each one's variance that lies beyond its draws."""
    theta = draws[posterior.layout.theta]
    sd, mean = torch.std_mean(theta, 1)
    spacing = max(theta.shape[1] // _DRAWS_FOR_MEDIANS, 1)
    chosen = torch.stack([spacing * theta[:, ::spacing].median(1).indices, theta.argmin(1), theta.argmax(1)])
    places = theta.T.gather(0, chosen) + theta.new_tensor([0, -_BEYOND, _BEYOND])[:, None] * sd  # [3, coordinates]
    held = torch.arange(len(theta), device=theta.device).repeat(len(chosen))
    log_density = _log_marginals(posterior, draws.T[chosen.flatten()], held, places.flatten(), _HOLD * sd[held])
    at_median, *at_ends = log_density.view_as(places)
    densities = _DENSITY_AT_THE_MEDIAN * (torch.stack(at_ends) - at_median).exp()
    return (_TAIL_LENGTH * densities * ((places[1:] - mean) / sd).square()).nan_to_num(nan=0, posinf=0).sum(0)


def _log_marginals(
    posterior: Posterior, starts: torch.Tensor, held: torch.Tensor, places: torch.Tensor, widths: torch.Tensor
) -> torch.Tensor:
    """[starts]: the log density of each start's held coordinate at its place, up to a constant for that coordinate."""
    gauss_newton = GaussNewton(posterior)
    size = starts.shape[1]

    # `minimise` passes on only the starts that are still moving, so each carries its number as a last coordinate.
    def expand(numbered: torch.Tensor) -> Quadratic:
        number = numbered[:, -1].round().long()
        local = gauss_newton(numbered[:, :-1])
        spring = torch.nn.functional.one_hot(held[number], size) / widths[number, None]
        stretch = (spring * numbered[:, :-1]).sum(1) - places[number] / widths[number]
        hessian = torch.nn.functional.pad(local.shared + spring.square().diag_embed(), (0, 1, 0, 1))
        hessian[:, -1, -1] = 1
        gradient = torch.nn.functional.pad(local.gradient + stretch[:, None] * spring, (0, 1))
        return Quadratic.dense(local.energy + stretch.square() / 2, gradient, hessian)

    numbers = torch.arange(len(starts), device=starts.device)[:, None]
    ends, local = minimise(expand, torch.cat([starts, numbers], 1), _ITERATIONS, _TOLERANCE, follows_bends=True)
    log_density = -local.energy - torch.linalg.slogdet(local.shared).logabsdet / 2
    # At a sharp edge, such as a ring's, the spring only stretches, and what it measures is the density inside.
    has_arrived = (ends.gather(1, held[:, None])[:, 0] - places).abs() < widths
    return log_density.masked_fill(~has_arrived, -math.inf)
