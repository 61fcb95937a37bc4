"""Compare roads that share no vehicle, by sliding the free speeds of one over those of another."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.signal import correlate

_FEWEST_VEHICLES = 8  # that drove freely, for a road to show a speed of its own
_LARGE = 0.25  # of the busiest road's vehicles, for one to be the standard
_BIN = 0.01  # in log speed
_WIDEST_SHIFT = 140  # bins, a factor of 4. No speed limit explains more.
_BLUR = 2.5  # bins
_FAMILIAR = 0.05  # the density of a speed on the standard road, as a share of that of a usual one

# Shares of a road's vehicles that have familiar speeds.
_ALIKE = 0.7
_ALIGNED = 0.85
_RELATED = 0.15


def shifts_of_roads(road: np.ndarray, log_speed: np.ndarray, roads: int) -> np.ndarray:
    """[roads], what to add to log speeds to match the fastest large road, or NaN if that cannot be told.

    The arguments are those of the vehicles that drove freely.
    """
    counts = np.bincount(road, minlength=roads)
    by_road = np.split(log_speed[road.argsort()], counts.cumsum()[:-1])
    (judged,) = np.nonzero(counts >= _FEWEST_VEHICLES)
    shifts = np.zeros(roads)
    if len(judged) > 1:
        large = judged[counts[judged] >= _LARGE * counts.max()]
        standard = max(large, key=lambda each: np.quantile(by_road[each], 0.9))
        for each in judged:
            shifts[each] = _shift(by_road[each], by_road[standard])
    return shifts


def _shift(own: np.ndarray, standard: np.ndarray) -> float:
    both = np.concatenate([own, standard])
    edges = np.arange(both.min() - _WIDEST_SHIFT * _BIN, both.max() + (_WIDEST_SHIFT + 2) * _BIN, _BIN)
    standard_counts = np.histogram(standard, edges)[0]
    density = gaussian_filter1d(standard_counts.astype(float), _BLUR)
    density /= np.average(density, weights=standard_counts)
    own_shares = np.histogram(own, edges)[0][_WIDEST_SHIFT:-_WIDEST_SHIFT] / len(own)
    familiar = correlate(density > _FAMILIAR, own_shares, "valid", "direct")  # for each shift, from the most negative

    unshifted = familiar[_WIDEST_SHIFT]
    if unshifted >= _ALIKE or familiar.max() == 0:
        return 0
    (aligning,) = np.nonzero(familiar >= _ALIGNED)
    if not len(aligning):
        return 0 if unshifted >= _RELATED else np.nan
    if (np.diff(aligning) > 1).any():  # its vehicles could be of either of two species
        return np.nan
    likelihood = correlate(np.log(density + _FAMILIAR), own_shares, "valid", "direct")
    return (aligning[likelihood[aligning].argmax()] - _WIDEST_SHIFT) * _BIN
