"""A dear posterior is given about as many draws as convergence needs."""

from types import SimpleNamespace

import pytest
import torch

from tasep_torch.mcmc.run import SUPERCHAINS
from tasep_torch.ode.inference.plan import plan_independence, plan_pcn

MILLION_ITEMS = SimpleNamespace(is_refined=False, cost_of_correction=2000, steps_per_correction=20)


def posterior(numbers_per_path, surrogate=None):
    likelihood = SimpleNamespace(times=torch.zeros(1))
    return SimpleNamespace(numbers_per_path=numbers_per_path, surrogate=surrogate, likelihood=likelihood)


@pytest.mark.parametrize("dear", [posterior(100_000), posterior(100, MILLION_ITEMS)])
def test_a_dear_posterior_gets_a_short_run(dear):
    kernel = SimpleNamespace(steps_per_draw=lambda _: 5)
    for plan in plan_independence(dear, 0.8, None, 0), plan_pcn(dear, kernel, None):
        assert 3000 < plan.chains * plan.draws < 6000
        assert plan.steps_per_draw <= 5
        assert plan.chains % SUPERCHAINS == 0


def test_a_cheap_posterior_gets_a_long_run_of_the_chains_that_were_asked_for():
    plan = plan_independence(posterior(100), 0.8, 96, 0)
    assert plan.chains == 96
    assert plan.chains * plan.draws > 60_000
