"""`simulate` on the models beyond the paper's."""

import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import tasep_torch as tt
from tasep_torch import exact
from tasep_torch.core.devices import CPU
from tasep_torch.lattice.last_passage.geometry import geometry_of
from tasep_torch.lattice.last_passage.plan import Plan
from tasep_torch.lattice.last_passage.records import Lattices
from tasep_torch.lattice.last_passage.state import LatticeState
from tasep_torch.lattice.models import model_from
from tests.support.lattices import fields, probability, seeds
from tests.support.tolerances import assert_mean

CONTINUOUS = {"update": "continuous"}
RATES = np.random.default_rng(0).uniform(0.3, 1, 9000)
TIDE = np.array([[1, 0], [0.5, 0.5], [0, 1]])


def run_of(model, rows, lattices=1, **options):
    return tt.simulate(
        model, **{"hops" if isinstance(model, tt.Ring) else "particles": rows}, lattices=lattices, **options
    )


@st.composite
def any_model(draw):
    length, size = draw(st.integers(2, 70)), draw(st.integers(1, 4))
    options = {
        "hop": draw(st.lists(probability, min_size=1, max_size=3)),
        "site_rates": draw(st.sampled_from([None, RATES[:length]])),
        "particle_size": min(size, length - 1),
        "update": draw(st.sampled_from(["parallel", "continuous"])),
    }
    kind = draw(st.sampled_from([tt.TASEP, tt.Ring, tt.Step]))
    if kind is tt.Ring:
        return tt.Ring(length, draw(st.integers(1, (length - 1) // options["particle_size"])), **options)
    return (
        tt.Step(length, **options)
        if kind is tt.Step
        else tt.TASEP(length, draw(probability), beta=draw(st.none() | probability), **options)
    )


@given(any_model(), st.integers(1, 40), seeds)
def test_particles_exclude_one_another_and_keep_their_order(model, rows, seed):
    run = run_of(model, rows, 2, seed=seed, device="cpu")
    diagram, size = run.diagram(1).numpy(), model.particle_size
    species = "".join(map(str, run.species[1].numpy() + 1))
    assert diagram.min() >= 0
    assert (run.exit_time.diff() > 0).all()
    for row in diagram:
        (sites,) = np.nonzero(row[: model.length] if isinstance(model, tt.TASEP) else row)
        seen = "".join(map(str, row[sites[::-1]]))
        assert seen in species * (2 if isinstance(model, tt.Ring) else 1)
        assert (np.diff(sites) >= size).all()
        assert isinstance(model, tt.TASEP) or len(seen) == len(species)


@given(any_model(), st.integers(1, 70), st.integers(1, 6), seeds)
def test_few_lattices_are_the_first_of_many(model, rows, lattices, seed):
    few, many = (run_of(model, rows, count, seed=seed, device="cpu") for count in (lattices, 600))
    assert all(
        torch.equal(getattr(few, name), getattr(many, name)[:lattices]) for name in ("trials", "species", "exit_time")
    )


@pytest.mark.parametrize("update", ["parallel", "continuous"])
def test_each_lattice_follows_its_own_parameters(update):
    lengths, sizes, alphas = [50, 3, 33, 50, 64] * 9, [1, 2, 5, 1, 1] * 9, np.linspace(0.1, 1, 45)
    hops, rates = np.stack([alphas[::-1], alphas * 0 + 0.7], 1), [RATES[n : n + size] for n, size in enumerate(lengths)]
    batch = tt.simulate(
        tt.TASEP(lengths, alphas, hops, beta=alphas**2, site_rates=rates, particle_size=sizes, update=update),
        30,
        seed=0,
    )
    for n in range(0, 45, 4):
        model = tt.TASEP(
            lengths[n],
            alphas[n],
            hops[n],
            beta=alphas[n] ** 2,
            site_rates=rates[n],
            particle_size=sizes[n],
            update=update,
        )
        alone = tt.simulate(model, 30, 45, seed=0)
        assert torch.equal(batch.exit_time[n], alone.exit_time[n])
        assert torch.equal(batch.diagram(n), alone.diagram(n))


def test_lattices_broadcast_with_the_batch():
    run = tt.simulate(tt.TASEP(5, 1, [[1.0], [0.1]]), 7, (3, 2), seed=0)
    assert run.trials.shape == (3, 2, 7)
    assert (run.trials[:, 0] == 5).all()
    assert run.trials[:, 1].double().mean() > 30
    with pytest.raises(ValueError, match=r"pass \[3, 2\]"):
        tt.simulate(run.model, 7, 3)


def test_free_time_is_gamma_distributed():
    run = tt.simulate(tt.TASEP(7, 3e-4, 2e-4, **CONTINUOUS), 100, 1000, seed=1)
    assert stats.kstest(run.trials.cpu().numpy().ravel(), stats.gamma(7, scale=5000).cdf).pvalue > 1e-4


def test_continuous_time_loses_nothing_on_long_runs():
    run = tt.simulate(tt.TASEP(1, 1e-3, 1, **CONTINUOUS), 2 * 10**6, seed=2)
    assert run.exit_time.max() > 1e9
    assert torch.equal(run.exit_time - run.entry_time, run.trials)
    assert_mean(run.trials[0, -200_000:], 1)


def test_steps_have_their_exact_means():
    assert_mean(tt.simulate(tt.Step(2, **CONTINUOUS), 2, 10**6, seed=3).exit_time[:, -1], 3.5)
    assert_mean(tt.simulate(tt.Step(6, 0.6), 4, 10**6, seed=3).exit_time[:, -1], 19.032632086)


@pytest.mark.parametrize("options", [{"hop": 0.6}, CONTINUOUS])
def test_steps_tend_to_tracy_widom(options):
    centre, scale = exact.step_scaling(800, 800, **options)
    scaled = (tt.simulate(tt.Step(800, **options), 800, 2000, seed=4).exit_time[:, -1] - centre) / scale
    assert_mean(scaled, exact.TRACY_WIDOM_MEAN)
    assert_mean((scaled - scaled.mean()) ** 2, exact.TRACY_WIDOM_VARIANCE)


def test_a_slow_bond_ahead_of_a_step():
    rates = np.concatenate([[0.2], np.ones(99)])
    trials = tt.simulate(tt.Step(100, site_rates=rates, **CONTINUOUS), 120, 4000, seed=5).trials
    # Particle n is followed up to site 100 − n, so particle 99 is the last to cross the bond.
    assert_mean(trials[:, 99], 104)
    assert_mean(trials[:, 100], 100)


def test_a_rings_trials_tell_its_species():
    run = tt.simulate(tt.Ring(200, 60, [0.9, 0.6], [0.3, 0.7]), hops=300, lattices=200, seed=6)
    assert_mean(run.species, 0.7)
    assert_mean(run.trials * run.trials.new_tensor([9, 6])[run.species], 3000)
    assert torch.equal(tt.fit_em(run.trials, 300, 2, seed=0).labels, run.species.long())


@pytest.mark.parametrize("update", ["parallel", "continuous"])
def test_the_mix_is_that_of_the_time_of_entry(update):
    run = tt.simulate(tt.TASEP(40, 0.8, [0.9, 0.6], TIDE, mix_step=50, update=update), 80, 500, seed=7)
    period = (run.entry_time / 50).floor()
    assert (run.species[period == 0] == 0).all()
    assert (run.species[period >= 2] == 1).all()
    assert_mean(run.species[period == 1], 0.5)


MODELS_FOR_TRITON = [
    tt.TASEP(9, 0.5, [0.9, 0.4], beta=0.3, site_rates=RATES[:9], particle_size=3, **CONTINUOUS),
    tt.TASEP([5, 7, 6], [0.2, 0.5, 1], [0.9, 0.4], TIDE, mix_step=4, beta=[0.3, 0.1, 1]),
    tt.TASEP([70, 100, 66], 0.9, [0.9, 0.4], TIDE, mix_step=30, particle_size=10),
    tt.TASEP(90, 0.9, [0.9, 0.4], particle_size=37, site_rates=RATES[:90], **CONTINUOUS),
    tt.TASEP(8192 + 3, 0.9, [0.9, 0.8], particle_size=5, beta=0.01),
    tt.Step(40, [0.9, 0.4], site_rates=RATES[:40], particle_size=2),
    tt.Ring(12, [4, 5, 7], [0.9, 0.4]),
    tt.Ring(83, [35, 40, 41], [0.9, 0.4], site_rates=RATES[:83], particle_size=2, **CONTINUOUS),
    tt.Ring(8200, 8198, 0.7),
]


@pytest.mark.parametrize("model", MODELS_FOR_TRITON, ids=range(len(MODELS_FOR_TRITON)))
def test_triton_gives_the_same_runs(with_triton, model):
    shape = (1, 3) if np.max(model.length) < 1000 else 1
    ours, cpu = (
        with_triton(run_of, model, 3 if shape == 1 else 6, shape, seed=9),
        run_of(model, 3 if shape == 1 else 6, shape, seed=9, device="cpu"),
    )
    assert torch.equal(fields(ours), fields(cpu))
    assert torch.equal(ours.exit_time.cpu(), cpu.exit_time)


@pytest.mark.parametrize("index", [0, 3, 4, 6, 7])
def test_triton_gives_the_same_sums(with_triton, index):
    model = MODELS_FOR_TRITON[index]

    def two_segments(device):
        members = np.arange(np.prod(model.batch, dtype=int))
        state = LatticeState.start(
            Plan(geometry_of(model), members, 1), Lattices(members + 5, members), torch.device(device)
        )
        profile = isinstance(model, tt.TASEP) or model.site_rates is not None
        state.advance(1)
        segment = state.advance(2 if model.length > 1000 else 6, checkpoints=2, profile=profile)
        records = segment.checkpoint_times, segment.particle_counts, segment.column_sums, segment.stays
        in_row = state.in_row()
        results = [state.history, state.last_row * in_row, *records]
        return [result.cpu() for result in results if result is not None]

    for ours, cpu in zip(with_triton(two_segments), two_segments(CPU), strict=True):
        assert torch.equal(ours, cpu)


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
def test_bad_models_are_refused(make, message):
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


@given(any_model() | st.just(tt.TASEP([4], 0.5, 0.5, site_rates=np.ones((3, 4)))))
def test_a_model_comes_back_from_its_settings(model):
    again = model_from(model.settings())
    assert (again.settings(), again.batch) == (model.settings(), model.batch)


def test_a_printed_model_shows_its_update_and_its_batch():
    assert repr(tt.TASEP(20, 1, beta=1)).endswith("beta=1.0, update='parallel')")
    assert repr(tt.TASEP(20, 1, [1, 0.5], beta=[0.9, 0.1])).endswith("), a batch of 2")


def test_a_short_run_on_a_sparse_ring_keeps_no_time_for_each_hole():
    ring = tt.Ring(2**30, 3, 0.5)
    assert_mean(tt.simulate(ring, hops=100, lattices=1000, seed=0).trials, 200)


def test_replacing_parameters_keeps_only_a_mix_that_was_chosen():
    assert tt.TASEP(5, 0.5, 0.5).replace(hop=[0.5, 0.9]).mix.tolist() == [0.5, 0.5]
    assert tt.TASEP(5, 0.5, [1, 0.5], [0.2, 0.8]).replace(hop=[0.5, 0.9]).mix.tolist() == [0.2, 0.8]
    fixed = tt.Ring(10, 3, [0.5, 0.9], species=[0, 1, 0])
    with pytest.raises(ValueError, match="pass species=None too"):
        fixed.replace(mix=[0.5, 0.5])
    assert fixed.replace(mix=[0.5, 0.5], species=None).species is None
