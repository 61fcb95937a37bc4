"""Inputs from outside: brief pulses between the samples, schedules, switches and doses."""

import numpy as np
import torch
from scipy import special

from tests.oracles.small_odes import Dose, Problem, Unknown

from . import pieces
from .pieces import either, from_zero, log_normal_noise, log_uniform, normal_noise, perhaps_wide, sample_times, wide


def by_where(t, start, end):
    return torch.where((t >= start) & (t < end), 1.0, 0.0)


def by_masks(t, start, end):
    return (t > start).double() * (t <= end).double()


def by_distance(t, start, end):
    return (abs(t - (start + end) / 2) < (end - start) / 2).double()


def by_if(t, start, end):
    if start <= t < end:
        return 1.0
    return 0.0


def _fed(inflow):
    """The `f` of one compartment, whose θ is the rate of loss and the size of the input."""

    def f(t, x, theta):
        return theta[..., 1:2] * inflow(t) - theta[..., 0:1] * x

    return f


def pulse(random):
    """An infusion that lasts from a hundredth down to a ten-thousandth of the span."""
    is_on = either(random, by_where, by_masks, by_distance, by_if)
    start = random.uniform(15, 50)
    end = start + 72 * log_uniform(random, 1e-4, 1e-2)

    def solution(t, k, amount, x0):
        return [x0 * np.exp(-k * t) + amount * pieces.infused(t, k, start, end) / (end - start)]

    return Problem(
        f=_fed(lambda t: is_on(t, start, end) / (end - start)),
        solution=solution,
        times=from_zero(sample_times(random, 72)),
        theta={"k": wide(random, log_uniform(random, 0.02, 0.1)), "amount": perhaps_wide(random, 5.0)},
        initial={"x0": 10.0},
        noise=[log_normal_noise(random)],
        switches=[start, end],
        tell_switches=either(random, False, False, True),
        remark=is_on.__name__,
    )


def daily_infusion(random):
    is_on = either(random, by_where, by_masks)
    days = random.integers(3, 8)
    hour = random.uniform(1, 20)
    duration = log_uniform(random, 0.05, 2)
    starts = hour + 24 * np.arange(days)

    def solution(t, k, amount, x0):
        return [amount / duration * sum(pieces.infused(t, k, start, start + duration) for start in starts)]

    times = sample_times(random, 24 * days, fewest=8, most=14)
    return Problem(
        f=_fed(lambda t: is_on(t % 24, hour, hour + duration) / duration),
        solution=solution,
        times=times,
        theta={"k": wide(random, log_uniform(random, 0.02, 0.1)), "amount": wide(random, 5.0)},
        initial={"x0": 0.0},
        noise=[normal_noise(random, 5, times, may_be_unknown=False)],
        switches=sorted([*starts, *(starts + duration)]),
        remark=is_on.__name__,
    )


def gaussian_pulse(random):
    """A smooth pulse, which has no jump to find."""
    centre = random.uniform(3, 7)
    width = log_uniform(random, 0.003, 0.1)

    def inflow(t):
        return torch.exp(-(((t - centre) / width) ** 2) / 2) / (width * np.sqrt(2 * np.pi))

    def solution(t, k, amount, x0):
        k = np.minimum(k, 1e6)  # nothing is left at such a rate, and beyond it the two terms below cancel badly
        log_arrived = special.log_ndtr((t - centre) / width - k * width)
        return [x0 * np.exp(-k * t) + amount * np.exp(log_arrived + (k * width) ** 2 / 2 - k * (t - centre))]

    times = sample_times(random, 10, fewest=8)
    return Problem(
        f=_fed(inflow),
        solution=solution,
        times=times,
        theta={"k": wide(random, log_uniform(random, 0.1, 0.5)), "amount": perhaps_wide(random, 5.0)},
        initial={"x0": 10.0},
        noise=[normal_noise(random, 5, times)],
        switches=[centre - 8 * width, centre, centre + 8 * width],
    )


def unknown_switch(random):
    """Growth turns to decline on an unknown day."""

    def f(t, x, theta):
        return torch.where(t < theta[..., 2:3], theta[..., 0:1], -theta[..., 1:2]) * x

    def solution(t, growth, decline, day, x0):
        return [x0 * np.exp(growth * np.minimum(t, day) - decline * np.maximum(t - day, 0))]

    day = random.uniform(12, 28)
    return Problem(
        f=f,
        solution=solution,
        times=sample_times(random, 40, fewest=8),
        theta={
            "growth": perhaps_wide(random, random.uniform(0.1, 0.3)),
            "decline": wide(random, random.uniform(0.05, 0.2)),
            "day": either(random, Unknown(day, "Uniform", (5.0, 35.0)), pieces.normal(random, day, 6.0)),
        },
        initial={"x0": 10.0},
        noise=[log_normal_noise(random, may_be_unknown=False)],
        switches=[day],
    )


def doses(random):
    """Tablets, and an injection at the very time of a sample, which sees the state before it."""
    times = sample_times(random, 48, fewest=8, most=14)
    tablets = [Dose(time, 0, random.uniform(5, 10)) for time in np.sort(random.uniform(1, 40, random.integers(1, 4)))]
    injection = Dose(random.choice(times[:-1]), 1, 5.0)

    def solution(t, ka, ke, gut, blood):
        swallowed = [Dose(0.0, 0, gut), *tablets]
        absorbed = sum(dose.amount * pieces.bateman(np.maximum(t - dose.time, 0), ka, ke) for dose in swallowed)
        injected = injection.amount * (t > injection.time) * np.exp(-ke * np.maximum(t - injection.time, 0))
        return [None, absorbed + injected]

    return Problem(
        f=pieces.absorption,
        solution=solution,
        times=times,
        theta={"ka": wide(random, log_uniform(random, 0.3, 10)), "ke": wide(random, log_uniform(random, 0.05, 0.2))},
        initial={"gut": 10.0, "blood": 0.0},
        noise=[None, either(random, log_normal_noise(random), normal_noise(random, 10, times))],
        doses=[*tablets, injection],
    )


def steady_start(random):
    """A drug blocks part of the production of something that was at its steady state, which θ sets."""

    def f(t, x, theta):
        return theta[..., 0:1] * (1 - theta[..., 2:3]) - theta[..., 1:2] * x

    def solution(t, production, loss, block):
        return [production / loss * (1 + block * np.expm1(-loss * t))]

    block = random.uniform(0.5, 0.9)
    return Problem(
        f=f,
        solution=solution,
        times=sample_times(random, 10, fewest=10),
        theta={
            "production": pieces.log_normal(random, 5.0, 1.0),
            "loss": wide(random, log_uniform(random, 0.2, 0.6)),
            "block": either(random, block, Unknown(block, "Uniform", (0.0, 1.0))),
        },
        initial={"x0": lambda theta: theta[..., 0] / theta[..., 1]},
        noise=[log_normal_noise(random, may_be_unknown=False)],
    )
