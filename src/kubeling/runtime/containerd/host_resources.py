"""This machine's memory and disk, and what containerd's logs and images take of them.

CRI says neither where an image came from nor when it was last used. So each pulled image has a
marker file, whose time is that of its last use. An image without one was loaded from an archive,
cannot be had again, and is never offered for removal.

Upstream: `criStatsProvider`, in pkg/kubelet/stats, and `containerLogManager`, in pkg/kubelet/logs.
Differs: free memory is the kernel's `MemAvailable`, and rotated logs are not compressed.
"""

import asyncio
import contextlib
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from kubeling.machinery.metrics import Metric
from kubeling.machinery.objects import Object
from kubeling.runtime.containerd import accounting
from kubeling.runtime.containerd.cgroups import Cgroups
from kubeling.runtime.containerd.configs import log_name
from kubeling.runtime.containerd.cri import Cri, failing_as
from kubeling.runtime.containerd.health import Health
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.meter import machine_memory
from kubeling.runtime.containerd.pause import PAUSE_IMAGE
from kubeling.runtime.containerd.pleg import Pleg
from kubeling.runtime.containerd.runs import RUNNING, owner
from kubeling.runtime.host_resources import DiskUse, Figure, Image, SignalObservation
from kubeling.runtime.state import PodRef
from kubeling.runtime.volume_folders import VolumeFolders
from kubeling.transport.rpc import RpcError

_BLOCK_BYTES = 512


class ContainerdHostResources:
    sandbox_image = PAUSE_IMAGE

    def __init__(
        self, layout: Layout, cri: Cri, cgroups: Cgroups, health: Health, pleg: Pleg
    ) -> None:
        self._layout = layout
        self._cri = cri
        self._cgroups = cgroups
        self._health = health
        self._pleg = pleg
        self.folders = VolumeFolders(layout.kubelet, layout.run / "kubelet", layout.local_volumes)
        self.folders.create()

    def metrics(self) -> Iterator[Metric]:
        yield from self._cri.timings.metrics()
        yield from self._pleg.metrics()
        name, seconds = "kubelet_cgroup_manager_duration_seconds", self._cgroups.seconds
        yield Metric("histogram", name, "A change to a pod's cgroup.", ("operation_type",), seconds)

    def container_figures(self, pod: Object, container_id: str) -> Iterator[Figure]:
        return accounting.of_container(self._cgroups, pod, container_id)

    def network_figures(self, pod: Object, container_id: str) -> Iterator[Figure]:
        return accounting.of_network(self._cgroups, pod, container_id)

    def runtime_fault(self) -> str:
        return self._health.fault

    def signals(self) -> Mapping[str, SignalObservation]:
        disk = os.statvfs(self._layout.home)
        most_pids = int(Path("/proc/sys/kernel/pid_max").read_text())
        threads = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
        found = {
            "memory.available": machine_memory(),
            "pid.available": SignalObservation(most_pids - threads, most_pids),
        }
        for name in ("nodefs", "imagefs"):  # both are in the state directory
            space = SignalObservation(disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize)
            found[f"{name}.available"] = space
            found[f"{name}.inodesFree"] = SignalObservation(disk.f_favail, disk.f_files)
        return found

    async def disk_use(self, pods: Sequence[Object]) -> list[DiskUse]:
        layers: dict[str, Counter[str]] = {PodRef.of(pod).uid: Counter() for pod in pods}
        with failing_as("StatisticsError"):
            for each in (await self._cri.call("ListContainerStats")).stats:
                if (sizes := layers.get(owner(each.attributes).uid)) is not None:
                    sizes[each.attributes.metadata.name] += each.writable_layer.used_bytes.value
        return [await asyncio.to_thread(self._measure, *each) for each in layers.items()]

    async def images(self) -> list[Image]:
        with failing_as("ImageError"):
            listed = (await self._cri.call("ListImages")).images
            used = {each.image_ref for each in (await self._cri.call("ListContainers")).containers}
        found = []
        for image in listed:
            mark, idle_since = self._pull_mark(image.id), None
            if image.id in used:
                self.mark_used(image.id)
            elif mark.exists() and set(image.repo_tags) <= set(mark.read_text().split()):
                idle_since = mark.stat().st_mtime
            names = [*image.repo_digests, *image.repo_tags]
            found.append(Image(image.id, names, image.size, idle_since))
        return found

    def mark_pulled(self, image_id: str, name: str) -> None:
        """Records the name as pulled. Only an image with no other kind of name may be removed."""
        mark = self._pull_mark(image_id)
        mark.parent.mkdir(exist_ok=True)
        names = mark.read_text().split() if mark.exists() else []
        mark.write_text("\n".join(dict.fromkeys([*names, name])))

    def mark_used(self, image_id: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.utime(self._pull_mark(image_id))

    async def remove_image(self, image: Image) -> None:
        with failing_as("ImageError"):
            await self._cri.call("RemoveImage", image={"image": image.id})
        self._pull_mark(image.id).unlink(missing_ok=True)

    async def rotate_logs(self, largest: int, most_files: int) -> None:
        with failing_as("LogError"):
            listed = (await self._cri.call("ListContainers")).containers
        for entry in listed:
            name = log_name(entry.metadata.name, entry.metadata.attempt)
            log = self._layout.logs(owner(entry).uid) / name
            # It may end, or be removed, at any moment. One that has no log gets it back.
            with contextlib.suppress(FileNotFoundError, RpcError):
                if entry.state == RUNNING and (not log.exists() or log.stat().st_size >= largest):
                    await self._rotate(entry.id, log, most_files)

    async def pods(self) -> list[PodRef]:
        layout = self._layout
        parents = layout.pods, layout.pod_runs, layout.kubelet / "pods"
        uids = [folder.name for parent in parents for folder in parent.glob("*")]
        uids += self._cgroups.pod_uids()
        with failing_as("SweepError"):
            owners = map(owner, (await self._cri.call("ListPodSandbox")).items)
        found = {uid: PodRef("", "", uid) for uid in uids} | {each.uid: each for each in owners}
        return sorted(found.values())

    async def _rotate(self, container_id: str, log: Path, most_files: int) -> None:
        """containerd writes on into the renamed file until it reopens it, so nothing is lost."""
        aside = log.with_name(f"{log.name}.{datetime.now(UTC):%Y%m%d-%H%M%S.%f}")
        if moved := log.exists():
            log.rename(aside)
        try:
            await self._cri.call("ReopenContainerLog", container_id=container_id)
        except RpcError:
            if moved and not log.exists():
                aside.rename(log)
            raise
        for old in sorted(log.parent.glob(f"{log.name}.*"))[: 1 - most_files]:
            old.unlink()

    def _pull_mark(self, image_id: str) -> Path:
        return self._layout.pulled / image_id.rpartition(":")[2]

    def _measure(self, uid: str, layers: Counter[str]) -> DiskUse:
        for log in self._layout.logs(uid).glob("*"):
            layers[log.name.partition(".")[0]] += _size(str(log))
        volumes = (self._layout.pod(uid) / "volumes").glob("*")
        return DiskUse(layers, {volume.name: _tree_size(volume) for volume in volumes})


def _size(path: str) -> int:
    try:
        return os.lstat(path).st_blocks * _BLOCK_BYTES
    except OSError:
        return 0


def _tree_size(top: Path) -> int:
    paths = (os.path.join(folder, name) for folder, _, names in os.walk(top) for name in names)
    return sum(map(_size, paths))
