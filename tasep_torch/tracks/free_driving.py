"""Species from continuous tracks, where only free driving is evidence.

Lanes are cut into stretches, each about as long as a close follower's headway. A vehicle's headway is the time since
the one before it passed the same spot, which is known even when that one has left the view. A vehicle *cruises* where
its headway is twice a follower's and its speed is near its own highest: headway alone would count those that are still
accelerating. Cruisers' paces are fitted by the lattice's own mixture, whose number of hops sets their spread.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy import special

from ..kernels.cpu.jit import kernel
from ..species.em.fit import fit_em
from ..species.labelling import UNDETERMINED
from ..species.negative_binomial import log_weights
from .geometry import Tracks

MOST_SPECIES = 6

_FEWEST_STRETCHES, _MOST_STRETCHES = 8, 64
_CRUISE = 3  # stretches
_FREE, _FAR = 2.0, 2.5  # headways of a follower
_SPREADS = np.geomspace(0.025, 0.4, 16)  # of one species' speeds, as a share
_APART = 3  # spreads, nearer than which species are one crowd; twice that for a species of few members
_FEWEST_MEMBERS = 3
_CAUTION = 1.2  # in dense traffic the cruisers are the slowest of their species, and understate its spread
_SURE = 0.99
_FITTED = 1000  # cruisers
_PACE = 10**7  # failures at the median speed: so many that a pace is as good as continuous


class Stretches(NamedTuple):
    vehicle: np.ndarray
    speed: np.ndarray
    headway: np.ndarray  # the less of those at its two ends
    leader_speed: np.ndarray


class Speeds(NamedTuple):
    labels: np.ndarray
    probability: np.ndarray
    speed: np.ndarray  # of each species
    mix: np.ndarray


@kernel
def _cross(tracks: tuple, start: float, spacing: float, leap: float, count: int, out: np.ndarray) -> int:
    """Count the crossings of marks. As far as it has room, `out` gets each one's vehicle, lane, mark, time and the
    time at the mark before.
    """
    vehicle, time, place, lane = tracks
    last, reached, since, found = np.full(count, -1), np.zeros(count, np.int64), np.zeros(count), 0
    for row in range(len(time)):
        who, before, mark = vehicle[row], last[vehicle[row]], math.floor((place[row] - start) / spacing)
        last[who] = row
        if before < 0 or lane[before] != lane[row] or abs(place[row] - place[before]) > leap:
            reached[who], since[who] = mark, np.nan
        while reached[who] < mark:
            reached[who] += 1
            share = (start + reached[who] * spacing - place[before]) / (place[row] - place[before])
            now = time[before] + share * (time[row] - time[before])
            if found < len(out):
                out[found, 0], out[found, 1], out[found, 2], out[found, 3], out[found, 4] = (
                    who,
                    lane[row],
                    reached[who],
                    now,
                    since[who],
                )
            since[who], found = now, found + 1
    return found


def _stretches(tracks: Tracks, spacing: float, length: float) -> Stretches:
    # The first mark is just past the entrance, where a vehicle may show its speed before it is held up.
    given = tracks[:4], float(tracks.place.min()) + 0.01 * spacing, spacing, length / 2, len(tracks.ids)
    crossings = np.empty((_cross(*given, np.empty((0, 5))), 5))
    _cross(*given, crossings)
    spot, began = crossings[:, 1] * (crossings[:, 2].max(initial=0) + 1) + crossings[:, 2], tracks.time.min()
    order = np.argsort(spot * (tracks.time.max() - began + 1) + (crossings[:, 3] - began))
    (vehicle, _, _, end, start), first = crossings[order].T, np.diff(spot[order], prepend=-1) != 0
    with np.errstate(divide="ignore"):
        speed = spacing / (end - start)
    # The first to pass a spot may follow one who passed before the recording began.
    headway = np.where(first, end - began, np.fmin(np.diff(end, prepend=0), np.diff(start, prepend=0)))
    known = np.isfinite(speed)
    return Stretches(
        vehicle[known].astype(int), speed[known], headway[known], np.where(first, np.nan, np.roll(speed, 1))[known]
    )


def _following_headway(seen: Stretches) -> float:
    """That of the closest vehicles, or 0 if they do not take their leaders' speeds, and so nobody is held up."""
    led = np.isfinite(seen.leader_speed)
    if led.sum() < 10:
        return 0.0
    headway, ours, theirs = seen.headway[led], np.log(seen.speed[led]), np.log(seen.leader_speed[led])
    close = headway <= (limit := np.quantile(headway, 0.1))
    by_chance = np.abs(ours[close] - np.random.default_rng(0).choice(theirs, close.sum()))
    return float(limit) if np.abs(ours - theirs)[close].mean() < 0.7 * by_chance.mean() else 0.0


