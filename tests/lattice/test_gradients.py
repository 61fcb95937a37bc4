"""Gradients of `measure`: against the master equation and exact laws, and the errors where there are none."""

import copy
import pickle

import numpy as np
import pytest
import torch

import tasep_torch as tt
from tasep_torch.lattice.last_passage.gradients import recorded_run
from tests.oracles.lattice_case import Lattice
from tests.oracles.rate_derivatives import log_derivatives
from tests.support.lattices import CONTINUOUS, RATES, SEVEN_SITES
from tests.surveys.gradients import FIELDS, log_gradients

TWO_SPECIES = {"hop": (0.9, 0.5), "continuous": True}


def leaf(values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


def gradient(loss, source):
    return torch.autograd.grad(loss, source)[0]


@pytest.mark.parametrize(
    "lattice",
    [
        Lattice(5, alpha=0.6, beta=0.4, site_rates=SEVEN_SITES[:5], continuous=True),
        Lattice(5, **TWO_SPECIES, mix=(0.7, 0.3), alpha=0.6, species_beta=(0.3, 0.8), size=2),
        Lattice(3, **TWO_SPECIES, mix=(0.5, 0.5), alpha=0.6, species_site_rates=((1, 0.4, 1), (1, 1, 2))),
        Lattice(7, **TWO_SPECIES, particles=3, species=(0, 1, 0), size=2, site_rates=SEVEN_SITES),
        Lattice(5, **TWO_SPECIES, particles=3, species=(0, 1, 0), site_rates=(1,) * 5),
        Lattice(4, (0.9, 0.65), (0.5, 0.5), continuous=True, particles=2, site_rates=SEVEN_SITES[:4]),
    ],
    ids=["lane", "long particles", "rates by species", "ring", "homogeneous ring", "drawn species"],
)
def test_every_gradient_is_within_two_percent_of_the_master_equations(lattice):
    slopes = log_derivatives(lattice, FIELDS)
    random = np.random.default_rng(0)
    weights = {field: random.uniform(0, 1, each.shape[1:]) ** 3 for field, each in slopes.items()}
    gradients, _ = log_gradients(lattice, weights, seed=0)
    for field, weight in weights.items():
        truth = (slopes[field] * weight).reshape(len(slopes[field]), -1).sum(1)
        assert np.linalg.norm(gradients[field] - truth) < 0.02 * np.linalg.norm(truth), field


@pytest.mark.parametrize("size", [1, 10, 50])
def test_the_currents_sensitivities_add_up_to_the_current(size):
    logs = leaf(np.log(RATES[:101]))
    stats = tt.measure(
        tt.TASEP(100, logs[0].exp(), site_rates=logs[1:].exp(), particle_size=size, **CONTINUOUS), seed=1
    )
    sensitivities = gradient(stats.current, logs)
    torch.testing.assert_close(sensitivities.sum(), stats.current.cpu(), rtol=1e-4, atol=0)


@pytest.mark.parametrize("is_ring", [False, True])
def test_it_is_the_derivative_of_the_very_run(is_ring):
    """With many blocks of hops. The step is small, so that hardly any hop changes whom it waits for."""

    def loss_at(rates):
        shape = {"particles": 45, "species": [0, 1, 1] * 15} if is_ring else {"alpha": 0.4}
        model = (tt.Ring if is_ring else tt.TASEP)(120, hop=[1, 0.7], site_rates=rates, **shape, **CONTINUOUS)
        stats = tt.measure(model, precision=0.1, burn_in=240, seed=2)
        return ((stats.species_density[0] + 2 * stats.blocked) * torch.linspace(-1, 1, 120).to(stats.current)).sum()

    rates = leaf(RATES[:120])
    slopes = gradient(loss_at(rates), rates)
    step = 1e-3 * slopes / slopes.norm()
    with torch.no_grad():
        rise = (loss_at(rates + step) - loss_at(rates - step)) / 2
    assert rise.item() == pytest.approx((slopes * step).sum().item(), rel=0.02)


@pytest.mark.parametrize("model", [tt.TASEP(40, 0.4, **CONTINUOUS), tt.Ring(40, 9, **CONTINUOUS)], ids=["lane", "ring"])
def test_a_run_too_long_for_its_tape_has_the_same_gradient(model, monkeypatch):
    def found():
        rates = leaf(RATES[:40])
        stats = tt.measure(model.replace(site_rates=rates), precision=0.01, seed=3, device="cpu")
        return gradient(stats.density.square().sum(), rates)

    whole = found()
    monkeypatch.setattr(recorded_run, "_BYTES_FOR_A_THREAD", 2**11)
    torch.testing.assert_close(found(), whole, rtol=1e-9, atol=1e-12)


def test_a_batch_of_unequal_genes_gives_each_its_own_gradient():
    lengths = [70, 9, 40, 66]
    rates = [leaf(RATES[:length], torch.float32) for length in lengths]
    alpha = leaf(0.3)
    genes = tt.TASEP(lengths, alpha, site_rates=rates, particle_size=[3, 1, 3, 3], **CONTINUOUS)
    stats = tt.measure(genes, precision=0.01, seed=4)
    stats.current[[0, 1, 3]].sum().backward()
    assert not rates[2].grad.any()
    from_sites = sum((each.grad * each).sum() for each in rates)
    assert (alpha.grad * alpha + from_sites).item() == pytest.approx(stats.current[[0, 1, 3]].sum().item(), rel=1e-4)

    first = leaf(RATES[:70], torch.float32)
    alone = tt.measure(tt.TASEP(70, 0.3, site_rates=first, particle_size=3, **CONTINUOUS), precision=0.01, seed=4)
    torch.testing.assert_close(gradient(alone.current, first), rates[0].grad)


def test_tensors_in_lists_and_replaced_models_keep_their_gradients():
    slow = leaf(0.5)
    lane = copy.deepcopy(tt.TASEP(4, 0.6, [1.0, slow], **CONTINUOUS)).replace(alpha=[0.3, 0.9])
    assert gradient(tt.measure(lane, precision=0.01, seed=5).current.sum(), slow) > 0
    assert pickle.loads(pickle.dumps(lane)).settings() == lane.settings()


def test_lbfgs_finds_the_rates_behind_a_profile():
    truth = torch.tensor(RATES[:30])
    lane = tt.TASEP(30, 0.1, **CONTINUOUS)
    profile = tt.measure(lane.replace(site_rates=truth), precision=5e-4, seed=6).density
    logs = leaf(np.zeros(30))
    optimiser = torch.optim.LBFGS([logs], max_iter=30, line_search_fn="strong_wolfe")

    def closure():
        optimiser.zero_grad()
        loss = (tt.measure(lane.replace(site_rates=logs.exp()), precision=2e-3, seed=7).density / profile).log()
        loss = loss.square().sum()
        loss.backward()
        return loss

    optimiser.step(closure)
    torch.testing.assert_close(logs.exp(), truth, rtol=0.02, atol=0)


def test_a_result_with_gradients_is_the_same_and_can_be_shown_and_saved(tmp_path):
    stats = tt.measure(tt.TASEP(5, leaf(0.5), [1, 0.5], **CONTINUOUS), precision=0.01, seed=8)
    plain = tt.measure(tt.TASEP(5, 0.5, [1, 0.5], **CONTINUOUS), precision=0.01, seed=8)
    assert repr(stats) == repr(plain)
    assert stats.profile_frame().equals(plain.profile_frame())
    assert stats.to_frame().equals(plain.to_frame())
    assert stats.plot().axes
    stats.save(tmp_path / "stats")
    assert not tt.load(tmp_path / "stats").density.requires_grad
    with torch.no_grad():
        assert not tt.measure(stats.model, precision=0.1).current.requires_grad


def measured(model, field="current"):
    return getattr(tt.measure(model, precision=0.1, seed=0), field).sum()


@pytest.mark.parametrize(
    ("loss_of", "message"),
    [
        (lambda x: measured(tt.TASEP(4, x)), "whole steps.*update='continuous'"),
        (lambda x: measured(tt.TASEP(4, 0.5, [1, 1], [x, 1 - x], **CONTINUOUS)), "respect to mix; detach"),
        (lambda x: measured(tt.TASEP(4, 0.5, back=x, **CONTINUOUS)), "respect to back"),
        (lambda x: measured(tt.TASEP(4, x, detach=0.1, **CONTINUOUS)), "overtake, back, attach or detach"),
        (lambda x: measured(tt.TASEP(4, [x, 0 * x], **CONTINUOUS)), "alpha or beta is 0"),
        (lambda x: measured(tt.TASEP(4, x, **CONTINUOUS), "current_variance"), "current_variance has no gradient"),
        (lambda x: tt.evolve(tt.TASEP(4, x, **CONTINUOUS), 3).density.sum(), "evolve has no gradient.*call measure"),
        (lambda x: tt.evolve(tt.TASEP(4, 0.5), 3, initial_density=x).density.sum(), "evolve has no gradient"),
        (lambda x: tt.simulate(tt.TASEP(4, x, **CONTINUOUS), 3).exit_time.sum(), "simulate has no gradient"),
    ],
)
def test_where_there_is_no_gradient_backward_says_so(loss_of, message):
    x = leaf(0.5)
    loss = loss_of(x) + x
    with pytest.raises(RuntimeError, match=message):
        loss.backward()


@pytest.mark.parametrize("derivative", [torch.autograd.functional.hessian, torch.autograd.functional.jvp])
def test_a_derivative_of_the_gradient_is_refused(derivative):
    with pytest.raises(RuntimeError, match="first derivatives only"):
        derivative(lambda alpha: measured(tt.TASEP(1, alpha, **CONTINUOUS)), leaf(0.7))


def test_members_and_tensors_that_the_gradient_does_not_need_are_no_obstacle():
    alpha = leaf([0.0, 0.5, 0.5])
    mix = leaf([0.5, 0.5])
    lanes = tt.TASEP(4, alpha, [1, 0.5], mix, detach=[[0], [0], [0.1]], **CONTINUOUS)
    slopes = gradient(tt.measure(lanes, precision=0.1, seed=9).current[1], alpha)
    assert slopes.sign().tolist() == [0, 1, 0]


def test_a_model_that_was_made_before_the_optimisers_step_is_refused():
    alpha = leaf(0.5)
    lane = tt.TASEP(4, alpha, **CONTINUOUS)
    measured(lane).backward()
    torch.optim.SGD([alpha], lr=0.1).step()
    with pytest.raises(RuntimeError, match=r"alpha has changed.*make the model again"):
        measured(lane).backward()


def test_results_of_other_calls_can_still_be_shown():
    lane = tt.TASEP(4, leaf(0.5), **CONTINUOUS)
    for result in tt.simulate(lane, 5, seed=0), tt.evolve(lane, [1, 2], lattices=3, seed=0):
        assert "seed 0" in repr(result)
        assert len(result.to_frame())
        assert result.plot().axes
