import pytest

from tasep_torch.mcmc import pcn_second_map
from tests.support.targets import Energy, assert_moment, converged_draws, log_gammas, seeded


def banana(x):
    return x[0] ** 2 / 2 + (x[1] - x[0] ** 2) ** 2 / (2 * 0.05**2) + (x[2] - x[1]) ** 2 / 2


def test_a_thin_ridge_is_followed():
    x = converged_draws("pcn", Energy(banana), 3, seeded(), first_sd=0.05)
    assert_moment(x[0] ** 2, 1)
    assert_moment(x[2], 1)
    assert_moment((x[1] - x[0] ** 2) ** 2, 0.05**2)


@pytest.mark.parametrize("has_two_maps", [False, True])
def test_a_bent_and_skewed_target_in_twenty_dimensions(has_two_maps, monkeypatch):
    if has_two_maps:
        monkeypatch.setattr(pcn_second_map, "_POOR_FIT", 0)
        monkeypatch.setattr(pcn_second_map, "_MOST_ROUNDS", 1)

    def energy(x):
        return x[0] ** 2 / 2 + (x[1] - x[0] ** 2 / 8) ** 2 / (2 * 0.05**2) + log_gammas(10 * x[2:])

    x = converged_draws("pcn", Energy(energy), 20, seeded(), first_sd=0.05)
    assert_moment(x[0] ** 2, 1)
    assert_moment((x[1] - x[0] ** 2 / 8) ** 2, 0.05**2)
    assert_moment((5 * x[2:]).exp().mean(0), 1)
