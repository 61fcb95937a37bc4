import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special, stats

import tasep_torch as tt
from tests.oracles import species as oracle
from tests.support.tolerances import assert_mean


def trials_of(hop, particles, sets=1, length=20, mix=None):
    return tt.simulate(tt.TASEP(length, 0.8, hop, mix), particles, sets, seed=0, device="cpu").trials


def log_joint(trials, hops, hop, mix):
    return np.log(mix) + stats.nbinom.logpmf(np.asarray(trials)[:, None] - hops, hops, hop)


def plain_em(trials, hops, hop, steps):
    mix = np.full(len(hop), 1 / len(hop))
    for _ in range(steps):
        shares = special.softmax(log_joint(trials, hops, hop, mix), 1)
        mix, hop = shares.mean(0), hops * shares.sum(0) / (trials @ shares)
    return hop, mix


def assert_consistent(fit, trials, hops):
    """The labels, probabilities and score are those of the parameters, and the species are in order."""
    hop, labels = fit.hop.cpu().numpy(), fit.labels.cpu().numpy()
    joint = log_joint(trials, hops, hop, fit.mix.cpu().numpy())
    assert fit.log_likelihood.item() == pytest.approx(special.logsumexp(joint, 1).sum(), rel=1e-7, abs=1e-8)
    np.testing.assert_allclose(fit.probabilities.cpu(), special.softmax(joint, 1), atol=1e-7)
    assert torch.equal(fit.labels, fit.probabilities.argmax(-1))
    assert set(labels) == set(range(labels.max() + 1))
    assert (np.diff(hop[: labels.max() + 1]) <= 0).all()


@pytest.mark.parametrize("steps", [0, 1, 2, 30])
def test_steps_are_those_of_plain_em(on_each_back_end, steps):
    trials, start = trials_of([0.9, 0.6, 0.4], 200)[0].numpy(), np.array([0.95, 0.7, 0.5])
    fit = on_each_back_end(tt.fit_em, trials, 20, 3, initial_hop=start, iterations=steps, accelerate=False)
    hop, mix = plain_em(trials, 20, start, steps)
    np.testing.assert_allclose(fit.hop.cpu(), hop, rtol=1e-11)
    np.testing.assert_allclose(fit.mix.cpu(), mix, rtol=1e-11)
    assert (fit.iterations, fit.converged) == (steps, False)
    assert "Not converged" in repr(fit)


def test_the_likelihood_never_falls():
    trials = trials_of([0.7, 0.6], 300, 40)
    scores = torch.stack([tt.fit_em(trials, 20, 4, starts=1, iterations=n, seed=0).log_likelihood for n in range(150)])
    assert (scores.diff(dim=0) >= 0).all()
    assert (scores[-1] > scores[0]).all()


@pytest.mark.parametrize(("hop", "particles"), [([0.9, 0.6], 100), ([0.7, 0.66], 10**6)])
def test_the_maximum_is_reached(hop, particles):
    trials = trials_of(hop, particles)[0].numpy()
    values, counts = np.unique(trials, return_counts=True)
    best = optimize.minimize(
        lambda x: -counts @ special.logsumexp(log_joint(values, 20, x[:2], [x[2], 1 - x[2]]), 1),
        [*hop, 0.5],
        method="Nelder-Mead",
        options={"xatol": 1e-8, "fatol": 1e-8},
    )
    fit = tt.fit_em(trials, 20, 2, seed=0)
    assert fit.converged
    assert fit.log_likelihood.item() == pytest.approx(-best.fun, abs=1e-4)
    np.testing.assert_allclose(fit.hop.cpu(), best.x[:2], atol=1e-4)


def test_the_starts_find_rare_species():
    hop = [0.9, 0.8, 0.6, 0.4, 0.2]
    trials = trials_of(hop, 500, 200, length=1000, mix=[0.5, 0.3, 0.1, 0.05, 0.05])
    assert (tt.fit_em(trials, 1000, 5, seed=0).hop.cpu() - torch.tensor(hop)).abs().max() < 0.02


@pytest.mark.parametrize(("count", "gap"), [(3, 6), (6, 6), (12, 6), (8, 4)])
def test_the_search_reaches_the_maximum_with_shares_of_one_percent(count, gap):
    for case in range(12):
        data = oracle.species_apart(np.random.default_rng([count, case]), count, 5000, gap)
        fit = tt.fit_em(data.trials, data.hops, count, update=data.update, tolerance=1e-4, seed=case)
        assert fit.log_likelihood > oracle.likelihood_near_the_truth(data) - 1


def test_the_papers_accuracy():
    run = tt.simulate(tt.TASEP(20, 0.8, [0.9, 0.6]), 100, 4000, seed=1)
    fit = tt.fit_em(run.trials, 20, 2, seed=0)
    # The figures come from 400 diagrams, which leaves them a standard error of 0.001.
    assert_mean((fit.labels == run.species).double().mean(1), 0.967, 0.001)
    assert_mean(fit.probabilities.gather(2, run.species.long()[..., None]).mean(1), 0.951, 0.001)


