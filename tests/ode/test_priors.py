import math

import numpy as np
import pytest
import torch
from torch import distributions as D

from tasep_torch.core.devices import CPU
from tasep_torch.ode.priors import prior_of


@pytest.mark.parametrize(
    ("distribution", "median", "mean"),
    [
        (D.Normal(1e9, 1e3), 1e9, 1e9),
        (D.Normal(-3e-9, 1e-10), -3e-9, -3e-9),
        (D.LogNormal(-20.0, 0.5), math.exp(-20), math.exp(-19.875)),
        (D.Uniform(100.0, 300.0), 200, 200),
        (D.Exponential(1e4), math.log(2) / 1e4, 1e-4),
        (D.HalfNormal(2.0), 1.34898, 1.59577),
        (D.Beta(2.0, 1.0), 0.5**0.5, 2 / 3),
        (D.Laplace(5.0, 0.01), 5, 5),
        (D.Pareto(2.0, 5.0), 2 * 2**0.2, 2.5),
        (D.TransformedDistribution(D.Exponential(1.0), D.AffineTransform(3.0, 1.0)), 3 + math.log(2), 4),
        (D.TransformedDistribution(D.Exponential(1.0), D.AffineTransform(-6.0, 2.0).inv), 3 + math.log(2) / 2, 3.5),
        (D.MixtureSameFamily(D.Categorical(torch.ones(2)), D.Normal(torch.tensor([4.0, 6]), 1)), 5, 5),
    ],
)
def test_any_prior_is_centred_and_keeps_its_density(distribution, median, mean):
    prior = prior_of("prior", distribution, None, CPU)
    points = torch.linspace(-40, 40, 80_001, dtype=torch.float64)[None]
    assert prior.values(points)[0, 40_000].item() == pytest.approx(median, rel=1e-2)
    assert (prior.values(points)[0] @ (-prior.energy(points)).softmax(0)).item() == pytest.approx(mean, rel=1e-3)
    assert (-prior.energy(points)).softmax(0)[39_000:41_000].sum().item() == pytest.approx(0.68, abs=0.05)


def test_a_correlated_prior_in_float32():
    given = D.MultivariateNormal(torch.tensor([100.0, -5]), torch.tensor([[4, 0.19], [0.19, 0.01]]))
    prior = prior_of("prior", given, None, CPU)
    np.testing.assert_allclose(np.stack(prior.middle_and_width()), [[100, -5], [2, 0.1]], rtol=1e-5)
    points = torch.tensor([[0.0, 1, -2], [0, 2, 1]], dtype=torch.float64)
    np.testing.assert_allclose(
        prior.energy(points).diff(), -given.log_prob(prior.values(points).T.float()).diff(), rtol=1e-3
    )


def test_a_list_of_priors_has_the_product_of_their_densities():
    def tensor(value):
        return torch.tensor(value, dtype=torch.float64)

    normal = D.Normal(tensor(1), 2)
    log_normal = D.LogNormal(tensor(-1), 0.5)
    shifted = D.TransformedDistribution(log_normal, D.AffineTransform(3.0, 1.0))
    entries = [normal, 7.0, log_normal, D.Gamma(tensor(2), 3), 0.0, shifted, log_normal, normal]
    prior = prior_of("prior", entries, None, CPU)
    points = torch.from_numpy(np.random.default_rng(0).normal(size=(6, 20))).requires_grad_()
    values = prior.values(points)
    assert values[[1, 4]].unique(dim=1).tolist() == [[7], [0]]

    (stretches,) = torch.autograd.grad(values.sum(), points)
    log_densities = [entry.log_prob(row) for entry, row in zip(entries, values, strict=True) if entry not in (7, 0)]
    log_density = sum(log_densities) + stretches.log().sum(0)
    torch.testing.assert_close(prior.energy(points).diff(), -log_density.diff())
