"""The sturdy sampler: Crank-Nicolson steps in coordinates that are bent to follow a curved ridge.

The bend is learnt from the chains themselves. Steps are of every size up to a wholly new draw, and leave a Student-t
in the bent coordinates unchanged, so only the target's departure from that is ever rejected.
"""

import torch

from ..core.random import Random
from .base import Chains, Target
from .independence import Independent
from .run import restart_strays
from .student_mixture import Students

_MOST_CURVED = 22  # axes whose products shape the later ones
_REACH = 4.5  # sds, beyond which the bend is not extrapolated
_FREEDOM = 24
_WARM_UP_ROUNDS = 24
_MEMORY = 32_768  # points
_HEAT = 1.4
_JUMPS = 0.05  # the share of steps that propose from a mixture, and so can cross between modes
STEPS_PER_DRAW = 20


class Bend:
    """A triangular map to about N(0, I), fitted by regression.

    Along the principal axes, mostly widest first, each coordinate has a mean that is quadratic in those before it,
    and a log sd that is linear in them.
    """

    def __init__(self, points: torch.Tensor, curved: int) -> None:
        dimensions = len(points)
        self.curved, self.centre = min(curved, dimensions), points.mean(1, keepdim=True)
        variances, axes = (part.flip(-1) for part in torch.linalg.eigh(torch.atleast_2d(points.cov())))
        widths = variances.clamp(min=1e-15 * float(variances[0]) + 1e-300).sqrt()
        order = _best_order((axes / widths).T @ (points - self.centre)[:, -4096:]) if curved else slice(None)
        self.out_of_axes, self.into_axes = (axes * widths)[:, order], (axes / widths).T[order]
        scores = self.into_axes @ (points - self.centre)
        self.known = _known(dimensions, self.curved)
        features, linear = _features(scores, self.curved)
        self.means = _nested_regression(features, scores, self.known)
        squares = (scores - self.means @ features).square()
        self.log_sds = points.new_zeros(dimensions, dimensions + 1)
        self.log_sds[:, 0] = squares.mean(1).clamp(min=1e-12).log() / 2
        for _ in range(3 if curved else 0):  # Fisher scoring
            surprise = (squares * (-2 * self.log_sds @ linear).exp()).clamp(max=16) - 1
            self.log_sds += _nested_regression(linear, surprise, list(range(1, dimensions + 1))) / 2

    def straighten(self, points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The bent coordinates, and the log of the volume that one unit of them stands for."""
        scores = self.into_axes @ (points - self.centre)
        features, linear = _features(scores, self.curved)
        log_sds = self.log_sds @ linear
        return (scores - self.means @ features) / log_sds.exp(), log_sds.sum(0)

    def restore(self, bent: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The inverse of `straighten`, with the same volume."""
        features = bent.new_ones(self.means.shape[1], bent.shape[1])
        linear = bent.new_ones(len(bent) + 1, bent.shape[1])
        for j, known in enumerate(self.known):
            spread = (self.log_sds[j, : j + 1] @ linear[: j + 1]).exp_()
            torch.addcmul(self.means[j, :known] @ features[:known], bent[j], spread, out=features[known])
            torch.clamp(features[known], -_REACH, _REACH, out=linear[j + 1])
            if j < self.curved:
                torch.mul(linear[j + 1], linear[1 : j + 2], out=features[known + 1 : known + j + 2])
        return self.centre + self.out_of_axes @ features[self.known], self.log_sds.sum(0) @ linear


def _features(scores: torch.Tensor, curved: int) -> tuple[torch.Tensor, torch.Tensor]:
    """For the means and for the log sds."""
    near, ones = scores.clamp(-_REACH, _REACH), torch.ones_like(scores[:1])
    rows = [ones]
    for j in range(len(scores)):
        rows += [scores[j : j + 1], near[j] * near[: j + 1 if j < curved else 0]]
    return torch.cat(rows), torch.cat([ones, near])


def _known(dimensions: int, curved: int) -> list[int]:
    """How many features come before each coordinate's own."""
    return [1 + j + min(j, curved) * (min(j, curved) + 1) // 2 for j in range(dimensions)]


def _best_order(scores: torch.Tensor) -> list[int]:
    """Bring axes forward while that leaves less unexplained. Along a U, the widest axis follows from a narrower."""
    leading = min(len(scores), 8)

    def volume(order: list[int]) -> float:
        features = _features(scores[order], leading)[0]
        means = _nested_regression(features, scores[order], _known(leading, leading))
        return float((scores[order] - means @ features).var(1).log().sum())

    order = list(range(leading))
    for place in range(min(leading - 1, 3)):
        order = min(
            ([*order[:place], axis, *(k for k in order[place:] if k != axis)] for axis in order[place : place + 4]),
            key=volume,
        )
    return order + list(range(leading, len(scores)))


def _nested_regression(features: torch.Tensor, targets: torch.Tensor, known: list[int]) -> torch.Tensor:
    """Ridge regression of each target on the first `known` features. One Cholesky factor serves them all."""
    gram = features @ features.T
    gram.diagonal().add_(3)
    root = torch.linalg.cholesky(gram)
    halfway = torch.linalg.solve_triangular(root, features @ targets.T, upper=False)
    halfway *= torch.arange(len(features), device=root.device)[:, None] < root.new_tensor(known)
    return torch.linalg.solve_triangular(root.T, halfway, upper=True).T.contiguous()


class BentWalk:
    def __init__(self, target: Target, points: torch.Tensor, modes: Students) -> None:
        self.target, self.bend, self.jump = target, Bend(points, 0), Independent(target, modes, 1)
        self.stride, self.past, self.heat = 0.5, points[:, :0], 1.0
        self._last: tuple[Chains, torch.Tensor, torch.Tensor] | None = None
        self._acceptance = points.new_zeros(())

    def step(self, chains: Chains, random: Random) -> Chains:
        if random.host.random() < _JUMPS:
            return self.jump.step(chains, random)
        dimensions, count = chains.points.shape
        known = self._last and self._last[0] is chains
        bent, volume = self._last[1:] if self._last and known else self.bend.straighten(chains.points)
        stride = (self.stride * (0.9 * random.normal(count)).exp()).clamp(max=1)
        radius = _FREEDOM + bent.square().sum(0)
        scale = (radius / 2 / random.gamma(torch.full_like(radius, (_FREEDOM + dimensions) / 2))).sqrt()
        moved = (1 - stride**2).sqrt() * bent + stride * scale * random.normal(dimensions, count)
        points, new_volume = self.bend.restore(moved)
        proposed = self.target.evaluate(points)
        student = (_FREEDOM + dimensions) / 2 * ((_FREEDOM + moved.square().sum(0)) / radius).log()
        accepted = random.accepts((chains.energy - proposed.energy) / self.heat + new_volume - volume + student)
        self._acceptance = accepted.double().mean()
        self._last = (
            chains.where(accepted, proposed),
            torch.where(accepted, moved, bent),
            torch.where(accepted, new_volume, volume),
        )
        return self._last[0]

    def warm_up(self, chains: Chains, random: Random) -> Chains:
        for round_ in range(_WARM_UP_ROUNDS):
            # Chains creep outward along a ridge far more slowly than they fall back, so start them too wide.
            self.heat, seen = _HEAT if round_ < 2 * _WARM_UP_ROUNDS // 3 else 1, []
            for step in range(1, STEPS_PER_DRAW + 1):
                chains = self.step(chains, random)
                if step % 5 == 0:
                    self.stride = min(self.stride * (0.7 + float(self._acceptance)), 1.0)
                    seen.append(chains.points)
            if round_ < _WARM_UP_ROUNDS // 4 or round_ == _WARM_UP_ROUNDS - 3:
                chains = restart_strays(chains, random)
            if round_ % 4 == 1 and self.target.retune(chains.points):
                chains = self.target.evaluate(chains.points)
            # Early rounds are soon forgotten, since the chains are still spreading along the ridge.
            self.past = self.past[:, self.past.shape[1] // 5 :]
            self.adapt(torch.cat(seen, 1), random, curved=round_ > 1)
        return chains

    def adapt(self, points: torch.Tensor, random: Random, curved: bool = True) -> None:
        self.past = torch.cat([self.past, points], 1)[:, -_MEMORY:]
        self.bend, self._last = Bend(self.past, _MOST_CURVED * curved), None
        equal = torch.full_like(points[0], 1 / points.shape[1])
        self.jump = Independent(self.target, self.jump.proposal.refitted(points, equal, random), 1)
