"""This machine's throughput, through the public calls."""

import importlib.metadata
import json
import platform
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from torch.distributions import LogNormal, Normal

import tasep_torch as tt

from ..core.devices import choose_device
from ..core.files import new_file
from ..core.tables import format_table
from ..lattice.last_passage.stationary.replicas import REPLICAS

FORMAT, VERSION = "tasep_torch bench", 1

_SECONDS_EACH = 3
_FEWEST_REPEATS, _MOST_REPEATS = 3, 200

# Given the seed, the device and a factor on the size, a job makes its input, and gives the call to time and a function
# from its result to the work done.
Prepared = tuple[Callable[[], Any], Callable[[Any], float]]


def _traffic(length: int, particles: int, lattices: int, options: dict[str, Any], **model: Any) -> tt.Run:
    return tt.simulate(tt.TASEP(length, 0.8, [0.9, 0.6], **model), particles, lattices, **options)


def _simulate(
    length: int, particles: int, lattices: int, options: dict[str, Any], scale: int, **model: Any
) -> Prepared:
    count = lattices * (scale if lattices > 1 else 1)
    return lambda: _traffic(length, particles, count, options, **model), lambda _: length * particles * count


def _measure(options: dict[str, Any], scale: int) -> Prepared:
    model = tt.TASEP(200, np.linspace(0.1, 1, 32 * scale), [0.9, 0.6])
    return lambda: tt.measure(
        model, precision=3e-3, **options
    ), lambda stats: float((stats.rows + stats.burn_in).sum()) * REPLICAS * 200


def _fit(
    fit: Callable[..., Any], particles: int, sets: int, each: float, options: dict[str, Any], scale: int
) -> Prepared:
    trials = _traffic(20, particles, sets * (scale if sets > 1 else 1), options).trials
    return lambda: fit(trials, 20, **options), lambda _: len(trials) * each


def _ode(options: dict[str, Any], scale: int, solver: bool) -> Prepared:
    times, noise = np.arange(21), np.random.default_rng(0).lognormal(0, 0.2, (21, 2))
    data = tt.solve_ode(tt.predator_prey, times, [30, 5], [0.55, 0.028, 0.8, 0.024], device="cpu").numpy() * noise
    prior = LogNormal(torch.tensor([1, 0.05, 1, 0.05]).log(), 0.7)
    fit = partial(tt.fit_ode, tt.predator_prey, times, data, prior=prior, noise="lognormal", solver=solver, **options)
    return fit, lambda found: float(found.ess.min())


def _mixture(options: dict[str, Any], scale: int, labelled: bool) -> Prepared:
    components, times = (
        (tt.Counts(200), np.arange(60)) if labelled else (tt.Gaussians(3), np.arange(0, 60, 6).repeat(100))
    )
    truth: dict[str, Any] = {"parameters": {"mean": [-3, 0, 3], "sd": [1, 1, 1]}, "sigma": 0.1}
    data = tt.draw_ode_mixture(
        tt.constant_growth, times, [0, -1, -2], [0.03, 0.06], components=components, **truth, **options
    ).data
    fit = partial(
        tt.fit_ode_mixture,
        tt.constant_growth,
        times,
        data,
        components=components,
        prior=Normal(torch.zeros(2), 0.3),
        **options,
    )
    return fit, lambda found: float(found.ess.min())


_JOBS: dict[str, tuple[str, Callable[..., Prepared]]] = {
    "simulate, L = 20": ("hops/s", partial(_simulate, 20, 100, 2**15)),
    "simulate, L = 1000": ("hops/s", partial(_simulate, 1000, 2000, 2**8)),
    "simulate, continuous": ("hops/s", partial(_simulate, 1000, 2000, 2**8, update="continuous")),
    "simulate, one small lattice": ("hops/s", partial(_simulate, 20, 100, 1)),
    "measure": ("hops/s", _measure),
    "EM, a batch": ("fits/s", partial(_fit, partial(tt.fit_em, species=2), 100, 2**12, 1)),
    "EM, a million particles": (
        "fits/s",
        partial(_fit, partial(tt.fit_em, species=2), 10**6, 1, 1),
    ),
    "Gibbs, K = 5": (
        "updates/s",
        partial(_fit, partial(tt.fit_gibbs, species=5, sweeps=100), 100, 2**9, 40_000),
    ),
    "identify, a batch": ("data sets/s", lambda options, scale: _fit(tt.identify, 150, 2**8, 1, options, 1)),
    "ODE fit": ("ESS/s", partial(_ode, solver=True)),
    "ODE fit, no solver": ("ESS/s", partial(_ode, solver=False)),
    "ODE mixture, counts": ("ESS/s", partial(_mixture, labelled=True)),
    "ODE mixture, Gaussians": ("ESS/s", partial(_mixture, labelled=False)),
}


