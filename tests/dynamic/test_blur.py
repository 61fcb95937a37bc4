import math

import numpy as np
import pytest
import torch

from tasep_torch.dynamic import blur
from tasep_torch.dynamic.blur import blurred_scores
from tests.oracles.blurred_weights import by_gauss_hermite, by_laplace_transform, by_largest_utility

ALLOWED_ERROR = 1e-5
JOINTS = [rule.to_sigma for rule in blur._RULES[:-1]]
ONE_SIGMA_FOR_EACH_RULE = torch.tensor([0.1, 0.4, 0.7, 0.9, 2, 4, 9], dtype=torch.float64)


def log_weights(scores, sigma):
    blurred = blurred_scores(torch.tensor(scores).double().view(1, -1, 1, 1), torch.tensor([sigma]).double())
    return blurred.flatten().log_softmax(0).numpy()


def random_scores(*shape):
    return 3 * torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def edgy_scores(rng, count, sigma):
    """Scattered scores, or leaders that tie and a pack that ties behind them. One may be next to absent."""
    scale = max(sigma, 1)
    if rng.random() < 1 / 3:
        scores = rng.normal(0, rng.choice([0.3, 3, 10]) * scale, count)
    else:
        leaders = rng.choice([1, count - 1, rng.integers(1, count)])
        gap = rng.uniform(0, rng.choice([5 * scale, 2 * sigma**2 + 8 * scale]))
        scores = np.where(np.arange(count) < leaders, 0, -gap)
    if rng.random() < 1 / 3:
        scores[-1] = scores[:-1].max() - 700
    return scores


@pytest.mark.parametrize(
    ("count", "sigma", "nodes"), [(2, 0, 2), (2, 0.2, 20), (2, 3, 300), (3, 1.5, 70), (4, 0.6, 20)]
)
def test_the_weights_are_the_mean_of_the_softmax(count, sigma, nodes):
    rng = np.random.default_rng(count)
    for _ in range(10):
        scores = edgy_scores(rng, count, sigma)
        exact = by_gauss_hermite(scores, sigma, nodes)
        np.testing.assert_allclose(log_weights(scores, sigma), exact, rtol=0, atol=ALLOWED_ERROR)


@pytest.mark.parametrize("joint", JOINTS)
def test_each_rule_is_right_to_the_ends_of_its_range(joint):
    rng = np.random.default_rng(0)
    for sigma in (rng.uniform(0.8, 1) * joint, joint, joint + blur._HANDOVER / 2, joint + blur._HANDOVER):
        for count in (2, 2, 3, 5, 32):
            scores = edgy_scores(rng, count, sigma)
            exact = by_laplace_transform(scores, sigma)
            np.testing.assert_allclose(log_weights(scores, sigma), exact, rtol=0, atol=ALLOWED_ERROR)


@pytest.mark.parametrize("sigma", [8, 19, 40, 1000])
def test_huge_noise(sigma):
    scores = np.array([0, -10, -100, -700.0])
    exact = by_largest_utility(scores, sigma)
    np.testing.assert_allclose(log_weights(scores, sigma), exact, rtol=0, atol=ALLOWED_ERROR)


@pytest.mark.parametrize("sigma", [0.1, 1, 5, 20])
def test_the_noise_raises_a_vanishing_weight_by_its_variance(sigma):
    assert log_weights([0, -1e6], sigma)[1] == pytest.approx(-1e6 + sigma**2, abs=ALLOWED_ERROR, rel=0)


@pytest.mark.parametrize("sigma", [100, 1e3, 1e6])
def test_weights_too_small_to_hold_stay_in_order(sigma):
    weights = log_weights([0, *(-sigma * np.geomspace(1, 1e4, 31))], sigma)
    assert np.isfinite(weights).all()
    assert (np.diff(weights) < 0).all()


def test_a_score_of_minus_infinity_is_an_absent_component():
    sigma = ONE_SIGMA_FOR_EACH_RULE.clone().requires_grad_()
    scores = random_scores(5, 3, 2, len(sigma))
    scores[:, 2] = -math.inf
    blurred = blurred_scores(scores.requires_grad_(), sigma)
    assert blurred[:, 2].isneginf().all()
    without = blurred_scores(scores[:, :2], sigma)
    torch.testing.assert_close(blurred[:, :2].log_softmax(1), without.log_softmax(1), rtol=0, atol=1e-9)
    assert all(slope.isfinite().all() for slope in torch.autograd.grad(blurred[:, 0].sum(), (scores, sigma)))


@pytest.mark.parametrize("spoiler", [math.nan, math.inf])
@pytest.mark.parametrize("spoiled", ["scores", "sigma"])
def test_a_spoiled_chain_leaves_the_others_alone(spoiled, spoiler):
    def values_and_slopes(scores, sigma):
        inputs = (scores.clone().requires_grad_(), sigma.clone().requires_grad_())
        blurred = blurred_scores(*inputs)
        return blurred, *torch.autograd.grad(blurred[:, 0].sum(), inputs)

    sigma = ONE_SIGMA_FOR_EACH_RULE.repeat_interleave(2)
    inputs = {"scores": random_scores(4, 3, 2, len(sigma)), "sigma": sigma}
    clean = values_and_slopes(**inputs)
    inputs[spoiled][..., ::2] = spoiler
    found = values_and_slopes(**inputs)
    assert found[0][..., ::2].isnan().all()
    for ours, expected in zip(found, clean, strict=True):
        torch.testing.assert_close(ours[..., 1::2], expected[..., 1::2])


def test_an_item_depends_on_nothing_else_in_the_batch():
    sigma = ONE_SIGMA_FOR_EACH_RULE.repeat(2)
    scores = random_scores(300, 3, 2, len(sigma))  # too many for one block of the trapezoid rules
    together = blurred_scores(scores, sigma)
    for chain in range(len(sigma)):
        alone = blurred_scores(scores[-1:, :, 1:, [chain]], sigma[[chain]])
        torch.testing.assert_close(alone, together[-1:, :, 1:, [chain]], rtol=0, atol=1e-10)


def test_the_slopes_are_those_of_finite_differences_even_where_rules_meet():
    joints = torch.tensor(JOINTS, dtype=torch.float64)
    handovers = [joints + part * blur._HANDOVER for part in (0, 0.5, 1)]
    sigma = torch.cat([joints.new_tensor([0, 100]), ONE_SIGMA_FOR_EACH_RULE, *handovers]).requires_grad_()
    scores, direction, counts = random_scores(3, 150, 3, 1, len(sigma))

    def mean_log_likelihood(scores, sigma):
        return (counts * blurred_scores(scores, sigma).log_softmax(1)).mean((0, 1, 2))

    here = mean_log_likelihood(scores.requires_grad_(), sigma)
    by_scores, by_sigma = torch.autograd.grad(here.sum(), (scores, sigma))
    step = 1e-7
    along_scores = (mean_log_likelihood(scores + step * direction, sigma) - here) / step
    along_sigma = (mean_log_likelihood(scores, sigma + step) - here) / step
    torch.testing.assert_close(along_scores, (by_scores * direction).sum((0, 1, 2)), rtol=0, atol=1e-5)
    torch.testing.assert_close(along_sigma, by_sigma, rtol=0, atol=1e-5)


@pytest.mark.parametrize("shape", [(0, 2, 1, 7), (3, 2, 1, 0)])
def test_an_empty_batch(shape):
    assert blurred_scores(random_scores(*shape), ONE_SIGMA_FOR_EACH_RULE[: shape[-1]]).shape == shape
