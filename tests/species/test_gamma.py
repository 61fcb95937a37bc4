"""Species in continuous time, against SciPy's gamma law and enumeration."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from torch.distributions import Normal

import tasep_torch as tt
from tests.oracles.species import enumerate_gamma_labels, log_joint

CONTINUOUS = {"update": "continuous", "seed": 0}
FITS = {
    "em": lambda times, hops: tt.fit_em(times, hops, 2, **CONTINUOUS),
    "gibbs": lambda times, hops: tt.fit_gibbs(times, hops, 2, **CONTINUOUS),
    "identify": lambda times, hops: tt.identify(times, hops, steps=5000, **CONTINUOUS),
}
each_fit = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)


def times_of(rates, shape, hops=20):
    random = np.random.default_rng(0)
    species = random.integers(len(rates), size=shape)
    return random.gamma(hops, 1 / np.array(rates)[species]), species


def test_steps_are_those_of_plain_em(on_each_back_end):
    times, _ = times_of([3, 1.5], 60)
    rate = np.array([4.0, 1.0])
    fit = on_each_back_end(tt.fit_em, times, 20, 2, initial_hop=rate, iterations=5, accelerate=False, **CONTINUOUS)
    mix = np.full(2, 0.5)
    for _ in range(5):
        members = special.softmax(log_joint(times, 20, rate, mix, "continuous"), 1)
        mix = members.mean(0)
        rate = 20 * members.sum(0) / (times @ members)
    # The bins hide a millionth of the variance.
    np.testing.assert_allclose(fit.hop.cpu(), rate, rtol=1e-6)
    np.testing.assert_allclose(fit.mix.cpu(), mix, rtol=1e-6)


@given(st.lists(st.tuples(st.floats(1e-3, 1e3), st.integers(1, 50)), min_size=1, max_size=30), st.integers(1, 4))
def test_the_likelihood_and_probabilities_are_gamma(particles, species):
    times = np.array([time for time, _ in particles])
    hops = np.array([hops for _, hops in particles])
    fit = tt.fit_em(times, hops, species, **CONTINUOUS)
    joint = log_joint(times, hops, fit.hop.cpu().numpy(), fit.mix.cpu().numpy(), "continuous")
    assert fit.log_likelihood.item() == pytest.approx(special.logsumexp(joint, 1).sum(), rel=1e-9, abs=1e-9)
    np.testing.assert_allclose(fit.probabilities.cpu(), special.softmax(joint, 1), atol=1e-9)
    assert fit.to_frame()["trials"].tolist() == times.tolist()


def test_a_million_times_reach_the_exact_maximum():
    times, _ = times_of([2, 1.2], 10**6)
    fit = tt.fit_em(times, 20, 2, **CONTINUOUS)
    members = fit.probabilities.cpu().numpy()
    # A further step on the times themselves moves nothing by a hundredth of its standard error, about 1 / √10⁷.
    np.testing.assert_allclose(20 * members.sum(0) / (times @ members), fit.hop.cpu(), rtol=3e-6)
    assert tt.identify(times, 20, steps=5000, **CONTINUOUS).species_count == 2


@pytest.mark.parametrize(
    ("times", "hops", "species", "eta_mix", "eta_hop"),
    [([0.7, 1.1, 2.0, 3.5, 9.0], 3, 3, 0.7, 1.0), ([3e-9, 9e-9, 4e-9, 2e-8], [3, 0, 1, 10], 2, 1.0, 0.2)],
)
def test_partitions_match_enumeration(times, hops, species, eta_mix, eta_hop):
    def partition(labels):
        return tuple(labels.index(label) for label in labels)

    labels, log_density = enumerate_gamma_labels(times, hops, species, eta_mix, eta_hop)
    exact = Counter()
    for row, probability in zip(labels.tolist(), special.softmax(log_density), strict=True):
        exact[partition(row)] += probability
    chains = 2**14
    fit = tt.fit_gibbs(times, hops, species, eta_mix=eta_mix, eta_hop=eta_hop, chains=chains, sweeps=30, **CONTINUOUS)
    seen = Counter(map(partition, fit.last_labels.tolist()))
    assert stats.chisquare([seen[key] for key in exact], [chains * p for p in exact.values()]).pvalue > 1e-4


def test_one_species_has_its_gamma_posterior():
    fit = tt.fit_gibbs([[0.5, 0.7, 0.9]] * 50, 5, 1, eta_hop=0.5, **CONTINUOUS)
    exact = stats.gamma(15.5, scale=1 / (2.1 + 0.5 * 0.1))
    np.testing.assert_allclose(fit.hop.cpu(), exact.mean(), rtol=1e-7)
    assert stats.kstest(fit.hop_draws.cpu().numpy().ravel(), exact.cdf).pvalue > 1e-4


@each_fit
@pytest.mark.parametrize("rates", [[2, 1], [1e4, 1]])
def test_the_unit_of_time_does_not_matter(fit, rates):
    times, species = times_of(rates, 300)
    expected = fit(times, 20)
    for k, rate in enumerate(rates):
        assert expected.hop[k].item() == pytest.approx(rate, rel=6 / np.sqrt(20 * (species == k).sum()))
    for unit in 1e-9, 1e9:
        scaled = fit(times * unit, 20)
        assert torch.equal(scaled.labels, expected.labels)
        torch.testing.assert_close(scaled.hop * unit, expected.hop, rtol=1e-5, atol=0, equal_nan=True)


@each_fit
def test_a_run_is_fitted_saved_and_used_again(fit, tmp_path):
    run = tt.simulate(tt.TASEP(20, 0.8, [6.0, 1.0], update="continuous"), 300, 3, seed=0)
    fit(run.trials[0], 20).save(tmp_path / "fit.pt")
    loaded = tt.load(tmp_path / "fit.pt")
    assert loaded.update == "continuous"
    assert "in continuous time" in repr(loaded)
    assert (loaded.classify(run.trials, 20).labels == run.species).double().mean() > 0.99
    curve = loaded.plot().axes[0].lines[0]
    expected = loaded.mix[0].item() * stats.gamma.pdf(curve.get_xdata(), 20, scale=1 / loaded.hop[0].item())
    np.testing.assert_allclose(curve.get_ydata(), expected, rtol=1e-9)


@each_fit
def test_one_wait_may_be_too_short_for_the_clock(fit):
    found = fit([0, 0.5, 1.0, 2.0, 0.1, 300.0, 500.0], 1)
    assert found.hop[0] < 1 / 0.1


def test_gibbs_refuses_more_range_than_its_ticks_have():
    with pytest.raises(ValueError, match=r"too wide a range.*fit_em"):
        tt.fit_gibbs([1e-9, 1e9], 20, 2, **CONTINUOUS)
    assert tt.fit_em([1e-9, 1e9], 20, 2, **CONTINUOUS).hop.tolist() == pytest.approx([2e10, 2e-8], rel=1e-9)


def test_a_changing_mix_of_species():
    components = tt.Species(2, hops=20, update="continuous")
    times = np.repeat(np.linspace(0, 10, 11), 60)
    rates = [3e6, 1e6]
    drawn = tt.draw_ode_mixture(
        tt.constant_growth, times, [0, -2], [0.4], components=components, parameters={"hop": rates}, seed=0
    )
    trials = drawn.data.cpu().numpy()
    scaled = trials * np.array(rates)[drawn.labels.cpu()]
    assert stats.kstest(scaled, stats.gamma(20).cdf).pvalue > 1e-4
    fit = tt.fit_ode_mixture(
        tt.constant_growth,
        times,
        trials,
        components=components,
        prior=Normal(0, 1),
        initial_prior=[0, Normal(0, 3)],
        seed=0,
    )
    assert fit.components["hop"].flatten(0, -2).mean(0).tolist() == pytest.approx(rates, rel=5 / np.sqrt(20 * 330))
