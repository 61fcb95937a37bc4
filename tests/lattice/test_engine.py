"""The public calls know an engine only by its interface, so another one can stand in."""

import ast

import numpy as np
import pytest
import torch

import tasep_torch as tt
from tasep_torch.lattice.averages import Averages
from tasep_torch.lattice.engine import Particles, Trajectories
from tasep_torch.lattice.estimates import Estimate
from tests.support.lattices import assert_within_errors, fields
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


class SlowSecondSpecies(tt.TASEP):
    """A new rule for the rates, made as docs/code.md says: the second species is slow on one site."""

    has_site_rates = True

    def hop_rates(self, members):
        factors = np.ones((self.species_count, self.length))
        factors[1, 2] = 0.9999
        return super().hop_rates(members) * factors


def test_a_new_rule_for_the_rates_needs_only_its_model():
    stats = tt.measure(SlowSecondSpecies(5, alpha=1, hop=[1, 1]), seed=0)
    # A particle enters at every other step, and each failure of one in two holds all later ones up by a step.
    exact = 1 / (2 + 0.5 * (1 / 0.9999 - 1))
    assert 0 < stats.current_error < (0.5 - exact) / 10
    assert_within_errors(stats, "current", exact)
