"""`simulate_to`: simulate to a folder of chunks, or resume the run that is there."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from ...core.checks import whole_number
from ...core.devices import Device, choose_device, free_memory
from ...core.distributed import Ranks, join_ranks
from ...core.files import PathLike
from ...core.progress import progress
from ..models import Model, check_model
from ..simulate import Job, Simulator, agreed_seed
from .chunks import Fault, columns_of, write_chunk
from .folders import chunk_path, set_aside
from .inspection import Inspector
from .locking import leftovers, sole_writer
from .resuming import require_same_run, require_trusted_settings
from .settings import Settings, read_settings

_PARTICLES_IN_A_CHUNK = 2**23
_BYTES_FOR_A_CHUNK = 2**31  # at most, by default, so that a smaller machine can resume the run
_COPIES_TO_WRITE = 2  # the counters' columns and the encoded file, at their largest

_log = logging.getLogger(__name__)


def simulate_to(
    folder: PathLike,
    model: Model,
    particles: int | None = None,
    lattices: int | Sequence[int] = 1,
    *,
    hops: int | None = None,
    chunk: int | None = None,
    seed: int | None = None,
    device: Device = None,
    distributed: bool = True,
) -> None:
    """Do what `simulate` does, and write the run to a folder of Parquet files, a chunk of lattices at a time.

    The same call resumes a run that was cut short. It also redoes any chunk that is damaged or is not the run's own,
    and keeps the old file under a name that ends in `.set-aside`. `load` reads the folder back as a `Run`.

    Args:
        folder: New, empty, or that of the same run.
        model: A `TASEP`, `Step` or `Ring`.
        particles: How many pass through each lattice. Not for a ring.
        lattices: How many, or their shape, which broadcasts with the model's batch.
        hops: For a ring, how many hops each particle makes.
        chunk: The lattices in each file. If left out, about eight million particles' worth, or what fits in memory.
        seed: From 0 to 2⁶⁴ − 1. If left out, the folder's, or else a fresh one.
        device: Where to work. The GPU if there is one.
        distributed: Under `torchrun`, whether the ranks share the chunks. Then each must make this same call.

    Raises:
        FileExistsError: If the folder holds other files, or another writer is using it.
        ValueError: If the folder holds a run with other settings.

    Example:
        >>> tt.simulate_to("traffic", tt.TASEP(20, 0.8, 0.6), particles=100, lattices=50, chunk=20)
        >>> tt.load("traffic").trials.shape
        torch.Size([50, 100])
    """
    ranks, device = join_ranks(distributed, choose_device(device))
    with ranks.failing_together():
        folder = Path(folder)
        model_settings = check_model(model).settings() if ranks.count > 1 else None
    chosen_seed = agreed_seed(ranks, seed, model_settings, particles, lattices, hops, chunk)

    with ranks.failing_together():
        stored = read_settings(folder)
        if stored and seed is None:
            chosen_seed = stored.job.seed
        job = Job.of(model, particles, hops, lattices, chosen_seed)
        job.check_counters()
        simulator = Simulator(job, device)
    settings = _agreed_settings(folder, stored, simulator, chunk, ranks)

    with ranks.failing_together():
        writer = _Writer(folder, settings, simulator, ranks)
    if stored:
        writer.resume(has_seed=seed is not None, has_chunk=chunk is not None)
    else:
        writer.write(settings.firsts, is_new=True)


def _agreed_settings(
    folder: Path, stored: Settings | None, simulator: Simulator, chunk: int | None, ranks: Ranks
) -> Settings:
    """The folder's own, if they are those of the call, or else new ones that suit every rank."""
    with ranks.failing_together():
        if chunk is not None:
            own_chunk = whole_number("chunk", chunk)
        elif stored:
            own_chunk = stored.chunk
        else:
            own_chunk = _default_chunk(simulator, ranks)
        if stored:
            require_same_run(folder, stored, simulator.job, own_chunk)
    identities = ranks.exchange(stored.identity if stored else None)
    if len(set(identities)) > 1:
        raise ValueError(f"The ranks find different runs in {folder}; pass one that all share, with no other writer.")
    smallest_chunk = min(ranks.exchange(own_chunk))  # the ranks may have different memory
    return stored or Settings.of(simulator.job, smallest_chunk)


