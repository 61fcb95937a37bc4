"""Solve an ODE for a batch of parameters, with the error of each path under control.

1. `tracing` runs the user's f once on symbols, by the `rules` of torch's operations, and gets a `graph` of scalars.
   What f does with the time outside torch is sampled, as `signals`.
2. `step` builds one whole adaptive step around that graph, from the Runge-Kutta and Rosenbrock `methods`. Its `span`
   ends at the next of the `switches` of f.
3. `cpu` and `gpu` only print the step, for LLVM or for Triton, and repeat it through the stops of a `schedule`.
4. `solver` is what the rest of the package calls. It leaves an f that does not trace to the `fallback`.
5. The `fallback` follows a `course` between the switches that a `scan` finds, in `lockstep` and then by `lsoda`.
6. For `solve_ode`, `accuracy` checks the result, and `gradients` solves again under autograd, `watching` f.
"""
