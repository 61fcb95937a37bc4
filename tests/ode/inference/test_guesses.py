import math

import pytest
import torch
from torch.distributions import Dirichlet, LogNormal, Normal, Uniform

from tasep_torch.core.devices import CPU
from tasep_torch.ode.inference.guesses import read_guess
from tasep_torch.ode.priors import prior_of

NAMES = ("rate", "known", "share", "shift")
PRIOR = prior_of("prior", [LogNormal(1.0, 2.0), 0.1, Uniform(0.0, 1.0), Normal(3.0, 2.0)], None, CPU)


def test_guesses_are_put_in_standard_coordinates():
    points = read_guess([[math.exp(3), 0.1, 0.5, 0], [math.exp(-1), 0.1, 0.5, 7]], PRIOR, NAMES)
    assert points.flatten().tolist() == pytest.approx([1, 0, -1.5, -1, 0, 2], abs=1e-3)


def test_a_dict_leaves_the_rest_to_the_search():
    points = read_guess({"shift": 5}, PRIOR, NAMES)
    assert points.isnan().tolist() == [[True, True, False]]
    assert points[0, 2].item() == pytest.approx(1, abs=1e-3)


def test_a_simplex_has_fewer_coordinates_than_values():
    prior = prior_of("prior", Dirichlet(torch.ones(3)), None, CPU)
    points = read_guess(torch.tensor([0.2, 0.7, 0.1]), prior, ("a", "b", "c"))
    assert prior.values(points.T)[:, 0].tolist() == pytest.approx([0.2, 0.7, 0.1])


@pytest.mark.parametrize(
    ("guess", "message"),
    [
        ({"speed": 1}, "key 'speed', which names no parameter"),
        ({"rate": [1, 2]}, "2 values for rate"),
        ({"rate": -1}, "-1 for rate, which is not inside the support"),
        ({"share": 2}, "2 for share, which is not inside the support"),
        ({"shift": math.inf}, "inf for shift, which is not inside the support"),
        ([1, 0.2, 0.5, 0], "0.2 for known, which prior fixes at 0.1"),
        ([1, 0.5, 0], r"shape \[3\]; pass one value for each"),
    ],
)
def test_a_bad_guess_is_refused(guess, message):
    with pytest.raises(ValueError, match=message):
        read_guess(guess, PRIOR, NAMES)
