"""Time the chosen jobs, and print a row as each one ends."""

from collections.abc import Sequence

from ...core.devices import Device, choose_device
from .reports import Report, describe_machine
from .timing import Throughput, throughput
from .workloads import JOBS, Setup

_MACHINE_IN_BRIEF = ("device", "processor", "threads", "torch")
_HEADER = f"{'':28}{'median':>9}{'':12}{'spread':>7}{'a call':>11}{'warm-up':>9}{'peak':>10}"


def run_bench(only: Sequence[str] | None, seed: int, device: Device) -> Report:
    """Time every job, or those that have one of the words of `only` in their names."""
    setup = Setup(seed, choose_device(device))
    names = list(JOBS) if only is None else _jobs_named_by(only)
    machine = describe_machine(setup.device)
    print(", ".join(f"{key} {machine[key]}" for key in _MACHINE_IN_BRIEF))
    print(f"\n{_HEADER}")

    jobs = {}
    for name in names:
        prepare = JOBS[name]
        jobs[name] = throughput(prepare(setup), setup.device)
        print(_row(name, jobs[name]), flush=True)
    return Report(machine, jobs)


def _jobs_named_by(words: Sequence[str]) -> list[str]:
    names = [name for name in JOBS if any(word.lower() in name.lower() for word in words)]
    if not names:
        raise ValueError(f"No job is named by {list(words)}; choose among: {'; '.join(JOBS)}.")
    return names


def _row(name: str, job: Throughput) -> str:
    milliseconds = 1e3 * job.seconds
    mebibytes = job.peak_bytes / 2**20
    speed = f"{job.rate:9.3g} {job.unit:11}{job.spread:7.0%}"
    cost = f"{milliseconds:8.4g} ms{job.warm_up:7.1f} s{mebibytes:6.0f} MiB"
    return f"{name:28}{speed}{cost}"
