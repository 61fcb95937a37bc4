import numpy as np
import pytest
import torch
from scipy import special

import tasep_torch as tt
from tests.support.mixtures import TIMES, Poissons, draw_growth
from tests.support.tolerances import assert_mean


class DrawnPoissons(Poissons):
    def draw(self, labels, parameters, random):
        return torch.poisson(parameters["rate"][labels], random.generator)


def test_a_family_of_ones_own_is_drawn_from_and_repeats_with_its_seed():
    times, sample = draw_growth(DrawnPoissons(2), 1000, {"rate": [2, 12]}, sigma=0)
    for label, rate in enumerate([2, 12]):
        assert_mean(sample.data[sample.labels == label], rate)
    assert_mean(sample.labels[times == 4], special.expit(-2 + 0.4 * 4))
    _, again = draw_growth(DrawnPoissons(2), 1000, {"rate": [2, 12]}, sigma=0)
    assert torch.equal(again.data, sample.data)


def test_counts_are_multinomial():
    shares = np.array([0.2, 0.5, 0.3])
    sample = tt.draw_ode_mixture(
        tt.constant_growth, np.zeros(5000), np.log(shares), [0, 0], components=tt.Counts(20), seed=0
    )
    assert sample.labels is None
    assert (sample.data.sum(1) == 20).all()
    for counts, share in zip(sample.data.T, shares, strict=True):
        assert_mean(counts, 20 * share)
        assert_mean((counts - 20 * share) ** 2, 20 * share * (1 - share))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"components": "counts"}, TypeError, "components is 'counts'"),
        ({"components": Poissons(2)}, NotImplementedError, "give it a draw method"),
        ({"components": tt.Gaussians(3)}, ValueError, "initial has 2 states"),
        ({"components": tt.Gaussians(2), "parameters": {"mean": [0, 1]}}, ValueError, "parameters needs 'sd'"),
        ({"components": tt.Counts([1, 2])}, ValueError, "total has 2 entries"),
        ({"initial": [[0, -2], [0, 1]]}, ValueError, "initial has 2 rows, but series names 1"),
        ({"link": "proportional"}, ValueError, "states are negative"),
    ],
)
def test_bad_input_is_refused(change, error, message):
    given = {"times": TIMES, "initial": [0, -2], "theta": [0.4], "components": tt.Counts()}
    with pytest.raises(error, match=message):
        tt.draw_ode_mixture(tt.constant_growth, **given | change)
