"""Replicas that a cell engine steps, behind the interface of `lattice.stationary.ensemble`."""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import torch

from ....core.devices import from_host
from ...averages import Estimates, Quantity
from ...estimates import Estimate, mean
from ...models import Model
from ...ordered_sums import ordered_mean
from ...stationary.batch_means import BatchMeans
from ...stationary.ensemble import SIGHTINGS, Fluctuations, Pace, scale_of
from ..rates import is_ring
from ..records import REPLICAS, BlockArrays, Legs, Records
from .agreement import agree_on_average, has_forgotten, modes_of
from .averaging import Tallies
from .meters import Meter
from .pairs import PairSums
from .starts import is_homogeneous, keeps_its_particles

_PERIOD = 4  # rows, which hold a whole number of looks
_PACE = Pace(_PERIOD, shortest=32, epochs_to_double=4)
# What is left of the start when the halves agree is below the scatter of one lattice, and falls about as fast again.
_BURN_IN_OVER_AGREEMENT = 3
_OLDEST_MEMORY = 3  # the rows done, over those at the last end of an epoch in their first half
_CELLS_IN_SNAPSHOTS = 2**20  # of one set, in one run of the kernels
_RUNS = 2**16  # that `Legs.earlier` can tell apart


class Start(NamedTuple):
    """The lattices of each set of an ensemble.

    Attributes:
        sets: [sets], among the meter's. Several may be the same.
        first_blocks: [sets], the index of its first block among its member's.
        cells: [sets, lattices, sites].
        weights: [sets, lattices / 2], of rings that drew their species, and else None. Twins share their draw.
        burn_in: The rows to leave out. If None, the even and the odd lattices start unlike, and must come to agree.
    """

    sets: np.ndarray
    first_blocks: np.ndarray
    cells: torch.Tensor
    weights: np.ndarray | None
    burn_in: int | None


