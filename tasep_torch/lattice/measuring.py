"""Stationary averages with honest error bars.

Each set of parameters runs as independent replicas, and errors come from their scatter, so no correlation in time can
hide in them. That leaves the burn-in. The recursion is monotone, so a lattice that starts empty and its twin that
starts jammed, under the same waits, enclose every other start. Once their rows differ by a constant, the start is
forgotten exactly. Burn-in lasts until all twins have met, and one epoch more. Epochs grow with the run, and are the
same for every set, so a set's result does not depend on the rest of its batch.
"""

import math

import numpy as np
import torch

from ..checks import number, whole_number
from ..devices import Device, choose_device, require_memory
from ..progress import progress
from ..ranks import join_ranks
from .legs import Traffic
from .measurement import Measurement
from .models import Model, Ring, Step, check_model
from .rules import Lattices, Plan
from .simulation import MOST_ROWS, agreed_seed
from .tallies import MARKS, Tallies

REPLICAS = 32

_TWINS = 8
_MOST_REPLICAS = 2**15
_SIGHTINGS = 400  # of the rarest species, below which its delays cannot be judged
_HOPS_IN_A_LEG = 2**25  # of one lattice, which keeps Ctrl-C prompt on a GPU too


def measure(
    model: Model,
    *,
    precision: float = 1e-3,
    most_rows: int = 10**9,
    seed: int | None = None,
    device: Device = None,
    distributed: bool = True,
) -> Measurement:
    """The stationary current, density profile, travel time and variance of the current, with standard errors.

    Args:
        model: A `TASEP` or a `Ring`, which may be a batch.
        precision: The standard error of the current to reach, as a share of it.
        most_rows: The most particles through each replica, or hops of each particle on a ring.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one.
        distributed: Under `torchrun`, whether the ranks share the batch. Then each must make this same call.

    Raises:
        RuntimeError: If `most_rows` is too few.
    """
    if isinstance(check_model(model), Step) or getattr(model, "mix_step", None):
        raise ValueError("A step, or a mix that changes, has no stationary state; call simulate.")
    precision, most_rows = (
        number("precision", precision, 1e-7, 1),
        whole_number("most_rows", most_rows, high=MOST_ROWS // 2),
    )
    ranks, device = join_ranks(distributed, choose_device(device))
    seed = agreed_seed(ranks, seed, ranks.count > 1 and model.settings(), precision, most_rows)
    count, longest, species = math.prod(model.batch), int(np.max(model.length)), model.hop.shape[-1]
    each = REPLICAS * ((longest + 2) * (3 * species + 4) + 4 * MARKS)
    step = max((2**28 if device.type == "cuda" else 2**23) // each, 1)
    needed = 8 * (min(step, count) * each * 2 + 3 * count * (2 * species + 2) * (longest + 4))
    require_memory(needed, device, f"Measuring {count:,} lattices of length {longest:,}", "pass a smaller batch")

    results = Tallies.blank(count, species, longest, device)
    # Neighbours cost alike, so the ranks take turns.
    members = np.arange(ranks.rank, count, ranks.count)
    with progress("measure", len(members), shown=ranks.rank == 0) as bar:
        for start in range(0, len(members), step):
            some, replicas = members[start : start + step], REPLICAS
            while len(some := _measure(Plan(model, some, seed), replicas, precision, most_rows, results)):
                replicas *= 2
                if replicas > _MOST_REPLICAS:
                    raise RuntimeError("Rings with drawn species differ too much; loosen precision, or give species.")
            bar.update(len(members[start : start + step]))
    fields = {name: ranks.total(values).reshape(model.batch + values.shape[1:]) for name, values in results.items()}
    return Measurement(**fields, model=model, seed=seed)


def _measure(
    plan: Plan, replicas: int, precision: float, most_rows: int, results: dict[str, torch.Tensor]
) -> np.ndarray:
    """Fill in the plan's members. Gives those that need more replicas, because their species are drawn afresh."""
    device, model, tables = results["current"].device, plan.model, plan.tables
    sets = np.arange(len(plan.members))
    # A lattice's number keys its random streams. More replicas take further numbers.
    copies, in_block = np.divmod(np.arange(replicas), REPLICAS)
    numbers = ((copies * math.prod(model.batch) + plan.members[:, None]) * REPLICAS + in_block).ravel()
    traffic = Traffic.start(plan, Lattices(numbers, sets.repeat(replicas)), device)
    tallies = Tallies(plan, traffic, replicas)
    rarest = 1 if isinstance(model, Ring) else np.where((mix := model.flat("mix", plan.members)) > 0, mix, 1).min(1)
    fewest = np.broadcast_to(_SIGHTINGS / replicas / rarest, sets.shape)
    # Twins may never meet where some waits are certain. By this time a shock has crossed the lane many times.
    patience = np.where(
        plan.deterministic, 4.0 * plan.lengths, 64.0 * plan.lengths**2.0 + 16 * replicas * fewest + 4096
    )
    burn_in = np.full(len(sets), np.inf)

    frozen = (tables.holes == 0) | (tables.widths == 0) if isinstance(model, Ring) else sets < 0
    tallies.report_frozen(sets[frozen], results)
    active, again = sets[~frozen], [sets[:0]]
    traffic = traffic.take(_lattices_of(active, replicas, replicas))
    twins = _jammed(traffic.take(_lattices_of(np.arange(len(active)), replicas, _TWINS)))
    while len(active):
        done = traffic.rows
        if done >= most_rows:
            raise RuntimeError(
                f"{most_rows:,} rows did not reach a precision of {precision:g}; loosen it, or raise most_rows."
            )
        rows = _epoch(done)
        legs = min(2 ** math.ceil(math.log2(max(rows * int(tables.widths.max()) / _HOPS_IN_A_LEG, 1))), MARKS)
        counts = burn_in[active] <= done
        tallies.run_epoch(traffic, active, counts, rows, legs, burn_in[active])

        (warming,) = np.nonzero(np.isinf(burn_in[active]))
        if len(warming):
            for _ in range(legs):
                twins.advance(rows // legs)
            met = _have_met(twins, traffic.take(_lattices_of(warming, replicas, _TWINS)))
            met |= traffic.rows >= patience[active[warming]]
            burn_in[active[warming[met]]] = traffic.rows + _epoch(traffic.rows)
            twins = twins.take(_lattices_of(np.flatnonzero(~met), _TWINS, _TWINS))

        measured = traffic.rows - burn_in[active]
        (ready,) = np.nonzero(measured >= np.maximum(burn_in[active] / 2, fewest[active]))
        if len(ready):
            whole, in_time = tallies.relative_errors(active[ready])
            finished, stuck = whole <= precision, (whole > precision) & (in_time <= precision / 2)
            tallies.report(active[ready[finished]], burn_in[active[ready[finished]]], results)
            again.append(active[ready[stuck]])
            kept = np.delete(np.arange(len(active)), ready[finished | stuck])
            if len(kept) < len(active):
                active, traffic = active[kept], traffic.take(_lattices_of(kept, replicas, replicas))
    return plan.members[np.concatenate(again)]


def _epoch(done: int) -> int:
    """A third to a half of the rows so far."""
    return max(2 ** (done.bit_length() - 2), MARKS) if done else MARKS


def _lattices_of(sets: np.ndarray, replicas: int, first: int) -> np.ndarray:
    return (sets[:, None] * replicas + np.arange(first)).ravel()


def _jammed(twins: Traffic) -> Traffic:
    """Hold one particle back for so long that all others pile up: at a lane's exit, or across a ring from its jam."""
    plan, device = twins.plan, twins.state.device
    widths, holes = (torch.from_numpy(table[twins.lattices.sets]).to(device).long() for table in plan.tables[:2])
    place = (widths + holes) // 2 if isinstance(plan.model, Ring) else widths - 1
    delay = torch.from_numpy(4 * plan.lengths * plan.longest_waits).to(device)[twins.lattices.sets, None].long()
    twins.state += (
        delay * (torch.arange(twins.state.shape[1], device=device) >= place[:, None]) * (place < widths)[:, None]
    )
    twins.history += (
        delay
        * (torch.arange(twins.history.shape[1], device=device) == (widths + holes - place)[:, None])
        * (place >= widths)[:, None]
    )
    return twins


def _have_met(twins: Traffic, originals: Traffic) -> np.ndarray:
    lead = torch.cat([twins.state - originals.state, twins.history - originals.history], 1)
    return ((lead == lead[:, :1]) | ~torch.cat(twins.used(), 1)).view(-1, _TWINS * lead.shape[1]).all(1).cpu().numpy()
