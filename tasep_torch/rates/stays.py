"""How stays, densities and the current are related. The last dimension of every array is the site."""

import numpy as np

_LEAST_ROOM = 1e-3  # the share of time that is taken to be free, where a profile leaves none


def current_of(stays: np.ndarray, size: int) -> np.ndarray:
    """[..., 1]. Between two entries a particle clears the first `size` sites, and the next one waits a unit of time."""
    return 1 / (1 + stays[..., :size].sum(-1, keepdims=True))


def density_of(stays: np.ndarray, size: int) -> np.ndarray:
    return current_of(stays, size) * stays


def stays_of(density: np.ndarray, size: int) -> np.ndarray:
    """The inverse of `density_of`."""
    return density / np.maximum(1 - density[..., :size].sum(-1, keepdims=True), _LEAST_ROOM)


def on_stays(on_density: np.ndarray, stays: np.ndarray, size: int) -> np.ndarray:
    """Turn derivatives with respect to the densities into those with respect to the stays."""
    current = current_of(stays, size)
    derivatives = current * on_density
    derivatives[..., :size] -= current**2 * (on_density * stays).sum(-1, keepdims=True)
    return derivatives


def mean_field_waits(density: np.ndarray, size: int) -> np.ndarray:
    """The waits that would give this profile if the gaps between particles were independent.

    This is the closure of MacDonald, Gibbs and Pipkin (1968). It is a start and a guide, and never the answer.
    """
    room = np.maximum(1 - _shifted(window_sums(density, size), 1), _LEAST_ROOM)
    free_share = room / (room + _shifted(density, size))
    return stays_of(density, size) * free_share


def window_sums(density: np.ndarray, size: int) -> np.ndarray:
    """Over each site and the `size` − 1 after it. They hold one particle at most, so no TASEP has a sum above 1."""
    from_each_site = density[..., ::-1].cumsum(-1)[..., ::-1]
    return from_each_site - _shifted(from_each_site, size)


def _shifted(values: np.ndarray, sites: int) -> np.ndarray:
    """Those so many sites ahead, and 0 past the end."""
    ahead = np.zeros_like(values)
    ahead[..., :-sites] = values[..., sites:]
    return ahead
