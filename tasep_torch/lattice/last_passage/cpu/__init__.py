"""The last-passage recursion in Numba."""
