"""What the kernel has counted for each container, beyond the CPU time and memory that CRI tells.

A container's cgroup knows how often its CPU limit held it back, and what it read and wrote. Traffic
is counted by link, so it belongs to the pod, and is read through any process of the pod.

The two versions of cgroups have other files, keys and units. A figure that the kernel does not keep
is left out, and so is all of a container that ends while it is read.

Upstream: `Handler`, in github.com/google/cadvisor/container/libcontainer.
Differs: the files are read for each scrape, not all the time.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from kubeling.machinery.objects import Object
from kubeling.runtime.containerd.cgroups import Cgroups
from kubeling.runtime.host_resources import Figure

_THROTTLED_SECONDS = "cpu_cfs_throttled_seconds_total"
_OF_CPU = {
    "nr_periods": ("cpu_cfs_periods_total", 1),
    "nr_throttled": ("cpu_cfs_throttled_periods_total", 1),
    "throttled_time": (_THROTTLED_SECONDS, 1e9),
    "throttled_usec": (_THROTTLED_SECONDS, 1e6),
}
"""By the key in `cpu.stat`: the figure, and how many of the kernel's units make one of its own."""
_OF_MEMORY_V1 = {"total_cache": "memory_cache", "total_swap": "memory_swap"}
_OF_DISK_V1 = {
    "blkio.throttle.io_service_bytes": {
        "Read": "fs_reads_bytes_total",
        "Write": "fs_writes_bytes_total",
    },
    "blkio.throttle.io_serviced": {"Read": "fs_reads_total", "Write": "fs_writes_total"},
}
_OF_DISK_V2 = {
    "rbytes": "fs_reads_bytes_total",
    "wbytes": "fs_writes_bytes_total",
    "rios": "fs_reads_total",
    "wios": "fs_writes_total",
}
_OF_LINK = ("bytes", "packets", "errors", "packets_dropped")
"""The first columns of /proc/net/dev, in each direction."""
_FIRST_COLUMNS = {"receive": 0, "transmit": 8}


def of_container(cgroups: Cgroups, pod: Object, container_id: str) -> Iterator[Figure]:
    group = cgroups.of_pod(pod) / container_id
    cpu, memory, disk = (cgroups.folder(each, group) for each in ("cpu", "memory", "blkio"))
    for key, value in _rows(cpu / "cpu.stat"):
        if key in _OF_CPU:
            name, units = _OF_CPU[key]
            yield Figure(name, int(value) / units)
    names = {"file": "memory_cache"} if cgroups.is_unified else _OF_MEMORY_V1
    for key, value in _rows(memory / "memory.stat"):
        if key in names:
            yield Figure(names[key], int(value))
    for (value,) in _rows(memory / "memory.swap.current"):
        yield Figure("memory_swap", int(value))
    yield from _of_disks_v2(disk) if cgroups.is_unified else _of_disks_v1(disk)


def of_network(cgroups: Cgroups, pod: Object, container_id: str) -> Iterator[Figure]:
    """Of the network namespace that this container of the pod is in."""
    folder = cgroups.folder("memory", cgroups.of_pod(pod) / container_id)
    tables = (_rows(Path("/proc", pid, "net/dev")) for (pid,) in _rows(folder / "cgroup.procs"))
    for link, *columns in next(filter(None, tables), [])[2:]:  # after two lines of headings
        if link == "lo:":
            continue
        for direction, first in _FIRST_COLUMNS.items():
            for what, value in zip(_OF_LINK, columns[first:], strict=False):
                name = f"network_{direction}_{what}_total"
                yield Figure(name, int(value), {"interface": link.removesuffix(":")})


def _of_disks_v1(folder: Path) -> Iterator[Figure]:
    for file, names in _OF_DISK_V1.items():
        for row in _rows(folder / file):
            if len(row) == 3 and row[1] in names:  # the last row is a total, of two words
                yield Figure(names[row[1]], int(row[2]), _device(row[0]))


def _of_disks_v2(folder: Path) -> Iterator[Figure]:
    for number, *pairs in _rows(folder / "io.stat"):
        for key, _, value in (pair.partition("=") for pair in pairs):
            if key in _OF_DISK_V2:
                yield Figure(_OF_DISK_V2[key], int(value), _device(number))


def _device(number: str) -> dict[str, str]:
    """Dashboards choose disks by names such as `/dev/sda`, where cgroups have only `8:0`."""
    with contextlib.suppress(OSError):
        return {"device": f"/dev/{Path(os.readlink(f'/sys/dev/block/{number}')).name}"}
    return {"device": number}


def _rows(file: Path) -> list[list[str]]:
    try:
        return [line.split() for line in file.read_text().splitlines() if line]
    except OSError:
        return []
