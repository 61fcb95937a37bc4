"""Baseline: NumPyro's NUTS on the twelve variants, with their explicit priors, on one thread in float64.

The noise is not centred, and the paths are written in closed form. The chain starts at the true values. It is also
given the mass matrix that a long warm-up would learn, dense for all but the noise, and so only tunes its step.

Usage: python -m benchmarks.baselines.numpyro_variants [DRAWS]. It prints, as JSON, the least bulk effective sample
size, the CPU seconds without compilation, and the posterior means and sds of θ and σ.
"""

import json
import os
import sys
import time

os.environ["OMP_NUM_THREADS"] = "1"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from arviz_stats.base import array_stats
from numpyro.infer import MCMC, NUTS, init_to_value
from scipy import linalg, special

from tests.oracles import twelve_variants as problem

WARM_UP = 150
DRAWS = 6000
SD_OF_LOG_SIGMA = 0.04  # in the posterior
UNKNOWNS = ("theta", "initial", "sigma")
LATER = problem.VARIANTS - 1


def model(data):
    theta = numpyro.sample("theta", dist.Normal(0, problem.RATE_SD).expand([LATER]))
    initial = numpyro.sample("initial", dist.Normal(0, problem.INITIAL_SD).expand([len(problem.REGIONS), LATER]))
    sigma = numpyro.sample("sigma", dist.LogNormal(problem.MEAN_LOG_SIGMA, problem.SD_LOG_SIGMA))
    # With the rows last, XLA's loops are long.
    noise = numpyro.sample("noise", dist.Normal().expand(data.counts.T.shape))
    in_region = np.eye(len(problem.REGIONS))[:, data.regions]
    states = jnp.pad(initial.T @ in_region + theta[:, None] * data.days, ((1, 0), (0, 0)))
    numpyro.factor("counts", (data.counts.T * jax.nn.log_softmax(states + sigma * noise, 0)).sum())


def laplace_covariance(data):
    """Of θ, the initial states and log σ, at their true values and with the noise integrated out."""
    shares = special.softmax(data.initial[data.regions] + data.days[:, None] * data.rates, 1)
    identity = np.eye(problem.VARIANTS)
    of_counts = data.counts.sum(1)[:, None, None] * shares[:, :, None] * (identity - shares[:, None])
    of_states = np.linalg.solve(identity + problem.SIGMA**2 * of_counts, of_counts)[:, 1:, 1:]
    design = np.column_stack([data.days, np.eye(len(problem.REGIONS))[data.regions]])
    size = design.shape[1] * LATER
    information = np.einsum("ra,rb,rjk->ajbk", design, design, of_states).reshape(size, size)
    return linalg.block_diag(np.linalg.inv(information), SD_OF_LOG_SIGMA**2)


def run_chain(data, draws, key):
    start = {
        "theta": data.rates[1:],
        "initial": data.initial[:, 1:],
        "sigma": problem.SIGMA,
        "noise": np.random.default_rng(0).normal(size=data.counts.T.shape),
    }
    kernel = NUTS(
        model,
        step_size=0.1,
        inverse_mass_matrix={UNKNOWNS: jnp.array(laplace_covariance(data))},
        dense_mass=[UNKNOWNS],
        adapt_mass_matrix=False,
        init_strategy=init_to_value(values=start),
    )
    sampler = MCMC(kernel, num_warmup=WARM_UP, num_samples=draws, progress_bar=False)
    sampler.run(key, data, extra_fields=("diverging", "~z.noise"))
    return sampler.get_samples(), sampler.get_extra_fields()


def main(draws):
    jax.config.update("jax_enable_x64", True)
    data = problem.simulate()
    key = jax.random.PRNGKey(0)
    compiled = jax.jit(lambda key: run_chain(data, draws, key)).lower(key).compile()
    start = time.process_time()
    samples, extra = jax.device_get(compiled(key))
    seconds = time.process_time() - start

    ess = [array_stats.ess(samples[name][None], chain_axis=0, draw_axis=1, method="bulk") for name in UNKNOWNS]
    reported = np.column_stack([samples["theta"], samples["sigma"]])
    report = {
        "ess": min(float(np.min(each)) for each in ess),
        "seconds": seconds,
        "divergences": int(extra["diverging"].sum()),
        "means": dict(zip(problem.POSTERIOR, reported.mean(0), strict=True)),
        "sds": dict(zip(problem.POSTERIOR, reported.std(0), strict=True)),
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main(draws=int(sys.argv[1]) if sys.argv[1:] else DRAWS)
