"""`measure`: check the request, share the batch among the ranks, and gather the averages that the engine finds."""

import math

import numpy as np
import torch

from ..core.checks import number, whole_number
from ..core.devices import CPU, Device, choose_device, require_memory
from ..core.distributed import Ranks, join_ranks
from ..core.progress import Bar, progress
from .averages import PAIRS, Averages, Quantity, at_a_standstill, shapes_of
from .engine import Goal, Measurer, measurer_for
from .gradients import with_gradients
from .measurement import Measurement
from .models import Model, Ring, check_model
from .simulate import MOST_ROWS, agreed_seed

_FINEST_PRECISION = 1e-7  # the waits themselves are no more exact
_BYTES_PER_AVERAGE = 48  # its value, error and weight in float64, and as much again for the result's tensors


def measure(
    model: Model,
    *,
    precision: float = 1e-3,
    density_precision: float | None = None,
    headways: bool = False,
    correlation: bool = False,
    burn_in: int | None = None,
    most_rows: int = 10**9,
    seed: int | None = None,
    device: Device = None,
    distributed: bool = True,
) -> Measurement:
    """The stationary current, density profile, travel time and variance of the current, with standard errors.

    Independent replicas of each lattice run until their scatter shows the precision that was asked for, on whichever
    engine gets there soonest. Where particles only hop forward, burn-in ends when copies that start elsewhere, and draw
    the same random numbers, have met their replicas (a monotone coupling). With other moves it ends well after replicas
    from unlike starts have come to agree. A ring that draws its species from `mix`, and keeps them, is averaged over
    the draws (quenched disorder).

    A run is counted in rows. A row is one particle through a lane, or one hop of every particle on a ring. With
    `overtake`, `back`, `attach` or `detach` it is a sweep: as many attempts at a move as there are cells.

    In continuous time, where particles only hop forward, the averages pass gradients to the tensors of the model's
    rates. Elsewhere `backward()` raises a RuntimeError.

    Args:
        model: A `TASEP` or a `Ring`, which may be a batch.
        precision: The standard error of the current to reach, as a share of it. A current below 3% of the particles
            that cross a bond in either direction counts as that much.
        density_precision: The standard error that no cell's density may exceed, in particles for each cell.
        headways: Whether to find the distribution of the gaps between particles, with errors of at most `precision`.
        correlation: Whether to find the covariance of every two cells, likewise.
        burn_in: The rows to leave out, taken on trust. If left out, as many as the lattice needs to forget its start.
        most_rows: The rows of each replica, burn-in included, after which to give up.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one.
        distributed: Under `torchrun`, whether the ranks share the batch. Then each must make this same call.

    Returns:
        A `Measurement`, whose tensors have the model's batch as their leading dimensions.

    Raises:
        ValueError: If the model has no stationary state, or one that depends on its start.
        RuntimeError: If `most_rows` is too few.
        MemoryError: If the batch would not fit.

    Example:
        >>> stats = tt.measure(tt.TASEP(20, alpha=[0.2, 0.8], hop=0.75), precision=0.01, seed=0)
        >>> stats.density.shape
        torch.Size([2, 20])
    """
    ranks, device = join_ranks(distributed, choose_device(device))
    with ranks.failing_together():
        _check_stationary(check_model(model))
        pairs: list[Quantity] = [name for name, wanted in zip(PAIRS, (headways, correlation), strict=True) if wanted]
        goal = _goal_of(model, precision, density_precision, pairs, burn_in, most_rows)
    settings = model.settings() if ranks.count > 1 else None
    seed = agreed_seed(ranks, seed, settings, goal)
    # Neighbours cost alike, so the ranks take turns.
    members = np.arange(ranks.rank, model.member_count, ranks.count)
    with ranks.failing_together(), progress("measure", len(members), shown=ranks.rank == 0) as bar:
        engine = measurer_for(model, seed, device)
        _require_memory(model, engine, goal, device)
        averages = _measure_members(model, engine, members, goal, bar)
    fields = _summed_fields(averages, model.batch, ranks, device)
    return Measurement(**with_gradients(fields, model, goal, seed, device), model=model, seed=seed)


