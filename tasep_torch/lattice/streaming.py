"""Runs on disk: a folder of Parquet files, and `_run.json` with the settings. A file that has its name is whole."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from ..checks import whole_number
from ..devices import Device, choose_device, require_memory
from ..files import PathLike, new_file
from ..progress import progress
from ..ranks import Ranks, join_ranks
from .models import Model, check_model, model_from
from .run import FIELDS, Run
from .simulation import MOST_LATTICES, Job, agreed_seed

FORMAT, VERSION = "tasep_torch run", 1
SETTINGS = "_run.json"  # Parquet readers pass over names that start with _ or a dot

_PARTICLES_IN_A_CHUNK = 2**23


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
    """`simulate`, written to a folder a chunk at a time. The same call resumes a run that was cut short.

    Args:
        folder: New, empty, or that of the same run.
        chunk: The lattices in each file. About eight million particles' worth if left out.
        seed: If left out, the folder's, or else a fresh one.
    """
    folder = Path(folder)
    ranks, device = join_ranks(distributed, choose_device(device))
    chosen = agreed_seed(ranks, seed, check_model(model).settings(), particles, lattices, hops, chunk)
    stored = _read_settings(folder) if (folder / SETTINGS).exists() else {}
    job = Job.of(model, particles, hops, lattices, stored.get("seed", chosen) if seed is None else chosen)
    count = whole_number("lattices", math.prod(job.shape), high=MOST_LATTICES)
    chunk = (
        stored.get("chunk", max(_PARTICLES_IN_A_CHUNK // max(job.particles, 1), 1))
        if chunk is None
        else whole_number("chunk", chunk)
    )
    settings = {"format": FORMAT, "version": VERSION, "model": model.settings(), "lattices": list(job.shape)}
    settings |= {"rows": job.rows, "seed": job.seed, "chunk": chunk}
    if stored and stored != settings:
        changed = ", ".join(
            {"rows": "particles or hops"}.get(key, key) for key in settings if stored.get(key) != settings[key]
        )
        raise ValueError(f"{folder} holds a run with another {changed}; pass the same settings, or another folder.")
    if not stored and any(not path.name.endswith(".partial") for path in folder.glob("*")):
        raise FileExistsError(f"{folder} holds other files; pass a new or empty folder.")
    ranks.exchange("all have looked")
    if ranks.rank == 0:
        folder.mkdir(parents=True, exist_ok=True)
        for draft in folder.glob(".*.partial"):
            draft.unlink()
        if not stored:
            with new_file(folder / SETTINGS) as file:
                file.write(json.dumps(settings).encode())
    ranks.exchange("the folder is ready")

    mine = range(ranks.rank * chunk, count, ranks.count * chunk)
    with progress("simulate", len(mine), shown=ranks.rank == 0) as bar:
        for first in mine:
            if not _chunk_path(folder, first).exists():
                _write_chunk(
                    _chunk_path(folder, first), job.run(range(first, min(first + chunk, count)), device, Ranks()), first
                )
            bar.update()
    ranks.exchange("all have finished")


def _chunk_path(folder: Path, first: int) -> Path:
    return folder / f"lattices-{first:010}.parquet"


def _write_chunk(path: Path, run: Run, first: int) -> None:
    lattice, particle = np.indices(run.trials.shape, np.int32).reshape(2, -1)
    columns = {"lattice": lattice + first, "particle": particle} | {
        name: getattr(run, name).cpu().numpy().ravel() for name in FIELDS
    }
    table = pa.table(columns)
    # Counters and times mostly rise, so their differences are small.
    encodings = {field.name: "DELTA_BINARY_PACKED" for field in table.schema if pa.types.is_integer(field.type)}
    with new_file(path) as file:
        pq.write_table(
            table, file, use_dictionary=False, column_encoding=encodings, compression="none", write_page_checksum=True
        )


def _read_settings(folder: Path) -> dict[str, Any]:
    settings = json.loads((folder / SETTINGS).read_text(encoding="utf-8"))
    if (settings.get("format"), settings.get("version")) != (FORMAT, VERSION):
        raise ValueError(f"{folder} is not a run of format version {VERSION}; upgrade tasep_torch.")
    return settings


def load_run(folder: Path, lattices: range | None, device: torch.device) -> Run:
    if not (folder / SETTINGS).exists():
        raise ValueError(f"{folder} has no {SETTINGS}; pass a folder that simulate_to wrote.")
    settings = _read_settings(folder)
    job, chunk = (
        Job(model_from(settings["model"]), tuple(settings["lattices"]), settings["rows"], settings["seed"]),
        settings["chunk"],
    )
    wanted = range(math.prod(job.shape)) if lattices is None else lattices
    if not (isinstance(wanted, range) and wanted.step == 1 and 0 <= wanted.start < wanted.stop <= math.prod(job.shape)):
        raise ValueError(f"lattices is {lattices}; pass a range within range({math.prod(job.shape)}).")
    require_memory(64 * len(wanted) * job.particles, torch.device("cpu"), "The run", "load a range of its lattices")
    parts: dict[str, list[np.ndarray]] = {name: [] for name in FIELDS}
    for first in range(wanted.start // chunk * chunk, wanted.stop, chunk):
        if not _chunk_path(folder, first).exists():
            raise ValueError(f"{folder} is unfinished: it lacks lattice {first}; call simulate_to again to resume it.")
        table = pq.read_table(_chunk_path(folder, first), columns=list(FIELDS), page_checksum_verification=True)
        for name in FIELDS:
            parts[name].append(
                table[name].to_numpy().reshape(-1, job.particles)[max(wanted.start - first, 0) : wanted.stop - first]
            )
    shape = job.shape if lattices is None else (len(wanted),)
    trials, species, entry, leave = (
        torch.from_numpy(np.concatenate(parts[name])).unflatten(0, shape).to(device) for name in FIELDS
    )
    return Run(trials, species, entry, leave, job.model, job.seed, job.rows, job.shape, wanted.start)
