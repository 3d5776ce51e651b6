"""How full a volume is, in the form of `/stats/summary`.

Upstream: `metricsStatFS`, in pkg/volume/metrics_statfs.go.
"""

import contextlib
from pathlib import Path

from kubeling.kubelet.volumes.claims import claim_name
from kubeling.machinery.objects import Object, filled, namespace_of
from kubeling.machinery.times import timestamp
from kubeling.runtime import mounts


def in_bytes(available: int, total: int, used: int) -> Object:
    return {"availableBytes": available, "capacityBytes": total, "usedBytes": used}


def in_inodes(available: int, total: int, used: int) -> Object:
    return {"inodesFree": available, "inodes": total, "inodesUsed": used}


async def of_file_system(path: Path) -> Object | None:
    """Of the whole file system that holds the path, as Kubernetes reports a `local` volume."""
    with contextlib.suppress(OSError):
        disk = await mounts.measure(path)
        if await mounts.off_loop(path.is_dir, path):
            blocks = disk.f_bavail, disk.f_blocks, disk.f_blocks - disk.f_bfree
            inodes = in_inodes(disk.f_ffree, disk.f_files, disk.f_files - disk.f_ffree)
            return in_bytes(*(count * disk.f_frsize for count in blocks)) | inodes
    return None


def entry(pod: Object, volume: Object, figures: Object, now: float) -> Object:
    """One item of a pod's `volume` list."""
    claim = claim_name(pod, volume)
    reference = {"name": claim, "namespace": namespace_of(pod)} if claim else None
    return filled({"name": volume["name"], "time": timestamp(now)} | figures, pvcRef=reference)
