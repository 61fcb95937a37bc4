"""A short slice of each survey of lattices, and the statistical tests that judge them."""

import numpy as np
import pytest
from scipy import stats

from tests.surveys import lattices
from tests.surveys.exact_tests import score_of_distribution, score_of_two_samples
from tests.surveys.scores import scores_by_check, tables


@pytest.mark.parametrize(("survey", "rounds", "longest"), [(lattices.SURVEY, 4, 400)], ids=["lattices"])
def test_a_slice_of_a_survey(survey, rounds, longest):
    outcomes = [survey.judge(number, 1, longest, most_seconds=300) for number in range(rounds * len(survey.kinds))]
    assert [fault for outcome in outcomes for fault in outcome.faults] == []
    for check, scores in scores_by_check(outcomes).items():
        assert abs(scores).max() < 5, check
        assert stats.binomtest((abs(scores) < 2).sum(), len(scores), 0.95).pvalue > 1e-4, check
    assert all(kind.__name__ in tables(outcomes) for kind in survey.kinds)


def test_scores_are_normal_even_for_few_counts():
    random = np.random.default_rng(0)
    probabilities = np.array([0.6, 0.3, 0.09, 0.01])
    fits = [score_of_distribution(random, random.multinomial(20, probabilities), probabilities) for _ in range(200)]
    pairs = [score_of_two_samples(random, *random.poisson(1, (2, 12))) for _ in range(200)]
    assert stats.kstest(fits, "norm").pvalue > 1e-4
    assert stats.kstest(pairs, "norm").pvalue > 1e-4


def test_scores_show_a_slight_fault():
    random = np.random.default_rng(0)
    assert score_of_distribution(random, np.array([5300, 2700, 2000]), np.array([0.5, 0.3, 0.2])) > 5
    assert score_of_distribution(random, np.array([9999, 1]), np.array([1.0, 0.0])) == np.inf
    assert score_of_two_samples(random, random.poisson(1.3, 3000), random.poisson(1, 3000)) > 5
