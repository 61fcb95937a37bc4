"""`evolve`: lattices from any start, at given times. Read `evolve` first.

`request` checks the arguments, `window` says which cells the user sees, and `starts` has the states at time 0. The
lattices are run in `chunks`, `sums` adds up what they show, and `states` is the result.
"""
