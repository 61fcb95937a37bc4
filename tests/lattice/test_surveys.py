"""A short slice of each survey of lattices, and the statistical tests that judge them."""

import numpy as np
import pytest
from scipy import stats

import tasep_torch as tt
from tests.oracles.lattice_case import Lattice
from tests.oracles.master_equation import solve
from tests.support.lattices import CONTINUOUS, assert_within_errors, model_of
from tests.surveys import evolving, gradients, lattices, moves
from tests.surveys.exact_tests import score_of_distribution, score_of_two_samples
from tests.surveys.scores import scores_by_check, tables


@pytest.mark.parametrize(
    ("survey", "rounds", "longest"),
    [
        (lattices.SURVEY, 3, 300),
        (moves.SURVEY, 1, 60),
        (evolving.SURVEY, 3, 200),
        (gradients.SURVEY._replace(kinds=[gradients.lane, gradients.ring]), 2, 8),
    ],
    ids=["lattices", "moves", "evolving", "gradients"],
)
def test_a_slice_of_a_survey(survey, rounds, longest):
    outcomes = [survey.judge(number, 1, longest, most_seconds=300) for number in range(rounds * len(survey.kinds))]
    assert [fault for outcome in outcomes for fault in outcome.faults] == []
    for check, scores in scores_by_check(outcomes).items():
        assert abs(scores).max() < 5, check
        assert stats.binomtest((abs(scores) < 2).sum(), len(scores), 0.95).pvalue > 1e-4, check
    assert all(kind.__name__ in tables(outcomes) for kind in survey.kinds)


def test_control_variates_that_explain_one_another_do_no_harm():
    """On one site, the attempts to enter, to attach and to leave add up to a constant."""
    site = Lattice(1, (0.7, 0.2), (0.6, 0.4), alpha=0.56, attach=0.006, continuous=True)
    current = solve(site).current
    found = tt.measure(model_of(site).replace(length=[1] * 20), precision=0.01, seed=0)
    assert_within_errors(found, "current", current)
    assert (found.current_error < 0.011 * current).all()


def test_a_dilute_lane_runs_until_it_has_seen_headways():
    gene = Lattice(4, alpha=0.002, size=3, detach=(0.001,), continuous=True)
    found = tt.measure(model_of(gene).replace(length=[4, 4, 4, 3]), precision=0.1, headways=True, seed=0)
    assert (found.headways[:3, 0] == 1).all()
    assert found.headways[3, :3].isnan().all()  # it has room for only one particle


def abc_ring(each, q):
    overtake = [[0, q, 1], [1, 0, q], [q, 1, 0]]
    return tt.Ring(3 * each, 3 * each, [1, 1, 1], species=np.repeat(range(3), each), overtake=overtake, **CONTINUOUS)


@pytest.mark.parametrize("q", [0.2, 0.5, 0.9])
def test_an_abc_ring_with_equal_numbers_is_in_equilibrium(q):
    assert_within_errors(tt.measure(abc_ring(10, q), precision=0.01, seed=0), "species_current", 0)


@pytest.mark.parametrize(
    ("model", "error", "words"),
    [
        (abc_ring(5, q=0), ValueError, "can freeze in several ways"),
        (abc_ring(100, q=0.3), RuntimeError, "against its own bias"),
        (tt.TASEP(100, 1, back=2, **CONTINUOUS), RuntimeError, "against its own bias"),
        (tt.Ring(20, 10, attach=0.1, detach=1e-12, **CONTINUOUS), RuntimeError, "seldom|so far apart"),
        (tt.TASEP(20, 1, [1, 1], [1, 1e-14], back=0.1, **CONTINUOUS), RuntimeError, "arrive so seldom"),
    ],
)
def test_a_run_that_could_not_end_is_refused_at_once(model, error, words):
    with pytest.raises(error, match=words):
        tt.measure(model)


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
