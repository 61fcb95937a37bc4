"""The maximum-likelihood mixture of species, by expectation-maximisation (EM).

`fit` holds the public call, and `result` what it returns. `search` runs EM from the starts that `starts` places.
`step` states one iteration on the species' `totals`, which the kernels in `cpu` and `gpu` repeat. `back_ends` chooses
between those two.
"""
