"""Stationary averages from the cell engines, as an `Ensemble` for the stopping rule in `lattice.stationary`.

`groups` is the way in. It starts an `ensemble`, whose replicas begin from the two unlike `starts`.

- `orders` knows how overtaking can reorder a ring, and `time_scales` refuses what would never end.
- `agreement` ends the burn-in when the replicas have forgotten their starts.
- `meters` says how each engine counts its rows and its moves.
- `averaging` turns the tallies into averages, and `controls` takes known noise out of the currents. For the cell
  bits, `luck` finds that noise.
- `pairs` adds up headways and correlations from snapshots.
"""
