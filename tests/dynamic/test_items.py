"""The items' likelihood, its gradient and their labels, against plain NumPy."""

import math

import numpy as np
import pytest
import torch
from scipy import special

import tasep_torch as tt
from tasep_torch.core import devices
from tasep_torch.dynamic.groups import Groups
from tests.oracles import plain_mixtures as plain

CHAINS = 5


@pytest.fixture(autouse=True)
def small_cache(monkeypatch):
    """So that small cases have several chunks, and several batches of chains."""
    monkeypatch.setattr(devices, "_NUMBERS_IN_CPU_CACHE", 2**11)


def draw_log_weights(items, rng, vanishing=0.0, sets=()):
    """With the chains last in memory. A share of all but one component's weights is e⁻¹⁰⁰⁰ or zero."""
    scores = rng.normal(0, 2, (items.groups.count, items.component_count, CHAINS, *sets))
    vanishes = rng.random(scores.shape) < vanishing
    vanishes[:, rng.integers(items.component_count)] = False
    scores[vanishes] = rng.choice([-1000, -np.inf], vanishes.sum())
    return torch.from_numpy(special.log_softmax(scores, 1).T)


def of_chain(parameters, chain):
    return {name: values[chain] for name, values in parameters.items()}


def plain_log_likelihood(case, log_weights, parameters):
    return np.stack([case.log_likelihood(own.T, of_chain(parameters, chain)) for chain, own in enumerate(log_weights)])


def assert_matches(case, log_weights, parameters, allowed=1e-8):
    items = case.mixture.items
    expected = plain_log_likelihood(case, log_weights, parameters)
    joints = np.stack([case.log_joint(own.T, of_chain(parameters, chain)) for chain, own in enumerate(log_weights)])
    labels = special.softmax(joints, 2)
    close = {"rtol": 1e-11, "atol": allowed, "equal_nan": False}
    np.testing.assert_allclose(items.log_likelihood(log_weights, parameters), expected, **close)
    np.testing.assert_allclose(items.expected_counts(log_weights, parameters), labels.mean(0), **close)

    varied = log_weights.clone().requires_grad_()
    with_gradient = items.log_likelihood(varied, parameters)
    with_gradient.sum().backward()
    counts = items.groups.sum_rows(torch.from_numpy(labels).transpose(0, 1)).permute(1, 2, 0)
    np.testing.assert_allclose(with_gradient.detach(), expected, **close)
    np.testing.assert_allclose(varied.grad, counts, **close)


@pytest.mark.parametrize("sizes", plain.GROUP_SIZES)
@pytest.mark.parametrize("family", plain.FAMILIES)
def test_unlabelled_items_match_numpy(family, sizes):
    rng = np.random.default_rng([plain.FAMILIES.index(family), len(sizes)])
    case = plain.draw_case(family, int(rng.choice([2, 3, 7])), plain.GROUP_SIZES[sizes], rng)
    for spread, vanishing in (0.1, 0), (1, 0), (0.1, 0.3), (1.5, 0.3):
        points = torch.from_numpy(rng.normal(0, spread, (case.mixture.prior.size, CHAINS)))
        assert_matches(case, draw_log_weights(case.mixture.items, rng, vanishing), case.mixture.parameters(points))


@pytest.mark.parametrize("separation", [0, 3, 63, 1e3, 1e5, 1e9])
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-9, 1e6), (1e9, -1e3)])
def test_gaussians_at_any_scale_and_separation(separation, unit, offset):
    """At 63 sds, a density favours a weight of e⁻¹⁰⁰⁰ by e²⁰⁰⁰. One item is 100 sds from everything."""
    rng = np.random.default_rng(0)
    means = offset + separation * np.arange(3.0)
    groups = plain.in_groups([400, 1, 7], rng)
    points = rng.normal(rng.choice(means, len(groups.of_row)))
    points[0] = offset - 100
    case = plain.gaussian_case(unit * points, groups, 3)
    parameters = {
        "mean": torch.from_numpy(unit * rng.normal(means, 0.1, (CHAINS, 3))),
        "sd": torch.from_numpy(unit * rng.lognormal(0, 0.1, (CHAINS, 3))),
    }
    for vanishing in 0, 0.5:
        assert_matches(case, draw_log_weights(case.mixture.items, rng, vanishing), parameters, allowed=1e-3)


