"""The mean of softmax(x + σ ε) over standard normal ε: the weights met by an item that has its time to itself.

Let the components race, each finishing after an exponential time of rate exp(x + σ ε). A mean weight is the chance of
winning. The runners are independent, so that chance is an integral in one dimension, however many they are:

    weight of k = ∫ (hazard of k at t) × (the chance that all survive until t) dt.

A runner's hazard and survival depend only on σ, and on t times its *share*, the softmax without noise. A *rule* serves
one range of σ. It tabulates both for σ [chains]. From those tables and scores [chains, components, items] it finds the
*shifts*: the logarithms of the mean weights over the shares.

The rules are about the smallest that keep each log weight within 1e-5. That holds for every weight above exp(−700), and
if σ is under 25, for all the others too.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import torch
from numpy.polynomial import chebyshev, hermite_e, laguerre

from ..core.devices import like, slices

_HANDOVER = 0.005  # the range of σ over which one rule fades into the next, so that there is no step
_SIGMAS_TABULATED = 14  # in a rule's range. A chain's tables are interpolated between theirs.

_TAIL_STRETCH = 0.55  # times σ². The noise makes the survival's tail heavier than Laguerre's exp(−t).

_TAIL_SDS = 5  # of the noise, on each side of the race
_EARLY_LOG_TIME = -10  # less those sds: next to no race has ended by then
_LATE_LOG_TIME = 6  # plus those sds: even the leader of 32 has finished by then
_LATEST_PEAK_SDS = 26  # a runner whose wins come later than this has a weight under exp(−700)
_STENCIL = range(-3, 5)  # the entries of a table that are interpolated, counted from the one below
_LINEAR_TAIL_SDS = 8  # this far below −σ², the log density of the log time is a straight line, to rounding
_LOG_GAMMA_GRID = (-13, 3.6, 0.5)  # the start, stop and step of the trapezoid rule for log Gamma(2)


class _LaguerreRule(NamedTuple):
    """For slight noise: Gauss–Laguerre in time, with tables that are polynomials in log(share + offset).

    The sum over the runners is then a few power sums, and the nodes cost nothing for each component.
    """

    from_sigma: float
    to_sigma: float
    nodes: int
    terms: int  # of the polynomials
    offset: float

    @property
    def numbers_per_score(self) -> int:
        return self.terms

    def tabulate(self, sigma: torch.Tensor) -> torch.Tensor:
        """[chains, 2, terms, nodes]: the polynomials of log survival, and of hazard × dt, each over the share."""
        positions = sigma.new_tensor(chebyshev.chebpts1(self.terms))
        centre, radius = self._log_range()
        shares = (centre + radius * positions[:, None]).exp() - self.offset
        times, time_weights = self._quadrature(sigma[:, None, None])
        noise, weights = map(sigma.new_tensor, hermite_e.hermegauss(2 * self.nodes))
        speeds = (sigma[:, None, None, None] * noise).exp()
        survivors = (-speeds * (shares * times)[..., None]).exp() * weights / weights.sum()
        survival = survivors.sum(-1)
        hazard = (speeds * survivors).sum(-1) / survival
        values = torch.stack([survival.log() / shares, hazard * time_weights], 1)
        return torch.linalg.solve(torch.linalg.vander(positions), values)

    def shifts(self, scores: torch.Tensor, sigma: torch.Tensor, tables: torch.Tensor) -> torch.Tensor:
        log_survival_terms, hazard_terms = tables.unbind(1)
        shares = scores.softmax(1)
        centre, radius = self._log_range()
        position = ((shares + self.offset).log() - centre) / radius

        term = shares
        power_sums = [term.sum(1)]
        for _ in range(1, self.terms):
            term = term * position
            power_sums.append(term.sum(1))
        all_survive = (log_survival_terms.mT @ torch.stack(power_sums, 1)).exp()  # [chains, nodes, items]
        coefficients = hazard_terms @ all_survive  # [chains, terms, items]

        *lower_coefficients, ratio = coefficients[:, :, None].unbind(1)
        for coefficient in reversed(lower_coefficients):
            ratio = coefficient.addcmul(ratio, position)
        return ratio.log()

    def _log_range(self) -> tuple[float, float]:
        """The centre and the radius of log(share + offset)."""
        radius = math.log1p(1 / self.offset) / 2
        return math.log(self.offset) + radius, radius

    def _quadrature(self, sigma: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The times and their weights."""
        roots, weights = map(sigma.new_tensor, laguerre.laggauss(self.nodes))
        stretch = _TAIL_STRETCH * sigma.square() * roots
        scale = (-sigma.square()).exp()
        return scale * roots * (1 + stretch), scale * weights * roots.exp() * (1 + 2 * stretch)


