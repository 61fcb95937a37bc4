"""Gaussian-process gradient matching, which never solves the ODE.

`density` derives and defines the density, from the Gaussian factors in `terms`. `settings` holds its presets, such as
the poster's. `processes` gives each state its Gaussian process, by the kernels of `gaussian_process`.
`mode` finds the density's peak, and `target` prepares it there for Hamiltonian Monte Carlo.
"""
