"""Parameters on an interval are sampled as logits, in which the ridge of a sum or a product bends at the upper end.

In the logarithm of a parameter's share of its interval, it is like that of any positive parameter.
"""

from typing import NamedTuple

import torch
from torch.nn.functional import logsigmoid

from .ridge import Mapped

# Past this logit the logarithm goes on as a line, so that the map can be undone. A uniform prior has 6e-6 there.
_LAST_LOGIT = 12.0


class Logits(NamedTuple):
    """The coordinates whose parameters have the logit `centre + width × coordinate`."""

    rows: torch.Tensor
    centre: torch.Tensor  # [rows, 1]
    width: torch.Tensor  # [rows, 1]

    def among(self, is_chosen: torch.Tensor) -> "Logits":
        """`is_chosen` is [dimensions]."""
        kept = is_chosen[self.rows]
        return Logits(self.rows[kept], self.centre[kept], self.width[kept])

    def straighten(self, points: torch.Tensor) -> Mapped:
        logit = self.centre + self.width * points[self.rows]
        inner = logit.clamp(max=_LAST_LOGIT)
        log_share = logsigmoid(inner) + (-inner).sigmoid() * (logit - inner)
        return Mapped(points.index_copy(0, self.rows, log_share), self._log_volume(inner))

    def bend(self, straightened: torch.Tensor) -> Mapped:
        """The inverse of `straighten`."""
        log_share = straightened[self.rows]
        inner_log_share = log_share.minimum(logsigmoid(log_share.new_tensor(_LAST_LOGIT)))
        inner = inner_log_share - (-inner_log_share.expm1()).log()
        logit = inner + (log_share - inner_log_share) / (-inner).sigmoid()
        return Mapped(
            straightened.index_copy(0, self.rows, (logit - self.centre) / self.width), self._log_volume(inner)
        )

    def _log_volume(self, inner_logit: torch.Tensor) -> torch.Tensor:
        return -(logsigmoid(-inner_logit) + self.width.abs().log()).sum(0)
