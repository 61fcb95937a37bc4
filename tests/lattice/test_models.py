"""Models: what they refuse, and how they are copied, changed and printed."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tasep_torch as tt
from tasep_torch.lattice.models import model_from
from tests.support.lattices import (
    CONTINUOUS,
    any_model,
)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *[({"alpha": bad}, r"alpha.*\[0, 1\]") for bad in (-0.1, 1.1, float("nan"))],
        *[({"hop": [0.5, bad]}, r"hop.*\(0, 1\]") for bad in (0, 2, float("nan"), float("inf"))],
        ({"mix": [1.5, -0.5]}, r"mix.*\(0, 1\]"),
        ({"mix": [0.2, 0.3, 0.5]}, "hop has length 2 and mix 3.*per species"),
        ({"mix": [0.5, 0.6]}, "mix sums to 1.1; divide"),
        ({"hop": []}, "hop has shape"),
        ({"hop": "fast"}, "hop holds.*numbers"),
        *[({"length": bad}, "length is .*; pass") for bad in (0, 2.5, float("nan"), None, True)],
    ],
)
def test_a_bad_value_is_refused(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tt.TASEP(**{"length": 20, "alpha": 0.8, "hop": [0.9, 0.6], **change})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tt.TASEP(3, 0.5, site_rates=[1, 0, 1]), "site_rates holds 0.0; pass finite factors above 0"),
        (lambda: tt.TASEP(3, 0.5, site_rates=[1, np.inf, 1]), "site_rates holds inf; pass finite"),
        (lambda: tt.TASEP([3, 3], 0.5, site_rates=np.ones((3, 3))), r"length \[2\], site_rates \[3\]"),
        (lambda: tt.TASEP(3, 0.5, site_rates=[1, 1]), "site_rates has length 2, but length is 3"),
        (lambda: tt.TASEP([3, 2], 0.5, site_rates=[[1, 1], [1, 1, 1]]), "site_rates has length"),
        (lambda: tt.TASEP(2, 0.5, 0.8, site_rates=[1, 2]), "hop times site_rates reaches 1.6"),
        (lambda: tt.TASEP(2, 0.5, beta=-1, **CONTINUOUS), "beta holds -1.0; pass a rate from 0"),
        (lambda: tt.TASEP(2, 0.5, 0, **CONTINUOUS), "hop holds 0.0; pass a rate above 0"),
        (lambda: tt.TASEP(2, 0.5, update="random-sequential"), "pass 'continuous', which is the same"),
        (lambda: tt.simulate(tt.TASEP(2, [0.5, 0]), 1), "alpha or beta is 0.*call measure"),
        (lambda: tt.simulate(tt.TASEP(2, 0.5, beta=0), 1), "alpha or beta is 0.*call measure"),
        (lambda: tt.simulate(tt.TASEP(3, 1, site_rates=[1, 1e9, 1], **CONTINUOUS), 10**5), "lower the fastest"),
        (lambda: tt.TASEP(2, [0.5] * 2, beta=[0.5] * 3), r"alpha \[2\], beta \[3\]"),
        (lambda: tt.TASEP(2, 0.5, update="random"), "update is 'random'"),
        (lambda: tt.TASEP(2, 0.5, mix_step=3), "mix_step needs"),
        (lambda: tt.TASEP(2, 0.5, particle_size=0), "particle_size is 0"),
        (lambda: tt.Ring(10, 4, particle_size=3), "overfull"),
        (lambda: tt.Ring(10, 2, [1, 0.5], species=[0, 2]), "species must hold"),
        (lambda: tt.simulate(tt.Ring(10, 10), hops=5), "empty or full"),
        (lambda: tt.simulate(tt.Ring(10, 4), 5), "Pass hops for a Ring"),
    ],
)
def test_a_model_that_makes_no_sense_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_model_cannot_be_changed(duplicate):
    hop = np.array([0.9, 0.6])
    original = tt.TASEP(3, 0.5, hop, site_rates=[1, 0.5, 1])
    hop[0] = 0.1
    for model in original, duplicate(original):
        with pytest.raises(AttributeError, match=r"replace\(alpha="):
            model.alpha = 7
        with pytest.raises(AttributeError, match="cannot be changed"):
            del model.hop
        for values in model.hop, model.mix, model.site_rates:
            with pytest.raises(ValueError, match="read-only"):
                values[0] = 0.2
        assert model.hop.tolist() == [0.9, 0.6]
        assert model.replace(alpha=0.25).settings() == model.settings() | {"alpha": 0.25}
        with pytest.raises(ValueError, match="alpha holds 7"):
            model.replace(alpha=7)


def test_replacing_parameters_keeps_only_a_mix_that_was_chosen():
    assert tt.TASEP(5, 0.5, 0.5).replace(hop=[0.5, 0.9]).mix.tolist() == [0.5, 0.5]
    assert tt.TASEP(5, 0.5, [1, 0.5], [0.2, 0.8]).replace(hop=[0.5, 0.9]).mix.tolist() == [0.2, 0.8]
    fixed = tt.Ring(10, 3, [0.5, 0.9], species=[0, 1, 0])
    with pytest.raises(ValueError, match="pass species=None too"):
        fixed.replace(mix=[0.5, 0.5])
    assert fixed.replace(mix=[0.5, 0.5], species=None).species is None


@given(any_model() | st.just(tt.TASEP([4], 0.5, 0.5, site_rates=np.ones((3, 4)))))
def test_a_model_comes_back_from_its_settings(model):
    again = model_from(model.settings())
    assert (again.settings(), again.batch) == (model.settings(), model.batch)


def test_a_printed_model_shows_its_update_and_its_batch():
    assert repr(tt.TASEP(20, 1, beta=1)).endswith("beta=1.0, update='parallel')")
    assert repr(tt.TASEP(20, 1, [1, 0.5], beta=[0.9, 0.1])).endswith("), a batch of 2")


def test_replacing_the_length_invents_no_site_rates():
    model = tt.TASEP([2, 3], 0.5, site_rates=[[0.2, 0.5], [0.1, 0.5, 0.3]])
    with pytest.raises(ValueError, match="longer than its site_rates"):
        model.replace(length=[3, 2])
    assert model.replace(length=[1, 3]).site_rates.tolist() == [[0.2, 1, 1], [0.1, 0.5, 0.3]]
