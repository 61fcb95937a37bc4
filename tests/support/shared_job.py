"""A user's script, for one process or for torchrun."""

import json
import os
import sys
from pathlib import Path

import torch

import tasep_torch as tt
from tasep_torch.core.distributed import join_ranks
from tasep_torch.lattice.simulate import Simulator

model = tt.TASEP(20, [0.2, 0.5, 0.8], [0.9, 0.6], update="continuous")
options = {"seed": 0, "device": "cpu"}
stats = tt.measure(model, precision=0.01, **options)
tt.simulate_to(sys.argv[1], model, 50, (5, 3), chunk=2, **options)
states = tt.evolve(model, [1, 20], initial_density=0.3, lattices=70, **options)
means = tt.evolve(tt.TASEP(20, 0.5, 0.7), 50, lattices=2500, keep_cells=False, **options)
results = [
    states.cells,
    states.crossings,
    states.species_density_error,
    means.density,
    means.mean_crossings_error,
    tt.evolve(tt.Step(5, 0.5), 9, **options).cells,
    tt.simulate(model, 50, (5, 3), **options).exit_time,
    tt.simulate(tt.Ring(20, 5, 0.5), hops=9, **options).trials,
    stats.current,
    stats.species_density_error,
    tt.load(sys.argv[1], device="cpu").trials,
]
torch.save(results, f"{sys.argv[1]}-{os.environ.get('RANK', 0)}")


class Unusual(ValueError):
    """It cannot be made from a message alone."""

    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def fail_on_rank_1(error):
    with ranks.failing_together():
        if ranks.rank == 1:
            raise error


def no_room(*arguments):
    raise OSError("no room")


def caught(call, *arguments, **keywords):
    try:
        call(*arguments, **keywords)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


ranks, _ = join_ranks(True, torch.device("cpu"))
if ranks.rank == 1:
    Simulator.run = no_room
if ranks.count > 1:
    errors = [
        caught(fail_on_rank_1, MemoryError("too large")),
        caught(fail_on_rank_1, Unusual(1, 2)),
        caught(tt.measure, tt.TASEP(9, 0.5, [1, 0.5], [[0.5, 0.5], [1 - 1e-9, 1e-9]]), **options)[:32],
        caught(tt.simulate, model, 50, **options),
        caught(tt.simulate_to, f"{sys.argv[1]}-failed", model, 50, (100, 3), chunk=3, **options),
    ]
    Path(f"{sys.argv[1]}-errors-{ranks.rank}").write_text(json.dumps(errors))
