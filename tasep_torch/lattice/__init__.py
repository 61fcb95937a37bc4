"""The totally asymmetric simple exclusion process (TASEP): its models, their simulation and their stationary state.

`models` says what can be run. `simulate` and `measure` check a request, share it among ranks, and build the results in
`run` and `measurement`. They leave the hopping to an engine, which they know only by the interface in `engine`.

Work is counted in *rows*. A row is one particle through an open lattice, or one hop of every particle on a ring.
"""
