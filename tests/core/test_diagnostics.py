import numpy as np
import pytest
import torch
from scipy import signal

from tasep_torch.core import diagnostics
from tests.support.tolerances import assert_mean


def autoregressive(memory, *shape):
    noise = np.random.default_rng(0).standard_normal(shape)
    return torch.from_numpy(signal.lfilter([1], [1, -memory], noise, axis=-2))


@pytest.mark.parametrize(("memory", "draws"), [(0, 1000), (0.8, 2001), (-0.3, 1000)])
def test_against_arviz(memory, draws):
    peer = pytest.importorskip("arviz_stats.base").array_stats
    values = autoregressive(memory, 4, draws, 4)
    values[0, :, 1] *= 3
    values[..., 2] = values[..., 2].round()
    values[..., 3] = values[..., 3].exp()
    np.testing.assert_allclose(diagnostics.r_hat(values), peer.rhat(values.numpy(), chain_axis=0, draw_axis=1))
    # ArviZ adds half of the pair of lags at which the sum stops.
    np.testing.assert_allclose(diagnostics.ess(values), peer.ess(values.numpy(), chain_axis=0, draw_axis=1), rtol=0.03)
    np.testing.assert_allclose(diagnostics.interval(values, 0.9).T, np.quantile(values.numpy(), [0.05, 0.95], (0, 1)))


def test_ess_of_a_known_process():
    assert_mean(diagnostics.ess(autoregressive(0.5, 10, 4, 20_000, 1)), 80_000 / 3)


def test_chains_apart_are_noticed():
    values = autoregressive(0, 4, 500, 1) + 3 * torch.arange(4)[:, None, None]
    assert diagnostics.r_hat(values) > 2
    assert diagnostics.ess(values) < 10


def test_too_few_draws_give_nan():
    values = autoregressive(0, 4, 3, 2)
    assert diagnostics.r_hat(values).isnan().all()
    assert diagnostics.ess(values).isnan().all()


def test_nested_r_hat_suits_short_chains():
    random = np.random.default_rng(0)
    stuck_but_spread = torch.from_numpy(random.standard_normal((8192, 1, 1))).expand(-1, 4, -1)
    assert diagnostics.nested_r_hat(stuck_but_spread, superchains=32) < 1.01
    starts = torch.from_numpy(random.standard_normal((32, 1, 1))).repeat_interleave(256, 0)
    remembers_its_start = stuck_but_spread + 0.3 * starts
    assert diagnostics.nested_r_hat(remembers_its_start, superchains=32) > 1.02