def _check_stationary(model: Model) -> None:
    if not model.has_stationary_state:
        raise ValueError("A step, or a mix that changes, has no stationary state; call simulate or evolve.")
    members = np.arange(model.member_count)
    if (model.traps_particles(members) & ~model.stands_still(members)).any():
        raise ValueError(
            "Some particles of this model can never leave, so it fills up, or ends as chance has it; "
            "give every species a detach rate or an open exit, or call evolve."
        )


def _goal_of(
    model: Model,
    precision: float,
    density_precision: float | None,
    pairs: list[Quantity],
    burn_in: int | None,
    most_rows: int,
) -> Goal:
    precision = number("precision", precision, _FINEST_PRECISION, 1)
    largest_errors = dict.fromkeys(pairs, precision)
    if density_precision is not None:
        largest_errors["density"] = number("density_precision", density_precision, _FINEST_PRECISION, 1)
    extras = tuple(pairs)
    if model.attach is not None or model.detach is not None:
        extras += ("current_profile",)
    if pairs:
        _check_gaps_forget_start(model)
    most_rows = whole_number("most_rows", most_rows, high=MOST_ROWS // 2)  # a run may pass it before it checks
    if burn_in is not None:
        burn_in = whole_number("burn_in", burn_in, low=0)
        if burn_in >= most_rows:
            raise ValueError(f"burn_in is {burn_in:,}, which leaves none of most_rows={most_rows:,}; raise most_rows.")
    return Goal(precision, burn_in, most_rows, largest_errors, extras)


def _check_gaps_forget_start(model: Model) -> None:
    if model.continuous or not isinstance(model, Ring):
        return
    members = np.arange(model.member_count)
    members = members[~model.stands_still(members)]
    rates = model.hop_rates(members)
    has_site = model.has_site(members)[:, None, : rates.shape[-1]]
    is_absent = model.species_shares(members) == 0
    if ((rates >= 1).all(2, where=has_site) | is_absent).all(1).any():
        raise ValueError(
            "On a ring whose hops are all certain, the gaps stay as they started; "
            "pass a hop below 1 for headways and correlation, or call evolve."
        )


def _require_memory(model: Model, engine: Measurer, goal: Goal, device: torch.device) -> None:
    length = model.longest_length
    averages = sum(map(math.prod, shapes_of(model.species_count, length, goal.extras).values()))
    needed = engine.bytes_to_measure(goal) + _BYTES_PER_AVERAGE * model.member_count * averages
    what = f"Measuring {model.member_count:,} lattices of length {length:,}"
    remedy = "pass a smaller batch, or a shorter lattice"
    if "correlation" in goal.extras:
        remedy += ", or leave out correlation"
    for holder in {CPU, device}:
        require_memory(needed, holder, what, remedy)


def _measure_members(model: Model, engine: Measurer, members: np.ndarray, goal: Goal, bar: Bar) -> Averages:
    """The averages of the whole batch, with zeros for other members than these."""
    averages = Averages.zeros(model.member_count, model.species_count, model.longest_length, goal.extras)
    is_still = model.stands_still(members)
    if is_still.any():
        still = members[is_still]
        averages.put_estimates(still, at_a_standstill(model, still))
        bar.update(len(still))
    for group, found in engine.measure(members[~is_still], goal, bar):
        averages.put(group, found)
        bar.update(len(group))
    return averages


def _summed_fields(
    averages: Averages, batch: tuple[int, ...], ranks: Ranks, device: torch.device
) -> dict[str, torch.Tensor]:
    """The tensors of a `Measurement`. Each rank has zeros for the others' members, so their sum is the whole."""
    arrays = {"burn_in": averages.burn_in, "rows": averages.rows}
    for quantity, estimate in averages.estimates.items():
        if quantity == "current_variance":
            estimate = estimate.widened_for_skew()
        arrays[quantity] = estimate.value
        arrays[f"{quantity}_error"] = estimate.error
    fields = {}
    for name, values in arrays.items():
        total = ranks.total(torch.from_numpy(values).to(device, copy=True))
        fields[name] = total.reshape(batch + values.shape[1:])
    return fields
