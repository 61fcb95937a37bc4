"""When a measurement may stop, for every engine.

An engine brings an `Ensemble` of replicas, and `epochs` runs it until their scatter is small enough.

- `batch_means` gives the variance of the current.
- `quenched_disorder` and `strata` average over rings that draw their species.
"""
