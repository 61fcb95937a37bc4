"""The posterior of a mixture of species, by collapsed Gibbs sampling of the particles' labels.

`fit` holds the public call, and `result` what it returns. `chains` runs the sampler from the labels that `starts`
draws. `summary` turns its records into draws and means, once `relabel` has undone label switching. `weights` states one
update, which the kernels in `cpu` and `gpu` repeat. `back_ends` chooses between those two.
"""
