"""The size of a first run on the true posterior. Shorter ones are cheaper, and more often have to be extended.

A cheap posterior is given far more draws than convergence needs, since they cost little and find rare tails. A dear one
gets fewer in proportion, down to about that need. Costs are in solves of a small problem, and are reckoned from its
size and not from the clock, so that a seed repeats a fit.
"""

import math
from typing import NamedTuple

from ...mcmc.pcn import PCN
from .posterior import Posterior

_NUMBERS_IN_A_SMALL_PATH = 1024
_EFFECTIVE_DRAWS = 3500  # with these, nested R-hat passes for most targets
_FEWEST_DRAWS = 32  # of a chain. With fewer, too much of it is burn-in.
_FEWEST_CHAINS = 128
_FEWEST_PROPOSALS_PER_BATCH = 2048

# A GPU needs larger batches to keep it busy.
_PROPOSALS_PER_BATCH = {"cpu": 2**13, "cuda": 2**17}
INDEPENDENCE_CHAINS = {"cpu": 256, "cuda": 1024}
_PCN_CHAINS = {"cpu": 512, "cuda": 4096}

_INDEPENDENCE_BATCHES = 8
_BURN_IN_ACCEPTANCES = 6  # independence Metropolis burns in until a typical chain has moved this often
_MOST_ACCEPTANCES_PER_DRAW = 4  # by then hardly a chain is where it was
_DRAWS_PER_CORRECTED_CHAIN = 64  # each correction is a batch of its own, so many chains share the cost of the call

_PCN_STEPS = 160
_PCN_PROPOSALS_PER_CORRECTION = 12  # more would gain little, however dear a correction is
_MOST_COST_OF_A_PCN_DRAW = 48  # from which there are fewer chains
BURN_IN_AFTER_WARM_UP = 8  # draws


class Plan(NamedTuple):
    chains: int
    steps_per_draw: int
    burn_in: int  # draws
    draws: int  # of each chain


def proposals_per_batch(posterior: Posterior) -> int:
    usual = _PROPOSALS_PER_BATCH[_device_type(posterior)]
    return max(int(usual / _cost_of_proposal(posterior)), _FEWEST_PROPOSALS_PER_BATCH)


def plan_independence(posterior: Posterior, acceptance: float, chains: int | None, fewest_points: int) -> Plan:
    steps = _steps_per_correction(posterior, most=math.ceil(_MOST_ACCEPTANCES_PER_DRAW / acceptance))
    budget = _INDEPENDENCE_BATCHES * _PROPOSALS_PER_BATCH[_device_type(posterior)]
    moving = 1 - (1 - acceptance) ** steps  # the share of the draws that differ from the one before
    needed = _EFFECTIVE_DRAWS * (2 - moving) / moving
    points = int(max(budget / _cost_of_draw(posterior, steps), needed, fewest_points))
    if chains is None:
        chains = INDEPENDENCE_CHAINS[_device_type(posterior)]
        if posterior.surrogate is not None:
            chains = max(chains, _power_of_two_below(points / _DRAWS_PER_CORRECTED_CHAIN))
        chains = min(chains, _chains_within(points / _FEWEST_DRAWS))
    burn_in = max(round(_BURN_IN_ACCEPTANCES / acceptance / steps), _BURN_IN_ACCEPTANCES)
    return Plan(chains, steps, burn_in, draws=max(points // chains, _FEWEST_DRAWS))


def chains_to_warm_up(posterior: Posterior) -> int:
    """At least half of the usual number, whose points the map needs."""
    usual = _PCN_CHAINS[_device_type(posterior)]
    return max(_chains_within(usual / _cost_of_proposal(posterior)), usual // 2)


def plan_pcn(posterior: Posterior, kernel: PCN, chains: int | None) -> Plan:
    steps = kernel.steps_per_draw(_steps_per_correction(posterior, most=_PCN_PROPOSALS_PER_CORRECTION))
    if chains is None:
        usual = _PCN_CHAINS[_device_type(posterior)]
        cost = _cost_of_draw(posterior, _PCN_PROPOSALS_PER_CORRECTION)
        chains = min(usual, _chains_within(usual * _MOST_COST_OF_A_PCN_DRAW / cost))
    return Plan(chains, steps, BURN_IN_AFTER_WARM_UP, draws=max(_PCN_STEPS // steps, _FEWEST_DRAWS))


def _cost_of_proposal(posterior: Posterior) -> float:
    surrogate = posterior.surrogate
    of_items = surrogate.cost_of_correction if surrogate is not None and surrogate.is_refined else 0
    return max(posterior.numbers_per_path / _NUMBERS_IN_A_SMALL_PATH, 1) + of_items


def _cost_of_draw(posterior: Posterior, proposals: int) -> float:
    of_items = 0 if posterior.surrogate is None else posterior.surrogate.cost_of_correction
    return proposals * _cost_of_proposal(posterior) + of_items


def _steps_per_correction(posterior: Posterior, most: int) -> int:
    return 1 if posterior.surrogate is None else min(posterior.surrogate.steps_per_correction, most)


def _chains_within(limit: float) -> int:
    return max(_power_of_two_below(limit), _FEWEST_CHAINS)


def _power_of_two_below(limit: float) -> int:
    return 2 ** int(math.log2(max(limit, 1)))


def _device_type(posterior: Posterior) -> str:
    return posterior.likelihood.times.device.type
