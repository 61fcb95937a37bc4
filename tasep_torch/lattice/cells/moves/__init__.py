"""Continuous time by uniformisation: attempts come at one constant rate, and each picks its move whatever the state.

`attempts` says how a move is picked and judged, `tables` turns the rates into the limits for that, and `stepper`
launches the kernels. Those are in `cpu` and `gpu`, and give the same integers. `classes` is a short cut for a CPU.
"""
