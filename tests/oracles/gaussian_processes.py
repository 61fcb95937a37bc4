"""The covariances of a Gaussian process and its slope, from the kernels' formulas."""

import numpy as np

KERNELS = {
    "rbf": lambda r: np.exp(-(r**2) / 2),
    "matern52": lambda r: (1 + 5**0.5 * abs(r) + 5 * r**2 / 3) * np.exp(-(5**0.5) * abs(r)),
}


def covariances_by_differences(kernel, times, length, h=1e-4):
    """Of values, of slopes with values, and of slopes, by central differences."""

    def shifted(first, second):
        return KERNELS[kernel]((times[:, None] + first - times - second) / length)

    values = shifted(0, 0)
    slopes_with_values = (shifted(h, 0) - shifted(-h, 0)) / (2 * h)
    slopes = (shifted(h, h) - shifted(h, -h) - shifted(-h, h) + shifted(-h, -h)) / (4 * h * h)
    return values, slopes_with_values, slopes
