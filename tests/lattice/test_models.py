"""Models: what they refuse, and how they are copied, changed and printed."""

import copy
import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tasep_torch as tt
from tasep_torch.lattice.models import model_from
from tests.oracles import master_equation
from tests.oracles.lattice_case import Lattice
from tests.support.lattices import CONTINUOUS, any_model, model_of

MOVES = {"overtake": [[0, 0.5], [0.1, 0]], "back": [0.2, 0.1], "attach": 0.05, "detach": [0.01, 0]}
BY_SPECIES = [[1, 0.5, 1], [0.2, 1, 1]]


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


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *[({name: rates, "update": "parallel"}, f"{name} is a move in continuous") for name, rates in MOVES.items()],
        *[({name: -np.ones_like(rates)}, f"{name} holds -1.0; pass a rate from 0") for name, rates in MOVES.items()],
        ({"attach": float("nan")}, "attach holds nan"),
        ({"overtake": 0.5}, r"overtake has shape \[\].*square table"),
        ({"overtake": np.ones((3, 3))}, "hop has 2 species"),
        ({"back": [0.1, 0.2, 0.3]}, r"back 3.*back=values\[:, None\]"),
        ({"detach": [[0.1]] * 3, "attach": [0.1, 0.2]}, r"attach \[2\], detach \[3\]"),
        ({"species_beta": [0.5, 0.5], "beta": 0.5}, "beta and species_beta are both given"),
        ({"species_beta": [0.5]}, "species_beta 1; give each one value per species"),
        ({"species_beta": [0.5, 0]}, "species_beta holds 0.0; pass a rate above 0"),
        ({"species_beta": [0.5, 2], "update": "parallel"}, "species_beta holds 2.0; pass a probability"),
        ({"species_site_rates": [1, 1, 1]}, r"species_site_rates has shape \[3\]; pass \[2, 3\]"),
        ({"species_site_rates": np.zeros((2, 3))}, "species_site_rates holds 0.0"),
        ({"species_site_rates": [[1, 1, 1], [1, 2, 1]], "update": "parallel"}, "species_site_rates reaches 1.2"),
    ],
)
def test_a_bad_move_or_rate_by_species_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        tt.TASEP(**{"length": 3, "alpha": 0.8, "hop": [0.9, 0.6], **CONTINUOUS, **change})


@pytest.mark.parametrize(
    "model",
    [
        tt.TASEP(3, 0.5, [1, 2], species_beta=[0.3, 4], species_site_rates=BY_SPECIES, **MOVES, **CONTINUOUS),
        tt.TASEP([2, 3], 0.5, [1, 2], species_site_rates=BY_SPECIES, back=[[[0.1]], [[0]]], **CONTINUOUS),
        tt.Ring(3, 2, [1, 2], [0.3, 0.7], species=[1, 0], species_site_rates=BY_SPECIES, **MOVES, **CONTINUOUS),
        tt.Step(3, [1, 0.5], species_site_rates=BY_SPECIES),
    ],
    ids=["lane", "batch", "ring", "step"],
)
def test_moves_and_rates_by_species_survive_every_copy(model):
    stored = model_from(json.loads(json.dumps(model.settings())))
    for again in stored, pickle.loads(pickle.dumps(model)), model.replace():
        assert (again.settings(), again.batch, repr(again)) == (model.settings(), model.batch, repr(model))
        assert not again.species_site_rates.flags.writeable


def test_a_move_is_printed_and_stored_only_while_the_model_has_it():
    plain = tt.TASEP(3, 0.5, **CONTINUOUS)
    langmuir = plain.replace(attach=0.1, detach=0.2)
    assert repr(langmuir).endswith("alpha=0.5, attach=0.1, detach=[0.2], update='continuous')")
    assert langmuir.settings() == plain.settings() | {"attach": 0.1, "detach": [0.2]}
    assert langmuir.replace(attach=None, detach=None).settings() == plain.settings()


