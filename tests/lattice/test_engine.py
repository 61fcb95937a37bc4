"""The public calls know an engine only by its interface, so another one can stand in."""

import ast

import numpy as np
import pytest
import torch

import tasep_torch as tt
from tasep_torch.lattice.averages import Averages
from tasep_torch.lattice.engine import Particles, Trajectories
from tasep_torch.lattice.estimates import Estimate
from tests.support.lattices import fields
from tests.support.paths import ROOT

CERTAIN = tt.TASEP(4, alpha=1, hop=1)


class Clockwork:
    """An engine for open lattices in which every wait is one step, so that a particle enters at every other."""

    def __init__(self, model, seed, device):
        self.length = model.length

    def runner(self, rows):
        return ClockworkRunner(self.length, rows)

    def replay(self, number, member, rows):
        cells = torch.arange(self.length + 1).expand(rows, -1)
        times = entry_times(rows)[:, None] + torch.arange(self.length + 2)
        return Trajectories(cells=cells, times=times.double())

    def bytes_to_measure(self):
        return 0

    def measure(self, members, goal, bar):
        averages = Averages.zeros(len(members), species=1, length=self.length)
        averages.estimates["current"] = Estimate.exactly(np.full(len(members), 0.5))
        yield members, averages


class ClockworkRunner:
    time_dtype = torch.int32

    def __init__(self, length, rows):
        self.length = length
        self.rows = rows

    def working_bytes(self, lattices):
        return 0

    def run(self, numbers, members):
        entries = entry_times(self.rows).expand(len(numbers), -1)
        times = torch.stack([torch.full_like(entries, self.length), entries, entries + self.length + 1])
        return Particles(times=times, species=torch.zeros_like(entries))


def entry_times(particles):
    return 1 + 2 * torch.arange(particles, dtype=torch.int32)


@pytest.fixture
def use_clockwork(monkeypatch):
    return lambda: monkeypatch.setattr("tasep_torch.lattice.last_passage.engine.LastPassage", Clockwork)


def test_another_engine_serves_runs_diagrams_and_storage(use_clockwork, tmp_path):
    expected = tt.simulate(CERTAIN, 6, (2, 3), device="cpu")
    expected_diagram = expected.diagram()
    use_clockwork()
    run = tt.simulate(CERTAIN, 6, (2, 3), device="cpu")
    tt.simulate_to(tmp_path, CERTAIN, 6, (2, 3), chunk=4, device="cpu")
    assert torch.equal(fields(run), fields(expected))
    assert torch.equal(fields(tt.load(tmp_path)), fields(expected))
    assert torch.equal(run.diagram(), expected_diagram)


def test_another_engine_serves_measure_and_never_sees_a_standstill(use_clockwork):
    use_clockwork()
    stats = tt.measure(CERTAIN.replace(alpha=[1, 0, 1]))
    assert stats.current.tolist() == [0.5, 0, 0.5]
    assert stats.rows.tolist() == [0, 0, 0]


def test_one_module_names_the_engine():
    package = ROOT / "tasep_torch" / "lattice"
    importers = set()
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and "last_passage" in (node.module or ""):
                importers.add(path)
    assert importers == {package / "engine.py"}
