"""The engine that finds the time of every hop by last-passage percolation, one row of hops after another.

Read `plan` first: it states the recursion, and turns a model into the tables that the kernels read. Then:

- `engine` is the way in, which `simulate`, `measure` and `Run.diagram` call.
- `geometry` has all that differs between an open lattice, a ring and a step.
- `state` holds lattices that run on, one segment of rows at a time.
- `stationary` measures averages over long times, and decides when burn-in is over.
- `gradients` walks back through such a measurement.
- `cpu` and `gpu` have the kernels, and `records` what they are given.
"""