def test_the_species_in_use_out_of_five():
    start = np.random.default_rng(0).uniform(0.3, 0.99, (2000, 5))
    fit = tt.fit_em(trials_of([0.9, 0.6], 100, 2000), 20, 5, initial_hop=start, iterations=100, accelerate=False)
    for used, share in {2: 0.47, 3: 0.44, 4: 0.07, 5: 0.02}.items():
        assert_mean(fit.labels.amax(1) + 1 == used, share, np.sqrt(share * (1 - share) / 400))


@given(st.lists(st.integers(0, 60), min_size=1, max_size=40), st.integers(1, 50), st.integers(1, 6), st.integers(1, 19))
def test_everything_comes_from_the_winning_start(failures, hops, species, starts):
    trials = np.array(failures) + hops
    fit = tt.fit_em(trials, hops, species, starts=starts, seed=0)
    assert_consistent(fit, trials, hops)
    assert fit.log_likelihood >= tt.fit_em(trials, hops, species, starts=1, seed=0).log_likelihood


def test_a_fit_does_not_depend_on_its_batch(set_threads):
    trials = trials_of([0.9, 0.6], 100, 600).view(20, 30, 100)
    trials[0, 0, 0] = 10**9
    set_threads(3)
    batch = tt.fit_em(trials, 20, 3, seed=5, device="cpu")
    assert batch.probabilities.shape == (20, 30, 100, 3)
    for row in range(20):
        alone = tt.fit_em(trials[row, 11], 20, 3, seed=5, device="cpu")
        assert torch.equal(batch.hop[row, 11], alone.hop)
        assert torch.equal(batch.labels[row, 11], alone.labels)


@pytest.mark.parametrize(("hop", "particles", "sets"), [([0.8, 0.6], 100, 5), ([0.05, 0.01], 600, 1)])
def test_triton_finds_the_same_fit(with_triton, hop, particles, sets):
    trials = trials_of(hop, particles, sets)
    ours, cpu = with_triton(tt.fit_em, trials, 20, 2, seed=0), tt.fit_em(trials, 20, 2, seed=0, device="cpu")
    assert ours.converged.all()
    torch.testing.assert_close(ours.log_likelihood.cpu(), cpu.log_likelihood, rtol=0, atol=1e-6)
    torch.testing.assert_close(ours.hop.cpu(), cpu.hop, rtol=1e-4, atol=0)


@pytest.mark.parametrize(
    ("trials", "hops", "species", "hop"),
    [
        ([20] * 9, 20, 2, [1]),
        ([25] * 9, 20, 3, [0.8]),
        ([1, 1, 1, 5], 1, 1, [0.5]),
        ([7], 7, 4, [1]),
        ([20] * 6 + [2000] * 3, 20, 5, [1, 0.01]),
        ([24, 25, 26, 10**12], 20, 2, [0.8, 2e-11]),
        ([2 * 10**7, 2 * 10**7 + 2, 2 * 10**10], 20, 2, [1e-6, 1e-9]),
    ],
)
def test_extreme_data(on_each_back_end, trials, hops, species, hop):
    fit = on_each_back_end(tt.fit_em, trials, hops, species, seed=0)
    assert fit.labels.max() + 1 == len(hop)
    np.testing.assert_allclose(fit.hop[: len(hop)].cpu(), hop, rtol=1e-6)
    assert fit.mix.sum().item() == pytest.approx(1)
    assert fit.converged
    assert all(field.isfinite().all() for field in (fit.hop, fit.probabilities, fit.log_likelihood))


def test_the_score_of_a_huge_outlier_keeps_its_digits():
    # Alone in its species, x has p = L / x, and tends to a gamma density.
    exact = stats.gamma.logpdf(1e17, 20, scale=1e17 / 20)
    assert tt.fit_em([10**17], 20, 1).log_likelihood.item() == pytest.approx(exact, abs=1e-9)


def test_an_emptied_species_comes_last(on_each_back_end):
    trials = trials_of([0.6, 0.3], 50, length=1000)[0]
    fit = on_each_back_end(tt.fit_em, trials, 1000, 3, initial_hop=[1, 0.6, 0.3])
    assert fit.mix[2] < 1e-100
    assert_consistent(fit, trials, 1000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"starts": 0}, "starts is 0"),
        ({"tolerance": float("nan")}, "tolerance is nan"),
        ({"initial_hop": [0.5]}, "initial_hop has shape"),
        ({"initial_hop": [0.5, 0]}, r"initial_hop.*\(0, 1\]"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        tt.fit_em([20, 30], 20, 2, **options)
