"""The cell moves in Numba. Attempts are drawn in vectors, written on a slate, and then made one by one.

A vector's lanes hold one burst of each of several lattices, or several bursts of one lattice. The results are the same.

Read `legs` first. `by_limit` can make any attempt, and `by_class` is the quicker way where there are `Classes`.
Indices into cells and slates are unsigned, which spares each of them a test for a negative value.
"""
