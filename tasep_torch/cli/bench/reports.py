"""The JSON file that `bench --out` writes, and the comparison of two such files."""

import importlib.metadata
import json
import platform
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

from ...core.files import new_file
from ...core.formats import BENCH
from ...core.tables import format_table
from .timing import Throughput

_PACKAGES = ("tasep-torch", "torch", "numba", "numpy")  # whose versions a report records


class Report(NamedTuple):
    machine: dict[str, str | int]  # the hardware and the versions
    jobs: dict[str, Throughput]


def describe_machine(device: torch.device) -> dict[str, str | int]:
    machine: dict[str, str | int] = {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU",
        "processor": f"{platform.machine()}, {torch.backends.cpu.get_cpu_capability()}",
        "threads": torch.get_num_threads(),
        "memory_bytes": psutil.virtual_memory().total,
        "system": platform.platform(),
        "python": platform.python_version(),
    }
    for package in _PACKAGES:
        machine[package] = importlib.metadata.version(package)
    return machine


def write_report(report: Report, path: Path) -> None:
    jobs = {name: job._asdict() for name, job in report.jobs.items()}
    content = {**BENCH.header(), "machine": report.machine, "jobs": jobs}
    with new_file(path) as file:
        file.write(json.dumps(content, indent=1).encode())


def read_report(path: Path) -> Report:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise BENCH.damaged(path) from error
    BENCH.version_of(content, path)
    try:
        jobs = {name: Throughput(**fields) for name, fields in content["jobs"].items()}
        return Report(dict(content["machine"]), jobs)
    except (AttributeError, KeyError, TypeError) as error:
        raise BENCH.damaged(path) from error


def compare_reports(first: Report, second: Report) -> str:
    """How the two machines differ, and then a table of the jobs that both reports hold."""
    lines = []
    for key, before in first.machine.items():
        after = second.machine.get(key)
        if after != before:
            lines.append(f"{key}: {before} -> {after}")

    names = [name for name in first.jobs if name in second.jobs]
    columns: dict[str, list[str] | list[float]] = {
        "": names,
        "first": [first.jobs[name].rate for name in names],
        "second": [second.jobs[name].rate for name in names],
        "unit": [first.jobs[name].unit for name in names],
        "ratio": [_ratio(first.jobs[name], second.jobs[name]) for name in names],
    }
    lines.append(format_table(columns))
    return "\n".join(lines)


def _ratio(first: Throughput, second: Throughput) -> str:
    """A change within the sum of the two spreads is marked as noise."""
    ratio = second.rate / first.rate
    if abs(ratio - 1) <= first.spread + second.spread:
        return f"{ratio:.2f} (noise)"
    return f"{ratio:.2f}"
