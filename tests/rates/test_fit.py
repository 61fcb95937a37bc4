"""`fit_rates`, against the master equation and on the edges of its data."""

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from scipy import optimize, stats
from scipy.special import kl_div

import tasep_torch as tt
from tests.oracles.lattice_case import Lattice
from tests.oracles.master_equation import solve
from tests.surveys import rates as survey

OPTIONS = {"seed": 0, "device": "cpu"}
RATES = np.array([6.0, 2.0, 9.0, 4.0, 1.5, 7.0, 3.0, 5.0])


def exact(rates, size):
    return solve(Lattice(len(rates), alpha=1.0, site_rates=tuple(rates), size=size, continuous=True))


@pytest.mark.parametrize("size", [1, 3, 20])
@pytest.mark.parametrize("speed", [0.2, 1, 100], ids=["jammed", "busy", "dilute"])
def test_an_exact_profile_gives_its_rates_current_and_collisions(size, speed):
    truth = exact(RATES * speed, size)
    profile = truth.species_density[0]
    fit = tt.fit_rates(profile, particle_size=size, precision=0.001, **OPTIONS)
    assert fit.is_explained
    assert fit.has_converged
    assert fit.lower is None
    np.testing.assert_allclose(fit.site_rates, RATES * speed, rtol=0.02)
    np.testing.assert_allclose(fit.current, truth.current, rtol=0.005)
    np.testing.assert_allclose(fit.blocked, truth.blocked, atol=0.005 * profile.max())
    np.testing.assert_allclose(fit.collisions, truth.blocked.sum() / profile.sum(), atol=0.005)


def test_a_lane_on_the_coexistence_line():
    """Its mean-field rates are 30% off, and a change of 1% in the exit's rate moves the whole profile."""
    rates = np.append(np.full(39, 5.0), 1)
    lane = tt.TASEP(40, 1, site_rates=rates, update="continuous")
    fit = tt.fit_rates(tt.measure(lane, precision=3e-4, seed=1).density, **OPTIONS)
    assert fit.is_explained
    assert np.median(abs(fit.site_rates.numpy() / rates - 1)) < 0.02


@pytest.mark.parametrize("loss", ["poisson", "squares"])
def test_an_impossible_profile_gets_the_best_fit_that_the_master_equation_has(loss):
    profile = np.array([0.1, 0.01, 0.1, 0.55, 0.1, 0.05])

    def misfit(rates):
        density = exact(rates, 2).species_density[0]
        return np.sum((density - profile) ** 2 if loss == "squares" else kl_div(profile, density))

    best = optimize.minimize(lambda waits: misfit(1 / waits), profile, bounds=[(1e-5, 10)] * 6)
    with pytest.warns(tt.FitWarning, match=r"No TASEP with particles of size 2 makes the profile: .* off by \d+"):
        fit = tt.fit_rates(profile, particle_size=2, loss=loss, **OPTIONS)
    assert fit.has_converged
    assert not fit.is_explained
    assert not fit.is_determined[1]
    assert misfit(fit.site_rates.numpy()) < 1.02 * best.fun
    truth = exact(fit.site_rates.numpy(), 2).species_density[0]
    np.testing.assert_allclose(fit.sum_of_squares, np.sum((truth - profile) ** 2), rtol=0.05)
    assert "No TASEP" in repr(fit)


@pytest.mark.parametrize("labels", [None, np.arange(60) % 7])
@pytest.mark.parametrize(("reads", "mean_density"), [(500, 0.25), (10, 0.9), (1, 0.12)])
def test_a_mean_density_that_no_lane_can_hold_is_reported(reads, mean_density, labels):
    with pytest.warns(tt.FitWarning) as caught:
        fit = tt.fit_rates([reads] * 60, mean_density=mean_density, particle_size=10, labels=labels, **OPTIONS)
    assert any("fewer particles than the mean density" in str(warning.message) for warning in caught)
    assert not fit.is_explained
    assert fit.misfit >= 1 - 0.1 / mean_density


