"""How many species there are.

`identify` is the public call. It samples the number by `reversible_jump`, whose target is in `posterior` and whose
proposals are in `moves`. Then `continuum` and `goodness_of_fit` ask whether the data are a mixture of species at all.
"""
