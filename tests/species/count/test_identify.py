import numpy as np
import pytest
import torch
from scipy import special

import tasep_torch as tt
from tests.oracles.partitions import enumerate_posterior
from tests.support.tolerances import assert_mean


def species_apart(random, count, particles, sets):
    """Hop probabilities at least 0.3 apart, each with at least a quarter of the traffic."""
    hop = 0.05 + np.sort(random.uniform(0, 0.94 - 0.3 * (count - 1), (sets, count))) + 0.3 * np.arange(count)
    mix = 0.25 + random.dirichlet(np.ones(count), sets) * (1 - 0.25 * count)
    return tt.simulate(tt.TASEP(20, 0.8, hop, mix), particles, seed=count).trials


@pytest.mark.parametrize(("eta_mix", "eta_hop"), [(1, 1), (3, 0.1), (0.5, 2)])
@pytest.mark.parametrize(
    ("trials", "hops"), [([20, 21, 23, 31, 36, 44, 70], 20), ([3, 9, 4, 12, 2, 30], [3, 0, 1, 10, 2, 4])]
)
def test_probabilities_match_enumeration(trials, hops, eta_mix, eta_hop):
    evidence = []
    for count in range(1, 5):
        labels, _, sizes, failures = enumerate_posterior(trials, hops, count, eta_mix, eta_hop)
        hopped = np.broadcast_to(hops, len(trials)) @ (labels[..., None] == np.arange(count))
        each = special.gammaln(sizes + eta_mix) - special.gammaln(eta_mix)
        each += special.betaln(hopped + eta_hop, failures + eta_hop) - special.betaln(eta_hop, eta_hop)
        evidence.append(special.logsumexp(each.sum(1)) - np.log(special.poch(count * eta_mix, len(trials))))
    options = {"most_species": 4, "eta_mix": eta_mix, "eta_hop": eta_hop}
    found = torch.stack(
        [tt.identify(trials, hops, **options, seed=seed).count_probabilities for seed in range(12)]
    ).cpu()
    for count, exact in enumerate(special.softmax(evidence)):
        assert_mean(found[:, count], exact, 1e-4)


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize(("particles", "sets", "share"), [(150, 300, 0.9), (10_000, 100, 0.95), (10**6, 20, 0.95)])
def test_the_count_is_right(count, particles, sets, share):
    found = tt.identify(species_apart(np.random.default_rng(0), count, particles, sets), 20, seed=0)
    right = (found.species_count == count).double().mean()
    print(f"{count} species, {particles:,} particles: {right:.1%} of {sets}")
    assert right >= share


def test_labels_and_parameters_are_those_of_the_count():
    trials = tt.simulate(tt.TASEP(20, 0.8, [0.9, 0.6]), 2000, seed=0).trials[0]
    found, em = tt.identify(trials, 20, seed=0), tt.fit_em(trials, 20, 2, seed=0)
    assert torch.equal(found.labels, em.labels)
    torch.testing.assert_close(found.hop[:2], em.hop)
    assert found.hop[2:].isnan().all()
    assert repr(found).startswith("2 species")
    assert torch.equal(found.classify(trials[:9], 20).labels, found.labels[:9])


@pytest.mark.parametrize(
    ("failures", "reason"),
    [
        (lambda random, size: random.negative_binomial(20, random.uniform(0.3, 0.9, size)), "continuum"),
        (lambda random, size: random.negative_binomial(20, random.beta(6, 3, size)), "continuum"),
        (lambda random, size: random.binomial(20, 0.5, size), "independent"),
        (lambda random, size: 3 * random.poisson(4, size), "No mixture"),
    ],
)
@pytest.mark.parametrize("particles", [3000, 10**6])
def test_no_species_are_invented(failures, reason, particles):
    found = tt.identify(20 + failures(np.random.default_rng(0), particles), 20, seed=0)
    assert not found.fits
    assert (found.labels == -1).all()
    assert reason in repr(found)


@pytest.mark.parametrize(("trials", "count"), [([20] * 50, 1), ([20] * 30 + [2000] * 30, 2), ([25], 1)])
def test_extreme_data(trials, count):
    found = tt.identify(trials, 20, seed=0)
    assert found.count_probabilities.isfinite().all()
    assert len(trials) == 1 or found.count_probabilities.argmax() + 1 == count


UNEQUAL_HOPS = {
    "equal": lambda random, shape: np.full(shape, 40),
    "one odd": lambda random, shape: np.full(shape, 40) + (np.arange(shape[1]) == 0),
    "spread": lambda random, shape: random.integers(20, 61, shape),
}


@pytest.mark.parametrize("kind", UNEQUAL_HOPS)
def test_the_shape_is_checked_whatever_the_hops(kind):
    random = np.random.default_rng(0)
    hops = UNEQUAL_HOPS[kind](random, (5, 1000))
    options = {"steps": 2000, "seed": 0}
    assert tt.identify(hops + 10 * random.binomial(hops, 0.05), hops, **options).wrong_shape.all()
    assert tt.identify(hops + random.binomial(hops, 0.5), hops, **options).wrong_shape.all()
    assert tt.identify(random.gamma(3 * hops), hops, update="continuous", **options).wrong_shape.all()
    assert tt.identify(hops + random.negative_binomial(hops, 0.6), hops, **options).fits.all()


