"""Load a run from its folder."""

from pathlib import Path

import numpy as np
import torch

from ...core.devices import CPU, require_memory
from ..run import FIELDS, Run, check_range
from .chunks import Columns, Fault
from .folders import check_strays
from .inspection import Inspector
from .settings import SETTINGS, read_settings

_BYTES_TO_LOAD_A_PARTICLE = 64  # four columns of eight bytes, in parts and then joined


def load_run(folder: Path, lattices: range | None, device: torch.device) -> Run:
    """All its lattices, or a range of them. Only the chunks that hold those are read."""
    settings = read_settings(folder)
    if settings is None:
        raise ValueError(f"{folder} has no {SETTINGS}; pass a folder that simulate_to wrote.")
    job = settings.job
    wanted = range(job.count) if lattices is None else check_range(lattices, job.count)
    needed = _BYTES_TO_LOAD_A_PARTICLE * len(wanted) * job.particles
    require_memory(needed, CPU, "The run", "load a range of its lattices")
    check_strays(folder, settings)

    parts = _read_parts(Inspector(folder, settings, device), settings.chunk, wanted)
    shape = job.shape if lattices is None else (len(wanted),)
    tensors = {}
    for name in FIELDS:
        joined = np.concatenate([part[name] for part in parts])
        tensors[name] = torch.from_numpy(joined).unflatten(0, shape).to(device)
    return Run(**tensors, model=job.model, seed=job.seed, _rows=job.rows, _shape=job.shape, _first=wanted.start)


def _read_parts(inspector: Inspector, chunk: int, wanted: range) -> list[Columns]:
    """The wanted lattices of each chunk that has some."""
    parts = []
    for first in range(wanted.start - wanted.start % chunk, wanted.stop, chunk):
        found = inspector.read(first)
        if isinstance(found, Fault):
            raise inspector.error(first, found)
        within_chunk = slice(max(wanted.start - first, 0), wanted.stop - first)
        parts.append({name: values[within_chunk] for name, values in found.items()})
    return parts