@pytest.mark.parametrize("groups_differ", [False, True])
@pytest.mark.parametrize("family", plain.FAMILIES)
def test_the_gradient_matches_finite_differences(family, groups_differ):
    rng = np.random.default_rng(1)
    case = plain.draw_case(family, 2, plain.GROUP_SIZES["mixed"], rng)
    items = case.mixture.items
    points = torch.from_numpy(rng.normal(0, 0.3, (case.mixture.prior.size, CHAINS))).requires_grad_()
    scores = draw_log_weights(items, rng).requires_grad_()
    importance = rng.normal(size=(CHAINS, items.groups.count if groups_differ else 1))
    log_likelihood = items.log_likelihood(scores.log_softmax(1), case.mixture.parameters(points))
    (log_likelihood * torch.from_numpy(importance)).sum().backward()

    point = points[:, -1].detach().numpy()
    own_scores = scores[-1].detach().numpy().T
    by_point = plain.slopes_of(lambda point: (case.at_point(own_scores, point) * importance[-1]).sum(), point)
    by_scores = plain.slopes_of(lambda scores: (case.at_point(scores, point) * importance[-1]).sum(), own_scores)
    np.testing.assert_allclose(points.grad[:, -1], by_point, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(scores.grad[-1].T, by_scores, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
@pytest.mark.parametrize(("family", "vanishing"), [("line", 0), ("line", 0.3), ("hyperbolic", 0.3)])
def test_several_sets_of_weights_in_either_precision(family, vanishing, dtype, requires_grad):
    rng = np.random.default_rng(2)
    case = plain.draw_case(family, 3, plain.GROUP_SIZES["mixed"], rng)
    points = torch.from_numpy(rng.normal(0, 0.3, (case.mixture.prior.size, CHAINS))).requires_grad_(requires_grad)
    parameters = case.mixture.parameters(points)
    sets = draw_log_weights(case.mixture.items, rng, vanishing, sets=[2]).to(dtype)
    found = case.mixture.items.log_likelihood(sets, parameters)
    expected = [plain_log_likelihood(case, one_set.double(), parameters) for one_set in sets]
    assert found.dtype == dtype
    np.testing.assert_allclose(found.detach(), expected, rtol=1e-6, atol=1e-5)
    if requires_grad:
        assert torch.autograd.grad(found.sum(), points)[0].isfinite().all()


@pytest.mark.parametrize("family", ["line", "hyperbolic"])
def test_a_lost_chain_spoils_no_other(family):
    rng = np.random.default_rng(3)
    case = plain.draw_case(family, 3, [40, 1], rng)
    parameters = case.mixture.parameters(torch.zeros(case.mixture.prior.size, CHAINS).double())
    log_weights = draw_log_weights(case.mixture.items, rng)
    expected = plain_log_likelihood(case, log_weights, parameters)
    log_weights[0] = expected[0] = -math.inf
    log_weights[1, 2] = expected[1] = math.nan
    np.testing.assert_allclose(case.mixture.items.log_likelihood(log_weights, parameters), expected)
    parameters["sd"][2, 1] = expected[2] = math.nan
    np.testing.assert_allclose(case.mixture.items.log_likelihood(log_weights, parameters), expected)


@pytest.mark.parametrize("sets", [(), (2,)])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_counts_ignore_the_weights_of_absent_components(dtype, sets):
    rng = np.random.default_rng(4)
    table = torch.from_numpy(rng.poisson(1, (9, 4)) * (np.arange(9) % 4 > 0)[:, None]).double()
    items = tt.Counts().bind(table, Groups(9, torch.arange(9)))
    log_weights = draw_log_weights(items, rng, sets=sets).to(dtype)
    expected = (log_weights * table.T).sum(-2).to(dtype)
    log_weights = log_weights.masked_fill(table.T == 0, -math.inf).requires_grad_()
    found = items.log_likelihood(log_weights, {})
    importance = torch.from_numpy(rng.normal(size=found.shape)).to(dtype)
    found.backward(importance)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(log_weights.grad, importance.unsqueeze(-2) * table.T.to(dtype))
