"""Stationary averages with honest error bars, from independent replicas of each lattice.

`groups` is the way in. It starts the replicas, and `ensemble` hands them to the rule in `lattice.stationary`.

- `burn_in` says when the start has been forgotten, in each case. It uses the monotone coupling of `coupling`, or the
  exact stationary draws of `frontiers` and `product_form`.
- `accumulators` adds up what the replicas see after that, and turns the sums into averages.
- `rare_events` keeps a run going until its rare species and rare failures have been seen.
- `collisions` widens the errors of `blocked` where few collisions were seen.
- The variance of the current comes from batch means, or on a homogeneous ring from `martingale`.
- `forgetting` runs the coupling alone, for lanes that the cell bits measure.
- `replicas` has what all replicas share, and `open` and `ring` what depends on the geometry.
- `segments` cuts an epoch into calls of the kernels.

A ring is *homogeneous* if all its sites have the same rate. Its particles may differ.
"""