def _default_chunk(simulator: Simulator, ranks: Ranks) -> int:
    # The ranks may share a machine, and half is left for the user's own work.
    budget = min(free_memory(simulator.device) // (2 * ranks.count), _BYTES_FOR_A_CHUNK)
    chunk = max(_PARTICLES_IN_A_CHUNK // simulator.particles, 1)
    while chunk > 1 and simulator.bytes_needed(min(chunk, simulator.job.count), _COPIES_TO_WRITE) > budget:
        chunk //= 2
    return chunk


class _Writer:
    """One rank's part in filling a folder. A chunk is known by its first lattice."""

    def __init__(self, folder: Path, settings: Settings, simulator: Simulator, ranks: Ranks) -> None:
        self._folder = folder
        self._settings = settings
        self._simulator = simulator
        self._ranks = ranks
        self._inspector = Inspector(folder, settings, simulator.device)

    def resume(self, has_seed: bool, has_chunk: bool) -> None:
        """Write every chunk that is not sound. The flags tell whether the caller stated the seed and the chunk."""
        faults = self._find_faults()
        with self._ranks.failing_together():
            require_trusted_settings(
                self._folder, self._settings, self._inspector, faults, has_seed=has_seed, has_chunk=has_chunk
            )
        # A finished folder is only read, so it needs no lock and may be read-only.
        if faults or any(self._ranks.exchange(bool(leftovers(self._folder)))):
            self.write(sorted(faults), is_new=False)

    def write(self, firsts: Sequence[int], is_new: bool) -> None:
        """Write these chunks, while rank 0 holds the folder's lock."""
        with ExitStack() as held:
            with self._ranks.failing_together():
                if firsts:
                    largest = len(self._settings.lattices_from(firsts[0]))
                    self._simulator.require_memory(largest, _COPIES_TO_WRITE, _memory_remedy(largest, is_new))
                if self._ranks.rank == 0:
                    held.enter_context(sole_writer(self._folder, self._settings, is_new))
            _share_out("simulate", firsts, self._ranks, self._make_chunk)
        self._ranks.exchange("the lock is free")

    def _find_faults(self) -> dict[int, Fault]:
        own_faults: dict[int, Fault] = {}

        def inspect(first: int) -> None:
            if fault := self._inspector.fault(first):
                own_faults[first] = fault

        _share_out("check", self._settings.firsts, self._ranks, inspect)
        by_rank = self._ranks.exchange(own_faults)
        return {first: fault for faults in by_rank for first, fault in faults.items()}

    def _make_chunk(self, first: int) -> None:
        fault = self._inspector.fault(first)
        if fault is None:  # another writer made it, before this one had the lock
            return
        path = chunk_path(self._folder, first)
        lattices = self._settings.lattices_from(first)
        columns = columns_of(self._simulator.run(lattices))
        if fault is not Fault.MISSING:
            kept = set_aside(path)
            _log.warning("%s %s, so it is redone. The old file is kept as %s.", path, fault.value, kept.name)
        write_chunk(path, columns, lattices, self._settings.identity)


def _memory_remedy(lattices: int, is_new: bool) -> str:
    if not is_new:
        return "free some, or resume the run on a larger machine"
    return "pass a smaller chunk" if lattices > 1 else "pass fewer particles, or a shorter lattice"


def _share_out(what: str, firsts: Sequence[int], ranks: Ranks, work: Callable[[int], None]) -> None:
    """Give each rank one chunk in turn. They meet after every turn, so that a failure stops them all at once."""
    turns = range(0, len(firsts), ranks.count)
    with progress(what, len(turns), shown=ranks.rank == 0) as bar:
        for turn in turns:
            with ranks.failing_together():
                if turn + ranks.rank < len(firsts):
                    work(firsts[turn + ranks.rank])
            bar.update()
