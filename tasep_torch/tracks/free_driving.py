"""Species from continuous tracks, where only free driving is evidence.

A vehicle that is held up shows its leader's speed, and not its own. So:

1. The closest vehicles give the headway of a follower, and lanes are cut into stretches of about that length.
2. A vehicle *cruises* on a stretch where its headway is well above a follower's and its speed is near its own highest.
   Headway alone would count those that are still accelerating.
3. The speeds of those that cruise for long enough are fitted by a mixture.
4. Any other vehicle is labelled only if it was seen to go too fast for all but the fastest species.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import special

from ..species.labelling import UNDETERMINED
from .geometry import Tracks
from .result import Finding
from .speed_mixture import SpeedMixture, fit_speeds
from .stretches import Stretches, measure_stretches

# In a lane. Short stretches find more free driving, and long ones measure speeds better.
_FEWEST_STRETCHES = 8
_USUAL_STRETCHES = 16  # where nobody follows
_MOST_STRETCHES = 64
_SAMPLE = 100_000  # rows, roughly, by which a lane's length is judged

_FEWEST_LED = 10  # stretches with a leader, from which a follower's headway is estimated
_CLOSEST = 0.1  # the share of the headways that are taken for followers'
_LIKE_THE_LEADER = 0.7  # a follower's speed differs from its leader's by under this share of a chance difference

# In headways of a follower: from how far back a vehicle is free.
_FREE_IF_SLOWER = 1.0  # one that falls behind its leader is not held up
_FREE_IF_AS_FAST = 2.5  # one that keeps pace may be, from further back
_FREE = 2.0

_SAME_SPEED = 4  # fluctuations, within which two speeds count as equal
_STEADIEST = 0.3  # the quantile of the vehicles' variances that gives the fluctuation, since the higher may be braking
_LEAST_FLUCTUATION = 0.005  # so that tracks with no noise still leave some tolerance
_LONG_ENOUGH = 3  # stretches of cruising

_CAUTION = 1.2  # in dense traffic the cruisers are the slowest of their species, and understate its spread
_SURE = 0.99  # the probability from which a vehicle that never cruised is labelled
_NEVER_SEEN = -40  # sds: a top speed so low that it rules out no species


class _Cruising(NamedTuple):
    cruisers: np.ndarray  # the vehicles that cruised for long enough
    speed: np.ndarray  # [cruisers], the geometric mean while they did
    log_top_speed: np.ndarray  # [vehicles], −inf for one that drove no whole stretch
    fluctuation: float  # the sd of one free vehicle's log speed from stretch to stretch


def by_free_driving(tracks: Tracks, species: int | None, seed: int, device: torch.device) -> Finding:
    vehicles = len(tracks.ids)
    cruising = _find_cruising(tracks)
    if cruising is None:
        return _finding(np.full(vehicles, UNDETERMINED), np.full(vehicles, np.nan), np.zeros(0), np.zeros(0))
    mixture = fit_speeds(cruising.speed, species, cruising.fluctuation, seed, device)

    probabilities = _by_top_speed(cruising, mixture)
    determined = (probabilities[:, 0] > _SURE) & (len(mixture.speed) > 1)
    probabilities[cruising.cruisers] = mixture.probabilities()
    determined[cruising.cruisers] = True
    labels = np.where(determined, probabilities.argmax(1), UNDETERMINED)
    probability = np.where(determined, probabilities.max(1), np.nan)
    return _finding(labels, probability, mixture.speed, mixture.mix)


def _finding(labels: np.ndarray, probability: np.ndarray, speed: np.ndarray, mix: np.ndarray) -> Finding:
    return Finding(
        labels=torch.from_numpy(labels),
        probability=torch.from_numpy(probability),
        speed=torch.from_numpy(speed),
        mix=torch.from_numpy(mix),
        method="free driving",
        remark="No vehicle was seen to drive freely for long enough.",
    )


def _find_cruising(tracks: Tracks) -> _Cruising | None:
    """None if no vehicle cruises."""
    length = _lane_length(tracks)
    if length == 0:
        return None
    rough = measure_stretches(tracks, length / _FEWEST_STRETCHES, length)
    if not len(rough.speed):
        return None
    following = _following_headway(rough)
    spacing = following * np.median(rough.speed) if following else length / _USUAL_STRETCHES
    spacing = np.clip(spacing, length / _MOST_STRETCHES, length / _FEWEST_STRETCHES)
    return _cruising_on(measure_stretches(tracks, spacing, length), following, len(tracks.ids))


def _lane_length(tracks: Tracks) -> float:
    """That of the longest."""
    stride = len(tracks.lane) // _SAMPLE * 2 + 1
    by_lane = pd.Series(tracks.position[::stride]).groupby(tracks.lane[::stride])
    return float(np.max(by_lane.max().to_numpy() - by_lane.min().to_numpy()))


def _following_headway(stretches: Stretches) -> float:
    """That of the closest vehicles, or 0 if they do not take their leaders' speeds, and so nobody is held up."""
    led = np.isfinite(stretches.leader_speed)
    if led.sum() < _FEWEST_LED:
        return 0.0
    headway = stretches.headway[led]
    log_speed = np.log(stretches.speed[led])
    log_leader_speed = np.log(stretches.leader_speed[led])
    following = np.quantile(headway, _CLOSEST)
    close = headway <= following
    random_leaders = np.random.default_rng(0).choice(log_leader_speed, close.sum())
    from_own_leader = np.abs(log_speed - log_leader_speed)[close].mean()
    from_random_leader = np.abs(log_speed[close] - random_leaders).mean()
    return float(following) if from_own_leader < _LIKE_THE_LEADER * from_random_leader else 0.0


