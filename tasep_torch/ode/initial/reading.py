"""The user's `initial_prior`, which also gives the number of the states and their names."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.distributions import Distribution

from ...core.checks import as_tensor
from ..dynamics import CALL_ERRORS, Dynamics, InitialFunction, description_of
from ..priors import Prior, SinglePrior, prior_of
from ..systems import NamedSystem, RightHandSide, names_of_states

InitialPriorLike: TypeAlias = (
    SinglePrior | Sequence[SinglePrior | InitialFunction] | Mapping[str, SinglePrior | InitialFunction]
)

_MORE_STATES_TRIED = 32  # to learn how many f takes


class InitialStates(NamedTuple):
    prior: Prior  # series by series. A state that is a function of θ is known, as its value at the middle of θ's prior.
    functions: dict[int, InitialFunction]
    names: tuple[str, ...]


def count_states(
    dynamics: Dynamics, given: InitialPriorLike | None, theta: torch.Tensor, columns: int, has_observe: bool
) -> int:
    """The data's columns, or with `observe` the length of the prior. θ is typical, [parameters]."""
    f = dynamics.f
    if has_observe and given is None:
        raise ValueError("With observe, the data tell neither the number of states nor their size; pass initial_prior.")
    length = _length_of(given)
    if not length:
        raise ValueError("initial_prior is empty; pass one entry for each state.")
    if has_observe:
        count = len(f.states) if isinstance(f, NamedSystem) and length == 1 else length
        source = f"initial_prior has {count}"
        remedy = "pass one entry for each state"
    else:
        count = columns
        source = f"the data have {count} {'column' if count == 1 else 'columns'}"
        remedy = "pass a column for each state, with NaN for one that is not observed, or pass observe"

    wanted = _states_that_f_takes(dynamics, count, theta)
    if wanted != count:
        raise ValueError(f"f has {wanted} states, but {source}; {remedy}.")
    if length > count:
        raise ValueError(f"initial_prior has {length} states, but {source}; {remedy}.")
    return count


def read_initial(
    f: RightHandSide, given: InitialPriorLike, shape: tuple[int, int], theta: torch.Tensor
) -> InitialStates:
    """The shape is [series, states], and θ is typical, [parameters]."""
    names = names_of_states(f, shape[1])
    entries: Any = given
    if isinstance(given, Mapping):
        keys = names if set(given) == set(names) else tuple(given)
        if len(keys) != len(names):
            raise ValueError(f"initial_prior has the keys {list(keys)}; pass one for each of the {len(names)} states.")
        entries = [given[key] for key in keys]
        names = tuple(map(str, keys))
    elif callable(given):
        raise TypeError("initial_prior is a function; pass a list with a prior or a function of theta for each state.")

    functions = {}
    if isinstance(entries, list | tuple):
        functions = {state: entry for state, entry in enumerate(entries) if callable(entry)}
        if functions and len(entries) != len(names):
            raise ValueError(f"initial_prior has {len(entries)} entries; pass {len(names)}.")
        typical = {state: _typical_value(names[state], function, theta) for state, function in functions.items()}
        entries = [typical.get(state, entry) for state, entry in enumerate(entries)]
    return InitialStates(prior_of("initial_prior", entries, shape, theta.device), functions, names)


def _length_of(given: InitialPriorLike | None) -> int:
    """Along the states. One that serves any number of them has the length 1."""
    if given is None or callable(given):
        return 1
    if isinstance(given, Mapping):
        return len(given)
    if isinstance(given, list | tuple) and any(callable(entry) or isinstance(entry, Distribution) for entry in given):
        return len(given)
    if isinstance(given, Distribution):
        shape = given.batch_shape + given.event_shape
    else:
        numbers: Any = given
        shape = as_tensor("initial_prior", numbers).shape
    return shape[-1] if shape else 1


def _states_that_f_takes(dynamics: Dynamics, count: int, theta: torch.Tensor) -> int:
    """This many, unless f takes only another number. Any other fault of f is left to its own check."""
    if isinstance(dynamics.f, NamedSystem):
        return len(dynamics.f.states)
    if dynamics.takes(theta.new_ones(count), theta):
        return count
    others = range(max(count - _MORE_STATES_TRIED, 1), count + _MORE_STATES_TRIED)
    return next((other for other in others if dynamics.takes(theta.new_ones(other), theta)), count)


def _typical_value(name: str, function: InitialFunction, theta: torch.Tensor) -> float:
    chains = len(theta) + 1  # so that a wrong axis gives a wrong shape
    advice = "It must take theta of shape [..., parameters] and return shape [...], as theta[..., 0] does."
    try:
        values = function(theta.repeat(chains, 1))
    except CALL_ERRORS as error:
        raise ValueError(f"initial_prior's function for {name} failed with '{error}'. {advice}") from error
    if not isinstance(values, torch.Tensor) or values.shape not in ((chains,), (chains, 1)):
        raise ValueError(
            f"initial_prior's function for {name} returned {description_of(values)} for theta of shape "
            f"{[chains, len(theta)]}. {advice}"
        )
    if not values.isfinite().all():
        raise ValueError(f"initial_prior's function for {name} is not finite at the middle of prior; check them both.")
    return float(values.flatten()[0])
