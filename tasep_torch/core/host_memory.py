"""How much of the host's memory this process can still take."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_MOUNT = Path("/sys/fs/cgroup")


class _CgroupFiles(NamedTuple):
    limit: str
    # The lines of memory.stat that the kernel cannot reclaim. The rest is mostly cached files, which it can.
    held: tuple[str, ...]


# By the controller's name, which is also its folder. Version 2 of cgroups has one tree, with no name.
_CGROUP_FILES = {
    "": _CgroupFiles("memory.max", ("anon", "shmem")),
    "memory": _CgroupFiles("memory.limit_in_bytes", ("total_rss", "total_shmem")),
}


def free_host_memory() -> int:
    """The least of what the machine has available, and what `ulimit` and a container or batch job leave."""
    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        room += _room_under_ulimits()
        room += _room_in_cgroups()
    return max(min(room), 0)


def _room_under_ulimits() -> Iterator[int]:
    process = psutil.Process()
    used = process.memory_info()
    for resource, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
        limit, _ = process.rlimit(resource)
        if limit != psutil.RLIM_INFINITY:
            yield limit - taken


def _room_in_cgroups() -> Iterator[int]:
    for folder, files in _memory_cgroups():
        # A group may be hidden from a container, and one with no limit holds the word "max".
        with suppress(OSError, ValueError):
            limit = int((folder / files.limit).read_text())
            usage = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            yield limit - sum(int(usage.get(name, 0)) for name in files.held)


def _memory_cgroups() -> Iterator[tuple[Path, _CgroupFiles]]:
    """This process's group and those above it, any of which may set the limit."""
    with suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controller, name = line.split(":", 2)
            if controller in _CGROUP_FILES:
                own = PurePosixPath(name.lstrip("/"))
                for group in own, *own.parents:
                    yield _CGROUP_MOUNT / controller / group, _CGROUP_FILES[controller]
