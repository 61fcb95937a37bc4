"""Baseline: Diffrax under `jit` and `vmap`, by Tsit5, or by Kvaerno5 where the system is stiff."""

import os

from ..ode_systems import SYSTEMS, best_rate, peaks

MOST_STEPS = 100_000


def rate(name, device):
    """Call it in a fresh process, since JAX reads these settings as it loads."""
    os.environ["JAX_PLATFORMS"] = device
    os.environ["JAX_ENABLE_X64"] = "1"
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import diffrax
    import jax
    import jax.numpy as jnp

    system = SYSTEMS[name]
    scales = peaks(name)

    def scaled_slopes(t, x, theta):
        return jnp.stack(system.slopes(x * scales, theta)) / scales

    def solve_one(theta, tolerance):
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(scaled_slopes),
            diffrax.Kvaerno5() if system.is_stiff else diffrax.Tsit5(),
            t0=system.times[0],
            t1=system.times[-1],
            dt0=None,
            y0=jnp.array(system.initial) / scales,
            args=theta,
            saveat=diffrax.SaveAt(ts=system.times),
            stepsize_controller=diffrax.PIDController(rtol=tolerance, atol=tolerance),
            adjoint=diffrax.ForwardMode(),  # a plain loop, with no checkpoints for gradients
            max_steps=MOST_STEPS,
            throw=False,
        )
        return solution.ys * scales

    solve_batch = jax.jit(jax.vmap(solve_one, in_axes=(0, None)))
    return best_rate(name, device, lambda *arguments: solve_batch(*arguments).block_until_ready(), jnp.asarray)
