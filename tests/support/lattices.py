"""What the tests of lattices share."""

import numpy as np
import pytest
import torch
from hypothesis import strategies as st

import tasep_torch as tt

PAPER = tt.TASEP(length=20, alpha=0.8, hop=[0.9, 0.6], mix=[0.5, 0.5])
CONTINUOUS = {"update": "continuous"}
RATES = np.random.default_rng(0).uniform(0.3, 1, 9000)  # for as many sites as a test needs
SEVEN_SITES = [1, 0.5, 0.9, 0.3, 1, 0.7, 1]
CHANGING_MIX = np.array([[1, 0], [0.5, 0.5], [0, 1]])

# With 32 replicas an error is itself uncertain, so this many of them are as rare as 4 true ones.
ESTIMATED_ERRORS = 4.7

each_update = pytest.mark.parametrize("update", ["parallel", "continuous"])

probability = st.one_of(st.just(1.0), st.floats(0.05, 1))
seeds = st.integers(0, 2**64 - 1)
plain_models = st.builds(tt.TASEP, st.integers(1, 70), probability, st.lists(probability, min_size=1, max_size=5))


@st.composite
def any_model(draw):
    length = draw(st.integers(2, 70))
    size = min(draw(st.integers(1, 4)), length - 1)
    options = {
        "hop": draw(st.lists(probability, min_size=1, max_size=3)),
        "site_rates": draw(st.sampled_from([None, RATES[:length]])),
        "particle_size": size,
        "update": draw(st.sampled_from(["parallel", "continuous"])),
    }
    kind = draw(st.sampled_from([tt.TASEP, tt.Ring, tt.Step]))
    if kind is tt.Ring:
        return tt.Ring(length, draw(st.integers(1, (length - 1) // size)), **options)
    if kind is tt.Step:
        return tt.Step(length, **options)
    return tt.TASEP(length, draw(probability), beta=draw(st.none() | probability), **options)


def model_of(lattice):
    """From an oracle's `Lattice`."""
    update = "continuous" if lattice.continuous else "parallel"
    same_names = "hop", "site_rates", "species_site_rates", "overtake", "back", "attach", "detach"
    shared = {name: getattr(lattice, name) for name in same_names} | {"particle_size": lattice.size, "update": update}
    if not lattice.is_ring:
        ends = {"beta": lattice.beta, "species_beta": lattice.species_beta}
        return tt.TASEP(lattice.length, lattice.alpha, mix=lattice.mix, mix_step=lattice.mix_step, **ends, **shared)
    mix = lattice.mix if lattice.species is None or lattice.attach is not None else None
    return tt.Ring(lattice.length, lattice.particles, mix=mix, species=lattice.species, **shared)


def batch_of(lattices):
    """One model from several of the oracles': all lanes with open exits, or all rings that draw their species."""
    first = lattices[0]
    species = len(first.hop)
    longest = max(lattice.length for lattice in lattices)

    def column(name, otherwise=None):
        values = [getattr(lattice, name) for lattice in lattices]
        is_used = any(value is not None for value in values)
        return [otherwise if value is None else value for value in values] if is_used else None

    def on_sites(name, *rows):
        ones = np.ones((*rows, longest))
        tables = column(name, ones)
        return tables and [np.concatenate([table, ones], -1)[..., :longest].tolist() for table in tables]

    shared = {
        "hop": column("hop"),
        "mix": column("mix"),
        "site_rates": on_sites("site_rates"),
        "species_site_rates": on_sites("species_site_rates", species),
        "particle_size": column("size"),
        "update": "continuous" if first.continuous else "parallel",
        "overtake": column("overtake", [[0] * species] * species),
        "back": column("back", [0] * species),
        "attach": column("attach", 0),
        "detach": column("detach", [0] * species),
    }
    if first.is_ring:
        return tt.Ring(column("length"), column("particles"), **shared)
    exits = [lattice.rates()[:, -1].tolist() for lattice in lattices]
    has_exits = column("beta") or column("species_beta")
    return tt.TASEP(column("length"), column("alpha"), species_beta=exits if has_exits else None, **shared)


def slow_bond(length, rate):
    """Site rates."""
    return (1,) * (length - 1) + (rate,)


def simulate_rows(model, rows, lattices=1, **options):
    if isinstance(model, tt.Ring):
        return tt.simulate(model, hops=rows, lattices=lattices, **options)
    return tt.simulate(model, particles=rows, lattices=lattices, **options)


def fields(run):
    """[4, lattices, particles], as whole numbers."""
    return torch.stack([run.trials, run.species, run.entry_time, run.exit_time]).cpu().long()


def assert_within_errors(stats, name, expected):
    value = getattr(stats, name).cpu().numpy()
    error = getattr(stats, f"{name}_error").cpu().numpy()
    assert (abs(value - np.asarray(expected)) <= ESTIMATED_ERRORS * error + 1e-12).all(), (name, value, expected, error)
