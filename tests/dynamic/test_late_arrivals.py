import numpy as np
import pytest
import torch
from scipy import special
from torch.distributions import Normal

import tasep_torch as tt
from tasep_torch.dynamic.groups import Grid
from tasep_torch.dynamic.late_arrivals import first_log_shares
from tests.oracles.logistic_regression import logistic_regression
from tests.support.mixtures import growing_abundances


@pytest.mark.parametrize(
    ("f", "link", "takeover"), [(tt.constant_growth, "softmax", 630), (growing_abundances, "proportional", 300)]
)
def test_the_default_prior_leaves_a_late_variant_its_rate(f, link, takeover):
    times = np.append(0, takeover + np.arange(-70.0, 71, 14))
    late = np.round(60 * special.expit(0.1 * (times - takeover)))
    counts = np.stack([60 - late, late], 1)
    fit = tt.fit_ode_mixture(
        f, times, counts, components=tt.Counts(), prior=Normal(0, 0.2), sigma=0.01, link=link, seed=0
    )
    regression = logistic_regression(times, counts)
    rate = regression.rates[0]
    error = regression.standard_errors[0]
    # The posterior is skewed, so its mean lies about a fifth of an error above the most likely rate.
    assert fit.theta.mean().item() == pytest.approx(rate, abs=0.4 * error)
    assert fit.theta.std().item() == pytest.approx(error, rel=0.15)


def test_late_components_are_found_among_unlabelled_items():
    random = np.random.default_rng(0)
    times = np.tile(np.repeat(np.arange(100.0), 100), 2)
    series = np.repeat([0, 1], 10_000)
    log_odds = np.where(series == 0, 0.5 * (times - 80), 0.5 * (40 - times))
    items = random.normal(4.0 * (random.random(len(times)) < special.expit(log_odds)))
    components = tt.Gaussians(2)
    parameters = {"mean": torch.tensor([0.0, 4.0]).double(), "sd": torch.ones(2).double()}
    grid = Grid.of(torch.tensor(times), torch.tensor(series))
    found = first_log_shares(components.bind(components.read(items), grid.groups), grid, parameters)
    assert found.flatten().tolist() == pytest.approx([0, -40, -20, 0], rel=0.25, abs=0.01)
