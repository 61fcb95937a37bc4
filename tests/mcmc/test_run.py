"""The driver's counts and its extensions."""

import math

import pytest
from scipy import stats

from tasep_torch.mcmc.independence import IndependenceMetropolis
from tasep_torch.mcmc.run import Schedule, run, superchains
from tasep_torch.mcmc.watch import Watch
from tests.support.targets import Energy, seeded, student

CHAINS = 256


def run_independence(target, proposal, starts, schedule, random):
    kernel = IndependenceMetropolis(proposal, batch=4096)
    state = kernel.init(target, starts[:, superchains(CHAINS, random.device)])
    return run(kernel, target, state, schedule, random, Watch(starts))


def test_acceptances_and_divergences_are_counted_after_the_burn_in():
    """The target is the proposal, but NaN below −1. So every proposal is either accepted or divergent."""
    random = seeded()
    proposal = student(1, random)
    target = Energy(lambda x: -proposal.log_density(x) + 0 * (x[0] + 1).log())
    draws = run_independence(target, proposal, random.uniform(1, 32), Schedule(50, 100, extensions=0), random)
    proposals = CHAINS * 100
    assert draws.divergences == round((1 - draws.acceptance_rate) * proposals)
    chance = stats.t.cdf(-1, proposal.degrees_of_freedom)
    standard_error = math.sqrt(proposals * chance * (1 - chance))
    assert draws.divergences == pytest.approx(proposals * chance, abs=4 * standard_error)


def test_chains_that_cannot_agree_are_extended_only_as_often_as_allowed():
    random = seeded()
    far_away = Energy(lambda x: (x[0] - 100) ** 2 / 2)
    starts = 100 + random.normal(1, 32)
    lengths = []
    for extensions in range(3):
        draws = run_independence(far_away, student(1, random), starts, Schedule(4, 20, extensions), random)
        assert not draws.converged
        lengths.append(draws.values.shape[-1])
    assert lengths[0] == 20
    assert lengths[0] < lengths[1] < lengths[2]
