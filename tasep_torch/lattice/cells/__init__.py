"""Two engines that step a lattice's cells through time: `bits` in parallel time, and `moves` in continuous time.

Each is a `Stepper`, whose interface is in `stepper`. On that stand `evolver`, which serves `evolve`, and `stationary`,
which serves `measure`.

Work is counted in *updates*. In parallel time an update is one step of the whole lattice, and in continuous time it is
one attempt at a move.
"""