@pytest.mark.parametrize("stop", ["after given trials", "at a hop or a deadline"])
def test_a_million_particles_raise_no_alarm_however_they_are_stopped(stop):
    random = np.random.default_rng(0)
    hop = random.choice([0.9, 0.5], 10**6)
    deadline = random.integers(1, 60, len(hop))
    hops, trials = np.zeros((2, len(hop)), int)
    for step in range(60):
        going = step < deadline
        if stop == "at a hop or a deadline":
            going &= hops < 20
        hops += going & (random.random(len(hop)) < hop)
        trials += going
    found = tt.identify(trials, hops, steps=2000, seed=0)
    assert found.species_count == 2


def test_more_species_are_told_from_a_continuum():
    random = np.random.default_rng(0)
    hop = np.stack([random.choice(np.linspace(0.2, 0.9, 8), 1000), random.triangular(0.1, 0.2, 0.9, 1000)])
    trials = 1000 + random.negative_binomial(1000, hop)
    found = tt.identify(trials, 1000, steps=2000, seed=0)
    assert found.more_species.tolist() == [True, False]
    assert found.continuum.tolist() == [False, True]
    assert not found.fits.any()
    assert "(0) hold more species than most_species=6: raise most_species" in repr(found)
    assert "raise most_species" in repr(tt.identify(trials[0], 1000, most_species=1, steps=2000, seed=0))
    assert tt.identify(trials[0], 1000, most_species=10, steps=2000, seed=0).species_count == 8
    assert tt.identify(trials[0], 1000, most_species=8, steps=2000, seed=0).species_count == 8


def test_a_species_that_never_fails_has_no_twin():
    trials = np.repeat([200, 300, 600, 1500], [1500, 20, 20, 20])
    trials[1500:] = 200 + np.random.default_rng(0).negative_binomial(200, 200 / trials[1500:])
    assert tt.identify(trials, 200, steps=20_000, seed=0).species_count == 4


FITS = [
    lambda *data: tt.fit_em(*data, 2, seed=0),
    lambda *data: tt.fit_gibbs(*data, 2, seed=0),
    lambda *data: tt.identify(*data, seed=0),
]


@pytest.mark.parametrize("fit", FITS)
def test_a_window_of_a_diagram(fit):
    run = tt.simulate(tt.TASEP(60, 0.8, [0.9, 0.5]), 600, seed=1)
    window = run.diagram()[500:2500, 10:50]
    hops, trials = tt.count_hops(window > 0)
    assert hops.max() == 39
    assert len(hops.unique()) > 10
    found = fit(trials, hops)
    assert found.hop[:2].tolist() == pytest.approx([0.9, 0.5], abs=0.015)
    first = window[0][window[0] > 0].flip(0)
    truth = torch.cat([first, window[1:, 0][(window[:-1, 0] == 0) & (window[1:, 0] > 0)]]) - 1
    assert (found.labels == truth)[hops > 20].double().mean() > 0.99


@pytest.mark.parametrize("fit", FITS)
def test_data_sets_of_unequal_size(fit):
    trials = tt.simulate(tt.TASEP(20, 0.8, [0.9, 0.4]), 400, 2, seed=2).trials
    both, short = fit([trials[0], trials[1, :150].tolist()], 20), fit(trials[1, :150], 20)
    assert (both.labels[1, 150:] == -1).all()
    assert torch.equal(both.labels[1, :150], short.labels)
    torch.testing.assert_close(both.mix[1], short.mix, atol=0.002, rtol=0)


def test_partial_particles_on_each_back_end(on_each_back_end):
    hops, trials = np.array([5, 0, 20, 3, 0, 20, 1]), np.array([6, 4, 60, 3, 0, 22, 9])
    fit = on_each_back_end(tt.fit_em, trials, hops, 1)
    assert fit.hop.item() == pytest.approx(hops.sum() / trials.sum())
    assert fit.labels.tolist() == [0, 0, 0, 0, -1, 0, 0]
    post = on_each_back_end(tt.fit_gibbs, trials, hops, 1, sweeps=2)
    assert post.hop.item() == pytest.approx((hops.sum() + 1) / (trials.sum() + 2))
    assert (post.last_labels == fit.labels).all()


@pytest.mark.parametrize("fit", FITS)
def test_an_earlier_fit_labels_new_particles(fit):
    run = tt.simulate(tt.TASEP(20, 0.8, [0.9, 0.6]), 2000, 5, seed=3)
    new = fit(run.trials[0], 20).classify(run.trials[1:], 20)
    assert_mean(new.labels == run.species[1:], 0.968619)


@pytest.mark.parametrize("particles", [5000, 50_000])
@pytest.mark.parametrize(
    "failures",
    [
        lambda random, hops: random.negative_binomial(hops, 0.7) + 10 * random.binomial(hops, 0.02),
        lambda random, hops: random.negative_binomial(hops / 4, 0.2),
    ],
)
def test_noise_in_each_hop_is_neither_species_nor_a_continuum(failures, particles):
    random = np.random.default_rng(1)
    hops = random.integers(5, 60, (3, particles))
    found = tt.identify(hops + failures(random, hops), hops, steps=2000, seed=0)
    assert found.wrong_shape.all()
    assert not found.continuum.any()
