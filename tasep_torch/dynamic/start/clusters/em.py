"""EM for a mixture whose weights are free in each period of time."""

import math
from typing import NamedTuple

import torch

from ...components.unlabelled import UnlabelledItems
from ...items import Parameters
from ...mixture import Mixture
from .m_steps import m_step_for

WIDEST_LOG_RATIO = 100  # of an item's memberships. Smaller ones would be denormal, and slow, in products.

_PSEUDO_COUNT = 0.02  # of each component in each period, so that no weight is stuck at zero
_FIRST_REACH = 4  # of an extrapolation, in steps of EM. It grows and shrinks by this factor.


class Estimate(NamedTuple):
    """Components, and the E-step that follows from them."""

    parameters: Parameters  # each [1, components, ...]
    membership: torch.Tensor  # [components, items]
    by_item: torch.Tensor  # [items], the log-likelihood of each
    log_likelihood: float


class Em:
    """For these items of the mixture. Neighbouring groups are pooled into about `period_count` periods of one size."""

    def __init__(self, mixture: Mixture, items: UnlabelledItems, period_count: int) -> None:
        self.rows = items.rows
        self.group_of_row = items.groups.of_row
        self.m_step = m_step_for(items.components, mixture, items.rows)
        earlier_items = items.group_sizes.cumsum(0) - items.group_sizes
        period_of_group = (earlier_items * period_count / len(items.rows)).long()
        _, self._period_of_row = period_of_group[self.group_of_row].unique(return_inverse=True)
        self._period_sizes = self._period_of_row.bincount()

    def log_joint(self, membership: torch.Tensor, parameters: Parameters) -> torch.Tensor:
        """The log of weight × density, [draws, components, items], by the weights that fit these memberships."""
        period = self._period_of_row.expand_as(membership)
        counts = membership.new_full((*membership.shape[:2], len(self._period_sizes)), _PSEUDO_COUNT)
        log_weights = (counts.scatter_add_(2, period, membership) / self._period_sizes).log()
        return log_weights.gather(2, period).add_(self.m_step.log_density(parameters))

    def e_step(self, membership: torch.Tensor, parameters: Parameters) -> Estimate:
        log_joint = self.log_joint(membership[None], parameters)[0]
        highest = log_joint.amax(0)
        ratios = log_joint.sub_(highest).nan_to_num_(0).clamp_(min=-WIDEST_LOG_RATIO).exp_()
        total = ratios.sum(0)
        by_item = total.log().add_(highest)
        log_likelihood = float(by_item.sum())
        return Estimate(
            parameters, ratios.div_(total), by_item, log_likelihood if math.isfinite(log_likelihood) else -math.inf
        )

    def with_equal_weights(self, parameters: Parameters) -> Estimate:
        count = self.m_step.components.count
        return self.e_step(self.rows.new_full((count, len(self.rows)), 1 / count, dtype=torch.float64), parameters)

    def step(self, membership: torch.Tensor, parameters: Parameters) -> Estimate:
        return self.e_step(membership, self.m_step.fit(membership[None], parameters))

    def climb(self, estimate: Estimate, cycles: int, tolerance: float, to_beat: float = -math.inf) -> Estimate:
        """By Varadhan and Roland's SQUAREM: each cycle takes two steps, and extrapolates the memberships along them.

        It stops once two cycles gain under `tolerance` nats, or if at its pace it cannot reach `to_beat`.
        """
        reach = float(_FIRST_REACH)
        last_gain = 0.0
        for cycles_left in range(cycles, 0, -1):
            first = self.step(estimate.membership, estimate.parameters)
            second = self.step(first.membership, first.parameters)
            velocity = first.membership - estimate.membership
            bend = (second.membership - first.membership).sub_(velocity)
            length = min(float((velocity.norm() / bend.norm()).nan_to_num(0)), reach)
            best = second
            if length > 1:
                leap = estimate.membership.add(velocity, alpha=2 * length).add_(bend, alpha=length**2).clamp_(min=0)
                landed = self.step(leap.div_(leap.sum(0)), second.parameters)
                if landed.log_likelihood > second.log_likelihood:
                    best = landed
                    reach = length * _FIRST_REACH
                else:
                    reach = max(length / _FIRST_REACH, 2)

            gain = best.log_likelihood - estimate.log_likelihood
            pace = max(gain, last_gain)
            estimate = best
            last_gain = gain
            if not pace > tolerance or estimate.log_likelihood + cycles_left * pace < to_beat:
                break
        return estimate
