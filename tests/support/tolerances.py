"""Statistical comparisons, with tolerances from the standard error."""

import numpy as np

STANDARD_ERRORS = 4


def assert_mean(samples, expected, expected_error=0.0):
    """The mean of independent samples is `expected`, which has a standard error of its own."""
    samples = np.asarray(samples.cpu() if hasattr(samples, "cpu") else samples, float).ravel()
    error = np.hypot(samples.std(ddof=1) / np.sqrt(len(samples)), expected_error)
    assert abs(samples.mean() - expected) <= STANDARD_ERRORS * error, (samples.mean(), expected, error)


def assert_same_mean(ours, theirs):
    theirs = np.asarray(theirs, float).ravel()
    assert_mean(ours, theirs.mean(), theirs.std(ddof=1) / np.sqrt(len(theirs)))
