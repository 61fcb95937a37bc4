"""Runs on disk: simulate to a folder of chunks, resume it, and load it."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch

from ...core.checks import whole_number
from ...core.devices import CPU, Device, choose_device, free_memory, require_memory
from ...core.distributed import Ranks, join_ranks
from ...core.files import PathLike
from ...core.progress import progress
from ..models import Model, check_model
from ..run import FIELDS, Run, check_range
from ..simulate import Job, Simulator, agreed_seed
from .chunks import Fault, columns_of, write_chunk
from .folders import (
    SETTINGS,
    Settings,
    check_strays,
    chunk_path,
    leftovers,
    listed,
    read_settings,
    set_aside,
    sole_writer,
)
from .inspection import Inspector

_PARTICLES_IN_A_CHUNK = 2**23
_BYTES_FOR_A_CHUNK = 2**31  # at most, by default, so that a smaller machine can resume the run
_COPIES_TO_WRITE = 2  # the counters' columns and the encoded file, at their largest
_BYTES_TO_LOAD_A_PARTICLE = 64  # four columns of eight bytes, in parts and then joined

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
    """`simulate`, written to a folder a chunk at a time.

    The same call resumes a run that was cut short. It also redoes any chunk that is damaged or is not the run's own,
    and keeps the old file under a name that ends in `.set-aside`.

    Args:
        folder: New, empty, or that of the same run.
        chunk: The lattices in each file. If left out, about eight million particles' worth, or what fits in memory.
        seed: If left out, the folder's, or else a fresh one.

    Raises:
        FileExistsError: If the folder holds other files, or another writer is using it.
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
        if chunk is not None:
            chosen_chunk = whole_number("chunk", chunk)
        else:
            chosen_chunk = stored.chunk if stored else _default_chunk(simulator, ranks)
        if stored:
            _require_same_run(folder, stored, job, chosen_chunk)
    if len(set(ranks.exchange(stored.identity if stored else None))) > 1:
        raise ValueError(f"The ranks find different runs in {folder}; pass one that all share, with no other writer.")
    chosen_chunk = min(ranks.exchange(chosen_chunk))  # the ranks may have different memory
    settings = stored or Settings.of(job, chosen_chunk)

    with ranks.failing_together():
        inspector = Inspector(folder, settings, device)
    wanted: Sequence[int] = settings.firsts
    if stored:
        faults = _find_faults(inspector, settings, ranks)
        with ranks.failing_together():
            _require_trusted_settings(folder, settings, inspector, faults, seed is not None, chunk is not None)
        wanted = sorted(faults)
        # A finished folder is only read, so it needs no lock and may be read-only.
        if not wanted and not any(ranks.exchange(bool(leftovers(folder)))):
            return

    with ExitStack() as held:
        with ranks.failing_together():
            if wanted:
                largest = len(settings.lattices_from(wanted[0]))
                simulator.require_memory(largest, _COPIES_TO_WRITE, _memory_remedy(largest, is_new=not stored))
            if ranks.rank == 0:
                held.enter_context(sole_writer(folder, settings, is_new=not stored))
        _share_out("simulate", wanted, ranks, lambda first: _make_chunk(folder, settings, simulator, inspector, first))
    ranks.exchange("the lock is free")


