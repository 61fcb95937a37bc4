"""The expansion of the items' log-likelihood, against finite differences and closed forms."""

import numpy as np
import pytest
import torch
from scipy import special

import tasep_torch as tt
from tasep_torch.dynamic import laplace
from tasep_torch.dynamic.derivatives import differentiate
from tasep_torch.dynamic.groups import Groups
from tasep_torch.dynamic.links import helmert_basis
from tasep_torch.dynamic.mixture import Mixture
from tests.oracles import plain_mixtures as plain

BASIS = helmert_basis(3, torch.device("cpu"))


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4, equal_nan=False)


def in_scores(expansion):
    """The groups' curvatures, [groups, components, components]."""
    onto_axes = expansion.axes.mT @ BASIS
    return (onto_axes.mT * expansion.curvature[:, None]) @ onto_axes


def assert_has_a_peak(expansion):
    assert all(field.isfinite().all() for field in expansion)
    assert (expansion.curvature > 0).all()
    through_groups = (expansion.coupling.mT @ (expansion.coupling / expansion.curvature[..., None])).sum(0)
    least = torch.linalg.eigvalsh(expansion.parameter_curvature - through_groups)[0]
    assert least > -laplace.SPARE_CURVATURE - 1e-9 * expansion.parameter_curvature.abs().max()


def clusters(scores, size, separation, rng):
    """Three Gaussians, with `size` items in each group, and the point of their true parameters."""
    labels = (scores[:, None] + rng.gumbel(size=(len(scores), size, 3))).argmax(2).ravel()
    groups = Groups(len(scores), torch.arange(len(scores)).repeat_interleave(size))
    mixture = plain.gaussian_case(rng.normal(separation * labels), groups, 3).mixture
    return mixture.locate({"mean": separation * torch.arange(3.0).double(), "sd": torch.ones(3).double()})


@pytest.mark.parametrize("family", plain.FAMILIES)
def test_derivatives_match_finite_differences(family):
    rng = np.random.default_rng(0)
    case = plain.draw_case(family, 2 if family in ("plane", "independent") else 3, [37, 0, 1, 2], rng)
    point = rng.normal(0, 0.3, case.mixture.prior.size)
    scores = rng.normal(size=(4, case.mixture.items.component_count))
    found = differentiate(case.mixture, torch.from_numpy(scores[None]), torch.from_numpy(point))

    def slopes(scores, point):
        """Each group's, [components + parameters, groups]."""
        variables = np.concatenate([np.zeros(scores.shape[1]), point])
        return plain.slopes_of(lambda x: case.at_point(scores + x[: scores.shape[1]], x[scores.shape[1] :]), variables)

    by_scores, by_point = np.split(slopes(scores, point), [scores.shape[1]])
    assert_close(found.log_likelihood, case.at_point(scores, point).sum())
    assert_close(found.slope, by_scores.T)
    assert_close(found.parameter_slope, by_point.sum(1))

    step = 1e-4 * rng.normal(size=scores.shape[1])
    fall = (slopes(scores - step, point) - slopes(scores + step, point)).T / 2
    curvature = np.concatenate([found.observed.in_scores, found.observed.coupling], 2)
    assert_close(1e3 * step @ curvature, 1e3 * fall)
    step = 1e-4 * rng.normal(size=len(point))
    fall = (slopes(scores, point - step) - slopes(scores, point + step)).sum(1) / 2
    assert_close(1e3 * step @ found.parameter_curvature.numpy(), 1e3 * fall[scores.shape[1] :])


def test_an_expansion_over_draws_has_their_mean_slopes_and_curvatures():
    rng = np.random.default_rng(1)
    centre = rng.normal(0, 0.3, (4, 3))
    mixture, point = clusters(centre, 300, 4, rng)
    offsets = rng.normal(0, 0.3, (4, *centre.shape))
    draws = torch.from_numpy(centre + np.concatenate([offsets, -offsets])) @ BASIS.T
    found = laplace.expand(mixture, draws, point)
    each = [laplace.expand(mixture, draw, point) for draw in draws]
    for part in in_scores, lambda one: one.axes @ one.slope[..., None], lambda one: one.parameter_slope:
        assert_close(part(found), torch.stack([part(one) for one in each]).mean(0))
    assert_close(found.log_likelihood, laplace.expand(mixture, draws.mean(0), point).log_likelihood)


def test_counts_keep_their_curvature_in_any_group():
    counts = np.array([[0, 0, 0], [0, 1, 0], [1, 1, 0], [5e5, 5e5, 0], [9, 3, 0]])
    scores = np.array([[0, 1, 2], [0, -3, 0], [2, 0, -69], [0, 0, -69], [1, 0, -1000.0]])
    mixture = Mixture.of(tt.Counts().bind(torch.from_numpy(counts), Groups(5, torch.arange(5))))
    expansion = laplace.expand(mixture, torch.from_numpy(scores) @ BASIS.T, torch.zeros(0).double())
    weights = special.softmax(scores, 1)
    sizes = counts.sum(1, keepdims=True)
    expected = (sizes * weights)[..., None] * (np.eye(3) - weights[:, None])
    assert_close(BASIS.T @ expansion.axes @ expansion.slope[..., None], (counts - sizes * weights)[..., None])
    np.testing.assert_allclose(in_scores(expansion), expected, atol=1e-8)


@pytest.mark.parametrize("separation", [1.5, 3, 10])
@pytest.mark.parametrize("size", [1, 2, 10, 200])
def test_small_groups_and_late_components_keep_their_total_curvature(size, separation):
    rng = np.random.default_rng(2)
    time = np.linspace(-1, 1, 20_000 // size)
    is_early = time < -0.5
    scores = np.stack([0 * time, time, np.where(is_early, -69, 3 * time)], 1)
    mixture, point = clusters(scores, size, separation, rng)
    exact = differentiate(mixture, torch.from_numpy(scores[None]), point)
    expansion = laplace.expand(mixture, torch.from_numpy(scores) @ BASIS.T, point)
    assert_has_a_peak(expansion)
    curvature = in_scores(expansion)
    assert curvature[is_early, 2, 2].max() < 1e-9
    np.testing.assert_allclose(curvature.sum(0).diag(), exact.observed.in_scores.sum(0).diag(), rtol=0.2)
    np.testing.assert_allclose(expansion.parameter_curvature.diag(), exact.parameter_curvature.diag(), rtol=0.35)


@pytest.mark.parametrize("family", plain.FAMILIES)
def test_there_is_a_peak_far_from_the_truth_and_where_weights_underflow(family):
    rng = np.random.default_rng(3)
    mixture = plain.draw_case(family, 3, plain.GROUP_SIZES["mixed"], rng).mixture
    for spread in 0.3, 1, 3:
        shape = (mixture.items.groups.count, 3)
        scores = rng.normal(size=(8, *shape)) - 1000 * (rng.random(shape) < 0.3)
        point = torch.from_numpy(rng.normal(0, spread, mixture.prior.size))
        assert_has_a_peak(laplace.expand(mixture, torch.from_numpy(scores) @ BASIS.T, point))
