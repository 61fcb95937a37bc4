"""Derivatives of the master equation's averages with respect to a lattice's rates, by central differences."""

from dataclasses import replace

import numpy as np

from .master_equation import solve

RATES = "alpha", "beta", "species_beta", "hop", "site_rates", "species_site_rates"
_STEP = 1e-4  # in the logarithm of a rate


def rates_of(lattice):
    """Those that it has, as arrays."""
    return {name: np.array(getattr(lattice, name), float) for name in RATES if getattr(lattice, name) is not None}


def log_derivatives(lattice, fields):
    """For each field, [the elements of `rates_of` in turn, ...], with respect to the rate's logarithm."""
    slopes = {field: [] for field in fields}
    for name, rates in rates_of(lattice).items():
        for index in np.ndindex(rates.shape):
            above, below = (solve(_scaled(lattice, name, rates, index, np.exp(step))) for step in (_STEP, -_STEP))
            for field in fields:
                slopes[field].append((getattr(above, field) - getattr(below, field)) / (2 * _STEP))
    return {field: np.array(values) for field, values in slopes.items()}


def _scaled(lattice, name, rates, index, factor):
    rates = rates.copy()
    rates[index] *= factor
    return replace(lattice, **{name: _nested(rates)})


def _nested(array):
    return tuple(map(_nested, array)) if array.ndim else float(array)