def test_lucky_counts_in_a_sparse_gene_determine_nothing():
    reads = np.random.default_rng(0).poisson(2, 400)
    reads[100] = 40
    assert np.sum(reads >= 6) > 5
    assert tt.fit_rates(reads, mean_density=0.001, **OPTIONS).is_determined.nonzero().tolist() == [[100]]


def test_one_tall_peak_widens_the_interval_of_its_label():
    random = np.random.default_rng(0)
    reads = random.poisson(10, (10, 100))
    labels = random.integers(10, size=reads.shape)
    reads[0, 50] = 1000
    fit = tt.fit_rates(reads, mean_density=0.002, labels=labels, **OPTIONS)
    others = np.delete(fit.label_rates.numpy(), labels[0, 50]).mean()
    assert fit.label_lower[labels[0, 50]] < others < fit.label_upper[labels[0, 50]]


def test_where_one_particle_fills_the_lane_the_intervals_are_binomial():
    reads = np.array([3, 40, 400, 4000, 5557])
    fit = tt.fit_rates(reads, mean_density=1e-5, particle_size=5, level=0.8, **OPTIONS)
    shares = stats.beta(reads + 0.5, reads.sum() - reads + 0.5)
    np.testing.assert_allclose(1 / fit.lower, 5e-5 * shares.ppf(0.9), rtol=0.002)
    np.testing.assert_allclose(1 / fit.upper, 5e-5 * shares.ppf(0.1), rtol=0.002)
    assert fit.is_determined.tolist() == [False, True, True, True, True]


def test_a_site_without_reads_has_only_a_lower_bound():
    fit = tt.fit_rates([30, 0, 28, 35, 31], mean_density=0.01, **OPTIONS)
    assert fit.is_determined.tolist() == [True, False, True, True, True]
    assert fit.upper[1] == torch.inf
    assert 5 * fit.site_rates[0] < fit.lower[1] < 30 * fit.site_rates[0]
    assert fit.site_rates.isfinite().all()


@pytest.mark.parametrize("labels", [None, ["ABAB", "BAB"]])
def test_a_gene_without_reads_spoils_no_other(labels):
    fit = tt.fit_rates([[300, 600, 310, 590], [0, 0, 0]], mean_density=0.01, labels=labels, **OPTIONS)
    assert fit.is_determined[0].all()
    assert fit.observed[1].isnan().all()
    assert fit.misfit[1].isnan()
    assert not fit.is_determined[1].any()
    np.testing.assert_allclose(fit.density[1].mean(), 0.01, rtol=0.01)


def test_a_gene_does_not_depend_on_its_batch_or_the_threads(set_threads):
    random = np.random.default_rng(0)
    reads = [random.poisson(20 * random.lognormal(0, 0.5, length)) for length in (70, 3, 100, 33, 1)]
    means = [0.02, 0.1, 0.01, 0.05, 0.3]
    set_threads(2)
    together = tt.fit_rates(reads, mean_density=means, particle_size=4, **OPTIONS)
    set_threads(1)
    for gene, (row, mean) in enumerate(zip(reads, means, strict=True)):
        alone = tt.fit_rates(row, mean_density=mean, particle_size=4, **OPTIONS)
        assert alone.to_frame().equals(together[gene].to_frame())
        assert alone.gene_frame().equals(together[gene].gene_frame())


def test_tied_rates_of_exact_profiles():
    label_rates = np.array([2.0, 0.5, 1.0])
    labels = [[0, 1, 2, 2, 0, 1, 0], [2, 2, 1, 0], [1, 0, 0, 0, 2, 1]]
    label_rates *= np.mean(1 / label_rates[np.concatenate(labels)])
    entry_rates = np.array([0.05, 0.2, 0.4])
    rates = [label_rates[own] / entry for own, entry in zip(labels, entry_rates, strict=True)]
    profiles = [exact(row, 2).species_density[0] for row in rates]
    fit = tt.fit_rates(profiles, particle_size=2, labels=labels, precision=0.002, **OPTIONS)
    assert fit.labels == ("0", "1", "2")
    assert fit.is_explained.all()
    np.testing.assert_allclose(fit.label_rates, label_rates, rtol=0.01)
    np.testing.assert_allclose(fit.entry_rates, entry_rates, rtol=0.01)
    np.testing.assert_allclose(torch.cat(fit.site_rates), np.concatenate(rates), rtol=0.01)


