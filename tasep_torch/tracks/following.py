"""How closely the vehicles of one recording follow, as their own headways show."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from .leaders import NO_LEADER, Leaders
from .paths import NO_LANE, Tracks
from .stretches import Stretches

_SAMPLE = 200_000  # stretches
_FEWEST_LED = 10  # stretches with a leader
_CLOSEST = 0.08  # the share of the headways that are taken for followers', until more is known
_FEWEST_FOLLOWERS = 3
_SIGNIFICANT = 2.5  # standard errors

_FARTHEST_FOLLOWER = 2.5  # in closest headways
_FAR_BELOW_TOP = 0.12  # in log speed, for a vehicle to be known to be held up

# The law of followers' headways before any is seen, and how many of them it is worth.
_USUAL_OVER_CLOSEST = 1.3
_USUAL_SCALE = 0.15
_PRIOR_FOLLOWERS = 3
_SCALES = 0.05, 0.2  # from a simulator's to that of unlike drivers


class Following(NamedTuple):
    """The log-logistic law of a follower's headway."""

    log_median: float
    scale: float

    def share_beyond(self, headway: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return expit((self.log_median - np.log(headway)) / self.scale)


class Closest(NamedTuple):
    headway: float
    are_followers: bool  # whether they are more like their leaders than like others who pass the same place


def closest_vehicles(
    tracks: Tracks, stretches: Stretches, leaders: Leaders, place: np.ndarray, lane_width: float
) -> Closest:
    led = _some_led(leaders)
    if len(led) < _FEWEST_LED:
        return Closest(0.0, False)
    closest = np.quantile(leaders.headway[led], _CLOSEST)
    speed = stretches.log_speed[led]
    leader_speed = stretches.log_speed[leaders.stretch[led]]
    others = _others_in_group(
        place[led], _lanes(tracks, stretches.first[led], stretches.last[led], place[led], lane_width)
    )
    likeness = np.abs(speed - leader_speed[others]) - np.abs(speed - leader_speed)

    is_close = leaders.headway[led] <= _USUAL_OVER_CLOSEST * closest
    by_vehicle = pd.Series(likeness[is_close]).groupby(stretches.vehicle[led[is_close]]).sum()
    is_clear = len(by_vehicle) >= _FEWEST_FOLLOWERS and by_vehicle.mean() > _SIGNIFICANT * by_vehicle.sem()
    # Vehicles of one type may set off together. Nobody follows from further back than a whole track.
    durations = np.bincount(stretches.vehicle, tracks.time[stretches.last] - tracks.time[stretches.first])
    return Closest(float(closest), bool(is_clear and closest < np.median(durations)))


def _lanes(tracks: Tracks, first: np.ndarray, last: np.ndarray, place: np.ndarray, lane_width: float) -> np.ndarray:
    """Of some stretches: by name, or else by their distance to the side of one stretch at the same place."""
    if not lane_width or (tracks.lane[first] != NO_LANE).any():
        return tracks.lane[first]
    start = tracks.x[first] + 1j * tracks.y[first]
    along = tracks.x[last] + 1j * tracks.y[last] - start
    _, anchors, anchor_of = np.unique(place, return_index=True, return_inverse=True)
    return np.round(((start - start[anchors][anchor_of]) * np.abs(along) / along).imag / lane_width)


def _others_in_group(*keys: np.ndarray) -> np.ndarray:
    """For each element, a random one with the same keys."""
    random = np.random.default_rng(0)
    others = np.empty(len(keys[0]), int)
    others[np.lexsort(keys)] = np.lexsort((random.random(len(others)), *keys))
    return others


def following_of(
    stretches: Stretches, leaders: Leaders, closest: Closest, top: np.ndarray, is_eligible: np.ndarray
) -> Following | None:
    """From the eligible stretches on which a vehicle keeps pace with a near leader, far below its own top speed.

    None if nothing shows that anybody is held up, as where vehicles set off at even intervals and never meet.
    """
    led = _some_led(leaders)
    led = led[is_eligible[led] & (leaders.headway[led] < _FARTHEST_FOLLOWER * closest.headway)]
    speed = stretches.log_speed[led]
    is_far_below_top = speed < top[stretches.vehicle[led]] - _FAR_BELOW_TOP - stretches.tolerance / 2
    keeps_pace = np.abs(speed - stretches.log_speed[leaders.stretch[led]]) < stretches.tolerance / 2
    held = led[is_far_below_top & keeps_pace]
    followers = len(np.unique(stretches.vehicle[held]))
    if followers < _FEWEST_FOLLOWERS and not closest.are_followers:
        return None
    prior = Following(np.log(closest.headway * _USUAL_OVER_CLOSEST), _USUAL_SCALE)
    if not followers:
        return prior
    lower, median, upper = np.log(np.quantile(leaders.headway[held], [0.25, 0.5, 0.75]))
    seen = Following(median, np.clip((upper - lower) / np.log(9), *_SCALES))
    return Following(*np.average([prior, seen], 0, [_PRIOR_FOLLOWERS, followers]))


def _some_led(leaders: Leaders) -> np.ndarray:
    some = np.arange(0, len(leaders.stretch), len(leaders.stretch) // _SAMPLE + 1)
    return some[(leaders.stretch[some] != NO_LEADER) & (leaders.headway[some] > 0)]
