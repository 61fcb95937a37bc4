"""ODEs for the scores of a mixture, each with its solution. `origin` is where the clock of `f` starts."""

import numpy as np
import torch

import tasep_torch as tt
from tests.oracles.small_mixtures import Path


def growth(rates):
    def scores(theta, starts, times):
        return starts + _after_a_zero(theta[:, None] * times)

    return Path(tt.constant_growth, rates, scores)


def waves(amplitudes, frequency, origin):
    """Each later score is a sine and a cosine. θ holds the sines' amplitudes, and then the cosines'."""

    def f(t, x, theta):
        of_sine, of_cosine = theta.chunk(2, -1)
        angle = frequency * (t - origin)
        return tt.constant_growth(t, x, frequency * (of_sine * angle.cos() - of_cosine * angle.sin()))

    def scores(theta, starts, times):
        of_sine, of_cosine = np.split(theta[:, None], 2)
        angle = frequency * times
        return starts + _after_a_zero(of_sine * np.sin(angle) + of_cosine * (np.cos(angle) - 1))

    return Path(f, amplitudes, scores)


def shifted_wave(amplitude, phase, frequency, origin):
    def f(t, x, theta):
        amplitude, phase = theta.chunk(2, -1)
        return tt.constant_growth(t, x, frequency * amplitude * (frequency * (t - origin) + phase).cos())

    def scores(theta, starts, times):
        amplitude, phase = theta
        return starts + _after_a_zero([amplitude * (np.sin(frequency * times + phase) - np.sin(phase))])

    return Path(f, [amplitude, phase], scores)


def levelling_off(rate, level):
    """The odds of the second component grow logistically, up to exp(level)."""

    def f(t, x, theta):
        rate, level = theta.chunk(2, -1)
        return tt.constant_growth(t, x, rate * (1 - (x[..., 1:] - x[..., :1] - level).exp()))

    def scores(theta, starts, times):
        rate, level = theta
        first_gap = level - (starts[1] - starts[0])
        gap = np.log(np.exp(first_gap - rate * times) - np.expm1(-rate * times))
        return starts[0] + _after_a_zero([level - gap])

    return Path(f, [rate, level], scores)


def switching(rate_before, rate_after, switch, origin):
    def f(t, x, theta):
        before, after = theta.chunk(2, -1)
        return tt.constant_growth(t, x, torch.where(t < origin + switch, before, after))

    def scores(theta, starts, times):
        before, after = theta
        return starts + _after_a_zero([before * np.minimum(times, switch) + after * np.maximum(times - switch, 0)])

    return Path(f, [rate_before, rate_after], scores)


def dosed(path, dose_times, amount):
    """For an `f` that ignores the states. The doses go to the second, and what is seen at a dose is from before it."""

    def scores(theta, starts, times):
        given = amount * (times > dose_times).sum(1, keepdims=True)
        return path.scores(theta, starts, times) + _after_a_zero([given])

    return path._replace(scores=scores)


def as_abundances(path):
    """The same scores, under the link "proportional"."""

    def growing(t, x, theta):
        return x * tt.constant_growth(t, x, theta)

    def f(t, x, theta):
        return x * path.f(t, x.log(), theta)

    return path._replace(f=growing if path.f is tt.constant_growth else f)


def _after_a_zero(later_scores):
    return np.array([np.zeros_like(later_scores[0]), *later_scores])
