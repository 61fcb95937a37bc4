"""Every fit labels particles that were seen only in part, and new ones."""

import numpy as np
import pytest
import torch

import tasep_torch as tt
from tests.support.tolerances import assert_mean

FITS = {
    "em": lambda trials, hops: tt.fit_em(trials, hops, 2, seed=0),
    "gibbs": lambda trials, hops: tt.fit_gibbs(trials, hops, 2, seed=0),
    "identify": lambda trials, hops: tt.identify(trials, hops, seed=0),
}
each_fit = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)


@each_fit
def test_a_window_of_a_diagram(fit):
    run = tt.simulate(tt.TASEP(60, 0.8, [0.9, 0.5]), 600, seed=1)
    window = run.diagram()[500:2500, 10:50]
    hops, trials = tt.count_hops(window > 0)
    assert hops.max() == 39
    assert len(hops.unique()) > 10
    found = fit(trials, hops)
    assert found.hop[:2].tolist() == pytest.approx([0.9, 0.5], abs=0.015)
    first = window[0][window[0] > 0].flip(0)
    enters = (window[:-1, 0] == 0) & (window[1:, 0] > 0)
    truth = torch.cat([first, window[1:, 0][enters]]) - 1
    assert (found.labels == truth)[hops > 20].double().mean() > 0.99


@each_fit
def test_data_sets_of_unequal_size(fit):
    trials = tt.simulate(tt.TASEP(20, 0.8, [0.9, 0.4]), 400, 2, seed=2).trials
    both = fit([trials[0], trials[1, :150].tolist()], 20)
    short = fit(trials[1, :150], 20)
    assert (both.labels[1, 150:] == -1).all()
    assert torch.equal(both.labels[1, :150], short.labels)
    torch.testing.assert_close(both.mix[1], short.mix, atol=0.002, rtol=0)


def test_partial_particles_on_each_back_end(on_each_back_end):
    hops = np.array([5, 0, 20, 3, 0, 20, 1])
    trials = np.array([6, 4, 60, 3, 0, 22, 9])
    fit = on_each_back_end(tt.fit_em, trials, hops, 1)
    assert fit.hop.item() == pytest.approx(hops.sum() / trials.sum())
    assert fit.labels.tolist() == [0, 0, 0, 0, -1, 0, 0]
    post = on_each_back_end(tt.fit_gibbs, trials, hops, 1, sweeps=2)
    assert post.hop.item() == pytest.approx((hops.sum() + 1) / (trials.sum() + 2))
    assert (post.last_labels == fit.labels).all()


@each_fit
def test_an_earlier_fit_labels_new_particles(fit):
    run = tt.simulate(tt.TASEP(20, 0.8, [0.9, 0.6]), 2000, 5, seed=3)
    new = fit(run.trials[0], 20).classify(run.trials[1:], 20)
    assert_mean(new.labels == run.species[1:], 0.968619)
