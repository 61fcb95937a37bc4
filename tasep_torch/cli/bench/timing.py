"""How long a call takes, and how much memory it needs. The comparisons in `benchmarks/` time with these too."""

import statistics
import threading
import time
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import psutil
import torch

Answer = TypeVar("Answer")

# A throughput is taken from repeats that fill this time, which keeps the whole command near a minute.
_SECONDS_EACH = 3
_FEWEST_REPEATS = 3  # so that a slow call still has a median and a spread
_MOST_REPEATS = 200  # so that a quick call need not fill the time

_SECONDS_BETWEEN_MEMORY_SAMPLES = 0.001  # a briefer peak can be missed


class Timed(NamedTuple, Generic[Answer]):
    seconds: float
    answer: Answer


class Peak(NamedTuple, Generic[Answer]):
    bytes: int  # above what was in use before the call
    answer: Answer


class Workload(NamedTuple):
    """A call whose input is ready, and how to count the work that it did."""

    call: Callable[[], Any]
    work: Callable[[Any], float]  # from the call's answer
    unit: str  # of work per second


class Throughput(NamedTuple):
    """A workload's speed. Bench files store these fields under these names."""

    rate: float  # the median work per second
    spread: float  # the interquartile range of the rate, as a share of the median
    seconds: float  # of the median call
    warm_up: float  # the seconds of the first call, which loads or compiles kernels
    peak_bytes: int
    repeats: int
    unit: str


def time_once(
    call: Callable[[], Answer], *, clock: Callable[[], float] = time.perf_counter, gpu: torch.device | None = None
) -> Timed[Answer]:
    """Time one call, with the work that it leaves queued on `gpu`, or on the current GPU if none is named."""
    start = clock()
    answer = call()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize(gpu)
    return Timed(clock() - start, answer)


def time_median(
    call: Callable[[], Answer], repeats: int = 5, *, clock: Callable[[], float] = time.perf_counter
) -> Timed[Answer]:
    """The median time of some calls after one to warm up, and the last answer."""
    time_once(call)
    # Each earlier answer is freed before the next call, since two may not fit in memory.
    earlier = [time_once(call, clock=clock).seconds for _ in range(repeats - 1)]
    last = time_once(call, clock=clock)
    return Timed(statistics.median([*earlier, last.seconds]), last.answer)


def peak_memory(call: Callable[[], Answer], device: torch.device) -> Peak[Answer]:
    """The most memory that a call takes: what torch allocates on a GPU, or on a CPU the growth of the process."""
    if device.type != "cuda":
        return _peak_of_process(call)
    torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_allocated(device)
    answer = call()
    return Peak(torch.cuda.max_memory_allocated(device) - before, answer)


def _peak_of_process(call: Callable[[], Answer]) -> Peak[Answer]:
    """A second thread samples the resident memory while the call runs."""
    process = psutil.Process()
    finished = threading.Event()
    before = process.memory_info().rss
    samples = [before]

    def watch() -> None:
        while not finished.wait(_SECONDS_BETWEEN_MEMORY_SAMPLES):
            samples.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        answer = call()
    finally:
        finished.set()
        watcher.join()
    samples.append(process.memory_info().rss)
    return Peak(max(samples) - before, answer)


def throughput(workload: Workload, device: torch.device) -> Throughput:
    """Warm a workload up, find its peak memory, and then repeat it for a few seconds."""
    gpu = device if device.type == "cuda" else None

    def run() -> Timed[float]:
        """The seconds, and the work done in them."""
        seconds, answer = time_once(workload.call, gpu=gpu)
        return Timed(seconds, workload.work(answer))

    warm_up = run().seconds
    peak = peak_memory(run, device)  # in a call of its own, since watching memory disturbs a timing

    durations: list[float] = []
    rates: list[float] = []
    while not _are_enough(durations):
        seconds, work = run()
        durations.append(seconds)
        rates.append(work / seconds)

    lower_quartile, median, upper_quartile = statistics.quantiles(rates, method="inclusive")
    return Throughput(
        rate=median,
        spread=(upper_quartile - lower_quartile) / median,
        seconds=statistics.median(durations),
        warm_up=warm_up,
        peak_bytes=peak.bytes,
        repeats=len(durations),
        unit=workload.unit,
    )


def _are_enough(durations: list[float]) -> bool:
    if len(durations) < _FEWEST_REPEATS:
        return False
    return len(durations) >= _MOST_REPEATS or sum(durations) >= _SECONDS_EACH