def by_free_driving(tracks: Tracks, species: int | None, seed: int, device: torch.device) -> Speeds:
    count = len(tracks.ids)
    some = slice(None, None, len(tracks.lane) // 100_000 * 2 + 1)
    length = float(pd.Series(tracks.place[some]).groupby(tracks.lane[some]).agg(np.ptp).max())
    nobody = Speeds(np.full(count, UNDETERMINED), np.full(count, np.nan), np.zeros(0), np.zeros(0))
    if not length or not len((rough := _stretches(tracks, length / _FEWEST_STRETCHES, length)).speed):
        return nobody
    following = _following_headway(rough)
    spacing = np.clip(
        following * np.median(rough.speed) or length / 16, length / _MOST_STRETCHES, length / _FEWEST_STRETCHES
    )
    seen = _stretches(tracks, spacing, length)
    log_speed, top = np.log(seen.speed), np.full(count, -np.inf)
    np.maximum.at(top, seen.vehicle, log_speed)
    free = seen.headway >= _FREE * following
    wobble = _wobble(seen.vehicle[free], log_speed[free], count)
    # One that falls behind its leader is not held up, however close. One that keeps pace may be, from further back.
    lag = np.log(seen.leader_speed) - log_speed
    free = np.where(
        lag > 4 * wobble,
        seen.headway >= following,
        seen.headway >= np.where(lag > -4 * wobble, _FAR, _FREE) * following,
    )
    cruising = free & (log_speed > top[seen.vehicle] - 4 * wobble)
    stretches = np.bincount(seen.vehicle[cruising], minlength=count)
    (cruisers,) = np.nonzero(stretches >= _CRUISE)
    if not len(cruisers):
        return nobody
    cruise = np.exp(np.bincount(seen.vehicle[cruising], log_speed[cruising], count)[cruisers] / stretches[cruisers])
    probabilities, speeds, mix, spread = _fit_speeds(cruise, wobble, species, seed, device)

    # One that was held up would go at least as fast as it was seen to, which may rule out all but the fastest species.
    excess = (top[:, None] - np.median(top[cruisers] - np.log(cruise)) - np.log(speeds)) / (
        _CAUTION * math.hypot(spread, wobble)
    )
    chances = special.softmax(special.log_ndtr(-np.nan_to_num(excess, neginf=-40)), 1)
    determined = (chances[:, 0] > _SURE) & (len(speeds) > 1)
    chances[cruisers], determined[cruisers] = probabilities, True
    return Speeds(
        np.where(determined, chances.argmax(1), UNDETERMINED), np.where(determined, chances.max(1), np.nan), speeds, mix
    )


def _wobble(vehicle: np.ndarray, log_speed: np.ndarray, count: int) -> float:
    """How much one vehicle's speed varies while it is free, as a share."""
    sizes = np.bincount(vehicle, minlength=count)
    squares = np.square(log_speed - (np.bincount(vehicle, log_speed, count) / np.maximum(sizes, 1))[vehicle])
    variances = np.bincount(vehicle, squares, count)[sizes >= _CRUISE] / (sizes[sizes >= _CRUISE] - 1)
    return max(math.sqrt(np.quantile(variances, 0.3)), 0.005) if len(variances) else 0.005


def _fit_speeds(
    cruise: np.ndarray, wobble: float, species: int | None, seed: int, device: torch.device
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Each cruiser's probabilities, and the speeds, shares and spread of the species that BIC chooses."""
    middle, hops = np.median(cruise), np.round(_SPREADS**-2)[:, None]
    failures = np.round(_PACE * middle / cruise)
    some, best = failures[:: len(failures) // _FITTED + 1], None
    for count in [species] if species else range(1, min(MOST_SPECIES, max(len(some) // (2 * _FEWEST_MEMBERS), 1)) + 1):
        fit = fit_em(some + hops, hops, count, starts=8, iterations=100, tolerance=1e-3, seed=seed, device=device)
        hop, mix = fit.hop.cpu().numpy(), fit.mix.cpu().numpy()
        speeds = _PACE * middle * hop / (1 - hop) / hops
        gaps = -np.diff(np.log(speeds)) / np.maximum(_SPREADS[:, None], wobble)
        few = mix * len(some) < _FEWEST_MEMBERS - 0.5
        apart = (gaps > _APART * (1 + (few[:, 1:] | few[:, :-1]))).all(1)
        scores = fit.log_likelihood.cpu().numpy() - count * (math.log(len(some)) + 2)
        row = int(scores.argmax())
        if best is None or (apart[row] and scores[row] > best[0]):
            best = scores[row], row, speeds[row], mix[row]
    assert best is not None
    _, row, speeds, mix = best
    given = hops[row], failures, np.log(mix), np.log(_PACE * middle / speeds / hops[row])
    return log_weights(*map(torch.from_numpy, given)).softmax(0).T.numpy(), speeds, mix, float(_SPREADS[row])