@pytest.mark.parametrize(
    ("model", "own_names"),
    [(tt.TASEP(3, 0.5), "alpha beta mix_step"), (tt.Ring(3, 1), "particles species"), (tt.Step(3), "")],
)
def test_a_plain_model_has_the_settings_by_which_stored_runs_are_known(model, own_names):
    assert set(model.settings()) == set(f"model update length particle_size hop mix site_rates {own_names}".split())


def test_site_rates_by_species_multiply_the_shared_ones():
    model = tt.TASEP(3, 0.5, [1, 0.5], site_rates=[0.5, 1, 0.1], species_site_rates=BY_SPECIES)
    assert model.hop_rates(np.array([0])).tolist() == [[[0.5, 0.5, 0.1], [0.05, 0.5, 0.05]]]
    ragged = tt.TASEP([2, 3], 0.5, [1, 0.5], species_site_rates=BY_SPECIES)
    assert ragged.last_hop_rates(np.arange(2)).tolist() == [[0.5, 0.5], [1, 0.5]]
    with pytest.raises(ValueError, match="longer than its species_site_rates"):
        ragged.replace(length=[3, 2])


@pytest.mark.parametrize("move", MOVES)
def test_simulate_sends_a_model_with_another_move_to_evolve(move):
    with pytest.raises(ValueError, match="call evolve"):
        tt.simulate(tt.TASEP(3, 0.5, [1, 2], **{move: MOVES[move]}, **CONTINUOUS), 5)


@st.composite
def lattices_that_may_stop(draw):
    species = draw(st.integers(1, 2))
    length = draw(st.integers(2, 4))
    size = draw(st.integers(1, 2))
    rate = st.sampled_from([0, 0.7])
    for_each_species = st.tuples(*[rate] * species)
    ends = st.fixed_dictionaries({"alpha": rate, "beta": rate})
    ring = st.fixed_dictionaries({"particles": st.integers(0, length // size)})
    moves = {"overtake": st.tuples(*[for_each_species] * species), "back": for_each_species}
    moves |= {"attach": rate, "detach": for_each_species}
    options = draw(ends | ring) | draw(st.fixed_dictionaries({}, optional=moves))
    mix = (1,) if species == 1 else (0.3, 0.7)
    return Lattice(length, (1, 0.4)[:species], mix, size=size, continuous=True, **options)


@given(lattices_that_may_stop())
def test_a_model_knows_whether_it_stops_and_whether_its_end_is_left_to_chance(lattice):
    model = model_of(lattice)
    member = np.array([0])
    truth = master_equation.solve(lattice)
    if model.stands_still(member):
        assert truth.current == pytest.approx(0, abs=1e-12)
        assert truth.variance == pytest.approx(0, abs=1e-12)
        # A full ring is averaged over where it could have started.
        expected = truth.species_density.mean(1, keepdims=True) if lattice.is_ring else truth.species_density
        found = np.outer(model.species_shares(member), model.exact_density(member))
        assert abs(found - expected).max() < 1e-9
    elif not model.traps_particles(member):
        assert not truth.ends_by_chance


def test_a_printed_model_shows_its_update_and_its_batch():
    assert repr(tt.TASEP(20, 1, beta=1)).endswith("beta=1.0, update='parallel')")
    assert repr(tt.TASEP(20, 1, [1, 0.5], beta=[0.9, 0.1])).endswith("), a batch of 2")


def test_replacing_the_length_invents_no_site_rates():
    model = tt.TASEP([2, 3], 0.5, site_rates=[[0.2, 0.5], [0.1, 0.5, 0.3]])
    with pytest.raises(ValueError, match="longer than its site_rates"):
        model.replace(length=[3, 2])
    assert model.replace(length=[1, 3]).site_rates.tolist() == [[0.2, 1, 1], [0.1, 0.5, 0.3]]
