"""Time the public calls beside their peers. docs/benchmarks.md says what each peer computes, and what is checked."""

import argparse

import torch

from . import (
    em,
    evolving,
    gibbs,
    identify,
    limits,
    measuring,
    mixtures,
    models,
    ode_solves,
    odes,
    plot,
    rates,
    scaling,
    simulation,
    topics,
    tracks,
    two_ranks,
)
from .machine import Missing
from .table import HEADER, Note

# A group is a function that yields rows of the table. These can be told which of their problems to run.
ODE_GROUPS = [
    odes.odes_on_cpu,
    odes.odes_without_solver,
    odes.everyday_odes,
    mixtures.mixtures_on_cpu,
    mixtures.mixtures_of_twelve_variants,
    mixtures.mixtures_with_ten_times_the_items,
    odes.odes_on_gpu,
    ode_solves.solves_on_cpu,
    ode_solves.solves_on_gpu,
]
GROUPS = [
    simulation.simulate_on_cpu,
    simulation.simulate_on_gpu,
    simulation.awkward_shapes,
    simulation.torch_on_cpu,
    models.models_on_cpu,
    models.models_on_gpu,
    measuring.continuous_time,
    measuring.bit_sliced,
    measuring.phase_diagram,
    measuring.gradients,
    rates.rates_of_one_gene,
    rates.rates_of_many_genes,
    evolving.evolving,
    evolving.evolving_awkward_shapes,
    evolving.evolving_on_gpu,
    two_ranks.two_ranks,
    em.em_on_cpu,
    em.em_against_pomegranate,
    em.em_other_shapes,
    em.em_on_gpu,
    gibbs.gibbs_on_cpu,
    gibbs.gibbs_other_shapes,
    gibbs.gibbs_on_gpu,
    identify.identify_on_cpu,
    tracks.ten_million_rows,
    topics.topics_on_cpu,
    scaling.start_up,
    scaling.ten_times_the_size,
    limits.limits,
    *ODE_GROUPS,
]


def print_table(groups, **options):
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(f"torch {torch.__version__}, {torch.backends.cpu.get_cpu_capability()}, {gpu}\n\n{HEADER}")
    for group in groups:
        try:
            for row in group(**options):
                print(row, flush=True)
        except (Missing, ModuleNotFoundError) as reason:
            print(Note(group.__name__, f"skipped: {reason}"))


def main():
    names = [group.__name__ for group in GROUPS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("words", nargs="*", help=f"run only the groups with one of these in their names: {names}")
    parser.add_argument(
        "--plot", metavar="FILE", help="draw throughput against batch size and length, and run nothing else"
    )
    parser.add_argument("--problems", nargs="+", metavar="NAME", help="run only these ODE problems, such as lynx_hare")
    options = parser.parse_args()
    chosen = [group for group in GROUPS if not options.words or any(word in group.__name__ for word in options.words)]
    if options.plot:
        plot.draw_throughput(options.plot)
    elif options.problems:
        print_table([group for group in chosen if group in ODE_GROUPS], only=options.problems)
    else:
        print_table(chosen)


if __name__ == "__main__":
    main()
