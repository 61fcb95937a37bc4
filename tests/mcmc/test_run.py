"""The driver's counts and its extensions."""

import math
from types import SimpleNamespace

import pytest
from scipy import stats

from tasep_torch.core.diagnostics import nested_r_hat, sd_error
from tasep_torch.mcmc.independence import IndependenceMetropolis
from tasep_torch.mcmc.run import HIGHEST_R_HAT, HIGHEST_SD_ERROR, KnownSd, Schedule, run, superchains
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


def normal_run(energy, schedule, deadline=math.inf):
    random = seeded()
    starts = random.normal(1, 32)
    kernel = IndependenceMetropolis(student(1, random), batch=4096)
    state = kernel.init(Energy(lambda x: x[0] ** 2 / 2), starts[:, superchains(CHAINS, random.device)])
    return run(kernel, Energy(energy), state, schedule, random, Watch(starts, deadline))


@pytest.mark.parametrize(("known_sd", "converges"), [(1.0, True), (1.15, False)])
def test_draws_that_spread_less_than_the_target_is_known_to_have_not_converged(known_sd, converges):
    one = seeded().uniform(1).fill_(1)
    draws = normal_run(lambda x: x[0] ** 2 / 2, Schedule(16, 128, 0, KnownSd(known_sd * one, error=0.01 * one)))
    assert draws.chains_agree
    assert draws.converged == converges


def test_one_far_draw_leaves_r_hat_low_and_the_sd_in_doubt():
    draws = seeded().normal(CHAINS, 256, 1)
    assert sd_error(draws, 32).item() == pytest.approx((2 * draws.numel()) ** -0.5, rel=4 / math.sqrt(2 * 31))
    draws[0, 0] = 150
    assert nested_r_hat(draws, 32) < HIGHEST_R_HAT
    assert sd_error(draws, 32) > HIGHEST_SD_ERROR


def test_ctrl_c_gives_the_draws_so_far():
    batches = []

    def interrupted(x):
        batches.append(x)
        if len(batches) == 4:
            raise KeyboardInterrupt
        return x[0] ** 2 / 2

    draws = normal_run(interrupted, Schedule(8, 1000, extensions=3))
    assert draws.stopped
    assert not draws.converged
    assert draws.values.shape == (1, CHAINS, 3 * 4096 // CHAINS - 8)


def test_the_deadline_is_heeded_within_a_batch_of_dear_points(monkeypatch):
    """Each point takes a millisecond on the clock, so a batch takes four seconds."""
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr("tasep_torch.mcmc.watch.time", SimpleNamespace(monotonic=lambda: clock.seconds))

    def dear(x):
        clock.seconds += 1e-3 * x.shape[1]
        return x[0] ** 2 / 2

    assert normal_run(dear, Schedule(8, 1000, extensions=3), deadline=9).stopped
    assert 9 < clock.seconds < 9.5
