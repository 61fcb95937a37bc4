"""From users' trajectories to species.

`io` turns a file into a table, and `geometry` turns that into motion along lanes. Tracks that are really a lattice have
their hops and trials counted by `lattice_counts`. All others are told apart by their speeds in `free_driving`.
"""
