"""`measure` on the cell engines: each field against the master equation, and what a batch must not change."""

import numpy as np
import pytest
import torch

import tasep_torch as tt
from tasep_torch.lattice.cells.stationary.groups import CellMeasurer
from tests.oracles import master_equation
from tests.oracles.lattice_case import Lattice
from tests.support.lattices import ESTIMATED_ERRORS, assert_within_errors, model_of

TWO_SPECIES = {"hop": (0.9, 0.5), "mix": (0.7, 0.3)}
PASSING = (0, 0.6), (0.2, 0)
USUAL_FIELDS = "current", "species_current", "species_density", "blocked", "travel_time"


@pytest.fixture
def members_of_the_bits(monkeypatch):
    """Those that they have measured so far."""
    seen = []
    measure_after = CellMeasurer.measure_after

    def watched(self, members, *arguments):
        seen.extend(members.tolist())
        return measure_after(self, members, *arguments)

    monkeypatch.setattr(CellMeasurer, "measure_after", watched)
    return seen


def assert_matches(stats, truth, fields):
    assert_within_errors(stats, "current_variance", truth.variance)
    for field in fields:
        assert_within_errors(stats, field, getattr(truth, field))


@pytest.mark.parametrize(
    "lattice",
    [
        Lattice(5, **TWO_SPECIES, alpha=0.7, overtake=PASSING, back=(0.2, 0.1), continuous=True),
        Lattice(6, **TWO_SPECIES, alpha=0.7, size=2, attach=0.1, detach=(0.05, 0.2), continuous=True),
        Lattice(6, (0.9, 0.5), particles=3, species=(0, 1, 0), overtake=PASSING, continuous=True),
        Lattice(5, **TWO_SPECIES, particles=2, back=(0.1, 0.3), continuous=True),
        Lattice(5, **TWO_SPECIES, alpha=0.7, continuous=True),
        Lattice(5, **TWO_SPECIES, alpha=0.7, size=2),
        Lattice(7, (0.6,), particles=3),
    ],
)
def test_every_field_matches_the_master_equation(lattice):
    stats = tt.measure(model_of(lattice), precision=3e-3, headways=True, correlation=True, seed=0)
    profile = ["current_profile"] if lattice.attach else []
    assert_matches(stats, master_equation.solve(lattice), [*USUAL_FIELDS, "headways", "correlation", *profile])
    assert (stats.current_profile is not None) == bool(profile)


@pytest.mark.parametrize("options", [{}, {"beta": 0.2}, {"size": 2, "site_rates": (1, 0.5, 0.9, 0.3, 1)}])
def test_the_bits_take_a_fine_precision(options, members_of_the_bits):
    lattice = Lattice(5, **TWO_SPECIES, alpha=0.7, **options)
    stats = tt.measure(model_of(lattice), precision=1e-4, seed=1)
    assert members_of_the_bits == [0]
    assert stats.current_error <= 1e-4 * stats.current
    assert_matches(stats, master_equation.solve(lattice), USUAL_FIELDS)


def test_the_bits_agree_with_last_passage(members_of_the_bits):
    lane = tt.TASEP(60, 0.4, [0.9, 0.6], site_rates=np.linspace(1, 0.6, 60))
    by_last_passage = tt.measure(lane, precision=2e-4, burn_in=4000, seed=2)
    assert not members_of_the_bits
    by_bits = tt.measure(lane, precision=2e-4, seed=2)
    assert members_of_the_bits
    for field in *USUAL_FIELDS, "current_variance":
        error = torch.hypot(getattr(by_bits, f"{field}_error"), getattr(by_last_passage, f"{field}_error"))
        assert ((getattr(by_bits, field) - getattr(by_last_passage, field)).abs() <= ESTIMATED_ERRORS * error).all()


