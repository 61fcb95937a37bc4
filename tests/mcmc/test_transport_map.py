from dataclasses import replace

import pytest
import torch

from tasep_torch.mcmc import conditionals
from tasep_torch.mcmc.straightening import Straightening
from tasep_torch.mcmc.transport_map import TriangularMap
from tests.support.targets import seeded

NUDGE = 1e-6


@pytest.mark.parametrize("curved_axes", [0, 3, 5])
@pytest.mark.parametrize("option", [0, 1, -1])
@pytest.mark.parametrize("is_skewed", [False, True])
def test_the_map_can_be_undone_and_knows_its_jacobian(curved_axes, option, is_skewed):
    random = seeded()
    x = random.normal(5, 2000)
    x[1] = x[1] * 0.1 + x[0] ** 2
    log_scale = x.new_tensor([0.5, 0, 2, 0.1, 0])
    straightening = Straightening(0 * log_scale, log_scale).options(x.std(1))[option]
    transport = TriangularMap.fit(x, random.uniform(2000), straightening, curved_axes)
    if is_skewed:
        transport = replace(transport, skews=random.normal(5, 1) / 2)
    there = transport.to_reference(x)
    back = transport.from_reference(there.points)
    torch.testing.assert_close(back.points, x)
    torch.testing.assert_close(back.log_volume, there.log_volume)

    nudges = NUDGE * torch.eye(5).to(x)
    for index in range(20):
        ahead = transport.to_reference(x[:, index, None] + nudges).points
        behind = transport.to_reference(x[:, index, None] - nudges).points
        log_determinant = ((ahead - behind) / (2 * NUDGE)).slogdet().logabsdet
        assert log_determinant.item() == pytest.approx(-there.log_volume[index].item(), abs=1e-4)


@pytest.mark.parametrize("curved_axes", [0, 3, 5])
def test_the_kernel_and_torch_give_the_same_map(curved_axes, monkeypatch):
    x = seeded().normal(5, 203).cpu()
    x[1] += x[0] ** 2
    transport = TriangularMap.fit(x, torch.ones_like(x[0]), Straightening(x[:, 0], 0 * x[:, 0]), curved_axes)
    far = 4 * x  # some scores are clipped
    by_kernel = [transport.to_reference(far), transport.from_reference(far)]
    monkeypatch.setattr(conditionals, "_is_compiled", lambda _: False)
    torch.testing.assert_close([transport.to_reference(far), transport.from_reference(far)], by_kernel)


def test_a_parabola_is_made_straight_though_it_lies_along_the_widest_axis():
    x = seeded().normal(2, 5000)
    x[1] = 0.1 * x[1] + 2 * x[0] ** 2
    unbent = Straightening(x[:, 0], log_scale=0 * x[:, 0])
    weights = torch.ones_like(x[0])
    affine = TriangularMap.fit(x, weights, unbent, curved_axes=0).misfit(x, weights)
    curved = TriangularMap.fit(x, weights, unbent, curved_axes=2).misfit(x, weights)
    assert affine - curved > 2  # the exact map would gain ln(2√2 / 0.1), or 3.3


@pytest.mark.parametrize("is_straight", [True, False])
def test_a_ridge_is_straightened_only_if_that_makes_it_straight(is_straight):
    noise = seeded().normal(2, 4000)
    first = 1 + 0.2 * noise[0].clamp(-4, 4)
    second = (2 - first if is_straight else 1 / first) + 0.001 * noise[1]
    logarithms = torch.stack([first, second]).log()
    chosen = Straightening(0 * noise[:, 0], log_scale=torch.ones_like(noise[:, 0])).refitted(logarithms)
    assert bool(chosen.steps) == is_straight
