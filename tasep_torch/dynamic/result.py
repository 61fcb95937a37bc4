"""What a fit of a mixture under an ODE returns."""

from dataclasses import dataclass

import torch

from ..core.checks import Data
from ..core.random import Random
from ..ode.result import Band, ODEFit
from ..ode.systems import RightHandSide


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ODEMixtureFit(ODEFit):
    """An `ODEFit` whose states set the weights of a mixture. Component k belongs to state k.

    Attributes:
        weights: [rows, components], the posterior mean of the weights that each row met.
        probabilities: [rows, components], that each row's item is of each component. For counts, their shares.
        labels: [rows], the most probable component.
        components: Each parameter's draws, [chains, draws, components, ...]. Topics' are fewer, as one chain.
    """

    weights: torch.Tensor
    probabilities: torch.Tensor
    labels: torch.Tensor
    components: dict[str, torch.Tensor]
    _logarithmic: bool

    def weight_paths(
        self, times: Data = None, level: float = 0.9, noisy: bool = False, f: RightHandSide | None = None
    ) -> Band:
        """The weights' mean and band, each [times, components] or [series, times, components].

        Args:
            times: The fit's `times` if left out. Those after the data are forecast.
            level: The share of the posterior that the band holds.
            noisy: Whether to add the noise σ that new items would meet, or give the ODE's own weights.
            f: The ODE, which a fit loaded from a file needs for a forecast.
        """
        paths = self.path_draws(times, f)
        scores = paths.clamp(min=0).log() if self._logarithmic else paths
        if noisy:
            sigma = self._paths_sigma.view(-1, *[1] * (scores.ndim - 1))
            scores = scores + sigma * Random(self.seed, scores.device).normal(*scores.shape)
        return Band.of(scores.softmax(-1), level)

    def _variables(self) -> dict[str, torch.Tensor]:
        sampled = {name: draws for name, draws in self.components.items() if draws.shape[:2] == self.theta.shape[:2]}
        return super()._variables() | {name + "_" * (name in self.parameters): draws for name, draws in sampled.items()}

    def _curves(self, times: torch.Tensor, level: float) -> Band:
        return self.weight_paths(times, level)
