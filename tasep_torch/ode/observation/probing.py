"""What can be learnt of an observer before any ODE is solved, by showing it made-up paths."""

import torch

from ...core.random import Random
from ..dynamics import CALL_ERRORS, description_of
from .counts import CountNoise
from .noise import LogNormalNoise
from .observer import Observer
from .record import Observations

_SEED = 0  # the made-up paths are the same in every fit
_TRIAL_PATHS = 16
_TRIAL_REACH = 3  # in widths of the priors, so that what none of the paths moves is truly fixed


def check_observe(observer: Observer, data: torch.Tensor, state: torch.Tensor, theta: torch.Tensor) -> None:
    """Refuse an `observe` that cannot give these data, [rows, columns, series], from this state and θ, both flat."""
    times = len(observer.distinct_times)
    columns = data.shape[1]
    # Leading sizes that match no other, so that a wrong axis cannot broadcast.
    unused_sizes = sorted(set(range(2, 10)) - {times, times - 1, columns, len(state), len(theta)})
    series, chains = unused_sizes[:2]
    path = state[:, None, None].repeat(times, 1, series, chains)
    advice = (
        f"Given t of shape [{times}], x of shape [..., {times}, {len(state)}] and theta of shape "
        f"[..., 1, {len(theta)}], it must return [..., {times}, {columns}], with a column for each in observations. "
        "t holds each distinct time once, after any earlier start_time. Take differences along the times with dim=-2."
    )
    try:
        seen = observer.call(path, theta[:, None].repeat(1, chains))
    except CALL_ERRORS as error:
        raise ValueError(f"observe failed with '{error}'. {advice}") from error

    shapes: list[tuple[int, ...]] = [(series, chains, rows, columns) for rows in (times, times - 1)]
    if columns == 1:
        shapes += [shape[:-1] for shape in shapes]
    if not isinstance(seen, torch.Tensor) or seen.shape not in shapes:
        given = [series, chains, times, len(state)]
        raise ValueError(f"observe returned {description_of(seen)} for x of shape {given}. {advice}")
    if seen.shape[2] < times and not data[observer.times == 0].isnan().all():
        raise ValueError(
            "observe returns one row fewer than there are times, so it predicts nothing for the first data; pass the "
            "time at which their interval begins as start_time, or mark them as NaN."
        )


def made_up_paths(observer: Observer, initial: torch.Tensor) -> torch.Tensor:
    """[rows, states, series, chains]. They leave these initial states for values of either sign and of many sizes."""
    random = Random(_SEED, initial.device)
    shape = (len(observer.distinct_times), *initial.shape)
    paths = random.normal(*shape) * (3 * random.normal(*shape)).exp()
    paths[0] = initial
    return paths[torch.searchsorted(observer.times.unique(), observer.times)]


def trial_points(size: int, device: torch.device) -> torch.Tensor:
    """[size, chains], in the standard coordinates of some priors."""
    return _TRIAL_REACH * Random(_SEED + 1, device).normal(size, _TRIAL_PATHS)


def states_picked(paths: torch.Tensor, predicted: torch.Tensor) -> dict[int, int]:
    """For each state that some column merely repeats, the first such column. The last row is enough to tell."""
    picked: dict[int, int] = {}
    for state, values in enumerate(paths[-1]):
        (columns,) = (predicted[-1] == values).all((1, 2)).nonzero(as_tuple=True)
        if len(columns):
            picked[state] = int(columns[0])
    return picked


def require_possible_start(observer: Observer, observations: Observations, predicted: torch.Tensor) -> None:
    """Refuse a datum at the start whose prediction no unknown can move, and which that prediction cannot give."""
    at_start = observer.times == 0
    data = observer.by_row(observations.data)[at_start]
    predictions = predicted[at_start][..., 0]
    is_fixed = (predicted[at_start] == predictions[..., None]).all(-1) & ~data.isnan()
    for column, noise in enumerate(observations.noises):
        assert noise is not None
        values = data[:, column][is_fixed[:, column]]
        fixed = predictions[:, column][is_fixed[:, column]]
        is_impossible = (fixed < noise.lowest) | (fixed > noise.highest)
        if isinstance(noise, LogNormalNoise | CountNoise):
            is_impossible |= (fixed == 0) & (values > 0)
        if is_impossible.any():
            raise ValueError(
                f"Column {column} is known to start at {float(fixed[is_impossible][0]):g}, from which "
                f"{observations.noise_names[column]} noise cannot give its first datum, "
                f"{float(values[is_impossible][0]):g}; mark that datum as NaN, pass an earlier start_time, or give "
                "the state a prior in initial_prior."
            )
