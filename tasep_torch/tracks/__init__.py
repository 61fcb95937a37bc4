"""From users' trajectories to species.

`io` turns a file into columns, and `checks` turns those into each vehicle's track, as kept in `paths`. Tracks that are
really a lattice have their hops and trials counted by `lattice_counts`. All others go to `free_driving`:

1. `stretches` measures speeds along each vehicle's own path, and `leaders` finds who is ahead on it.
2. `following` learns how closely these vehicles follow, and `places` and `roads` which speeds belong to the place.
3. `free_speeds` gives each vehicle's top speed, with the doubt that it was held up, and `speed_mixture` the species.
"""