@pytest.mark.parametrize(
    ("options", "precision"),
    [({"hop": [0.9, 0.6]}, 2e-4), ({"back": 0.3, "detach": 0.01, "update": "continuous"}, 0.01)],
    ids=["bits", "moves"],
)
def test_a_member_does_not_depend_on_its_batch(options, precision):
    alone = tt.measure(tt.TASEP(12, 0.5, **options), precision=precision, seed=3)
    batch = tt.measure(tt.TASEP([12, 12, 30], [0.5, 0.1, 0.9], **options), precision=precision, seed=3)
    assert batch.current[0] == alone.current
    assert batch.current_error[0] == alone.current_error
    assert torch.equal(batch.blocked[0, :12], alone.blocked)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="the interpreter would take hours")
@pytest.mark.parametrize("options", [{}, {"overtake": PASSING, "detach": 0.01, "update": "continuous"}])
def test_a_gpu_gives_the_same_bits(options):
    lanes = tt.TASEP(20, [0.8, 0.1], **TWO_SPECIES, **options)
    ours, cpu = (tt.measure(lanes, precision=3e-4, headways=True, seed=0, device=device) for device in ("cuda", "cpu"))
    for field in *USUAL_FIELDS, "headways":
        assert torch.equal(getattr(ours, field).cpu(), getattr(cpu, field)), field


@pytest.mark.parametrize(("length", "size"), [(1, 1), (20, 1), (21, 1), (20, 2), (30, 7)])
def test_a_lane_that_leaves_nothing_to_chance_is_averaged_over_its_period(length, size):
    stats = tt.measure(tt.TASEP(length, [0.5, 1], 1, particle_size=size), precision=0.01, correlation=True, seed=0)
    density = 1 / (size + 1)
    apart = np.subtract.outer(range(length), range(length))
    truth = density * (apart % (size + 1) == 0) - density**2
    assert (abs(stats.correlation[1].cpu().numpy() - truth) <= 3 * stats.correlation_error[1].cpu().numpy()).all()


def test_a_lane_of_one_site():
    assert_within_errors(tt.measure(tt.TASEP(1, 1, 0.9, beta=1), precision=1e-4, seed=0), "density", 0.5)
    assert_within_errors(tt.measure(tt.TASEP(1, 0.3, attach=0.1, update="continuous"), seed=0), "current", 0.4 / 1.4)


@pytest.mark.parametrize("detach", [None, (0.01, 0)])
def test_the_errors_of_a_rare_species_allow_for_its_queues(detach):
    lane = Lattice(5, (1, 1), (0.999, 0.001), alpha=0.5, species_beta=(1, 0.001), detach=detach, continuous=True)
    stats = tt.measure(model_of(lane).replace(length=[5] * 8), precision=0.05, seed=0)
    assert_within_errors(stats, "species_density", master_equation.solve(lane).species_density)


def test_asking_for_headways_leaves_the_other_averages_as_they_are():
    lane = tt.TASEP(8, 0.5, 0.7)
    assert (
        tt.measure(lane, precision=0.01, headways=True, seed=4).current
        == tt.measure(lane, precision=0.01, seed=4).current
    )


@pytest.mark.parametrize(
    ("model", "options", "error", "message"),
    [
        (tt.Ring(6, 2, [1, 1], attach=0.1, update="continuous"), {}, ValueError, "never leave.*evolve"),
        (tt.Ring(6, 2, 1.0), {"headways": True}, ValueError, "gaps stay as they started"),
        (tt.TASEP(200, 0.5, back=2, update="continuous"), {}, RuntimeError, "against its own bias.*evolve"),
        (tt.TASEP(9, 1e-12, back=0.5, update="continuous"), {}, RuntimeError, "arrive so seldom"),
        (tt.TASEP(10**5, 0.5, 0.5), {"correlation": True}, MemoryError, "leave out correlation"),
    ],
)
def test_bad_requests_are_refused(model, options, error, message):
    with pytest.raises(error, match=message):
        tt.measure(model, **options)
