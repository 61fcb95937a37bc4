"""The change of variables between a group's noisy scores y and z, their distance in sds from where they are expected.

If the items' log-likelihood has the slope h at x and the curvature c along some axis, and y = x + σ ε, then ε is normal
given x and the items. Its sd is k = (1 + c σ²)^(−½), and its mean is k² σ h. So ε = k (k σ h + z).

A few items have a likelihood with flat tails, which a large σ reaches. There h and c count for less, so that k stays
near one.

Any such map leaves the posterior exact, and ε is of order one. So it works in float32, which moves half the memory.
"""

from typing import NamedTuple

import torch

from .laplace import Expansion

LARGE_SIGMA = 0.7  # beyond which y leaves the range in which a few items' log-likelihood is a parabola
_FLATNESS = 0.6  # of the least informative groups. Under any σ, one item leaves ε about a third of its variance.


class NoisyScores(NamedTuple):
    scores: torch.Tensor  # y, [groups, components, chains]
    energy: torch.Tensor  # [shared groups, chains]: minus the log density of z, before the items are seen


class NoiseMap:
    """For the first `count` groups, whose items share their noise. z is [those groups, axes, chains], in float32."""

    def __init__(self, expansion: Expansion, onto_axes: torch.Tensor, centre: torch.Tensor, count: int) -> None:
        """`onto_axes` is [groups, axes, components], and the expansion's centre is scores [groups, components]."""
        self.shape = onto_axes[:count].shape[:2]
        self.onto_axes = onto_axes[:count].float()
        self._centre = centre[:count, :, None]
        self._slope = expansion.slope[:count, :, None].float()
        self._curvature = expansion.curvature[:count, :, None].float()
        self._coupling = expansion.coupling[:count].float()
        self._fading = _FLATNESS * self._curvature * (-self._curvature).exp()
        self._slope_by_scores = -self._curvature * self.onto_axes

    def sds(self, sigma: torch.Tensor) -> torch.Tensor:
        """Those of ε, in the shape of z, for σ [chains]."""
        return (self._curvature * self._faded(sigma.square().float(), sigma)).add_(1).rsqrt()

    def _faded(self, values: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        """They keep their size unless σ is large."""
        excess = (sigma.square() - LARGE_SIGMA**2).clamp(min=0).float()
        return values / (self._fading * excess).add_(1) if excess.any() else values

    def __call__(self, scores: torch.Tensor, sigma: torch.Tensor, shift: torch.Tensor, z: torch.Tensor) -> NoisyScores:
        """From x, [groups, components, chains]. The later groups stay as they are.

        `shift` is that of the components' parameters from the expansion's centre.
        """
        if not len(z):
            return NoisyScores(scores, scores[:0, 0])
        shared = scores[: len(z)]
        slope = self._slope
        if len(shift):
            slope = slope - self._coupling @ shift.float()
        slope_at_x = torch.baddbmm(slope, self._slope_by_scores, (shared - self._centre).float())
        sds = self.sds(sigma)
        noise = sds * torch.addcmul(z, sds, slope_at_x * self._faded(sigma.float(), sigma))
        noisy = torch.addcmul(shared, (self.onto_axes.mT @ noise).double(), sigma)
        energy = torch.addcmul(sds.log(), noise, noise, value=-0.5).sum(1).double().neg()
        return NoisyScores(noisy if len(z) == len(scores) else torch.cat([noisy, scores[len(z) :]]), energy)