def test_the_intervals_of_one_dilute_gene_with_few_labels_are_binomial():
    labels = np.arange(120) % 4
    fit = tt.fit_rates(np.array([50, 40, 30, 80])[labels], mean_density=1e-4, labels=labels, **OPTIONS)
    shares = np.array([0.25, 0.2, 0.15, 0.4])
    widths = 2 * stats.norm.ppf(0.95) * 4 * np.sqrt(shares * (1 - shares) / 6000)
    np.testing.assert_allclose(1 / fit.label_lower - 1 / fit.label_upper, widths, rtol=0.02)
    np.testing.assert_allclose((1 / fit.lower - 1 / fit.upper)[:4] / fit.entry_rates, widths, rtol=0.02)


def test_labels_that_no_gene_shares_cannot_be_compared():
    fit = tt.fit_rates([[900, 400] * 5, [700, 800] * 5], mean_density=0.02, labels=["AB" * 5, "CD" * 5], **OPTIONS)
    assert not fit.label_frame().is_determined.any()
    assert not fit.gene_frame().entry_is_determined.any()
    assert fit.to_frame().is_determined.all()


def test_the_model_makes_the_fitted_profile():
    fit = tt.fit_rates([[30, 80, 25, 31, 40], [50, 20, 90]], mean_density=0.1, particle_size=2, **OPTIONS)
    fresh = tt.measure(fit.model, seed=1, device="cpu")
    torch.testing.assert_close(fresh.current, fit.current, rtol=0.01, atol=0)
    torch.testing.assert_close(fresh.density[1, :3], fit.density[1], rtol=0.02, atol=0)
    assert fit[-1].model.batch == ()


def test_a_search_that_gives_up_says_so(monkeypatch):
    monkeypatch.setattr("tasep_torch.rates.search._MOST_ROUNDS", 1)
    with pytest.warns(tt.FitWarning, match="did not converge for gene hard,"):
        fit = tt.fit_rates({"easy": [1e-4] * 9, "hard": np.linspace(0.2, 0.8, 40)}, **OPTIONS)
    assert fit.has_converged.tolist() == [True, False]


def test_names_stay_text_in_a_figure(tmp_path):
    names = ["$\\no$", "_b"]
    fit = tt.fit_rates(dict.fromkeys(names, (9, 0)), mean_density=0.1, labels=dict.fromkeys(names, names), **OPTIONS)
    for figure in fit.plot(), fit[0].plot():
        assert isinstance(figure, Figure)
        figure.savefig(tmp_path / "fit.png")
    assert fit[0].plot().axes[0].get_title("left") == names[0]


def test_a_slice_of_the_survey():
    outcomes = [survey.SURVEY.judge(number, 1, 60) for number in range(3 * len(survey.SURVEY.kinds))]
    assert [fault for outcome in outcomes for fault in outcome.faults] == []


def test_nine_intervals_in_ten_hold_the_truth():
    rates = np.array([30.0, 8, 45, 20, 6, 35, 15, 25, 5, 40, 12, 18])
    profile = exact(rates, 3).species_density[0]
    reads = np.random.default_rng(0).poisson(60 * profile / profile.mean(), (300, len(rates)))
    fit = tt.fit_rates(reads, mean_density=profile.mean(), particle_size=3, **OPTIONS)
    current = exact(rates, 3).current
    assert (
        stats.binomtest(int(((fit.current_lower < current) & (current < fit.current_upper)).sum()), 300, 0.9).pvalue
        > 1e-4
    )
    held = ((fit.lower.numpy() <= rates) & (rates <= fit.upper.numpy())).mean(1)
    assert abs(held.mean() - 0.9) < 4 * held.std() / np.sqrt(len(held))
