"""A problem of the ODE survey as a call to `fit_ode`, often in odd units of time and state."""

from typing import NamedTuple

import numpy as np

from tests.oracles.ode_families.pieces import either, log_uniform
from tests.oracles.small_odes import COUNTS, Problem, Unknown

EPOCH = 1.7e9  # seconds, in 2023
UNUSED_SIGMA = 1.0  # of a column that is never seen


class Units(NamedTuple):
    """What the problem's own time 0, time step of 1 and state of 1 are in the call."""

    origin: float = 0.0
    time: float = 1.0
    state: float = 1.0

    def of_time(self, time):
        return self.origin + self.time * time

    def of_f(self, f):
        if self == Units():
            return f

        def rescaled(t, x, theta):
            return f((t - self.origin) / self.time, x / self.state, theta) * (self.state / self.time)

        return rescaled

    def of_sigma(self, noise):
        return self.state if noise and noise.kind == "normal" else 1.0


class Call(NamedTuple):
    problem: Problem
    units: Units
    arguments: dict

    def draws_by_name(self, fit):
        """A fit's draws, in the problem's own units."""
        theta, initial, sigma = (_columns(draws) for draws in [fit.theta, fit.initial, fit.sigma])
        draws = dict(zip(self.problem.theta, theta, strict=True))
        draws |= zip(self.problem.initial, initial / self.units.state, strict=True)
        for column, (name, noise) in enumerate(zip(self.problem.sigmas, self.problem.noise, strict=True)):
            if name in self.problem.unknowns:
                draws[name] = sigma[column] / self.units.of_sigma(noise)
        return draws


def random_call(random, problem, data):
    units = _random_units(random, problem)
    times = problem.times
    sigma = _sigma(problem, units)
    arguments = {
        "f": units.of_f(problem.f),
        "prior": {name: _scaled(entry, 1.0) for name, entry in problem.theta.items()},
        "initial_prior": [_scaled(entry, units.state) for entry in problem.initial.values()],
        "noise": _noise(problem),
        "seed": int(random.integers(2**63)),
    }
    if times[0] > 0 and either(random, True, False):
        arguments["start_time"] = units.origin
    elif times[0] > 0:
        # The other way to start early is a first row with no data.
        times = np.append(0.0, times)
        data = np.vstack([np.full(data.shape[1], np.nan), data])
        if isinstance(sigma, np.ndarray):
            sigma = np.vstack([sigma[0], sigma])
    if problem.doses:
        arguments["doses"] = [
            (units.of_time(time), state, amount * units.state) for time, state, amount in problem.doses
        ]
    if problem.tell_switches:
        arguments["switches"] = [units.of_time(time) for time in problem.switches]
    if problem.observe:
        arguments["observe"] = problem.observe
    arguments |= {"times": units.of_time(times), "observations": data * units.state, "sigma": sigma}
    return Call(problem, units, arguments)


def _random_units(random, problem):
    has_counts = any(noise and noise.kind in COUNTS for noise in problem.noise)
    state = 1.0 if has_counts else log_uniform(random, 1e-12, 1e12)
    return either(
        random,
        Units(),
        Units(),
        Units(time=log_uniform(random, 1e-9, 1e9), state=state),
        Units(origin=EPOCH, time=3600.0, state=state),
    )


def _scaled(entry, unit):
    if isinstance(entry, Unknown):
        return entry.prior(unit)
    if callable(entry):
        return lambda theta: unit * entry(theta)
    return unit * entry


def _noise(problem):
    kinds = [noise.kind for noise in problem.noise if noise]
    return kinds[0] if len(set(kinds)) == 1 else kinds


def _sigma(problem, units):
    """A list with an entry for each column, or [times, columns] if any column has an sd for each point."""
    entries = [_sigma_of_column(noise, units) for noise in problem.noise]
    if any(isinstance(entry, np.ndarray) for entry in entries):
        return np.column_stack(np.broadcast_arrays(*entries))
    if all(entry is None for entry in entries):
        return None
    return entries


def _sigma_of_column(noise, units):
    if noise is None:
        return UNUSED_SIGMA
    if noise.sigma is None:
        return None
    return _scaled(noise.sigma, units.of_sigma(noise))


def _columns(draws):
    """[chains, draws, ...] as [unknowns, all the draws]."""
    return draws.flatten(0, 1).flatten(1).T.cpu().numpy()
