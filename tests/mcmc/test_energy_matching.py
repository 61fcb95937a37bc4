import torch

from tasep_torch.mcmc.energy_matching import matched
from tasep_torch.mcmc.straightening import Straightening
from tasep_torch.mcmc.transport_map import TriangularMap
from tests.support.targets import Energy, draw_log_gammas, log_gammas, seeded


def fitted_and_matched(energy, points, random):
    weights = torch.ones_like(points[0])
    fitted = TriangularMap.fit(points, weights, Straightening(points[:, 0], 0 * points[:, 0]), len(points))
    once = matched(fitted, Energy(energy), points, weights, random)
    return fitted, matched(once, Energy(energy), points, weights, random)


def sd_of_log_weights(transport, energy, points):
    reference, log_volume = transport.to_reference(points)
    return (reference.square().sum(0) / 2 + log_volume - energy(points)).std()


def test_energies_fix_a_map_that_few_points_do_not_however_thin_the_target_is():
    random = seeded()
    sds = torch.logspace(0, -6, 12, dtype=torch.float64, device=random.device)[:, None]
    turn = torch.linalg.qr(random.normal(12, 12)).Q

    def energy(x):
        return ((turn.T @ x) / sds).square().sum(0) / 2

    few, fresh = (turn @ (sds * random.normal(12, 2500))).split([500, 2000], 1)
    fitted, refined = fitted_and_matched(energy, few, random)
    assert sd_of_log_weights(fitted, energy, fresh) > 0.5  # 400 coefficients from 500 points give about 0.9
    assert sd_of_log_weights(refined, energy, fresh) < 0.1


def test_a_skew_is_learnt():
    random = seeded()
    points, fresh = draw_log_gammas(1, 8000, random).chunk(2, 1)
    fitted, refined = fitted_and_matched(log_gammas, points, random)
    assert sd_of_log_weights(refined, log_gammas, fresh) < sd_of_log_weights(fitted, log_gammas, fresh) / 2