class CellEnsemble:
    """An `Ensemble` of sets that have one length. Its tensors hold those that are still running, at their *places*.

    Args:
        extras: The quantities that are wanted beside the usual ones.
        soonest_agreement: [sets], the rows before which the two starts cannot have been forgotten.
    """

    pace = _PACE

    def __init__(
        self,
        model: Model,
        meter: Meter,
        start: Start,
        extras: Collection[Quantity],
        fewest_rows: np.ndarray,
        soonest_agreement: np.ndarray,
    ) -> None:
        sets, lattices, length = start.cells.shape
        device = start.cells.device
        members = meter.stepper.members[start.sets]
        self.sets = np.arange(sets)
        self.rows_done = 0
        self.fewest_rows = fewest_rows
        self.burn_in_rows = np.full(sets, np.inf if start.burn_in is None else start.burn_in, float)
        self.measured_rows = np.zeros(sets)
        self.is_quenched = start.weights is not None
        self._in_a_lane = meter.block_size // REPLICAS  # lattices, which share their tallies of stays
        lanes = lattices // self._in_a_lane
        self.has_few_replicas = lanes == REPLICAS
        self.batch_means = BatchMeans(sets, lanes, _PERIOD, self.is_quenched, device)
        self._model = model
        self._meter = meter
        self._start = start
        self._members = members
        self._is_homogeneous = is_homogeneous(model, members)
        self._soonest_agreement = soonest_agreement
        self._in_a_draw = 2 if self.is_quenched else 1  # lanes
        self._runs = 0
        self._earlier_modes: dict[int, np.ndarray] = {}  # [sets, ...], by the rows done

        def counts(*shape: int) -> torch.Tensor:
            return torch.zeros(sets, *shape, dtype=torch.int64, device=device)

        blocks = lattices // meter.block_size
        self._cells = start.cells
        self._crossings = counts(lanes)  # since the start
        self._stays = counts(blocks, model.species_count + 1, length, REPLICAS)
        self._moves = counts(lattices, meter.kinds)
        self._flows = counts(blocks if "current_profile" in extras else 0, length, REPLICAS)
        self._pairs = None
        if "headways" in extras or "correlation" in extras:
            sizes = model.flat("particle_size", members)
            self._pairs = PairSums(extras, sizes, lattices, length, is_ring(model), device)

    # Running

    def skip(self, rows: int) -> None:
        """Before the first epoch."""
        self._run(np.array([rows]), is_measured=False)
        self._crossings.zero_()

    def run_epoch(self, rows: int, rows_of_next: int) -> Iterator[None]:
        is_measured = self.burn_in_rows[self.sets] <= self.rows_done
        self._clear(np.flatnonzero(is_measured & (self.measured_rows[self.sets] == 0)))
        self.batch_means.make_room(rows)
        interval = self.batch_means.interval
        takes_snapshots = self._pairs is not None
        leg = self._meter.rows_between_snapshots if takes_snapshots else interval
        legs = rows // leg
        legs_at_once = min(legs, self._snapshots_at_once()) if takes_snapshots else legs
        for done in range(0, legs, legs_at_once):
            crossings = self._run(np.full(legs_at_once, leg), bool(is_measured.any()))
            is_checkpoint = (done + 1 + np.arange(legs_at_once)) * leg % interval == 0
            checkpoints = crossings[..., self._on_device(np.flatnonzero(is_checkpoint))]
            self.batch_means.add(self._on_device(self.sets), checkpoints.double())
            yield
        self.measured_rows[self.sets[is_measured]] += rows
        self._end_burn_in_where_agreed()

    def _snapshots_at_once(self) -> int:
        """A power of two."""
        return max(1 << int(math.log2(max(_CELLS_IN_SNAPSHOTS / self._cells[0].numel(), 1))), _PERIOD)

    def _run(self, leg_rows: np.ndarray, is_measured: bool) -> torch.Tensor:
        """Gives the crossings since the start at the end of each leg, [sets, lanes, legs]."""
        sets, lattices, _ = self._cells.shape
        pairs = self._pairs if is_measured else None
        records = Records.of(self._cells.flatten(0, 1), len(leg_rows), keeps_cells=pairs is not None)
        if is_measured:
            stays, moves, flows = (tally.flatten(0, 1) for tally in (self._stays, self._moves, self._flows))
            records = records._replace(stays=stays, moves=moves, flows=flows)
        updates = self._meter.updates(self._start.sets[self.sets], lattices, leg_rows)
        stops = np.arange(len(leg_rows))
        self._meter.stepper.run(self._blocks(), Legs(updates, np.zeros_like(stops), stops, self._runs % _RUNS), records)
        self._runs += 1
        self.rows_done += int(leg_rows.sum())

        if pairs is not None:
            pairs.add(records.snapshots.unflatten(0, (sets, lattices)))
        crossings = self._by_lane(records.crossings.view(sets, lattices, -1)) + self._crossings[..., None]
        self._crossings = crossings[..., -1]
        return crossings

    def _blocks(self) -> BlockArrays:
        size = self._meter.block_size
        in_a_set = self._cells.shape[1] // size
        count = len(self.sets) * in_a_set
        return BlockArrays(
            sets=self._start.sets[self.sets].repeat(in_a_set),
            indices=(self._start.first_blocks[self.sets, None] + np.arange(in_a_set)).ravel(),
            counts=np.full(count, size),
            keys=self._members[self.sets].repeat(in_a_set),
            starts=np.arange(count) * size,
            bonds=np.full(count, self._meter.bond),
        )

    def _end_burn_in_where_agreed(self) -> None:
        places = np.flatnonzero(np.isinf(self.burn_in_rows[self.sets]))
        sets = self.sets[places]
        if not len(sets) or self.rows_done < self._soonest_agreement[sets].min() / _OLDEST_MEMORY:
            return
        model = self._model
        now = modes_of(self._at(self._cells, places), model.species_count, is_ring(model), self._is_homogeneous[sets])
        self._earlier_modes[self.rows_done] = np.zeros((len(self.burn_in_rows), *now.to_forget.shape[1:]))
        self._earlier_modes[self.rows_done][sets] = now.to_forget

        halfway = max((rows for rows in self._earlier_modes if 2 * rows <= self.rows_done), default=None)
        if halfway is None:
            return
        self._earlier_modes = {rows: modes for rows, modes in self._earlier_modes.items() if rows >= halfway}
        is_over = has_forgotten(now, self._earlier_modes[halfway][sets], self.is_quenched)
        is_over &= self._soonest_agreement[sets] <= self.rows_done
        self.burn_in_rows[sets[is_over]] = _BURN_IN_OVER_AGREEMENT * self.rows_done

    def _clear(self, places: np.ndarray) -> None:
        """Of what the kernels tallied for these sets, while they measured others. Their burn-in ends here."""
        if not len(places):
            return
        self.burn_in_rows[self.sets[places]] = self.rows_done
        for tally in self._stays, self._moves, self._flows:
            tally[self._on_device(places)] = 0
        if self._pairs is not None:
            self._pairs.clear(places)

    def keep(self, is_kept: np.ndarray) -> None:
        places = np.flatnonzero(is_kept)
        self.sets = self.sets[places]
        self._cells = self._at(self._cells, places)
        self._crossings = self._at(self._crossings, places)
        self._stays = self._at(self._stays, places)
        self._moves = self._at(self._moves, places)
        self._flows = self._at(self._flows, places)
        if self._pairs is not None:
            self._pairs.keep(is_kept)

    # Averages

    def currents(self, sets: np.ndarray) -> Estimates:
        found = self._tallies(sets).currents()
        if self._model.overtake is None:
            del found["species_current"]
        return found

    def fluctuations(self, sets: np.ndarray, correlation_rows: np.ndarray) -> Fluctuations:
        meter = self._meter
        own = self._start.sets[sets]
        in_unit_time = 1 / (meter.time_in_a_row[own] * meter.bonds_counted**2)
        variances = self.batch_means.variances(sets, correlation_rows) * (1 / self._in_a_lane)
        currents = self._tallies(sets).currents()
        scale = scale_of(currents)
        of_all = ordered_mean(variances, 1).cpu().numpy().clip(0) * in_unit_time
        noise = np.sqrt(of_all / (self.measured_rows[sets] * meter.time_in_a_row[own] * self._cells.shape[1]))

        def current_variance() -> Estimate:
            variance = mean(self._by_draw(variances), self._weights(sets)).scaled(in_unit_time / self._in_a_draw)
            return variance._replace(value=variance.value + currents["current"].value ** 2 * meter.noise_of_clock[own])

        return Fluctuations(noise / np.where(scale > 0, scale, 1), current_variance)

    def is_settled(self, sets: np.ndarray) -> np.ndarray:
        tallies = self._tallies(sets, twins_apart=True)
        mix = self._model.flat("mix", self._members[sets])
        sightings = tallies.flow.arrivals.sum((1, 2)).cpu().numpy() * mix.min(1, where=mix > 0, initial=1)
        is_settled = (sightings >= SIGHTINGS) | keeps_its_particles(self._model, self._members[sets])
        if self._start.burn_in is not None:
            return is_settled
        crossings = torch.cat([tallies.flow.by_species, tallies.flow.traffic[..., None]], 2)
        drifts = ~agree_on_average(tallies.stays, crossings, self._is_homogeneous[sets])
        self.burn_in_rows[sets[drifts]] = self.rows_done
        self.measured_rows[sets[drifts]] = 0
        return is_settled & ~drifts

    def profiles(self, sets: np.ndarray, correlation_rows: np.ndarray) -> Estimates:
        tallies = self._tallies(sets)
        found = tallies.profiles()
        found["species_current"] = tallies.currents()["species_current"]
        if self._pairs is not None:
            places = np.searchsorted(self.sets, sets)
            found |= self._pairs.estimates(places, self._weights(sets), self._is_homogeneous[sets], self.is_quenched)
        if "headways" in found:
            errors = found["headways"].error
            errors[np.isnan(errors) & self._can_hold_a_pair(sets)[:, None]] = np.inf  # the run must wait for one
        return found

    def _can_hold_a_pair(self, sets: np.ndarray) -> np.ndarray:
        """[sets]. In parallel time a particle enters a lane one step after there is room."""
        model = self._model
        members = self._members[sets]
        return model.flat("length", members) > model.flat("particle_size", members) + (not model.continuous)

    def _tallies(self, sets: np.ndarray, twins_apart: bool = False) -> Tallies:
        places = np.searchsorted(self.sets, sets)

        def joined(by_lane: torch.Tensor) -> torch.Tensor:
            return by_lane if twins_apart else self._by_draw(by_lane)

        def by_replica(by_block: torch.Tensor) -> torch.Tensor:
            return joined(self._at(by_block, places).movedim(-1, 2).flatten(1, 2))

        return Tallies(
            model=self._model,
            meter=self._meter,
            sets=self._start.sets[sets],
            rows=self.measured_rows[sets] * self._in_a_lane * (1 if twins_apart else self._in_a_draw),
            stays=by_replica(self._stays),
            moves=joined(self._by_lane(self._at(self._moves, places))),
            flows=by_replica(self._flows) if self._flows.numel() else None,
            weights=self._weights(sets) if self.is_quenched else None,
        )

    def _by_lane(self, counts: torch.Tensor) -> torch.Tensor:
        return counts if self._in_a_lane == 1 else counts.unflatten(1, (-1, self._in_a_lane)).sum(2)

    def _by_draw(self, sums: torch.Tensor) -> torch.Tensor:
        """Twins that share their species are not independent, so they count as one ring that ran twice as long."""
        return sums[:, 0::2] + sums[:, 1::2] if self.is_quenched else sums

    def _weights(self, sets: np.ndarray) -> torch.Tensor:
        weights = self._start.weights
        return self._on_device(np.ones((len(sets), self._crossings.shape[1])) if weights is None else weights[sets])

    def _at(self, values: torch.Tensor, places: np.ndarray) -> torch.Tensor:
        """It may be the whole, and not a copy."""
        return values if len(places) == len(values) else values.index_select(0, self._on_device(places))

    def _on_device(self, values: np.ndarray) -> torch.Tensor:
        return from_host(values, self._cells.device)
