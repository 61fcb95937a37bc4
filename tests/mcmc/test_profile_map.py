import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tasep_torch.mcmc.profile_map import ProfileMap

MODE = torch.tensor([1.0, -2.0, 0.5], dtype=torch.float64)
ROOT = torch.tensor([[2.0, 0, 0], [0.5, 0.1, 0], [-1.0, 3.0, 1.0]], dtype=torch.float64)

# Both have their mode at 0, and a curvature of 1 there.
SKEWED = stats.loggamma(1)
WALLED = stats.truncnorm(-0.3, np.inf)


def along_axes(points):
    return torch.linalg.solve(ROOT, points - MODE[:, None])


def energy(points):
    """Its axes are independent: one skewed, one that has no density beyond a wall, and one normal."""
    skewed, walled, normal = along_axes(points)
    return skewed.exp() - skewed + torch.where(walled < -0.3, torch.nan, walled**2 / 2) + normal**2 / 2


@pytest.fixture(scope="module")
def transport():
    return ProfileMap.of(energy, MODE, ROOT)


@pytest.mark.parametrize(("axis", "profile"), list(enumerate([SKEWED, WALLED, stats.norm])))
def test_each_axis_has_the_quantiles_of_its_profile(transport, axis, profile):
    reference = torch.linspace(-2.5, 2.5, 41, dtype=torch.float64)
    points, _ = transport.from_reference(reference.expand(3, -1))
    np.testing.assert_allclose(profile.cdf(along_axes(points)[axis]), stats.norm.cdf(reference), atol=0.015)


def test_the_map_of_a_normal_is_its_root():
    transport = ProfileMap.of(lambda points: along_axes(points).square().sum(0) / 2, MODE, ROOT)
    reference = torch.linspace(-9, 9, 30, dtype=torch.float64).view(3, -1)
    points, log_volume = transport.from_reference(reference)
    np.testing.assert_allclose(along_axes(points), reference, atol=1e-12)
    np.testing.assert_allclose(log_volume, 0, atol=1e-12)


REFERENCES = st.lists(st.floats(-4, 4) | st.floats(-50, 50), min_size=3, max_size=3)


@given(REFERENCES)
def test_the_inverse_gives_the_reference_back(transport, coordinates):
    reference = MODE.new_tensor(coordinates)[:, None]
    points, _ = transport.from_reference(reference)
    np.testing.assert_allclose(transport.to_reference(points), reference, atol=1e-8)


@given(REFERENCES)
def test_the_volume_is_the_determinant_of_finite_differences(transport, coordinates):
    reference = MODE.new_tensor(coordinates)[:, None]
    step = 1e-6
    ahead, _ = transport.from_reference(reference + step * torch.eye(3, dtype=torch.float64))
    behind, _ = transport.from_reference(reference - step * torch.eye(3, dtype=torch.float64))
    jacobian = (ahead - behind) / (2 * step)
    _, log_volume = transport.from_reference(reference)
    assert log_volume.item() == pytest.approx((jacobian.logdet() - ROOT.logdet()).item(), abs=1e-4)


def test_the_map_has_no_gap_or_overlap_at_its_knots(transport):
    reference = torch.linspace(-5, 5, 4001, dtype=torch.float64)
    points, _ = transport.from_reference(reference.expand(3, -1))
    steps = along_axes(points).diff()
    assert (steps > 0).all()
    np.testing.assert_allclose(steps[:, 1:] / steps[:, :-1], 1, atol=0.05)


def test_a_lost_chain_spoils_no_other(transport):
    points, log_volume = transport.from_reference(MODE.new_tensor([0, torch.nan, torch.inf]).expand(3, -1))
    assert points.isfinite().all(0).tolist() == log_volume.isfinite().tolist() == [True, False, False]
