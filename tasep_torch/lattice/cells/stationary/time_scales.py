"""What the rates alone tell of how long a measurement must take, so that a hopeless one is refused at once."""

import numpy as np

from ...engine import Goal
from ...models import Model
from ...stationary.ensemble import SIGHTINGS
from ..rates import entry_rates, is_ring, reaches
from .orders import has_a_circle, is_left_to_chance
from .starts import keeps_its_particles


def check_orders_forget_start(model: Model, members: np.ndarray) -> None:
    if model.overtake is None:
        return
    for member in members[keeps_its_particles(model, members), None]:
        is_present = model.species_shares(member)[0] > 0
        overtake = model.move_rates(member).overtake[0][np.ix_(is_present, is_present)]
        if is_left_to_chance(overtake, int(model.flat("particles", member)[0])):
            raise ValueError(
                "With this overtake table the order of a ring's particles can freeze in several ways, so where it "
                "ends is a matter of chance; let each species that is passed pass back at some rate, or call evolve."
            )


def rows_to_see_each_species(model: Model, members: np.ndarray, time_in_a_row: np.ndarray, goal: Goal) -> np.ndarray:
    """[members], at the least. `time_in_a_row` is that of all the lattices together."""
    moves = model.move_rates(members)
    length = model.flat("length", members)
    most_that_leave = _slowest_hops(model, members).max(1) + moves.detach.max(1) * length
    arrivals = np.minimum(entry_rates(model, members), most_that_leave) + moves.attach * length
    mix = model.flat("mix", members)
    of_rarest = arrivals * mix.min(1, where=mix > 0, initial=1)
    rows = SIGHTINGS / np.where(arrivals > 0, of_rarest * time_in_a_row, np.inf)
    if rows.max() > goal.most_rows:
        raise RuntimeError(
            f"Particles of the rarest species arrive so seldom that {rows.max():.2g} rows are needed to see "
            f"{SIGHTINGS}; raise its share or the slowest rate, lower the fastest rate, or raise most_rows."
        )
    return rows


def rows_to_forget(model: Model, members: np.ndarray, time_in_a_row: np.ndarray, goal: Goal) -> np.ndarray:
    """[members], at the least."""
    rows = np.maximum(_time_to_cross(model, members), _time_of_slowest_move(model, members)) / time_in_a_row
    if goal.burn_in is not None:
        return rows
    if rows.max() > goal.most_rows:
        raise RuntimeError(
            f"The rates are so far apart that the slowest change takes {rows.max():.2g} rows, "
            "since the fastest rate sets the cost; bring them closer, or raise most_rows."
        )
    barriers = _barriers_of_rings(model, members) if is_ring(model) else _barriers_of_lanes(model, members)
    if barriers.max() > np.log(goal.most_rows):
        raise RuntimeError(
            f"To forget its start this lattice must move against its own bias, which takes about "
            f"1e{barriers.max() / np.log(10):.0f} rows; pass a shorter lattice or a weaker bias, raise most_rows, "
            "or call evolve."
        )
    return rows


def _time_to_cross(model: Model, members: np.ndarray) -> np.ndarray:
    """[members], for the fastest particle, unless all detach sooner."""
    moves = model.move_rates(members)
    by_overtaking = moves.overtake.max((1, 2)) * reaches(model, members)
    speed = np.maximum(model.hop_rates(members).max((1, 2)), np.maximum(moves.back.max(1), by_overtaking))
    return 1 / np.maximum(speed / model.flat("length", members), moves.detach.min(1))


def _time_of_slowest_move(model: Model, members: np.ndarray) -> np.ndarray:
    """[members], of those without which the start stays: a species' leaving, or two species' changing places."""
    moves = model.move_rates(members)
    is_present = model.species_shares(members) > 0
    of_leaving = moves.detach
    if not is_ring(model):
        of_leaving = of_leaving + _slowest_hops(model, members) + moves.overtake.max(2)
    of_swaps = np.maximum(moves.overtake, moves.overtake.swapaxes(1, 2)) * (is_present[..., None] & is_present[:, None])
    slowest = np.where(
        keeps_its_particles(model, members),
        of_swaps.min((1, 2), where=of_swaps > 0, initial=np.inf),
        of_leaving.min(1, where=is_present & (of_leaving > 0), initial=np.inf),
    )
    return 1 / slowest


def _hops_of_lanes(model: Model, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[members, species, sites], and whether each leads to another site."""
    sites = np.arange(model.longest_length)
    is_inner = sites < model.flat("length", members)[:, None, None] - 1
    hops, is_inner = np.broadcast_arrays(model.hop_rates(members), is_inner)
    return hops, is_inner


def _slowest_hops(model: Model, members: np.ndarray) -> np.ndarray:
    """[members, species], on the way through a lane."""
    hops, is_inner = _hops_of_lanes(model, members)
    return np.minimum(hops.min(2, where=is_inner, initial=np.inf), model.last_hop_rates(members))


def _barriers_of_lanes(model: Model, members: np.ndarray) -> np.ndarray:
    """[members], the logarithm of the time to get past a stretch on which every species would rather go back.

    It fills until a particle at the front of the queue has as far to climb as a hole has on its way through the queue.
    See Tripathy and Barma, Phys. Rev. E 58, 1911 (1998).
    """
    moves = model.move_rates(members)
    is_closed = moves.keeps_particles & moves.back.any(1)
    barriers = np.zeros(len(members))
    if is_closed.any():
        hops, is_inner = _hops_of_lanes(model, members[is_closed])
        backs = moves.back[is_closed, :, None].clip(min=np.finfo(float).tiny)
        heights = np.where(is_inner, np.log(backs) - np.log(hops), 0).min(1).cumsum(1)
        climb = (heights - np.minimum.accumulate(heights, 1)).max(1)
        barriers[is_closed] = climb / (1 + reaches(model, members[is_closed]))
    return barriers


def _barriers_of_rings(model: Model, members: np.ndarray) -> np.ndarray:
    """[members]"""
    barriers = np.zeros(len(members))
    for place in np.flatnonzero(keeps_its_particles(model, members) & model.move_rates(members).overtakes):
        barriers[place] = _barrier_of_stripes(model, members[place, None])
    return barriers


def _barrier_of_stripes(model: Model, member: np.ndarray) -> float:
    """The logarithm of the time in which two sets of stripes merge.

    Species, holes among them, part into stripes if each would rather pass the next, in a circle. To merge them, a
    particle must go the wrong way through a stripe. See Evans and others, Phys. Rev. E 58, 2764 (1998).
    """
    moves = model.move_rates(member)
    hops = model.hop_rates(member)[0]
    particles = model.flat("particles", member)
    holes = model.flat("length", member) - particles * model.flat("particle_size", member)
    counts = np.append(particles * model.species_shares(member)[0], holes)

    def rates_of_passing(hop: np.ndarray) -> np.ndarray:
        return np.block([[moves.overtake[0], hop[:, None]], [moves.back[0], 0]])

    with np.errstate(divide="ignore", invalid="ignore"):  # a rate may be 0
        bias = np.log(rates_of_passing(hops.min(1)) / rates_of_passing(hops.max(1)).T)
        climbs = bias * np.minimum.outer(counts, counts) / 2
    return max((lowest for lowest in climbs[climbs > 0] if has_a_circle(climbs >= lowest)), default=0.0)