class _TrapezoidRule(NamedTuple):
    """For strong noise: the trapezoid rule in log time, with tables at the same spacing."""

    from_sigma: float
    to_sigma: float
    nodes: int

    @property
    def numbers_per_score(self) -> int:
        return 4 * self.nodes

    @property
    def depth(self) -> int:
        """In spacings. A runner whose log share is further down has a weight in proportion to its share."""
        return 2 * self.nodes

    def tabulate(self, sigma: torch.Tensor) -> torch.Tensor:
        """[chains, entries, 2]: the log survival and the log hazard, for a share of 1."""
        sigma = sigma[:, None, None]
        first, spacing = self._grid(sigma)
        entries = torch.arange(_STENCIL.start - self.depth, self.nodes + _STENCIL.stop, device=sigma.device)
        return _log_survival_and_hazard(first + spacing * entries[:, None], sigma)

    def shifts(self, scores: torch.Tensor, sigma: torch.Tensor, tables: torch.Tensor) -> torch.Tensor:
        _, spacing = self._grid(sigma[:, None, None])
        log_shares = scores.log_softmax(1).clamp(min=-self.depth * spacing)
        windows = _interpolate_windows(tables, log_shares / spacing + self.depth, self.nodes)
        log_survival, log_hazard = windows.unbind(-2)  # [chains, components, items, nodes]
        return (log_hazard + log_survival.sum(1, keepdim=True)).logsumexp(-1) + spacing.log() - log_shares

    def _grid(self, sigma: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The first log time, and the spacing."""
        first = _EARLY_LOG_TIME - _TAIL_SDS * sigma
        # A rare runner wins when the others are slow, at a log time of up to σ².
        last = _LATE_LOG_TIME + (_TAIL_SDS + sigma.clamp(max=_LATEST_PEAK_SDS)) * sigma
        return first, (last - first) / self.nodes


def _log_survival_and_hazard(log_times: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
    """[..., 2]: of the log time of a runner whose share is 1, at `log_times`, [..., 1].

    That log time is distributed as σ ε − Exponential(1) + log Gamma(2). The first two terms have a law in closed form,
    which holds the whole of the long early tail, so the third needs few nodes.
    """
    log_gamma = torch.arange(*_LOG_GAMMA_GRID, **like(sigma))
    log_chances = (2 * log_gamma - log_gamma.exp()).log_softmax(0)
    sds = (log_times - log_gamma) / sigma
    curved_sds = sds.clamp(min=-sigma - _LINEAR_TAIL_SDS)
    mills_ratio = torch.special.erfcx((curved_sds + sigma) / math.sqrt(2)) / 2
    log_densities = mills_ratio.log() - curved_sds.square() / 2 + sigma * (sds - curved_sds)
    log_density = (log_densities + log_chances).logsumexp(-1)
    survival = torch.special.erfc(sds / math.sqrt(2)) @ (log_chances.exp() / 2) - log_density.exp()
    log_survival = survival.log()
    return torch.stack([log_survival, log_density - log_survival], -1)


def _interpolate_windows(table: torch.Tensor, starts: torch.Tensor, width: int) -> torch.Tensor:
    """[chains, ..., columns, width]: from each chain's table, [chains, entries, columns], `width` entries in a row.

    `starts`, [chains, ...], need not be whole. They count from the first entry that has a full stencil.
    """
    windows = table.unfold(1, width, 1)  # [chains, windows, columns, width]
    chain_count, window_count, *window_shape = windows.shape
    below = starts.detach().nan_to_num().floor().clamp(0, window_count - len(_STENCIL))
    weights = _lagrange_weights(starts.new_tensor(_STENCIL), (starts - below).flatten())

    chains = torch.arange(chain_count, device=table.device)[:, None]
    first_window = chains * window_count + below.flatten(1).long()
    used = first_window.reshape(-1, 1) + torch.arange(len(_STENCIL), device=table.device)
    flat_windows = windows.reshape(chain_count * window_count, -1)
    sums = torch.nn.functional.embedding_bag(used, flat_windows, mode="sum", per_sample_weights=weights)
    return sums.view(*starts.shape, *window_shape)


def _lagrange_weights(nodes: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    """[points, nodes]: times the values at the nodes, they give the interpolating polynomial at the points."""
    return torch.linalg.vander(points, N=len(nodes)) @ torch.linalg.vander(nodes).inverse()


_Rule: TypeAlias = _LaguerreRule | _TrapezoidRule

_RULES: tuple[_Rule, ...] = (
    _LaguerreRule(-_HANDOVER, 0.27, nodes=4, terms=4, offset=1.0),
    _LaguerreRule(0.27, 0.51, nodes=7, terms=8, offset=0.07),
    _LaguerreRule(0.51, 0.81, nodes=14, terms=12, offset=0.01),
    _LaguerreRule(0.81, 1.06, nodes=24, terms=18, offset=1e-4),
    _TrapezoidRule(1.06, 2.4, nodes=56),
    _TrapezoidRule(2.4, 5.1, nodes=68),
    _TrapezoidRule(5.1, math.inf, nodes=160),
)


def _tables(rule: _Rule, sigma: torch.Tensor) -> torch.Tensor:
    """`rule.tabulate(sigma)`, interpolated in σ where the rule's range has an end, since that is far quicker."""
    if rule.to_sigma == math.inf:
        return rule.tabulate(sigma)
    positions, tables = _tables_across_range(rule, sigma.device)
    position = (sigma - rule.from_sigma) / (rule.to_sigma + _HANDOVER - rule.from_sigma)
    return torch.tensordot(_lagrange_weights(positions, 2 * position - 1), tables, 1)


@cache
@torch.inference_mode(False)  # since later callers may differentiate
def _tables_across_range(rule: _Rule, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Chebyshev's points in [−1, 1], and the tables of the σ that they stand for."""
    positions = torch.tensor(chebyshev.chebpts1(_SIGMAS_TABULATED), device=device)
    sigma = rule.from_sigma + (rule.to_sigma + _HANDOVER - rule.from_sigma) * (positions + 1) / 2
    return positions, rule.tabulate(sigma)


def _part(rule: _Rule, sigma: torch.Tensor) -> torch.Tensor:
    """How much the rule counts: 1 within its range, 0 outside, and a smooth step at each end."""
    ends = sigma.new_tensor([[rule.from_sigma], [rule.to_sigma]])
    progress = ((sigma - ends) / _HANDOVER).clamp(0, 1)
    has_begun, has_ended = progress.square() * (3 - 2 * progress)
    return has_begun - has_ended


def _blocks(scores: torch.Tensor, sigma: torch.Tensor) -> Iterator[tuple[_Rule, torch.Tensor, slice]]:
    """Each rule, with chains and times that it can take at once, for scores [chains, components, times, series]."""
    _, component_count, time_count, series_count = scores.shape
    for rule in _RULES:
        chains = _part(rule, sigma).nonzero()[:, 0]
        numbers_per_time = rule.numbers_per_score * component_count * series_count
        numbers_per_chain = numbers_per_time * time_count + 2 * rule.nodes**2  # with its tables
        for some in slices(len(chains), numbers_per_chain, scores.device):
            for times in slices(time_count, numbers_per_time, scores.device):
                yield rule, chains[some], times


def _part_of_shifts(rule: _Rule, scores: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
    """What one rule adds to scores [chains, components, times, series]."""
    shifts = rule.shifts(scores.flatten(2), sigma, _tables(rule, sigma))
    return (shifts * _part(rule, sigma)[:, None, None]).view_as(scores)


class _Shifts(torch.autograd.Function):
    """The shifts of scores [chains, components, times, series]. To save memory, `backward` redoes each block."""

    @staticmethod
    def forward(ctx: Any, scores: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(scores, sigma)
        shifts = torch.zeros_like(scores)
        for rule, chains, times in _blocks(scores, sigma):
            shifts[:, :, times].index_add_(0, chains, _part_of_shifts(rule, scores[chains, :, times], sigma[chains]))
        return shifts

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, by_shifts: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        scores, sigma = ctx.saved_tensors
        by_shifts = by_shifts.contiguous()
        by_scores = torch.zeros_like(scores)
        by_sigma = torch.zeros_like(sigma)
        for rule, chains, times in _blocks(scores, sigma):
            inputs = (scores[chains, :, times].requires_grad_(), sigma[chains].requires_grad_())
            with torch.enable_grad():
                shifts = _part_of_shifts(rule, *inputs)
            by_these_scores, by_this_sigma = torch.autograd.grad(shifts, inputs, by_shifts[chains, :, times])
            by_scores[:, :, times].index_add_(0, chains, by_these_scores)
            by_sigma.index_add_(0, chains, by_this_sigma)
        return by_scores, by_sigma


def blurred_scores(scores: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
    """Scores whose softmax is the mean of softmax(scores + σ ε), for scores [times, components, series, chains].

    `sigma` is [chains], and both are float64. The result can be differentiated once, in both arguments.
    """
    by_chain = scores.permute(3, 1, 0, 2).contiguous()
    return scores + _Shifts.apply(by_chain, sigma).permute(2, 1, 3, 0)
