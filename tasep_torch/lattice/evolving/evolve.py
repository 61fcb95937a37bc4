"""`evolve`: check the request, share its chunks among the ranks, have the engine run them, and gather the states."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import torch

from ...core.checks import Data
from ...core.devices import CPU, Device, choose_device, empty, free_memory, from_host, keep_freed_memory, require_memory
from ...core.distributed import Ranks, join_ranks
from ...core.gradients import tracked
from ...core.progress import progress
from ..engine import Snapshots, evolver_for
from ..gradients import refusing_gradients
from ..models import Model
from ..simulate import agreed_seed
from .chunks import Chunk, chunks_of
from .request import Beginning, Request, bytes_of_results
from .starts.step import jam_behind
from .states import States
from .sums import CellSums, CrossingSums
from .work import check_work

_CHUNK_BYTES_PER_THREAD = 2**24  # so that the snapshots are counted while they are still in a cache
_CHUNK_BYTES_ON_A_GPU = 2**30
_SHARE_OF_SPARE_MEMORY = 0.25  # that a chunk may take, only to keep more threads busy
_COPIES_OF_SNAPSHOTS = 2  # the engine's, and the marks of one species
_BYTES_PER_START_CELL = 12  # its random word, and its copies on the way to the engine
_BYTES_PER_STOP = 48  # a lattice's crossings, their squares, and the engine's count of updates
_KEYS = 2**32
_MEANS = "density", "species_density", "mean_crossings"


def evolve(
    model: Model,
    times: Data,
    *,
    initial: Data | None = None,
    initial_density: Data | None = None,
    initial_species_density: Data | None = None,
    lattices: int | Sequence[int] | None = None,
    bond: Data | None = None,
    keep_cells: bool = True,
    seed: int | None = None,
    device: Device = None,
    distributed: bool = True,
) -> States:
    """Run independent lattices from any start, and give their states and mean profiles at the times asked for.

    Pass at most one start. Without any, a lane starts empty, and a ring or a step as a jam with its leader on site 0.
    On a ring, a start replaces the model's `particles` and `species`, whatever their number.

    A start has the model's `length` cells. For a lane in parallel time it may have the extra last cell too, as the
    result does by default. For a `Step` it has the sites from −length to length, with a jam behind and nothing ahead.

    Args:
        model: A `TASEP`, `Ring` or `Step`, which may be a batch.
        times: One time or several, from 0 and in order. They are whole steps in parallel time.
        initial: A row of cells, with 0 for an empty one and the species + 1 in a particle's rear cell. Several rows
            broadcast to [lattices, ..., cells], where `...` is the model's batch.
        initial_density: One number or [..., cells], the chance that a cell holds a particle's rear. Each lattice draws
            its own start, with species from the model's `mix`.
        initial_species_density: [..., species, cells or 1], the same chance for each species.
        lattices: How many of each member, or the shape [lattices, ...]. If left out, as many as `initial` has, or 1.
        bond: [...], the site from which the counted bond leads on. If left out, it is a lane's exit, the bond that
            closes a ring, or the one from a step's site 0.
        keep_cells: If false, only the means are kept, and memory does not grow with the lattices.
        seed: From 0 to 2⁶⁴ − 1. A fresh one if left out.
        device: Where to work. The GPU if there is one.
        distributed: Under `torchrun`, whether the ranks share the work. Then each must make this same call.

    Returns:
        The `States`. They are the same on every device, and for any number of threads or ranks.

    Raises:
        ValueError: If the start is impossible, the times are out of order, or the job would take too many updates.
        MemoryError: If the result would not fit.

    Example:
        >>> lane = tt.TASEP(50, alpha=0.3, update="continuous")
        >>> states = tt.evolve(lane, [0, 10, 100], initial_density=0.8, lattices=200, seed=0)
        >>> states.cells.shape, states.density.shape
        (torch.Size([200, 3, 50]), torch.Size([3, 50]))
    """
    ranks, device = join_ranks(distributed, choose_device(device))
    beginning = Beginning(initial, initial_density, initial_species_density)
    with ranks.failing_together():
        request = Request.of(model, times, beginning, lattices, bond, keep_cells, device)
    seed = agreed_seed(ranks, seed, request.settings() if ranks.count > 1 else None)
    with ranks.failing_together():
        ensemble = _Ensemble(request, seed, device, ranks)
        gathered = _Gathered(request, device, ranks)
        share = math.ceil(model.member_count * request.lattices / ranks.count)
        with progress("evolve", share, shown=ranks.rank == 0) as bar:
            for chunk in ensemble.own_chunks():
                gathered.add(chunk, ensemble.run(chunk))
                bar.update(chunk.size)
    starts = [tracked(name, data) for name, data in beginning._asdict().items()]
    return refusing_gradients(gathered.states(seed), "evolve", _MEANS, *(each for each in starts if each is not None))


class _Ensemble:
    """Runs a request's lattices, chunk by chunk. It refuses a job that is too large."""

    def __init__(self, request: Request, seed: int, device: torch.device, ranks: Ranks) -> None:
        self.request = request
        self.seed = seed
        self.device = device
        self.ranks = ranks
        lattice = request.window.lattice
        members = np.arange(lattice.member_count)
        self.evolver = evolver_for(lattice, seed, device)
        check_work(lattice, self.evolver.updates_in_unit_time(members), request.times[-1], request.lattices)
        self.block_sizes = self.evolver.block_sizes(members)
        self.keys = (members + request.start.digests) % _KEYS
        self.chunk_size = self._checked_chunk_size()
        keep_freed_memory()

    def _checked_chunk_size(self) -> int:
        """The lattices in a chunk."""
        request = self.request
        window = request.window
        times = len(request.times)
        snapshots = _COPIES_OF_SNAPSHOTS * times * window.dtype.itemsize
        bytes_each = window.lattice_width * (snapshots + _BYTES_PER_START_CELL) + _BYTES_PER_STOP * times
        results = bytes_of_results(window, times, request.lattices, request.keep_cells)
        block = min(int(self.block_sizes.max()), request.lattices)
        blocks_of_rank = math.ceil(len(self.block_sizes) * request.lattices / (block * self.ranks.count))
        size = block * min(_blocks_at_once(block * bytes_each, results, self.device), blocks_of_rank)
        what = f"Running {size:,} lattices of {window.lattice_width:,} cells side by side, to {times:,} times,"
        require_memory(size * bytes_each + results, self.device, what, "pass fewer times or lattices")
        return size

    def own_chunks(self) -> Iterator[Chunk]:
        """Neighbours cost alike, so the ranks take turns."""
        chunks = chunks_of(self.block_sizes, self.request.lattices, self.chunk_size)
        return islice(chunks, self.ranks.rank, None, self.ranks.count)

    def run(self, chunk: Chunk) -> Snapshots:
        """The window's cells and the crossings, each with the leading dimensions [members, lattices]."""
        request = self.request
        blocks = chunk.blocks(self.block_sizes, self.keys)
        start = self._start_of(chunk).flatten(0, 1)
        cells, crossings = self.evolver.evolve(blocks, start, request.times, request.bonds[blocks.members])
        shown = request.window.view(cells.unflatten(0, chunk.shape), chunk.member_indices)
        return Snapshots(shown, crossings.unflatten(0, chunk.shape))

    def _start_of(self, chunk: Chunk) -> torch.Tensor:
        """[members, lattices, the cells of the engine's lattice]"""
        window = self.request.window
        rows = self.request.start.rows(chunk, self.seed)
        shape = *chunk.shape, window.lattice_width
        if rows.shape == shape:
            return from_host(rows, self.device).contiguous()
        start = torch.zeros(shape, dtype=window.dtype, device=self.device)
        if rows.any():
            start[..., window.margin : window.margin + window.width] = from_host(rows, self.device)
        if window.margin:
            start[..., : window.margin] = from_host(jam_behind(rows, window, chunk, self.seed), self.device)
        return start


