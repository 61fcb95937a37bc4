"""Time the public calls beside their peers, and check that both sides give the same answer."""

import argparse

import torch

from . import odes, physics, scaling, simulation, species, tracks
from .harness import HEADER, Missing

GROUPS = [
    simulation.simulate_on_cpu,
    simulation.simulate_on_gpu,
    simulation.awkward_shapes,
    simulation.torch_on_cpu,
    physics.models_on_cpu,
    physics.models_on_gpu,
    physics.continuous_time,
    physics.bit_sliced,
    physics.phase_diagram,
    physics.two_ranks,
    species.em_on_cpu,
    species.em_against_pomegranate,
    species.em_on_gpu,
    species.gibbs_on_cpu,
    species.gibbs_on_gpu,
    species.identify_on_cpu,
    species.other_shapes,
    tracks.ten_million_rows,
    scaling.start_up,
    scaling.ten_times_the_size,
    scaling.limits,
    odes.odes_on_cpu,
    odes.mixtures_on_cpu,
    odes.odes_on_gpu,
]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "words", nargs="*", help=f"run only the groups with one of these in their names: {[g.__name__ for g in GROUPS]}"
)
parser.add_argument(
    "--plot", metavar="FILE", help="draw throughput against batch size and length, and run nothing else"
)
options = parser.parse_args()
words = options.words or [""]
if options.plot:
    scaling.plot(options.plot)
    raise SystemExit

gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
print(f"torch {torch.__version__}, {torch.backends.cpu.get_cpu_capability()}, {gpu}\n\n{HEADER}")
for group in GROUPS:
    if any(word in group.__name__ for word in words):
        try:
            for row in group():
                print(row, flush=True)
        except (Missing, ModuleNotFoundError) as reason:
            print(f"| {group.__name__} | skipped: {reason} | | | | |")
