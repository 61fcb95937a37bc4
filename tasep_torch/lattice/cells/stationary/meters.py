"""How each cell engine counts its rows, and what its tallies of moves mean."""

from typing import NamedTuple, Protocol

import numpy as np
import torch

from ....core.devices import from_host
from ...models import Model
from ...ordered_sums import ordered_sum
from ..bits.stepper import BitStepper
from ..bits.tape import STEPS_BETWEEN_LOOKS
from ..moves.attempts import ATTACH, BOND, DETACH, ENTRY, EVERY_BOND, EXIT, KINDS, SWEEPS_BETWEEN_LOOKS
from ..moves.stepper import MoveStepper
from ..rates import reaches
from ..records import CERTAIN, REPLICAS
from ..stepper import Stepper
from .controls import FEWEST_EVENTS
from .luck import excesses_of_lanes


class Flow(NamedTuple):
    """What the moves of some replicas come to, in float64. Each is [sets, replicas, ...]."""

    by_species: torch.Tensor  # [..., species], the net crossings of a mean bond
    traffic: torch.Tensor  # its crossings in either direction
    arrivals: torch.Tensor  # [..., species], by entry and attachment
    excesses: list[torch.Tensor]  # see `controls`


class Meter(Protocol):
    """For the sets of a stepper, which have one length. Arrays are [sets].

    Attributes:
        block_size: The lattices in a block.
        kinds: The columns of `Records.moves`.
        bond: Whose crossings are counted.
        bonds_counted: How many that is.
        rows_between_snapshots: At the least. Twice as many must be a whole number of looks.
        noise_of_clock: The variance of the time that the updates in a unit of time would really take.
        exit_delay: The time that a particle spends in the extra last cell.
    """

    stepper: Stepper
    block_size: int
    kinds: int
    bond: int
    bonds_counted: int
    rows_between_snapshots: int
    updates_in_a_row: np.ndarray
    time_in_a_row: np.ndarray
    looks_in_a_row: np.ndarray
    noise_of_clock: np.ndarray
    exit_delay: int

    def updates(self, sets: np.ndarray, lattices: int, rows: np.ndarray) -> np.ndarray:
        """`Legs.updates`, for so many lattices of each set, and legs of so many rows."""

    def flow(self, sets: np.ndarray, moves: torch.Tensor, stays: torch.Tensor, rows: np.ndarray) -> Flow:
        """From the tallies of `Records` over so many rows, each as [sets, replicas, ...]."""


def residence_of(meter: Meter, sets: np.ndarray, stays: torch.Tensor) -> torch.Tensor:
    """[sets, replicas, species], the time that particles spent on the lattices."""
    between_looks = meter.time_in_a_row[sets] / meter.looks_in_a_row[sets]
    return stays[:, :, :-1].sum(3) * from_host(between_looks, stays.device)[:, None, None]


