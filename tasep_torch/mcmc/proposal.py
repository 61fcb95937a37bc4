"""A proposal that does not depend on where a chain is: a fit to the target, and scouts for what that misses.

The fit is a Student-t mixture under a transport map. The map follows a curved ridge with far fewer parameters than
components would need, and the mixture takes what is left: skew, tails and further modes.

The target is taken to be a posterior, in coordinates in which its prior is about N(0, I). The scouts are a defensive
mixture (Hesterberg, 1995). Each looks where a fit tends to be blind:

- The prior itself finds other modes, if the dimensions are few.
- Very heavy tails find funnels, such as unknown noise makes of few data.
- The prior in one coordinate finds plateaus, such as that of a rate too fast for the data to see.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import torch

from ..core.random import Random
from .straightening import Straightening
from .student_mixture import StudentMixture
from .transport_map import TriangularMap

_POINTS_PER_PARAMETER = 10  # effective ones. With fewer, a fit follows their noise.
_SCOUTING = 0.03  # enough to guard against what a pilot has missed
_SCOUT_SHARES = (0.25, 0.35, 0.4)  # in the order above
_HEAVY_DEGREES_OF_FREEDOM = 3
_PLATEAU_SD = 1.4  # a little wider than the prior, whose tails may be heavier than a normal's
_EM_STEPS = 3
_MATCHED_SHARE = 0.75  # of the fit's draws come from a matched map alone


class Density(Protocol):
    def draw(self, count: int, random: Random) -> torch.Tensor:
        """[dimensions, count], in an order that need not be random."""

    def log_density(self, points: torch.Tensor) -> torch.Tensor:
        """[points], normalised."""


@dataclass(frozen=True)
class Proposal:
    transport: TriangularMap
    mixture: StudentMixture  # in the map's reference coordinates
    outline: StudentMixture  # of one component, in the target's coordinates. The scouts set out from it.
    scouting: float = _SCOUTING  # the share of the draws that are scouts

    @staticmethod
    def of(mixture: StudentMixture, straightening: Straightening) -> "Proposal":
        """From a mixture in the target's coordinates."""
        # In many dimensions, few degrees of freedom would put most draws far inside or outside a normal's shell.
        mixture = replace(mixture, degrees_of_freedom=max(mixture.degrees_of_freedom, mixture.dimensions // 2))
        straightened = mixture.carried(lambda points: straightening.straighten(points).points)
        return Proposal(TriangularMap.identity(straightening), straightened, mixture.merged())

    def draw(self, count: int, random: Random) -> torch.Tensor:
        """[dimensions, count], grouped by the part that they come from."""
        fitted_count, *scout_counts = random.host.multinomial(count, self._shares).tolist()
        fitted = self.transport.from_reference(self._blend.draw(fitted_count, random)).points
        scouts = [scout.draw(some, random) for scout, some in zip(self._scouts, scout_counts, strict=True)]
        return torch.cat([fitted, *scouts], 1)

    def log_density(self, points: torch.Tensor) -> torch.Tensor:
        reference, log_volume = self.transport.to_reference(points)
        fitted = (self._blend.log_density(reference) - log_volume).nan_to_num(nan=-math.inf)  # a far scout overflows
        parts = torch.stack([fitted, *[scout.log_density(points) for scout in self._scouts]])
        return parts.add_(self._log_shares).logsumexp(0)

    def with_map(self, transport: TriangularMap) -> Self:
        """The mixture's components keep their places and shapes in the target."""

        def move(reference: torch.Tensor) -> torch.Tensor:
            return transport.to_reference(self.transport.from_reference(reference).points).points

        return replace(self, transport=transport, mixture=self.mixture.carried(move))

    def with_mixture_fitted(self, points: torch.Tensor, weights: torch.Tensor) -> Self:
        """By a few steps of EM."""
        reference = self.transport.to_reference(points).points
        mixture = self.mixture
        for _ in range(min(len(mixture.weights), _EM_STEPS)):
            mixture = mixture.after_em_step(reference, weights)
        return replace(self, mixture=mixture, outline=self.outline.after_em_step(points, weights))

    def room_for_components(self, effective_points: float) -> int:
        """How many more so many points could support. It may be negative."""
        return int(effective_points / self.points_per_component) - len(self.mixture.weights)

    @property
    def points_per_component(self) -> int:
        dimensions = self.mixture.dimensions
        return _POINTS_PER_PARAMETER * (dimensions + 1) * (dimensions + 2) // 2

    def with_components_at(self, centres: torch.Tensor) -> Self:
        return replace(self, mixture=self.mixture.with_components_at(self.transport.to_reference(centres).points))

    def with_best_tails(self, points: torch.Tensor) -> Self:
        return replace(self, mixture=self.mixture.with_best_tails(self.transport.to_reference(points).points))

    @cached_property
    def _blend(self) -> StudentMixture:
        """A matched map is more precise than a mixture that is fitted to points, which is kept for what it misses."""
        return self.mixture.with_standard(_MATCHED_SHARE) if self.transport.is_matched else self.mixture

    @property
    def _shares(self) -> list[float]:
        return [1 - self.scouting, *[self.scouting * share for share in _SCOUT_SHARES]]

    @cached_property
    def _log_shares(self) -> torch.Tensor:
        return self.mixture.weights.new_tensor(self._shares).log()[:, None]

    @cached_property
    def _scouts(self) -> tuple[Density, ...]:
        like_the_prior = StudentMixture.standard(self.outline.dimensions, self.outline.means.device)
        heavy_tailed = replace(self.outline, degrees_of_freedom=_HEAVY_DEGREES_OF_FREEDOM)
        return like_the_prior, heavy_tailed, _Plateaus(self.outline)


@dataclass(frozen=True)
class _Plateaus:
    """A normal distribution, but for one coordinate, chosen at random, which follows the prior."""

    outline: StudentMixture  # of one component, whose mean and scale are the normal's

    def draw(self, count: int, random: Random) -> torch.Tensor:
        dimensions = self.outline.dimensions
        points = torch.addmm(self.outline.means.T, self.outline.roots[0], random.normal(dimensions, count))
        chosen = random.choice(points.new_ones(1, dimensions), count)
        return points.scatter_(0, chosen, _PLATEAU_SD * random.normal(1, count))

    def log_density(self, points: torch.Tensor) -> torch.Tensor:
        """The normal's density, with that of one coordinate given the others exchanged for the prior's."""
        dimensions = self.outline.dimensions
        whitening = self.outline.inverse_roots[0]
        scores = whitening @ (points - self.outline.means.T)
        log_normal = whitening.diagonal().log().sum() - (scores.square().sum(0) + dimensions * math.log(math.tau)) / 2
        conditional_sds = 1 / whitening.norm(dim=0)[:, None]
        conditional_scores = (conditional_sds * whitening.T) @ scores
        exchanges = conditional_scores.square_().addcmul_(points, points, value=-1 / _PLATEAU_SD**2).div_(2)
        exchanges += (conditional_sds / _PLATEAU_SD).log()
        return log_normal + exchanges.logsumexp(0) - math.log(dimensions)
