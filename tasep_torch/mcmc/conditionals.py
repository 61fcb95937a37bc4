"""The mean and the sd of each score, given those before it: the curved part of a transport map."""

from typing import NamedTuple

import torch

from .regression import CLIP, Features, score_rows
from .ridge import Mapped


class Conditionals(NamedTuple):
    """The coefficients of the `Features`. Scores and residuals are [dimensions, points]."""

    of_means: torch.Tensor  # [dimensions, quadratic features]
    of_log_sds: torch.Tensor  # [dimensions, linear features]

    @property
    def curved_axes(self) -> int:
        return self.of_log_sds.shape[1] - 1

    def standardise(self, scores: torch.Tensor) -> Mapped:
        """The residuals: each score less its mean, over its sd."""
        if _is_compiled(scores):
            return self._by_kernel(scores, restores=False)
        features = Features.of(scores, self.curved_axes)
        log_sds = self.of_log_sds @ features.linear
        return Mapped((scores - self.of_means @ features.quadratic) / log_sds.exp(), log_sds.sum(0))

    def restore(self, residuals: torch.Tensor) -> Mapped:
        """The inverse of `standardise`. It fills in the rows of the features for one curved axis at a time."""
        if _is_compiled(residuals):
            return self._by_kernel(residuals, restores=True)
        curved = self.curved_axes
        *curved_rows, filled = score_rows(curved + 1, curved)
        quadratic = residuals.new_empty(filled, residuals.shape[1])
        linear = residuals.new_ones(curved + 1, residuals.shape[1])
        quadratic[0] = 1
        for axis, row in enumerate(curved_rows):
            mean = self.of_means[axis, :row] @ quadratic[:row]
            sd = (self.of_log_sds[axis, : axis + 1] @ linear[: axis + 1]).exp_()
            score = torch.addcmul(mean, residuals[axis], sd, out=quadratic[row])
            clipped = torch.clamp(score, -CLIP, CLIP, out=linear[axis + 1])
            torch.mul(clipped, linear[1 : axis + 2], out=quadratic[row + 1 : row + axis + 2])

        # The other axes depend on each other only linearly.
        uncoupled = (self.of_log_sds[curved:] @ linear).exp_().mul_(residuals[curved:])
        uncoupled.addmm_(self.of_means[curved:, :filled], quadratic)
        couplings = -self.of_means[curved:, filled:]
        others = torch.linalg.solve_triangular(couplings, uncoupled, upper=False, unitriangular=True)
        return Mapped(torch.cat([quadratic[curved_rows], others]), self.of_log_sds.sum(0) @ linear)

    def _by_kernel(self, given: torch.Tensor, restores: bool) -> Mapped:
        from . import conditionals_cpu  # Numba is slow to import

        return conditionals_cpu.transform(self.of_means, self.of_log_sds, given, restores)


def _is_compiled(values: torch.Tensor) -> bool:
    return values.device.type == "cpu"
