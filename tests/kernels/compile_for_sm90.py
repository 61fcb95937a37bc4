"""Compile the Triton kernels for an H100 through their real launchers, with no GPU.

    python -m tests.kernels.compile_for_sm90 [WORD ...]

Prints one line of JSON for each call and kernel: its registers, bytes spilt, and counts of machine instructions. Given
words, it makes only the calls whose names hold one of them, such as `ring` or `fit_em`.
"""

import argparse
import json
import re
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

import tasep_torch as tt
import tasep_torch.core.devices
import tasep_torch.kernels.gpu.launch
from tasep_torch.lattice.cells.records import REPLICAS, BlockArrays, Legs, Records
from tasep_torch.lattice.cells.stepper import cell_engine_for
from tasep_torch.lattice.last_passage.geometry import geometry_of
from tasep_torch.lattice.last_passage.plan import Plan
from tasep_torch.lattice.last_passage.records import Lattices, Walk
from tasep_torch.lattice.last_passage.state import LatticeState
from tests.support.hard_odes import robertson

PAPER = tt.TASEP(20, 0.8, [0.9, 0.6])
GENE = tt.TASEP(300, 0.1, beta=1, site_rates=torch.ones(300), particle_size=10, update="continuous")
RING = tt.Ring(200, 60, 0.6, site_rates=torch.ones(200), update="continuous")
CHANGING_MIX = tt.TASEP(20, 0.8, [0.9, 0.6], [[1, 0], [0, 1]], mix_step=9, beta=0.5)
EVERY_MOVE = tt.Ring(
    300, 20, [1, 0.5], site_rates=torch.ones(300), particle_size=10, attach=0.1, detach=[1, 1], update="continuous"
)


def solve_stiff_with_switches(device):
    """The stiff step is compiled only once a path has asked for it, and no path runs here."""
    from tasep_torch.ode.solving import gpu

    def pulsed(t, x, k):
        return robertson(t, x, k) + (t % 24 < 1) * t.sin() * x.exp()

    solve = gpu.solve
    gpu.solve = lambda *arguments, **options: solve(*arguments, **options | {"with_stiff": True})
    tt.solve_ode(pulsed, [0, 1], [1, 0, 0], [1, 1, 1], device=device)


def run_cells(model, *, has_tallies=False, dtype=torch.int8, device):
    """One leg of one block, in which a cell engine launches each of its kernels."""
    (stepper,) = cell_engine_for(model, 2**63, torch.device(device)).steppers(np.arange(1))
    blocks = BlockArrays(*np.array([[0], [0], [REPLICAS], [0], [0], [model.length - 1]]))
    records = Records.of(torch.zeros(REPLICAS, model.length, dtype=dtype), stops=1, keeps_cells=True)
    if has_tallies:
        tally = records.crossings.new_zeros(1, 1, 1, 1)
        records = records._replace(stays=tally, moves=tally[0, 0], flows=tally[0])
    leg = np.zeros(1, int)
    stepper.run(blocks, Legs(stepper.updates_in(np.array([10.0]), blocks), leg, leg, earlier=0), records)


def replicas_of(model, device):
    lattices = Lattices(torch.arange(REPLICAS, device=device), torch.zeros(REPLICAS, dtype=torch.int64, device=device))
    return LatticeState.start(Plan(geometry_of(model), np.arange(1), seed=0), lattices)


def record_tape(model, *, device):
    replicas_of(model, device).advance(2, profile=True, tape=True)


def walk_back(model, *, device):
    state = replicas_of(model, device)
    sums = torch.zeros(REPLICAS, 1, model.length, dtype=torch.float64)
    tape = torch.zeros(REPLICAS, 2, 10, dtype=torch.int32)
    adjoints = state.last_row.double(), state.history.double()
    state.walk_back(Walk(0, 2, tape, state.species, sums[:1], sums[:1], *adjoints, sums[:, 0, 0].clone(), sums))


