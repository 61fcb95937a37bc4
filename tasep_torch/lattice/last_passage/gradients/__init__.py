"""Gradients of stationary averages in continuous time, by walking back through a run.

A wait is E / rate, for an exponential number E, and every time is a maximum of sums of waits. So a run's averages are
differentiable functions of the rates, for fixed random numbers. Their derivatives are unbiased *pathwise* estimates.

A time's *adjoint* is the derivative of the loss with respect to it. Each hop passes its adjoint to the later of the two
times that it waited for. So the walk back needs one bit for each hop, the *tape*, and draws the waits again.

- `groups` is the way in. It starts the same replicas as the measurement did.
- `averages` turns the weights on the averages into weights on one run's times.
- `recorded_run` runs the replicas, and walks back through them in bounded memory.
- `step` is the arithmetic of one hop, which the kernels in `cpu.walk_back` and `gpu.walk_back` share.
"""
