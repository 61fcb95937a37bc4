"""From an ODE's states to a mixture's weights.

The weights are the softmax of *scores*. Under the link "softmax" the scores are the states. Under "proportional" they
are the states' logarithms, so that the weights are in proportion to the states.
"""

from typing import Literal, TypeAlias, get_args

import torch

from ..core.checks import one_of

Link: TypeAlias = Literal["softmax", "proportional"]

_FEWEST_POINT_PAIRS = 8  # of the quadrature over the noise; each point costs one softmax
# Sobol's sequence starts with the corner and the centre of the cube, whose normal quantiles are −∞ and 0.
_SKIPPED_POINTS = 2
_SMALLEST_WEIGHT = 1e-300  # keeps its logarithm finite


def is_logarithmic(link: Link) -> bool:
    """Whether the scores are the logarithms of the states. An unknown link is refused."""
    return one_of("link", link, list(get_args(Link))) == "proportional"


def helmert_basis(count: int, device: torch.device) -> torch.Tensor:
    """[count − 1, count]: orthonormal rows that span the differences between scores, which are all a softmax sees.

    Row k compares the first k scores with the next: it is (1, ..., 1, −k, 0, ..., 0) / √(k (k + 1)). The coordinates of
    scores in this basis are their *contrasts*.
    """
    k = torch.arange(1, count, dtype=torch.float64, device=device)[:, None]
    column = torch.arange(count, device=device)
    ones = (column < k).double()
    return torch.where(column == k, -k, ones) / (k * (k + 1)).sqrt()


class NoiseAveragedSoftmax:
    """The mean of softmax(x + σ ε) over standard normal ε: the weights met by an item that has its time to itself.

    The mean is taken by quasi-Monte Carlo, over antithetic pairs of Sobol points. They are scaled to make their first
    three moments exact, so the error is of the order of σ⁴.
    """

    def __init__(self, component_count: int, device: torch.device) -> None:
        pair_count = max(_FEWEST_POINT_PAIRS, 2 * component_count)
        sobol = torch.quasirandom.SobolEngine(component_count - 1)
        uniform = sobol.draw(_SKIPPED_POINTS + pair_count, dtype=torch.float64)[_SKIPPED_POINTS:]
        normal = torch.special.ndtri(torch.cat([uniform, 1 - uniform]).to(device))
        covariance_root = torch.linalg.cholesky(normal.T @ normal / len(normal))
        whitened = torch.linalg.solve_triangular(covariance_root, normal.T, upper=False).T
        self.noise_points = whitened @ helmert_basis(component_count, device)  # [points, components]

    def __call__(self, scores: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        """The mean weights, for scores [times, components, series, chains] and σ [1, chains]."""
        unnormalised = (scores - scores.amax(1, keepdim=True)).exp()
        total = torch.zeros_like(unnormalised)
        for noise in self.noise_points:
            noisy = unnormalised * (noise[:, None, None] * sigma).exp()
            total.addcdiv_(noisy, noisy.sum(1, keepdim=True))
        return (total / len(self.noise_points)).clamp(min=_SMALLEST_WEIGHT)
