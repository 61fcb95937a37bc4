"""Baseline: tuned NumPyro on a reference problem, on one thread, by the scripts that made the references.

Prints the effective samples and the CPU seconds, which leave out compilation.
"""

import json
import os
import sys
from pathlib import Path

os.environ |= {"OMP_NUM_THREADS": "1", "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"}


def main(folder, name):
    sys.path[:0] = [folder, f"{folder}/mixtures"]
    problem = json.loads(Path(folder, f"{name}.json").read_text())
    if name.startswith("mixtures"):
        from reference_mixtures import sample_posterior

        run = sample_posterior(problem, chains=2, workers=1)["reference_run"]
    else:
        from reference_posteriors import sample_posterior

        run = sample_posterior(problem, chains=2)["reference_run"]
    print(run["min_bulk_ess"], run["cpu_seconds_without_compile"])


if __name__ == "__main__":
    main(*sys.argv[1:])