CALLS = {
    "simulate one site": partial(tt.simulate, tt.TASEP(1, 1, 1), 1, seed=1),
    "simulate 20 sites": partial(tt.simulate, PAPER, 100, 256, seed=2**63),
    "simulate int64 times": partial(tt.simulate, tt.TASEP(20, 0.8, [1e-9] * 5), 100, 256),
    "simulate in one warp": partial(tt.simulate, tt.TASEP(1000, 0.8, [0.9, 0.6]), 100, 256),
    "simulate in several warps": partial(tt.simulate, tt.TASEP(5000, 0.8, [0.9, 0.6]), 100, 256),
    "simulate in memory": partial(tt.simulate, tt.TASEP(20_000, 0.8, [0.9, 0.6]), 100, 256),
    "simulate a changing mix": partial(tt.simulate, CHANGING_MIX, 100),
    "simulate a gene": partial(tt.simulate, GENE, 100),
    "simulate a step": partial(tt.simulate, tt.Step(1000, 0.6), 100),
    "simulate a small ring": partial(tt.simulate, tt.Ring(200, 60, [0.9, 0.6]), hops=100),
    "simulate a ring in memory": partial(tt.simulate, tt.Ring(20_000, 10_000, 0.6), hops=100),
    "measure 20 sites": partial(tt.measure, PAPER),
    "measure a gene": partial(tt.measure, GENE),
    "measure a ring": partial(tt.measure, tt.Ring(200, 60, 0.6, site_rates=torch.ones(200))),
    "tape of a short lane": partial(record_tape, tt.TASEP(12, 0.1, particle_size=3, update="continuous")),
    "tape of a small ring": partial(record_tape, RING.replace(particles=8)),
    "walk back through a gene": partial(walk_back, GENE),
    "walk back through a ring": partial(walk_back, RING),
    "bits 20 sites": partial(run_cells, PAPER),
    "bits with tallies": partial(run_cells, tt.TASEP(1000, 0.8, [0.9, 0.6]), has_tallies=True),
    "bits in memory": partial(run_cells, tt.Ring(5000, 100, [0.9] * 5), has_tallies=True, dtype=torch.int32),
    "moves of one species": partial(run_cells, tt.TASEP(20, 0.8, 1.0, update="continuous")),
    "moves of long particles": partial(run_cells, tt.TASEP(300, 0.01, 1.0, particle_size=10, update="continuous")),
    "moves of every kind": partial(run_cells, EVERY_MOVE, has_tallies=True),
    "fit_em 2 species": partial(tt.fit_em, [20, 30], 20, 2),
    "fit_em 5 species": partial(tt.fit_em, [20, 30], 20, 5),
    "fit_em many bins": partial(tt.fit_em, torch.arange(20, 1000), 20, 3),
    "fit_em continuous": partial(tt.fit_em, [20.5, 30.5], 20, 2, update="continuous"),
    "fit_gibbs 1 species": partial(tt.fit_gibbs, [20, 30], 20, 1),
    "fit_gibbs 5 species": partial(tt.fit_gibbs, [20, 30], 20, 5, start="random"),
    "solve_ode": partial(tt.solve_ode, tt.competitive_lotka_volterra(3), [0, 1], [1, 1, 1], [1] * 12),
    "solve_ode stiff, with switches": solve_stiff_with_switches,
}

REPORTS = {}  # of the present call, by kernel


class Compiled(Exception):
    """Ends a call at its first launch, since it would go on with results that no kernel has written."""


def disassemble(binary, option):
    with tempfile.NamedTemporaryFile() as file:
        file.write(binary)
        file.flush()
        return subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, option, file.name], text=True)


def compile_only(kernel, programs, *arguments, **keywords):
    start = time.perf_counter()
    binary = kernel.warmup(*arguments, grid=(programs,), **keywords).asm["cubin"]
    seconds = time.perf_counter() - start
    name = f"{kernel.__module__}.{kernel.__name__}"
    if name not in REPORTS:
        REPORTS[name] = {"kernel": name, "seconds": round(seconds, 1), **describe(binary)}
    if ".cells." not in name:  # a stepper never reads its results
        raise Compiled


def describe(binary):
    usage = re.search(r"REG:(?P<registers>\d+) STACK:(?P<spilt>\d+)", disassemble(binary, "-res-usage"))
    instructions = Counter(re.findall(r"/\*\w{4,}\*/\s+(?:@!?\w+ )?([A-Z][A-Z0-9]+)", disassemble(binary, "-sass")))
    return {
        "registers": int(usage["registers"]),
        "spilt": int(usage["spilt"]),
        "instructions": instructions.total(),
        "kinds": dict(instructions.most_common()),
    }


def pretend_to_have_an_h100():
    """It must come before the launchers are imported, which the first call does."""
    target = GPUTarget("cuda", 90, 32)
    triton.runtime.driver.set_active(
        SimpleNamespace(get_current_device=lambda: 0, get_current_stream=lambda _: 0, get_current_target=lambda: target)
    )
    tasep_torch.kernels.gpu.launch.launch = compile_only
    tasep_torch.core.devices.runs_on_triton = lambda device: True


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    words = parser.parse_args().words
    names = [name for name in CALLS if not words or any(word in name for word in words)]
    if not names:
        parser.error(f"no call has such a name; choose from: {', '.join(CALLS)}")
    pretend_to_have_an_h100()
    for name in names:
        REPORTS.clear()
        with suppress(Compiled):
            CALLS[name](device="cpu")
        assert REPORTS, f"{name} launched no kernel"
        for report in REPORTS.values():
            print(json.dumps({"call": name, **report}), flush=True)


if __name__ == "__main__":
    main()