@contextmanager
def peak_memory(device: torch.device, peak: list[int]) -> Iterator[None]:
    """Above what was in use before. On a CPU it is sampled each millisecond."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        yield
        peak.append(torch.cuda.max_memory_allocated(device) - before)
        return
    process, finished = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def watch() -> None:
        while not finished.wait(0.001):
            samples.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
    peak.append(max(*samples, process.memory_info().rss) - samples[0])


def _time(call: Callable[[], Any], work: Callable[[Any], float], device: torch.device) -> dict[str, Any]:
    def once() -> tuple[float, float]:
        start = time.perf_counter()
        result = call()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return time.perf_counter() - start, work(result)

    warm_up = once()[0]
    peak: list[int] = []
    runs: list[tuple[float, float]] = []
    with peak_memory(device, peak):  # apart from the timings, which the watcher would disturb
        once()
    while len(runs) < _FEWEST_REPEATS or (
        len(runs) < _MOST_REPEATS and sum(seconds for seconds, _ in runs) < _SECONDS_EACH
    ):
        runs.append(once())
    low, rate, high = statistics.quantiles([done / seconds for seconds, done in runs], method="inclusive")
    seconds = statistics.median(seconds for seconds, _ in runs)
    return {
        "rate": rate,
        "spread": (high - low) / rate,
        "seconds": seconds,
        "warm_up": warm_up,
        "peak_bytes": peak[0],
        "repeats": len(runs),
    }


def run(only: Sequence[str], out: Path | None, seed: int, device_name: str | None) -> None:
    device = choose_device(device_name)
    jobs = {name: job for name, job in _JOBS.items() if any(word.lower() in name.lower() for word in only)}
    if not jobs:
        raise ValueError(f"No job is named by {list(only)}; choose among: {'; '.join(_JOBS)}.")
    machine = {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU",
        "processor": f"{platform.machine()}, {torch.backends.cpu.get_cpu_capability()}",
        "threads": torch.get_num_threads(),
        "memory_bytes": psutil.virtual_memory().total,
        "system": platform.platform(),
        "python": platform.python_version(),
    } | {package: importlib.metadata.version(package) for package in ("tasep-torch", "torch", "numba", "numpy")}
    print(", ".join(f"{key} {machine[key]}" for key in ("device", "processor", "threads", "torch")))
    print(f"\n{'':28}{'median':>9}{'':12}{'spread':>7}{'a call':>11}{'warm-up':>9}{'peak':>10}")
    rows = {}
    for name, (unit, prepare) in jobs.items():
        row = _time(*prepare({"seed": seed, "device": device}, 64 if device.type == "cuda" else 1), device)
        rows[name] = row | {"unit": unit}
        costs = f"{1e3 * row['seconds']:8.4g} ms{row['warm_up']:7.1f} s{row['peak_bytes'] / 2**20:6.0f} MiB"
        print(f"{name:28}{row['rate']:9.3g} {unit:11}{row['spread']:7.0%}{costs}", flush=True)
    if out:
        with new_file(out) as file:
            file.write(
                json.dumps({"format": FORMAT, "version": VERSION, "machine": machine, "jobs": rows}, indent=1).encode()
            )


def compare(first: Path, second: Path) -> str:
    """The jobs that both files hold. A change within their spreads is noise."""
    before, after = (_read(path) for path in (first, second))
    names = [name for name in before["jobs"] if name in after["jobs"]]
    old, new = ([report["jobs"][name] for name in names] for report in (before, after))
    ratios = [b["rate"] / a["rate"] for a, b in zip(old, new, strict=True)]
    noise = [abs(ratio - 1) <= a["spread"] + b["spread"] for ratio, a, b in zip(ratios, old, new, strict=True)]
    table = {
        "": names,
        "first": [row["rate"] for row in old],
        "second": [row["rate"] for row in new],
        "unit": [row["unit"] for row in old],
    }
    table["ratio"] = [f"{ratio:.2f}{' (noise)' * within}" for ratio, within in zip(ratios, noise, strict=True)]
    changes = [
        f"{key}: {value} -> {after['machine'].get(key)}"
        for key, value in before["machine"].items()
        if after["machine"].get(key) != value
    ]
    return "\n".join([*changes, format_table(table)])


def _read(path: Path) -> dict[str, Any]:
    try:
        report = json.loads(path.read_text(encoding="utf-8"))
    except ValueError:
        report = None
    if not isinstance(report, dict) or (report.get("format"), report.get("version")) != (FORMAT, VERSION):
        raise ValueError(f"{path} is not a benchmark of format version {VERSION}; pass a file from bench --out.")
    return report
