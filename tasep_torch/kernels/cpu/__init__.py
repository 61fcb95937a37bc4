"""What every Numba kernel stands on."""
