"""Every way to lay out the same genes gives the same fit, and bad input names its cause."""

import numpy as np
import pandas as pd
import pytest
import torch

import tasep_torch as tt

OPTIONS = {"particle_size": 2, "seed": 0, "device": "cpu"}
READS = {"b": [30, 12, 41], "a": [7, 22, 19, 25]}
MEANS = {"a": 0.01, "unused": 0.5, "b": 0.03}
CODONS = {"a": ["GCT", "AAA", "TTG", "AAA"], "b": ["AAA", "GCT", "TTG"]}
TABLE = pd.DataFrame(
    [(name, *site) for name in READS for site in zip(READS[name], CODONS[name], strict=True)],
    columns=["gene", "reads", "codon"],
)
GROUPS = TABLE.groupby("gene", sort=False)


def sites_of(profile, mean_density, labels):
    return tt.fit_rates(profile, mean_density=mean_density, labels=labels, **OPTIONS).to_frame().drop(columns="gene")


@pytest.mark.parametrize(
    ("profile", "mean_density", "labels"),
    [
        (list(READS.values()), [0.03, 0.01], [CODONS["b"], CODONS["a"]]),
        ([torch.tensor(row, dtype=torch.float32) for row in READS.values()], np.array([0.03, 0.01]), None),
        (READS, pd.Series(MEANS), {"a": "gcu aaa\nUUG aaa", "b": "AAAGCTTTG"}),
        (dict(list(GROUPS["reads"])), MEANS, dict(list(GROUPS["codon"]))),
        (GROUPS["reads"].apply(list), pd.Series(MEANS), GROUPS["codon"].sum().sort_index()),
        (READS, [0.03, 0.01], [np.array(CODONS["b"]), pd.Categorical(["gcu", "AAA", "UUG ", "aaa"])]),
    ],
)
def test_layouts_agree(profile, mean_density, labels):
    expected = sites_of(READS, MEANS, None if labels is None else CODONS)
    pd.testing.assert_frame_equal(sites_of(profile, mean_density, labels), expected)


def test_the_result_is_laid_out_like_the_profile():
    rows = np.array([[30, 12, 41], [7, 22, 19]])
    assert tt.fit_rates(rows, mean_density=0.01, **OPTIONS).site_rates.shape == (2, 3)
    assert [row.shape for row in tt.fit_rates(READS, mean_density=0.01, **OPTIONS).upper] == [(3,), (4,)]
    for one in rows[0], pd.Series(rows[0]), pd.DataFrame({"reads": rows[0]}):
        fit = tt.fit_rates(one, mean_density=0.01, **OPTIONS)
        assert fit.site_rates.shape == (3,)
        assert fit.current.shape == ()


def test_normalised_reads_give_rates_and_no_intervals():
    counted = tt.fit_rates([300, 120, 410], mean_density=0.02, **OPTIONS)
    scaled = tt.fit_rates([0.3, 0.12, 0.41], mean_density=0.02, precision=0.01, **OPTIONS)
    assert scaled.level is None
    assert scaled.upper is None
    torch.testing.assert_close(scaled.site_rates, counted.site_rates, rtol=0.01, atol=0)


def test_picking_a_gene():
    fit = tt.fit_rates(READS, mean_density=MEANS, **OPTIONS)
    assert [gene.names for gene in fit] == [("b",), ("a",)]
    assert torch.equal(fit["a"].lower, fit.lower[1])
    with pytest.raises(KeyError, match="No gene is named 'c'"):
        fit["c"]
    with pytest.raises(ValueError, match="has no labels"):
        fit.label_frame()


def test_whole_numbers_as_names_are_never_places():
    fit = tt.fit_rates({1: [5, 9], np.int64(855): [7]}, mean_density=0.01, **OPTIONS)
    assert [len(fit[name].site_rates) for name in (1, 855)] == [2, 1]
    assert [len(gene.site_rates) for gene in fit] == [2, 1]
    assert 855 in fit
    with pytest.raises(KeyError):
        fit[0]


@pytest.mark.parametrize(
    ("profile", "options", "words"),
    [
        ([3, 5, 0], {}, "looks like reads.*pass mean_density"),
        ([1, 0, 1], {}, "looks like reads"),
        ([0.0, 0.0], {}, "has a mean of 0"),
        ([[3, 1], [2, 0.5]], {"mean_density": 0.1}, r"profile\[1\] has 0.5 at site 1, which is no count"),
        ([0, 0], {"mean_density": 0.1}, "no reads at all"),
        ([], {}, r"shape \[0\]"),
        ({}, {}, "no gene"),
        (np.full((2, 2, 2), 0.1), {}, r"shape \[2, 2, 2\]"),
        (np.full(100_001, 0.1), {}, "100,000 sites"),
        ({"x": [0.1, np.nan]}, {}, r"profile\['x'\] has NaN at site 1"),
        ([[0.1], [0.1, -0.2]], {}, r"profile\[1\] has -0.2 at site 1"),
        ([0.1, np.inf], {}, "has inf"),
        (TABLE, {}, "table of several columns"),
        (READS, {"mean_density": {"a": 0.1}}, "lacks the gene 'b'"),
        (READS, {"mean_density": [0.1] * 3}, "one for each of 2 genes"),
        (READS, {"mean_density": [0.1, 5]}, r"mean_density\['a'\] is 5"),
        (READS, {"mean_density": [0.1, np.nan]}, "is nan"),
        (READS["a"], {"mean_density": MEANS}, "pass both as dicts"),
        (READS, {"mean_density": 0.1, "labels": "AB"}, "a sequence for each of the 2 genes"),
        ([0.1, 0.2], {"labels": "ATGAAACCC"}, "9 letters for 2 sites"),
        ([0.1, 0.2], {"labels": ["A"]}, "a label for each of the 2 sites"),
        ([0.1, 0.2], {"labels": ["A", None]}, "no value at site 1"),
        (np.full(5001, 0.1), {"labels": range(5001)}, "at most 5,000"),
        ([0.1], {"loss": "mse"}, "'poisson' or 'squares'"),
        ([0.1], {"level": 90}, "level is 90"),
    ],
)
def test_bad_input(profile, options, words):
    with pytest.raises(ValueError, match=words):
        tt.fit_rates(profile, **options)