def _blocks_at_once(bytes_each: int, bytes_taken: int, device: torch.device) -> int:
    """As many for each thread as its budget holds. Larger ones go one to a thread, as far as the memory allows."""
    if device != CPU:
        return max(_CHUNK_BYTES_ON_A_GPU // bytes_each, 1)
    threads = torch.get_num_threads()
    if bytes_each <= _CHUNK_BYTES_PER_THREAD:
        return threads * (_CHUNK_BYTES_PER_THREAD // bytes_each)
    spare = _SHARE_OF_SPARE_MEMORY * (free_memory(device) - bytes_taken)
    return int(np.clip(spare // bytes_each, 1, threads))


class _Gathered:
    """What is kept of the chunks. Each rank has zeros for the others' lattices, so their sum is the whole."""

    def __init__(self, request: Request, device: torch.device, ranks: Ranks) -> None:
        self.request = request
        self.device = device
        self.ranks = ranks
        self.cell_sums = CellSums(request, device)
        self.crossing_sums = CrossingSums(request, device)
        self.kept: Snapshots | None = None
        if request.keep_cells:
            window = request.window
            shape = request.lattices, window.model.member_count, len(request.times)
            cells = empty((*shape, window.width), window.dtype, device)
            self.kept = Snapshots(cells, crossings=empty(shape, torch.int64, device))
            if ranks.count > 1:
                self.kept.cells.zero_()
                self.kept.crossings.zero_()

    def add(self, chunk: Chunk, snapshots: Snapshots) -> None:
        self.cell_sums.add(chunk.members, snapshots.cells)
        self.crossing_sums.add(chunk.members, snapshots.crossings)
        if self.kept is not None:
            for whole, part in zip(self.kept, snapshots, strict=True):
                whole[chunk.lattices, chunk.members] = part.transpose(0, 1)

    def states(self, seed: int) -> States:
        request = self.request
        model = request.window.model

        def batched(values: torch.Tensor, dimension: int = 0) -> torch.Tensor:
            return values.reshape(values.shape[:dimension] + model.batch + values.shape[dimension + 1 :])

        cells = crossings = None
        if self.kept is not None:
            cells, crossings = (batched(self.ranks.total(values), dimension=1) for values in self.kept)
        density, species_density = self.cell_sums.means(self.ranks)
        mean_crossings = self.crossing_sums.means(self.ranks)
        return States(
            times=from_host(request.times, self.device),
            cells=cells,
            crossings=crossings,
            density=batched(density.value),
            density_error=batched(density.error),
            species_density=batched(species_density.value),
            species_density_error=batched(species_density.error),
            mean_crossings=batched(mean_crossings.value),
            mean_crossings_error=batched(mean_crossings.error),
            lattices=request.lattices,
            model=model,
            seed=seed,
        )
