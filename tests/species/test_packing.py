"""Batches of very unequal data sets, and results that an earlier version saved."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import torch

import tasep_torch as tt

FITS = {
    "em": lambda *data, **options: tt.fit_em(*data, 2, seed=0, **options),
    "gibbs": lambda *data, **options: tt.fit_gibbs(*data, 2, chains=2, sweeps=20, seed=0, **options),
    "identify": lambda *data, **options: tt.identify(*data, steps=500, seed=0, **options),
}
each_fit = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)


def stored_bytes(value):
    if dataclasses.is_dataclass(value):
        return sum(stored_bytes(getattr(value, field.name)) for field in dataclasses.fields(value))
    return value.nbytes if isinstance(value, torch.Tensor) else 0


@each_fit
@pytest.mark.parametrize("update", ["parallel", "continuous"])
def test_one_large_data_set_among_small_ones(fit, update, tmp_path):
    random = np.random.default_rng(0)
    sizes = [10, 12, 5000, 300, *[14] * 30]
    species = [np.arange(size) % 2 for size in sizes]
    hops = [random.integers(180, 200, size) for size in sizes]
    hop = np.array([0.1, 0.01])
    rows = [made + random.negative_binomial(made, hop[kind]) for made, kind in zip(hops, species, strict=True)]
    found = fit(rows, hops, update=update)
    assert stored_bytes(found._histogram) + stored_bytes(found._bin_probabilities) < 150 * sum(sizes)

    found.save(tmp_path / "fit.pt")
    for result in found, tt.load(tmp_path / "fit.pt"), found.classify(rows, hops):
        assert "[34] data sets" in repr(result)
        table = result.to_frame()
        for row in 0, 2, 3, 33:
            assert result.labels[row].tolist() == [*species[row], *[-1] * (5000 - sizes[row])]
            assert result.probabilities[row, : sizes[row]].argmax(1).tolist() == species[row].tolist()
            assert table[table["data_set"] == row]["trials"].tolist() == [*rows[row], *[0] * (5000 - sizes[row])]
    assert found.plot(3).axes[0].patches


def test_grouping_changes_no_fit():
    random = np.random.default_rng(0)
    rows = [20 + random.negative_binomial(20, random.choice([0.9, 0.5], size)) for size in [30, 5000, *[40] * 30]]
    start = random.uniform(0.3, 0.95, (len(rows), 2))
    batch = tt.fit_em(rows, 20, 2, initial_hop=start, iterations=3)
    for row in 0, 1, 31:
        alone = tt.fit_em(rows[row], 20, 2, initial_hop=start[row], iterations=3)
        torch.testing.assert_close(batch.hop[row], alone.hop)
        torch.testing.assert_close(batch.log_likelihood[row], alone.log_likelihood)


@each_fit
def test_a_result_without_the_newer_fields_works(fit):
    def as_first_saved(value):
        if not dataclasses.is_dataclass(value):
            return value
        first = [field.name for field in dataclasses.fields(value) if field.default is dataclasses.MISSING]
        return type(value)(**{name: as_first_saved(getattr(value, name)) for name in first})

    trials = [21, 22, 35, 20, 38, 33] * 5
    found = fit(trials, 20)
    old = as_first_saved(found)
    assert repr(old) == repr(found)
    pd.testing.assert_frame_equal(old.classify(trials, 20).to_frame(), found.classify(trials, 20).to_frame())
    for name in "converged", "sweeps", "more_species":
        assert getattr(old, name, None) == getattr(found, name, None)