def _default_chunk(simulator: Simulator, ranks: Ranks) -> int:
    # The ranks may share a machine, and half is left for the user's own work.
    budget = min(free_memory(simulator.device) // (2 * ranks.count), _BYTES_FOR_A_CHUNK)
    chunk = max(_PARTICLES_IN_A_CHUNK // simulator.particles, 1)
    while chunk > 1 and simulator.bytes_needed(min(chunk, simulator.job.count), _COPIES_TO_WRITE) > budget:
        chunk //= 2
    return chunk


def _memory_remedy(lattices: int, is_new: bool) -> str:
    if not is_new:
        return "free some, or resume the run on a larger machine"
    return "pass a smaller chunk" if lattices > 1 else "pass fewer particles, or a shorter lattice"


def _require_same_run(folder: Path, stored: Settings, job: Job, chunk: int) -> None:
    if changed := stored.differences(job, chunk):
        doubt = f" If they are the same, its {SETTINGS} is damaged; correct it." if stored.version == 1 else ""
        raise ValueError(
            f"{folder} holds a run with another {', '.join(changed)}; pass the same settings, or another folder.{doubt}"
        )
    check_strays(folder, stored)


def _share_out(what: str, firsts: Sequence[int], ranks: Ranks, work: Callable[[int], None]) -> None:
    """Give each rank one chunk in turn. They meet after every turn, so that a failure stops them all at once."""
    turns = range(0, len(firsts), ranks.count)
    with progress(what, len(turns), shown=ranks.rank == 0) as bar:
        for turn in turns:
            with ranks.failing_together():
                if turn + ranks.rank < len(firsts):
                    work(firsts[turn + ranks.rank])
            bar.update()


def _find_faults(inspector: Inspector, settings: Settings, ranks: Ranks) -> dict[int, Fault]:
    """Of every chunk that is not sound, by its first lattice."""
    mine: dict[int, Fault] = {}

    def inspect(first: int) -> None:
        if fault := inspector.fault(first):
            mine[first] = fault

    _share_out("check", settings.firsts, ranks, inspect)
    return {first: fault for found in ranks.exchange(mine) for first, fault in found.items()}


def _require_trusted_settings(
    folder: Path, settings: Settings, inspector: Inspector, faults: dict[int, Fault], has_seed: bool, has_chunk: bool
) -> None:
    """Where whole chunks disagree with `_run.json`, either may be wrong, and the chunks must not pay for the file.

    The call confirms the model and the sizes. A seed or a chunk size that it leaves out needs a sound chunk's word.
    """
    sound = [first for first in settings.firsts if first not in faults]
    foreign = [first for first, fault in faults.items() if fault is Fault.FOREIGN]
    wrong_size = [first for first, fault in faults.items() if fault is Fault.WRONG_SIZE]
    # The last chunk holds what remains, which can be the same for two sizes.
    shows_chunk = any(first != settings.firsts[-1] for first in sound)
    if foreign and not has_seed and not any(map(inspector.vouches_for_seed, sound)):
        doubted = "seed"
        disputed = foreign
    elif wrong_size and not has_chunk and not shows_chunk:
        doubted = "chunk"
        disputed = wrong_size
    else:
        return
    names = listed([chunk_path(folder, first).name for first in sorted(disputed)])
    raise ValueError(
        f"{folder / SETTINGS} disagrees with {names}, and no other chunk shows which is right. If it is damaged, "
        f"restore it from a copy; if its {doubted} is right, pass that as {doubted} to redo those chunks."
    )


def _make_chunk(folder: Path, settings: Settings, simulator: Simulator, inspector: Inspector, first: int) -> None:
    fault = inspector.fault(first)
    if fault is None:  # another writer made it, before this one had the lock
        return
    path = chunk_path(folder, first)
    lattices = settings.lattices_from(first)
    columns = columns_of(simulator.run(np.arange(lattices.start, lattices.stop)))
    if fault is not Fault.MISSING:
        kept = set_aside(path)
        _log.warning("%s %s, so it is redone. The old file is kept as %s.", path, fault.value, kept.name)
    write_chunk(path, columns, lattices, settings.identity)


def load_run(folder: Path, lattices: range | None, device: torch.device) -> Run:
    settings = read_settings(folder)
    if settings is None:
        raise ValueError(f"{folder} has no {SETTINGS}; pass a folder that simulate_to wrote.")
    job = settings.job
    wanted = range(job.count) if lattices is None else check_range(lattices, job.count)
    needed = _BYTES_TO_LOAD_A_PARTICLE * len(wanted) * job.particles
    require_memory(needed, CPU, "The run", "load a range of its lattices")
    check_strays(folder, settings)

    inspector = Inspector(folder, settings, device)
    parts: dict[str, list[np.ndarray]] = {name: [] for name in FIELDS}
    for first in range(wanted.start - wanted.start % settings.chunk, wanted.stop, settings.chunk):
        found = inspector.read(first)
        if isinstance(found, Fault):
            raise inspector.error(first, found)
        for name, values in found.items():
            parts[name].append(values[max(wanted.start - first, 0) : wanted.stop - first])
    shape = job.shape if lattices is None else (len(wanted),)
    trials, species, entry_time, exit_time = (
        torch.from_numpy(np.concatenate(parts[name])).unflatten(0, shape).to(device) for name in FIELDS
    )
    return Run(trials, species, entry_time, exit_time, job.model, job.seed, job.rows, job.shape, wanted.start)
