"""How the surveys of `measure` judge one lattice. A score is a difference from the truth, over its error."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import tasep_torch as tt
from tests.oracles.lattice_case import Lattice, Truth
from tests.support.lattices import model_of
from tests.surveys.random_lattices import seed
from tests.surveys.scores import FAR

_EXACT = 1e-9  # a result with no error must be this near, as a share of the truth or of 1
_RARE = 1e-4  # a share of the time, below which a run may never see a thing
_FOR_EVER = 1e14  # a travel time, where the oracle's current is 0 but for rounding
_LONGEST_CORRELATION = 60  # sites
_LONGEST_FOR_PAIRS = 300  # sites. A longer ring takes minutes to forget its start on a cell engine.
_FINEST_FOR_PAIRS = 1e-3  # a precision. They need snapshots, which cost far more than steps.

# With other moves than the forward hop, a run costs as much as its attempts, however few of them succeed.
_ATTEMPTS = 1e8  # in all the replicas. A precision that would need more is loosened, but no further than the next.
_ROUGHEST = 0.03
_MOST_ATTEMPTS = 3e7  # in one replica, after which it gives up

# The oracles' name for each field.
_FIELDS = {"current": "current", "current_variance": "variance"} | {
    name: name
    for name in (
        "density",
        "species_density",
        "species_current",
        "current_profile",
        "travel_time",
        "species_travel_time",
        "blocked",
        "headways",
        "correlation",
    )
}
_SHARES = "density", "species_density", "blocked", "headways"


class Case(NamedTuple):
    lattice: Lattice
    oracle: Callable  # from the lattice to its Truth
    precision: float | None = None  # the default or 1% if left out
    wants_pairs: bool | None = None  # headways and correlation. Half of the time if left out.


def by_last_passage(lattice, precision, seed):
    """The package's own answer, for another of its engines to agree with. A `burn_in` rules out the cell bits."""
    model = model_of(lattice)
    burn_in = int(tt.measure(model, precision=0.1, seed=seed, device="cpu").burn_in)
    found = tt.measure(model, precision=precision, burn_in=2 * burn_in, seed=seed, device="cpu")
    return Truth(
        current=float(found.current),
        variance=float(found.current_variance),
        total_density=found.density.numpy(),
        current_error=float(found.current_error),
        variance_error=float(found.current_variance_error),
        density_error=found.density_error.numpy(),
    )


def measured(draw_case):
    """A survey's kind, from a function that draws a `Case`."""

    @functools.wraps(draw_case)
    def kind(random, verdict, longest):
        judge(random, verdict, draw_case(random, longest))

    return kind


def judge(random, verdict, case):
    lattice = case.lattice
    model = model_of(lattice)
    verdict.case = lattice if lattice.length < 20 else model
    truth = case.oracle(lattice)
    options = _options(random, case, truth)
    verdict.case = verdict.case, options
    try:
        found = tt.measure(model, **options, device="cpu")
    except ValueError as error:
        verdict.ending = "refused"
        verdict.require("evolve" in str(error) and _may_be_refused(lattice, truth), repr(error))
        return
    except RuntimeError as error:
        verdict.ending = "gave up"
        verdict.require("most_rows" in str(error) and "most_rows" in options, repr(error))
        return
    if truth.ends_by_chance and truth.current:
        verdict.require(found.current_error > 0, "a current that depends on chance has no error")
    verdict.require(not found.current_variance < 0, "the variance is negative")
    for field, name in _FIELDS.items():
        if getattr(found, field) is not None and getattr(truth, name) is not None:
            _judge_field(random, verdict, found, truth, field)


def _options(random, case, truth):
    lattice = case.lattice
    options = {"precision": case.precision or (0.01 if random.random() < 0.3 else 0.001)}
    if any(np.any(rates) for rates in (lattice.overtake, lattice.back, lattice.attach, lattice.detach)):
        options["precision"] = max(options["precision"], _affordable_precision(lattice, truth))
        options["most_rows"] = round(_MOST_ATTEMPTS / lattice.length)
    by_chance = random.random() < 0.5 and options["precision"] >= _FINEST_FOR_PAIRS
    by_chance &= lattice.length <= _LONGEST_FOR_PAIRS
    if by_chance if case.wants_pairs is None else case.wants_pairs:
        options |= {"headways": True, "correlation": lattice.length <= _LONGEST_CORRELATION}
    return options | {"seed": seed(random)}


def _affordable_precision(lattice, truth):
    keeps_its_draw = lattice.is_ring and lattice.species is None and len(lattice.hop) > 1 and not lattice.attach
    if keeps_its_draw and np.any(lattice.back):  # the rings' currents may differ in sign, and then nearly cancel
        return _ROUGHEST
    if not truth.variance:
        return 0
    tables = lattice.rates(), lattice.overtake, lattice.back, lattice.attach, lattice.detach, lattice.alpha
    fastest = max(np.max(rates) for rates in tables if rates is not None)
    error = np.sqrt(abs(truth.variance) * fastest * lattice.length / _ATTEMPTS)
    return float(error / max(abs(truth.current), error / _ROUGHEST))


def _may_be_refused(lattice, truth):
    """Its end is left to chance, its gaps never change, or some particles can neither leave by an exit nor detach."""
    if lattice.is_ring and not lattice.continuous:
        is_present = truth.species_density.any(1)
        return (lattice.rates()[is_present] == 1).all()
    has_no_exit = lattice.is_ring or lattice.beta == 0
    changes_its_particles = not lattice.is_ring or lattice.attach or np.any(lattice.detach)
    return truth.ends_by_chance or (has_no_exit and changes_its_particles and not np.all(lattice.detach))


def _judge_field(random, verdict, found, truth, field):
    """Every element must be near, and one at random gives the score."""
    name = _FIELDS[field]
    value = getattr(found, field).numpy()
    expected = np.asarray(getattr(truth, name), float)
    error = np.hypot(getattr(found, f"{field}_error").numpy(), getattr(truth, f"{name}_error", 0))
    if truth.current_error and not hasattr(truth, f"{name}_error"):
        return
    matters = (abs(expected) < _FOR_EVER) & ~_is_rare(truth, field, expected)
    is_exact = error <= _EXACT * abs(expected)
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = np.where(
            abs(value - expected) <= _EXACT * np.maximum(abs(expected), 1e-3), 0, (value - expected) / error
        )
    is_far = matters & ~(abs(scores) < FAR)
    if is_far.any():
        place = np.flatnonzero(is_far)[0]
        numbers = f"{value.flat[place]:.6g} ± {error.flat[place]:.2g} and not {expected.flat[place]:.6g}"
        verdict.faults.append(f"{field}[{place}] is {numbers}")
    candidates = scores[matters & ~is_exact & (scores != 0)]
    if len(candidates):
        verdict.scores[field] = float(random.choice(candidates))


def _is_rare(truth, field, expected):
    """Whether an element hangs on something that happens so seldom that a run need not see it."""
    if field in _SHARES:
        rarity = np.minimum(expected, 1 - expected)
    elif field == "correlation":
        spread = np.diag(expected)
        rarity = np.outer(spread, spread)
    else:
        return np.zeros(expected.shape, bool)
    return (rarity < _RARE) & (abs(rarity) > 0)