def _cruising_on(stretches: Stretches, following: float, vehicles: int) -> _Cruising | None:
    vehicle = stretches.vehicle
    log_speed = np.log(stretches.speed)
    log_top_speed = np.full(vehicles, -np.inf)
    np.maximum.at(log_top_speed, vehicle, log_speed)
    far_back = stretches.headway >= _FREE * following
    fluctuation = _fluctuation(vehicle[far_back], log_speed[far_back], vehicles)
    tolerance = _SAME_SPEED * fluctuation

    lag = np.log(stretches.leader_speed) - log_speed
    free_from = np.select([lag > tolerance, lag > -tolerance], [_FREE_IF_SLOWER, _FREE_IF_AS_FAST], default=_FREE)
    is_free = stretches.headway >= free_from * following
    is_cruising = is_free & (log_speed > log_top_speed[vehicle] - tolerance)

    counts = np.bincount(vehicle[is_cruising], minlength=vehicles)
    totals = np.bincount(vehicle[is_cruising], weights=log_speed[is_cruising], minlength=vehicles)
    (cruisers,) = np.nonzero(counts >= _LONG_ENOUGH)
    if not len(cruisers):
        return None
    return _Cruising(cruisers, np.exp(totals[cruisers] / counts[cruisers]), log_top_speed, fluctuation)


def _fluctuation(vehicle: np.ndarray, log_speed: np.ndarray, vehicles: int) -> float:
    """The sd of one vehicle's log speed over these stretches."""
    counts = np.bincount(vehicle, minlength=vehicles)
    means = np.bincount(vehicle, weights=log_speed, minlength=vehicles) / np.maximum(counts, 1)
    squares = np.bincount(vehicle, weights=np.square(log_speed - means[vehicle]), minlength=vehicles)
    enough = counts >= _LONG_ENOUGH
    if not enough.any():
        return _LEAST_FLUCTUATION
    variances = squares[enough] / (counts[enough] - 1)
    return max(math.sqrt(np.quantile(variances, _STEADIEST)), _LEAST_FLUCTUATION)


def _by_top_speed(cruising: _Cruising, mixture: SpeedMixture) -> np.ndarray:
    """[vehicles, species], the probabilities for vehicles whose speeds are censored.

    One that was held up would cruise at least as fast as it was seen to go. So its likelihood under a species is the
    chance that a member cruises so fast.
    """
    top_above_cruising = np.median(cruising.log_top_speed[cruising.cruisers] - np.log(cruising.speed))
    least_log_speed = cruising.log_top_speed[:, None] - top_above_cruising
    sd = _CAUTION * math.hypot(mixture.spread, cruising.fluctuation)
    sds_above_species = np.nan_to_num((least_log_speed - np.log(mixture.speed)) / sd, neginf=_NEVER_SEEN)
    return special.softmax(special.log_ndtr(-sds_above_species), axis=1)
