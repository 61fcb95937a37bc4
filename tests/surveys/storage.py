"""Flip bits in stored files, cut them short, and race writers for one folder: python -m tests.surveys.storage

A load must either be refused with a ValueError, or give exactly what was stored.
"""

import argparse
import multiprocessing
import shutil
import tempfile
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

import tasep_torch as tt
from tests.support.paths import VERSION_1

JOB = {"model": tt.TASEP(20, 0.8, [0.9, 0.6]), "particles": 12, "lattices": 10, "device": "cpu"}
TARGETS = [f"{kind}, version {version}" for version in (2, 1) for kind in ("result", "chunk", "settings")]
_FILES = {"chunk": "lattices-0000000004.parquet", "settings": "_run.json"}
_WRITERS = 3


class Target(NamedTuple):
    loaded: Path  # the file or folder that is passed to load
    file: Path  # the one that is damaged
    content: bytes
    values: Any


def values_of(run: Any) -> Any:
    tensors = [(value.dtype, value.tolist()) for value in vars(run).values() if torch.is_tensor(value)]
    return tensors, run.seed, run.model.settings(), run.to_frame()["lattice"].tolist()


def target(name: str, scratch: Path) -> Target:
    kind, version = name.split(", ")
    loaded = scratch / name
    if kind == "result" and version == "version 1":
        shutil.copy(VERSION_1 / "Run.pt", loaded)
    elif kind == "result":
        tt.simulate(**JOB, seed=0).save(loaded)
    elif version == "version 1":
        shutil.copytree(VERSION_1 / "lane", loaded)
    else:
        tt.simulate_to(loaded, **JOB, chunk=4, seed=0)
    file = loaded if kind == "result" else loaded / _FILES[kind]
    return Target(loaded, file, file.read_bytes(), values_of(tt.load(loaded, device="cpu")))


def flipped(content: bytes, bit: int) -> bytes:
    changed = bytearray(content)
    changed[bit // 8] ^= 1 << (bit % 8)
    return bytes(changed)


def outcome(target: Target, content: bytes) -> str:
    target.file.write_bytes(content)
    try:
        run = tt.load(target.loaded, device="cpu")
    except Exception as error:
        names_the_place = type(error) is ValueError and str(target.loaded) in str(error)
        return "refused" if names_the_place else f"raw {type(error).__name__}"
    return "unchanged" if values_of(run) == target.values else "changed"


def damage(target: Target, most: int, random: np.random.Generator) -> Counter[str]:
    """The outcomes of single flipped bits and of cuts, at most so many of each."""
    bits = random.permutation(8 * len(target.content))[:most]
    lengths = random.permutation(len(target.content))[:most]
    outcomes = Counter(outcome(target, flipped(target.content, bit)) for bit in bits)
    return outcomes + Counter(outcome(target, target.content[:length]) for length in lengths)


def _write(folder: Path, seed: int | None, start: Any, finished: Any) -> None:
    start.wait()
    with suppress(ValueError, OSError):
        tt.simulate_to(folder, **JOB, chunk=1, seed=seed)
        finished.put(seed)


def race_writers(scratch: Path, races: int, worker: Callable[..., Any]) -> Counter[str]:
    """Writers start together on a new folder, in turn with seeds of their own and with none."""
    tt.simulate(**JOB)  # compiled once, before any fork
    outcomes: Counter[str] = Counter()
    for race in range(races):
        folder = scratch / f"race-{race}"
        start = multiprocessing.Barrier(_WRITERS)
        finished: Any = multiprocessing.SimpleQueue()
        seeds = range(_WRITERS) if race % 2 else [None] * _WRITERS
        writers = [worker(target=_write, args=(folder, seed, start, finished)) for seed in seeds]
        for writer in writers:
            writer.start()
        for writer in writers:
            writer.join()
        winners = []
        while not finished.empty():
            winners.append(finished.get())
        outcomes[_judge(folder, winners)] += 1
    return outcomes


def _judge(folder: Path, winners: list[int | None]) -> str:
    if not winners:
        tt.simulate_to(folder, **JOB, chunk=1)
    seed = tt.load(folder).seed
    expected = tt.simulate(**JOB, seed=seed).to_frame()
    if not np.array_equal(pd.read_parquet(folder), expected) or set(winners) - {seed, None}:
        return "mixed"
    return "one run" if winners else "resumed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--most", type=int, default=5000, help="flips, and cuts, of each file")
    parser.add_argument("--races", type=int, default=100)
    options = parser.parse_args()
    random = np.random.default_rng(0)
    for name in TARGETS:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"{name}: {dict(damage(target(name, Path(scratch)), options.most, random))}", flush=True)
    for name, worker in ("forks", multiprocessing.get_context("fork").Process), ("threads", threading.Thread):
        with tempfile.TemporaryDirectory() as scratch:
            print(f"racing {name}: {dict(race_writers(Path(scratch), options.races, worker))}", flush=True)


if __name__ == "__main__":
    main()
