"""What a fit of a mixture under an ODE returns."""

from dataclasses import dataclass

import torch

from ..core.checks import Data
from ..core.random import Random
from ..ode.observation import Observe
from ..ode.result import Band, ODEFit
from ..ode.result.timeline import Curves, Timeline
from ..ode.systems import RightHandSide


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ODEMixtureFit(ODEFit):
    """An `ODEFit` whose states set the weights of a mixture, as `fit_ode_mixture` returns it.

    Component k belongs to state k. `times` holds the distinct times, or the windows' where times were pooled, and
    `plot` shows the weights in place of the states.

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
    _logarithmic: bool  # whether the link is "proportional"

    def weight_paths(
        self, times: Data | None = None, level: float = 0.9, noisy: bool = False, f: RightHandSide | None = None
    ) -> Band:
        """The weights in time: their posterior mean and a central band.

        Args:
            times: [times]. The fit's `times` if left out. Those after the data are forecast.
            level: The share of the posterior that the band holds.
            noisy: Whether to add the noise σ that new items would meet, or give the ODE's own weights.
            f: The ODE, which a fit loaded from a file needs for a forecast.

        Returns:
            A named tuple of `mean`, `lower` and `upper`, each [times, components] or [series, times, components].
        """
        scores = self._scores(self.path_draws(times, f))
        if noisy:
            sigma_of_draw = self._paths_sigma.view(-1, *[1] * (scores.ndim - 1))
            noise = Random(self.seed, scores.device).normal(*scores.shape)
            scores = scores + sigma_of_draw * noise
        return Band.of(scores.softmax(-1), level)

    def _variables(self) -> dict[str, torch.Tensor]:
        variables = super()._variables()
        for name, draws in self.components.items():
            was_sampled_with_theta = draws.shape[:2] == self.theta.shape[:2]
            if was_sampled_with_theta:
                free_name = f"{name}_" if name in self.parameters else name
                variables[free_name] = draws
        return variables

    def _curves(self, timeline: Timeline, last: float, observe: Observe | None) -> Curves:
        states = super()._curves(timeline, last, observe)
        return Curves(states.times, self._scores(states.draws).softmax(-1))

    def _scores(self, paths: torch.Tensor) -> torch.Tensor:
        # The solver's error can take an abundance that has died out just below zero.
        return paths.clamp(min=0).log() if self._logarithmic else paths
