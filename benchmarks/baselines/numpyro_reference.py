"""Baseline: NumPyro's NUTS on a reference problem, on one thread, by the scripts that made the reference posteriors.

Those scripts are in the problems' folder, which a clone lacks. They tune the sampler, and start it near the answer.

Usage: numpyro_reference.py FOLDER NAME. It prints, as JSON, the least effective sample size, the CPU seconds without
compilation, and the posterior means of θ.
"""

import json
import os
import sys
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"


def main(folder, name):
    sys.path = [folder, f"{folder}/mixtures", *sys.path]
    problem = json.loads(Path(folder, f"{name}.json").read_text())
    if name.startswith("mixtures"):
        import reference_mixtures

        sampled = reference_mixtures.sample_posterior(problem, chains=2, workers=1)
    else:
        import reference_posteriors

        sampled = reference_posteriors.sample_posterior(problem, chains=2)

    report = {
        "ess": sampled["reference_run"]["min_bulk_ess"],
        "seconds": sampled["reference_run"]["cpu_seconds_without_compile"],
        "means": {parameter: sampled["posterior"][parameter]["mean"] for parameter in problem["parameter_names"]},
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main(folder=sys.argv[1], name=sys.argv[2])
