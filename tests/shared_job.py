"""A user's script, for one process or for torchrun."""

import os
import sys

import torch

import tasep_torch as tt

model, options = tt.TASEP(20, [0.2, 0.5, 0.8], [0.9, 0.6], update="continuous"), {"seed": 0, "device": "cpu"}
stats = tt.measure(model, precision=0.01, **options)
tt.simulate_to(sys.argv[1], model, 50, (5, 3), chunk=2, **options)
results = [
    tt.simulate(model, 50, (5, 3), **options).exit_time,
    tt.simulate(tt.Ring(20, 5, 0.5), hops=9, **options).trials,
    stats.current,
    stats.species_density_error,
    tt.load(sys.argv[1], device="cpu").trials,
]
torch.save(results, f"{sys.argv[1]}-{os.environ.get('RANK', 0)}")