class BitMeter:
    """A row is any whole number of steps."""

    bonds_counted = 1
    rows_between_snapshots = 1
    exit_delay = 1

    def __init__(self, model: Model, stepper: BitStepper, steps_in_a_row: np.ndarray) -> None:
        self.stepper: Stepper = stepper
        self.block_size = REPLICAS * stepper.tape.lattices_in_a_lane
        self.kinds = model.species_count
        self.bond = stepper.tape.length - 1
        self.updates_in_a_row = steps_in_a_row
        self.time_in_a_row = steps_in_a_row.astype(float)
        self.looks_in_a_row = steps_in_a_row / STEPS_BETWEEN_LOOKS
        self.noise_of_clock = np.zeros(len(steps_in_a_row))
        self._model = model
        self._is_ring = stepper.tape.is_ring

    def updates(self, sets: np.ndarray, lattices: int, rows: np.ndarray) -> np.ndarray:
        return np.outer(self.updates_in_a_row[sets].repeat(lattices // self.block_size), rows)

    def flow(self, sets: np.ndarray, moves: torch.Tensor, stays: torch.Tensor, rows: np.ndarray) -> Flow:
        last_hops = moves.double()
        excesses = []
        if moves.shape[1] > REPLICAS and not self._is_ring:  # fewer could not spare the degrees of freedom
            steps = rows * self.time_in_a_row[sets]
            members = self.stepper.members[sets]
            excesses = excesses_of_lanes(self._model, members, last_hops, stays * STEPS_BETWEEN_LOOKS, steps)
        return Flow(by_species=last_hops, traffic=moves.sum(-1).double(), arrivals=last_hops, excesses=excesses)


class MoveMeter:
    """A row is a sweep: as many attempts as there are sites.

    The number of attempts is fixed, and not drawn. That leaves the stationary state as it is.
    """

    block_size = REPLICAS
    bond = EVERY_BOND
    rows_between_snapshots = 2 * SWEEPS_BETWEEN_LOOKS
    exit_delay = 0

    def __init__(self, model: Model, stepper: MoveStepper) -> None:
        lattices = stepper.schedule.lattices
        self.stepper: Stepper = stepper
        self.kinds = KINDS * stepper.tables.limits.shape[-1]
        self.bonds_counted = int(lattices.length[0])
        self.updates_in_a_row = lattices.length.astype(np.int64)
        self.time_in_a_row = lattices.length / stepper.schedule.rate
        self.looks_in_a_row = np.full(len(stepper.members), 1 / SWEEPS_BETWEEN_LOOKS)
        self.noise_of_clock = 1 / stepper.schedule.rate
        self._model = model
        self._symbols = 1 << stepper.tables.symbol_bits
        up_to_each = np.stack([lattices.up_to_entry, lattices.up_to_attach, lattices.up_to_exit], 1)
        self._shares_of_attempts = np.diff(up_to_each.astype(float), prepend=0) / CERTAIN

    def updates(self, sets: np.ndarray, lattices: int, rows: np.ndarray) -> np.ndarray:
        return np.outer(self.updates_in_a_row[sets].repeat(lattices), rows)

    def flow(self, sets: np.ndarray, moves: torch.Tensor, stays: torch.Tensor, rows: np.ndarray) -> Flow:
        members = self.stepper.members[sets]
        by_pair = moves.unflatten(2, (KINDS, self._symbols, self._symbols))
        particle = slice(1, self._model.species_count + 1)
        with_a_hole = by_pair[..., particle, 0]
        on_bonds = by_pair[:, :, BOND]
        overtakings = on_bonds[..., particle, particle]
        bonds_in_one = from_host(reaches(self._model, members), moves.device)[:, None, None]
        forward = with_a_hole[:, :, BOND] + with_a_hole[:, :, EXIT] + bonds_in_one * overtakings.sum(3)
        backward = on_bonds[..., 0, particle] + bonds_in_one * overtakings.sum(2)

        excesses = self._excess_attempts(sets, by_pair.sum((3, 4)), rows)
        residence = residence_of(self, sets, stays)
        excesses.append(self._excess_detachments(members, with_a_hole[:, :, DETACH].sum(2), residence))
        return Flow(
            by_species=(forward - backward).double() * (1 / self.bonds_counted),
            traffic=(forward + backward).sum(2).double() * (1 / self.bonds_counted),
            arrivals=(with_a_hole[:, :, ENTRY] + with_a_hole[:, :, ATTACH]).double(),
            excesses=excesses,
        )

    def _excess_attempts(self, sets: np.ndarray, attempts: torch.Tensor, rows: np.ndarray) -> list[torch.Tensor]:
        """At an entry, an attachment and an exit."""
        expected = self._shares_of_attempts[sets] * (rows * self.updates_in_a_row[sets])[:, None]
        is_used = from_host(expected >= FEWEST_EVENTS, attempts.device)[:, None]
        excess = (attempts[..., :DETACH] - from_host(expected, attempts.device)[:, None]) * is_used
        return [excess[..., kind] for kind in (ENTRY, ATTACH, EXIT)]

    def _excess_detachments(self, members: np.ndarray, made: torch.Tensor, residence: torch.Tensor) -> torch.Tensor:
        rates = from_host(self._model.move_rates(members).detach.copy(), made.device)
        expected = ordered_sum(residence * rates[:, None], 2)
        is_used = ordered_sum(expected, 1) >= FEWEST_EVENTS * made.shape[1]
        return (made - expected) * is_used[:, None]
